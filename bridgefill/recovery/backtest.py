"""Hide stretches of the record that resemble its real gaps, to see how the methods do there."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from bridgefill.masking import Planter
from bridgefill.record import Bools, Floats, Gaps, Ints, Series
from bridgefill.recovery.gap_classes import (
    ALIVE,
    BANDS,
    CLASSES,
    KINDS,
    LIVE,
    SENSOR,
    class_of,
    classify,
    length_label,
    read_shares,
)

# What is hidden is not learnt from. A backtest of twice this size chose no better, took longer, and
# left the fills 1% worse.
_HIDDEN_SHARE = 0.1
_MOST_HIDDEN_SLOTS = 800
_MOST_PER_CLASS = 12
_RECENT_SLOTS = 4000
_STANDARD_LENGTHS = (2, 12, 72, 200)


class Pattern(NamedTuple):
    """A gap to imitate."""

    gap_class: int
    channel: int
    length: int
    together: Ints
    """The channels that go missing, this one among them."""


@dataclass(frozen=True)
class Trial:
    """A series with gaps planted in it, and the readings that they hide."""

    series: Series
    gaps: Gaps
    classes: Ints
    truth: Floats

    @property
    def live(self) -> Bools:
        return self.classes // BANDS == LIVE

    def scores(self, value: Floats) -> list[dict[str, Any]]:
        """The RMSE of a fill, by channel and class."""
        gaps, squares = self.gaps, (value - self.truth) ** 2
        # A short record cannot spare long gaps, so each is listed by the length that it really had.
        keys = gaps.channel * CLASSES + class_of(self.classes // BANDS, gaps.length)
        keys, which, counts = np.unique(keys, return_inverse=True, return_counts=True)
        totals, cells = (
            np.bincount(which, gaps.total(x)) for x in (np.nan_to_num(squares), ~np.isnan(squares))
        )
        return [
            {
                "channel": int(key // CLASSES),
                "kind": KINDS[key % CLASSES // BANDS],
                "length": length_label(key % BANDS),
                "gaps": int(count),
                "rmse": float(rmse),
            }
            for key, count, rmse in zip(keys, counts, np.sqrt(totals / np.maximum(cells, 1)))
        ]


def design(
    series: Series,
    clean: Series,
    targets: Sequence[int],
    gaps: Gaps | None,
    forward: bool,
    seed: int,
    most: int,
) -> Trial:
    """A trial in the `clean` series, on gaps like `gaps`, or else of every kind and length."""
    real = Gaps.find(np.isnan(series.values)) if gaps is None else gaps
    patterns = patterns_of(series, real, forward, seed) if len(real) else []
    if gaps is None:
        patterns = standard_patterns(series, targets, patterns)
    return plant(clean, patterns, targets, seed, recent_part(clean, targets), most=most)


def patterns_of(series: Series, gaps: Gaps, forward: bool, seed: int) -> list[Pattern]:
    """A sample of each channel's real gaps in each class."""
    classes = classify(series.values, gaps, forward)
    order = np.random.default_rng(seed).permutation(len(gaps))
    keys = (classes * series.values.shape[1] + gaps.channel)[order]
    picked = np.concatenate([order[keys == key][:_MOST_PER_CLASS] for key in np.unique(keys)])
    down = read_shares(series.values, gaps[picked]) <= ALIVE
    down[classes[picked] // BANDS != SENSOR] = True
    return [
        Pattern(
            int(classes[gap]), int(gaps.channel[gap]), int(gaps.length[gap]), np.flatnonzero(row)
        )
        for gap, row in zip(picked, down)
    ]


def standard_patterns(
    series: Series,
    targets: Sequence[int],
    real: list[Pattern],
    lengths: Sequence[int] = _STANDARD_LENGTHS,
) -> list[Pattern]:
    """Every kind and length, for gaps that have not happened yet. Twins still drop out together."""
    everyone = np.arange(series.values.shape[1])
    patterns = []
    for channel in targets:
        seen = [p.together for p in real if p.channel == channel and p.gap_class // BANDS == SENSOR]
        counts = np.bincount(np.concatenate([*seen, [channel]]), minlength=len(everyone))
        twins = np.flatnonzero(counts >= 0.9 * len(seen) if seen else counts)
        for kind in range(3):
            if kind != SENSOR or len(twins) < len(everyone):
                together = twins if kind == SENSOR else everyone
                patterns += [Pattern(int(class_of(kind, n)), channel, n, together) for n in lengths]
    return patterns


def recent_part(series: Series, targets: Sequence[int]) -> int:
    """Where a long record's backtest begins: its latest readings are enough, and cost less."""
    read = np.flatnonzero(~np.isnan(np.fmax.reduce(series.values[:, targets], axis=1)))
    return int(read[-_RECENT_SLOTS]) if len(read) > _RECENT_SLOTS else 0


def plant(
    series: Series,
    patterns: list[Pattern],
    targets: Sequence[int],
    seed: int,
    first: int = 0,
    share: float = _HIDDEN_SHARE,
    most: int = _MOST_PER_CLASS,
    longest_share: float = 1 / 25,
) -> Trial:
    """Share a budget of hidden slots, from `first` on, equally among the patterns' classes."""
    slots, channels = series.values.shape
    known = ~np.isnan(series.values)
    begun = np.where(known.any(axis=0), known.argmax(axis=0), slots)
    readings = known[first:].sum(axis=0)
    wanted = np.isin(np.arange(channels), targets)
    queues: dict[tuple[int, int], list[Pattern]] = {}
    for pattern in patterns:
        queues.setdefault((pattern.gap_class, pattern.channel), []).append(pattern)
    classes_of = np.bincount([channel for _, channel in queues], minlength=channels)
    budget = np.minimum(share * readings, _MOST_HIDDEN_SLOTS) / np.maximum(classes_of, 1)
    planter = Planter(known, np.random.default_rng(seed))
    spent, planted, classes = np.zeros((CLASSES, channels)), [], []

    # Gaps that take every channel come first, and long ones before short: they need the most room.
    for gap_class, channel in sorted(
        queues, key=lambda k: (k[0] // BANDS == SENSOR, -(k[0] % BANDS), k)
    ):
        queue = queues[gap_class, channel]
        # A gap needs some history before it.
        earliest = max(first, begun[channel] + min(readings[channel] // 20, 300) + 1)
        for turn in range(most):
            pattern = queue[turn % len(queue)]
            length = int(
                min(
                    pattern.length,
                    max(1, readings[channel] * longest_share),
                    _MOST_HIDDEN_SLOTS // 2,
                )
            )
            # Short gaps are charged extra, so that they do not riddle the record.
            cost = max(length, budget[channel] / most, 3)
            if spent[gap_class, channel] and spent[gap_class, channel] + cost / 2 > budget[channel]:
                break
            start = planter.place(np.array([channel]), pattern.together, length, earliest, False)
            if start is None:
                break
            spent[gap_class, pattern.together] += cost
            for other in pattern.together[wanted[pattern.together]]:
                if begun[other] < start and known[start : start + length, other].any():
                    planted.append((int(other), start, start + length))
                    classes.append(gap_class)
    gaps = Gaps.of(planted)
    masked = replace(series, values=np.where(planter.hidden.T, np.nan, series.values))
    return Trial(masked, gaps, np.array(classes, np.int64), series.values[gaps.cells])
