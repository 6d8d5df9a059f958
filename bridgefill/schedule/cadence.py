"""Find the spells in which a channel is read only every so many slots.

Readings that come at a steady interval are a schedule; readings that survive at random are not.
Each step from one reading to the next is scored by its log likelihood ratio between those two
explanations, and a run of steps whose total is beyond chance is a spell at that interval.
"""

from __future__ import annotations

from itertools import pairwise
from typing import NamedTuple

import numpy as np

from bridgefill.record import Bools, Floats, Ints, runs

_MOST_INTERVALS = 4
# Random losses pass for a schedule in about one channel of e^6 = 400. More would miss short spells.
_EVIDENCE = 6.0
# Under a schedule, this share of steps is one interval long; the others span missed readings.
_ON_TIME = 0.75
# A step may be out by up to a third and still count as one interval.
_JITTER = 1 / 3
_SCORE_OF_A_GAP = -0.3
# An extra reading counts against an interval, but one alone does not undo a long spell.
_SCORE_OF_AN_EXTRA = -3.0
# Fewer readings than this in neighbouring slots are a burst, not a spell of reading every slot.
_FEWEST_IN_A_ROW = 12


class Spell(NamedTuple):
    """Slots in which a channel is read at one interval."""

    start: int
    stop: int
    every: float
    """Slots from one reading to the next: 6 for an hourly channel among 10-minute rows."""


def _commonest_intervals(steps: Ints) -> list[int]:
    """Candidate intervals above one slot, longest first."""
    found: list[int] = []
    steps = steps[steps > 1]
    while len(steps) > 1 and len(found) < _MOST_INTERVALS:
        lengths, counts = np.unique(steps, return_counts=True)
        # Jitter spreads an interval over the lengths beside it, which share their votes.
        out = np.abs(lengths[:, None] - lengths)
        votes = ((out <= _JITTER * lengths[:, None]) / (1 + out)) @ counts
        found.append(int(lengths[votes.argmax()]))
        steps = steps[np.abs(steps - found[-1]) > _JITTER * found[-1]]
    return sorted(found, reverse=True)


def _scores(steps: Ints, every: int) -> Floats:
    """Each step's log likelihood under a reading every so many slots, less that under chance."""
    jitter, out = int(_JITTER * every), np.abs(steps - every)
    scheduled = _ON_TIME / (1 + out) / np.sum(1 / (1 + np.abs(np.arange(-jitter, jitter + 1))))
    by_chance = (steps - 1) * np.log1p(-1 / every) - np.log(every)
    off = np.where(steps > every, _SCORE_OF_A_GAP, _SCORE_OF_AN_EXTRA)
    return np.where(out <= jitter, np.log(scheduled) - by_chance, off)


def _convincing_runs(scores: Floats, free: Bools, needed: float) -> list[slice]:
    """In each run of free steps, the part with the highest total, if that is enough."""
    start, stop = runs(free)
    gains = np.r_[0, np.cumsum(np.maximum(scores, 0))]
    promising = gains[stop] - gains[start] >= needed
    waiting, found = list(zip(start[promising], stop[promising])), []
    while waiting:
        first, last = waiting.pop()
        total = np.r_[0, np.cumsum(scores[first:last])]
        end = int((total - np.minimum.accumulate(total)).argmax())
        begin = int(total[: end + 1].argmin())
        if total[end] - total[begin] >= needed:
            found.append(slice(first + begin, first + end))
            waiting += [(first, first + begin), (first + end, last)]
    return found


def _mean_interval(steps: Ints, every: int) -> float:
    """A whole number of slots, unless the readings drift off it by more than their jitter."""
    on_time = steps[np.abs(steps - every) <= _JITTER * every]
    mean = on_time.mean()
    return float(round(mean) if abs(mean - round(mean)) < 0.1 + 3 / len(on_time) else mean)


def _interval_of_each_step(steps: Ints) -> Floats:
    """In slots; 0 where the step belongs to no convincing run."""
    interval = np.zeros(len(steps))
    start, stop = runs(steps == 1)
    dense = stop - start >= _FEWEST_IN_A_ROW
    for first, last in zip(start[dense], stop[dense]):
        interval[first:last] = 1
    needed = _EVIDENCE + np.log(len(steps))
    for every in _commonest_intervals(steps):
        # A channel that is otherwise read in every slot has lost every other reading.
        if every == 2 and dense.any():
            continue
        for run in _convincing_runs(_scores(steps, every), interval == 0, needed):
            interval[run] = _mean_interval(steps[run], every)
    for first, last in zip(*runs(interval == 0)) if interval.max() > 1 else ():
        # Beside a slow spell, a stretch with many losses may still be read in every slot.
        adjacent = first + np.flatnonzero(steps[first:last] == 1)
        if len(adjacent) >= _FEWEST_IN_A_ROW:
            interval[adjacent[0] : adjacent[-1] + 1] = 1
    return interval


def find_spells(known: Bools) -> list[Spell]:
    """Spells that cover all the slots of one channel."""
    read = np.flatnonzero(known)
    steps = np.diff(read)
    if len(steps) < 2 or np.count_nonzero(steps > 1) < 2:
        return [Spell(0, len(known), 1)]
    if not np.ptp(steps):  # however few, as in one day's file
        return [Spell(0, len(known), float(steps[0]))]
    interval = _interval_of_each_step(steps)
    if interval.max() <= 1:
        return [Spell(0, len(known), 1)]
    # Steps between two spells go to the slower one, so that no gap is invented.
    settled = np.flatnonzero(interval)
    after = settled.searchsorted(np.arange(len(steps))).clip(max=len(settled) - 1)
    before = (settled.searchsorted(np.arange(len(steps)), "right") - 1).clip(min=0)
    interval = np.maximum(interval[settled[before]], interval[settled[after]])
    changes = 1 + np.flatnonzero(np.diff(interval))
    edges = [0, *read[changes].tolist(), len(known)]
    return [
        Spell(start, stop, every)
        for (start, stop), every in zip(pairwise(edges), interval[np.r_[0, changes]].tolist())
    ]


def lattice(read: Ints, every: float, start: int, stop: int) -> Ints:
    """The slots of some readings, and those from `start` to `stop` at which more were to come.

    Across a gap the earlier phase holds until the next reading is less than half an interval away.
    """
    ahead = np.floor(np.diff(read) / every + 0.45).astype(np.int64).clip(min=1)
    ahead = np.r_[ahead, int((stop - 1 - read[-1]) / every) + 1]
    origin = np.repeat(read, ahead)
    count = np.arange(len(origin)) - np.repeat(np.cumsum(ahead) - ahead, ahead)
    earlier = read[0] - np.round(np.arange(int((read[0] - start) / every), 0, -1) * every)
    return np.r_[earlier, origin + np.round(count * every)].astype(np.int64)
