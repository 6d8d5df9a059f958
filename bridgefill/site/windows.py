"""How much of a site is read to fill some of its files, or to train on it.

A night's work must not grow with the years, so only a window round the files in question is
joined. It holds enough to learn from, and the whole of every gap that can be filled.
"""

from __future__ import annotations

from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from bridgefill.lengths import samples
from bridgefill.record import NANOSECONDS, Record
from bridgefill.site.feeds import Feed
from bridgefill.site.joining import Joined, join_feed, on_shared_grids, with_neighbours
from bridgefill.site.member import Member
from bridgefill.site.site import Site
from bridgefill.site.source import Source

# Slots of context for a fit on the spot. More would fit a little better, and slow every night.
CONTEXT = 8000
# A bundle has learnt already. It needs enough to be checked on, and to fit a new channel.
CONTEXT_WITH_A_BUNDLE = 3000
_FEWEST_SLOW_READINGS = 500
# A gap is filled only beside five times as many readings, and there are other gaps too.
_CONTEXT_PER_GAP = 8
# These bound the memory of one window, and the time spent on much faster neighbours.
_MOST_CELLS = 2_500_000
_MOST_NEIGHBOUR_CELLS = 10_000_000
# A night's window reaches a little further back than its context, to the start of its gaps.
_RECENT = 1.1
# A longer pause between two files is no gap of the later one, but the start of a new record.
_MOST_ABSENT_ROWS = 1_000_000


class Window(NamedTuple):
    clock: Sequence[Feed]
    start: int
    end: int
    wanted: Collection[Member]


