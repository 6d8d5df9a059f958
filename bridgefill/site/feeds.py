"""A feed is the run of files that one logger, or one sensor, delivers."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from statistics import median
from typing import NamedTuple

import numpy as np

from bridgefill.record import NANOSECONDS, Ints
from bridgefill.site.member import Member
from bridgefill.site.slots import CONSECUTIVE

Names = Mapping[Member, tuple[str, ...]]
# Fewer boundaries between files than this do not show what is usual at one.
_FEWEST_BOUNDARIES = 3


class Presence(NamedTuple):
    """When one channel of a feed was read."""

    first: Ints
    last: Ints
    """For each file that has readings of it, the times of the outer ones."""
    counts: Ints
    until: int
    """The end of the last file that has its column."""


@dataclass(frozen=True, eq=False)
class Feed:
    members: list[Member]
    """In order of their starts."""
    names: Names

    @cached_property
    def channels(self) -> list[str]:
        distinct = dict.fromkeys(self.names[member] for member in self.members)
        return list(dict.fromkeys(name for names in distinct for name in names))

    @cached_property
    def step(self) -> float:
        """The usual interval, in seconds, or 0."""
        return float(np.quantile([m.outline.step for m in self.members], 0.5, method="lower"))

    @property
    def dated(self) -> bool:
        return self.members[0].outline.dated

    @cached_property
    def starts(self) -> Ints:
        return np.array([member.outline.start for member in self.members])

    @cached_property
    def ends(self) -> Ints:
        return np.array([member.outline.end for member in self.members])

    @cached_property
    def span(self) -> tuple[int, int]:
        return int(self.starts[0]), int(self.ends.max())

    @cached_property
    def reached(self) -> Ints:
        """For each file, how far the files before it reach; for the first, its own start."""
        return np.r_[self.starts[0], np.maximum.accumulate(self.ends)[:-1]]

    @cached_property
    def continuous(self) -> bool:
        """False for separate recordings, as of events: the time between those is no gap."""
        pauses = (self.starts - self.reached)[1:]
        lengths = self.ends - self.starts + CONSECUTIVE * self.step * NANOSECONDS
        return len(pauses) < _FEWEST_BOUNDARIES or bool(np.median(pauses) <= np.median(lengths))

    def during(self, start: int, end: int) -> list[Member]:
        return [
            self.members[k] for k in np.flatnonzero((self.starts <= end) & (self.ends >= start))
        ]

    def overlaps(self, other: Feed) -> bool:
        (start, end), (other_start, other_end) = self.span, other.span
        return self.dated == other.dated and start <= other_end and other_start <= end

    @cached_property
    def presence(self) -> dict[str, Presence]:
        rows, until = defaultdict[str, list[int]](list), dict[str, int]()
        for member in self.members:
            outline = member.outline
            for name, *row in zip(self.names[member], outline.first, outline.last, outline.counts):
                until[name] = max(until.get(name, outline.end), outline.end)
                rows[name] += row * bool(row[2])
        found = {}
        for name, own in rows.items():
            first, last, counts = np.array(own, np.int64).reshape(-1, 3).T
            found[name] = Presence(first, last, counts, until[name])
        return found

    def gaps_across_files(self, longest: float | None) -> Iterator[tuple[int, int]]:
        """The readings on either side of each gap at a file's edge that is short enough to fill:
        at most `longest` seconds, or else a fifth of the channel's readings."""
        step = self.step * NANOSECONDS
        for first, last, counts, until in self.presence.values() if self.continuous else ():
            if not len(first) or not step:
                continue
            order = np.argsort(first, kind="stable")
            before, after = (
                np.maximum.accumulate(last[order]),
                np.r_[first[order][1:], until + int(step)],
            )
            spacing = max(step, float(np.median((last - first) / np.maximum(counts - 1, 1))))
            # A slow channel, or a logger that sleeps, pauses at every boundary.
            usual = (
                max(spacing, median(after - before)) if len(first) > _FEWEST_BOUNDARIES else step
            )
            most = longest * NANOSECONDS if longest else counts.sum() * spacing / 5
            chosen = (after - before > CONSECUTIVE * usual) & (after - before <= most + spacing)
            yield from zip(before[chosen].tolist(), after[chosen].tolist())


def feeds_of(members: Sequence[Member], names: Names) -> list[Feed]:
    """Files with the same channels are one feed. So are those to which a sensor was added or in
    which one was replaced, but not two loggers that only have a channel in common."""
    alike = defaultdict(list)
    for member in members:
        alike[member.outline.dated, frozenset(names[member])].append(member)
    groups: list[tuple[frozenset[str], list[Member]]] = []
    for (dated, channels), own in alike.items():
        for number, (theirs, group) in enumerate(groups):
            shared = len(channels & theirs) * (group[0].outline.dated == dated)
            follows = own[0].outline.start >= max(member.outline.end for member in group)
            if 2 * shared > min(len(channels), len(theirs)) or (shared and follows):
                groups[number] = channels, group + own
                break
        else:
            groups.append((channels, own))
    return [Feed(sorted(group, key=lambda member: member.span), names) for _, group in groups]
