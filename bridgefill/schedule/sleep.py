"""Find the hours in which a logger sleeps: gaps that return each hour, day or week."""

from __future__ import annotations

import numpy as np

from bridgefill.record import DAY, Bools, Floats, Ints, runs

# Each period in seconds, and the longest interval between rows at which it is looked for.
_PERIODS = {"hour": (3600.0, 60.0), "day": (DAY, DAY / 6), "week": (7 * DAY, DAY)}
# A pause of less than this share of its period is filled like any gap: both sides are near.
_SHORTEST = 1 / 8
# Two sleeps are alike if they begin and end this close: enough for a change of the clocks, or
# for a solar panel's dawn, and too little for unrelated gaps to match by chance.
_ALIKE_SECONDS = 5400.0
_FEWEST_SLEEPS = 3
# Hours that are read at other times of the record can be filled, so there a sleep must return for
# longer to count as a new schedule: in 0.4 of the record's periods, but within these bounds.
_LASTING_SHARE, _LASTING = 0.4, (5, 10)
_PERIODS_COMPARED = 20
# Times the upper quartile of the change from one sleep to the next: four standard deviations.
_SLACK = 2.5


def _slot_at(clock: Floats, times: Floats) -> Ints:
    return clock.searchsorted(times).clip(max=len(clock) - 1)


def _quantile(values: Floats, share: float) -> Floats:
    """Along the first axis, passing over NaN. NumPy's nanquantile would loop over the others."""
    rank = share * (np.count_nonzero(~np.isnan(values), axis=0, keepdims=True) - 1)
    return np.take_along_axis(np.sort(values, axis=0), rank.round().astype(int), axis=0)[0]


def _recurring(known: Bools, clock: Floats, period: float) -> tuple[Floats, Floats]:
    """When each recurring sleep begins and ends, widened by how much those times vary."""
    start, stop = runs(~known)
    inner = (start > 0) & (stop < len(known)) & (stop - start > 1)
    edges = np.array([clock[start[inner] - 1], clock[stop[inner]]])
    length = edges[1] - edges[0]
    edges = edges[:, (length >= _SHORTEST * period) & (length < period * 1.001)]
    if edges.shape[1] < _FEWEST_SLEEPS:
        return np.empty(0), np.empty(0)
    middle = edges.mean(axis=0)
    tolerance = np.minimum(_ALIKE_SECONDS, (edges[1] - edges[0]) / 4)
    # (periods away, begin and end, gaps): how far the like gap there is out; NaN if there is none.
    offset = np.zeros((2 * _PERIODS_COMPARED + 1, *edges.shape))
    awake = np.zeros((2, len(middle)), int)
    for woken, way in zip(awake, (-1, 1)):
        for away in way * np.arange(1, _PERIODS_COMPARED + 1):
            then = middle + away * period
            woken += (then >= clock[0]) & (then <= clock[-1]) & known[_slot_at(clock, then)]
            out = edges[:, _slot_at(edges[1], then)] - away * period - edges
            # One night awake does not end a habit; a second does.
            alike = (np.abs(out) <= tolerance).all(axis=0) & (woken < 2)
            offset[_PERIODS_COMPARED + away] = np.where(alike, out, np.nan)
    returns = ~np.isnan(offset[:, 0])
    lasting = np.clip(_LASTING_SHARE * (clock[-1] - clock[0]) / period, *_LASTING)
    habit = returns.sum(axis=0) >= np.where(awake.any(axis=0), lasting, _FEWEST_SLEEPS)
    habit &= returns[_PERIODS_COMPARED - 1] | returns[_PERIODS_COMPARED + 1]
    # In a channel that is riddled with gaps, a few will line up by chance.
    length = edges[1] - edges[0]
    if 2 * habit.sum() < np.count_nonzero(length >= 0.75 * length[habit].min(initial=np.inf)):
        habit[:] = False
    offset = offset[..., habit]
    # The times follow the nearest sleeps, not this one's, so that a late start is still a gap.
    nearest = offset[_PERIODS_COMPARED - 2 : _PERIODS_COMPARED + 3]
    begin, end = edges[:, habit] + _quantile(nearest, 0.5)
    slack = _SLACK * np.nan_to_num(_quantile(np.abs(np.diff(offset, axis=0)), 0.75))
    return begin - slack[0], end + slack[1]


def _asleep(known: Bools, clock: Floats, step: float, period: float) -> Bools:
    begin, end = _recurring(known, clock, period)
    marks = np.zeros(len(known) + 1, np.int64)

    def mark(begin: Floats, end: Floats) -> None:
        np.add.at(marks, clock.searchsorted(begin + step / 2), 1)
        np.add.at(marks, clock.searchsorted(end - step / 2), -1)

    mark(begin, end)
    found = np.cumsum(marks[:-1]) > 0
    # The logger would also have slept during an outage, and at the two ends of the record.
    for shift in (-period, period):
        first, last = begin, end
        while len(first):
            first, last = first + shift, last + shift
            middle = _slot_at(clock, (first + last) / 2)
            hidden = (last > clock[0]) & (first < clock[-1]) & ~known[middle] & ~found[middle]
            first, last = first[hidden], last[hidden]
            mark(first, last)
    return (np.cumsum(marks[:-1]) > 0) & ~known


def find_sleep(known: Bools, clock: Floats, step: float) -> tuple[Bools, list[str]]:
    """Which slots are slept through, and the periods with which the sleep returns."""
    asleep, periods = np.zeros(len(known), bool), []
    for name, (period, longest_step) in _PERIODS.items():
        if step <= longest_step and clock[-1] - clock[0] > 2 * period:
            found = _asleep(known, clock, step, period)
            # What returns each day returns each week too, and need not be named twice.
            if np.count_nonzero(found & ~asleep) > 0.1 * np.count_nonzero(found):
                asleep |= found
                periods.append(name)
    return asleep, periods