class Plan:
    """The windows of a site, worked out from its outlines."""

    def __init__(self, site: Site, max_gap: str | None = None, context: int = CONTEXT) -> None:
        self.site, self.context = site, context
        self.feed_of = {member: feed for feed in site.feeds for member in feed.members}
        self.longest = {
            feed: samples(max_gap, feed.step) * feed.step if max_gap and feed.step else None
            for feed in site.feeds
        }
        self.shared = {
            feed: np.unique(
                np.array(list(feed.gaps_across_files(self.longest[feed])), np.int64).reshape(-1, 2),
                axis=0,
            )
            for feed in site.feeds
        }

    def reach(self, member: Member) -> tuple[int, int]:
        """A file's span, with the absent rows before it."""
        feed, (start, end) = self.feed_of[member], member.span
        reached = int(feed.reached[feed.starts.searchsorted(start)])
        near = feed.continuous and start - reached < _MOST_ABSENT_ROWS * feed.step * NANOSECONDS
        return (min(start, reached) if near else start), end

    def shared_gaps(self, member: Member) -> list[list[int]]:
        """The gaps at a file's edges that can be filled, by the readings on either side."""
        gaps, (start, end) = self.shared[self.feed_of[member]], self.reach(member)
        return gaps[(gaps[:, 0] < end) & (gaps[:, 1] > start)].tolist()

    def inner_gap(self, member: Member) -> int:
        """The longest gap inside a file, or 0 if that is too long to fill."""
        feed, length = self.feed_of[member], member.outline.longest
        most = (self.longest[feed] or 0) * NANOSECONDS or (feed.span[1] - feed.span[0]) / 6
        return length * (length <= most + feed.step * NANOSECONDS)

    def whole(self, wanted: Collection[Member]) -> set[Member]:
        """With the inputs that share a gap with these, so that a gap is filled in one piece."""
        found, waiting, seen = set(wanted), list(wanted), set()
        while waiting:
            feed = self.feed_of[member := waiting.pop()]
            for before, after in self.shared_gaps(member):
                if (feed, before, after) not in seen:
                    seen.add((feed, before, after))
                    sharing = {m for m in feed.during(before + 1, after) if m.role == "input"}
                    waiting += sharing - found
                    found |= sharing
        return found

    def context_of(self, clock: Sequence[Feed]) -> int:
        """In nanoseconds."""
        seconds = max(self.context * clock[0].step, _FEWEST_SLOW_READINGS * clock[-1].step)
        return int(seconds * NANOSECONDS)

    def recent(self) -> list[Member]:
        """The files that the next night's window is likely to hold, if they are small."""
        site, members = self.site, []
        for clock in site.clocks:
            end = max(feed.span[1] for feed in clock)
            start = end - int(_RECENT * self.context_of(clock))
            members += [m for feed in (*site.feeds, *site.outside) for m in feed.during(start, end)]
        members = sorted(dict.fromkeys(members), key=lambda member: -member.outline.end)
        cells = np.cumsum([m.outline.slots * len(m.outline.channels) for m in members])
        return members[: cells.searchsorted(_MOST_CELLS)]

    def windows(self, wanted: Collection[Member]) -> Iterator[Window]:
        for clock in self.site.clocks:
            own = sorted((m for f in clock for m in f.members if m in wanted), key=lambda m: m.span)
            width, context = sum(len(feed.channels) for feed in clock), self.context_of(clock)
            most = max(context, int(_MOST_CELLS / width * clock[0].step * NANOSECONDS))
            batch, reached = list[Member](), 0
            for member in own:
                start = member.outline.start
                if batch and (start > batch[0].outline.start + most or start > reached + context):
                    yield self._round(clock, batch, most)
                    batch = []
                reached = max(reached, member.outline.end) if batch else member.outline.end
                batch.append(member)
            if batch:
                yield self._round(clock, batch, most)

    def _round(self, clock: Sequence[Feed], wanted: list[Member], most: int) -> Window:
        gaps = [gap for member in wanted for gap in self.shared_gaps(member)]
        edges = [time for span in (*gaps, *map(self.reach, wanted)) for time in span]
        longest = max([*(after - before for before, after in gaps), *map(self.inner_gap, wanted)])
        context = self.context_of(clock)
        start, end = min(edges), max(edges)
        spare = max(context, min(_CONTEXT_PER_GAP * longest, most) - (end - start))
        # What one side of the site lacks, the other makes up.
        after = min(max(feed.span[1] for feed in clock) - end, spare // 2)
        before = min(start - min(feed.span[0] for feed in clock), spare - max(after, 0))
        return Window(clock, start - before, end + spare - before, wanted)


def _neighbours(site: Site, window: Window, joined: Joined) -> Iterator[Record]:
    """The files of other feeds: all beside the wanted files, and then the nearest."""
    start, end = joined.record.times[[0, -1]].tolist()
    spans = [member.span for member in window.wanted] or [(start, end)]
    first, last = min(span[0] for span in spans), max(span[1] for span in spans)

    def distance(member: Member) -> int:
        return max(0, member.outline.start - last, first - member.outline.end)

    for feed in (*site.feeds, *site.outside):
        if feed.dated == joined.record.dated and set(feed.channels) - set(joined.record.channels):
            cells = 0
            for member in sorted(feed.during(start, end), key=distance):
                cells += (
                    member.outline.slots * len(member.outline.channels) * bool(distance(member))
                )
                if cells <= _MOST_NEIGHBOUR_CELLS:
                    yield site.context(member).record


def _last_input(feed: Feed) -> Member | None:
    inputs = [member for member in feed.members if member.role == "input"]
    return max(inputs, key=lambda member: member.outline.end, default=None)


def join(site: Site, window: Window, forward: bool, until: str | None = None) -> Iterator[Joined]:
    """A window as one record for each grid, with all the other feeds beside it as neighbours."""
    feeds, wanted = [], set(window.wanted)
    for feed in window.clock:
        members = feed.during(window.start, window.end)
        sources = {member: member.load() for member in members if member in wanted}
        if until and (last := _last_input(feed)) and last in wanted:
            sources[last] = Source.of(sources[last].reading.until(until), sources[last].ledger)
        if members:
            feeds.append(join_feed(site, feed, members, sources))
    for joined in on_shared_grids(feeds):
        if joined.places or not wanted:
            record = with_neighbours(joined.record, _neighbours(site, window, joined), forward)
            more = ((0, 0), (0, len(record.channels) - len(joined.record.channels)))
            empty, expected = np.pad(joined.empty, more), np.pad(joined.expected, more)
            yield replace(joined, record=record, empty=empty, expected=expected)


def training_record(
    site: Site, asked: Collection[str], latest: str | None = None
) -> tuple[Record, list[int], list[str]]:
    """The grid with the most readings, the columns to learn there, and a note on any others."""

    def readings(clock: Sequence[Feed]) -> int:
        return sum(sum(member.outline.counts) for feed in clock for member in feed.members)

    clock = max(site.clocks, key=readings)
    start, end = min(feed.span[0] for feed in clock), max(feed.span[1] for feed in clock)
    if latest and clock[0].step:
        step = clock[0].step
        start = max(start, end - int((samples(latest, step) + 1) * step * NANOSECONDS))
    joined = max(
        join(site, Window(clock, start, end, ()), forward=False),
        key=lambda each: np.sum(each.expected & ~each.empty),
    )
    picked = {
        name
        for member in site.members
        for name, chosen in zip(site.names[member], site.picked(member, asked))
        if chosen and member.role != "neighbour"
    }
    own = {name for name, due in zip(joined.record.channels, joined.expected.T) if due.any()}
    targets = [k for k, name in enumerate(joined.record.channels) if name in own & picked]
    recent = {n for feed in site.feeds for m in feed.during(start, end) for n in site.names[m]}
    others = ", ".join(sorted((picked & recent) - own))
    note = f"recover will fit {others} on the spot, as the bundle's grid does not suit their times"
    return joined.record, targets, [note] * bool(others)
