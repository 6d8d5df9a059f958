"""From the times at which rows were written to the times at which they should have been."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from bridgefill.files.limits import within_limit
from bridgefill.files.times import DAY_NS
from bridgefill.record import NANOSECONDS, Bools, Floats, Ints, Stretch

_MOST_INTERVALS = 6
_OFF_GRID = 0.25
_REGULAR_SHARE = 0.7
# Absent rows make runs of a doubled interval by chance, so those must be long to count.
_RUN_OF_A_MULTIPLE = 12
_RUN = 3
_HOUR_NS = 3600 * NANOSECONDS


class Grid(NamedTuple):
    times: Ints
    slots: Ints
    """The slot of each given time."""
    stretches: tuple[Stretch, ...]


def _commonest(steps: Floats) -> tuple[float, Bools]:
    """The most frequent interval, and which steps are that interval give or take the jitter."""
    ordered = np.sort(steps[:: 1 + len(steps) // 20_000])
    crowd = ordered.searchsorted(ordered * 1.3, side="right") - np.arange(len(ordered))
    centre = ordered[crowd.argmax() + crowd.max() // 2]
    deviation = np.abs(steps / centre - 1)
    jitter = np.quantile(deviation[deviation < 0.3], 0.8)
    alike = deviation <= np.clip(4 * jitter, 0.05, 0.4)
    mean, count = steps[alike].mean(), alike.sum()
    # A round interval is preferred, unless the clock has drifted off it by more than its jitter.
    slack = np.ptp(steps[alike]) * max(1.5, np.sqrt(len(steps) - count) / 2) + 1
    rounded = (
        round(mean / unit) * unit for unit in 60.0 * NANOSECONDS / np.array([1, 60, 6e3, 6e4])
    )
    return next(
        (step for step in rounded if abs(step - mean) * count <= slack and step), mean
    ), alike


def _local_intervals(steps: Floats) -> Floats:
    """The interval in force at each step."""
    label = np.full(len(steps), -1)
    intervals: list[float] = []
    while len(intervals) < _MOST_INTERVALS and (free := np.flatnonzero(label < 0)).size:
        interval, alike = _commonest(steps[free])
        if intervals and alike.sum() < _RUN:
            break
        label[free[alike]] = len(intervals)
        intervals.append(interval)
    ratio = np.divide.outer(intervals, intervals)
    multiple = ((ratio > 1.2) & (np.abs(ratio - ratio.round()) < _OFF_GRID)).any(axis=1)
    needed = np.r_[np.where(multiple, _RUN_OF_A_MULTIPLE, _RUN + 1), len(steps) + 1]
    starts = np.flatnonzero(np.diff(label, prepend=-2))
    stops = np.r_[starts[1:], len(steps)]
    firm = stops - starts >= needed[label[starts]]
    if not firm.any():
        finest = min(i for i in intervals if abs(intervals[0] / i - round(intervals[0] / i)) < 0.01)
        return np.full(len(steps), finest)
    starts, stops, kinds = starts[firm], stops[firm], label[starts[firm]]
    local = np.full(len(steps), intervals[kinds[0]])
    for change in np.flatnonzero(np.diff(kinds)):
        # Between two intervals, a long step goes to the coarser one, so that no gap is invented.
        old, new = intervals[kinds[change]], intervals[kinds[change + 1]]
        between = np.arange(stops[change], starts[change + 1])
        fine = between[steps[between] < 1.25 * min(old, new)]
        if old > new:
            local[fine.min(initial=starts[change + 1]) :] = new
        else:
            local[fine.max(initial=stops[change] - 1) + 1 :] = new
    return local


def build_grid(times: Ints, interval: float | None = None) -> Grid:
    """For rising, distinct times. Each keeps its own stamp; only absent rows get new ones."""
    steps = np.diff(times)
    local = (
        np.full(len(steps), interval * NANOSECONDS)
        if interval
        else _local_intervals(steps.astype(float))
    )
    ratio = steps / local
    count = np.maximum(np.floor(ratio + 0.45), 1)
    on_grid = np.abs(ratio - count) < _OFF_GRID
    # A handful of random times can land near some grid by chance, so they must land on it.
    proven = on_grid if len(steps) >= 30 else np.abs(ratio - count) < _OFF_GRID / 2
    if not interval and proven.mean() < _REGULAR_SHARE:
        return Grid(times, np.arange(len(times)), (Stretch(0, len(times), np.nan),))
    within_limit(
        "absent rows", int(count.sum()) - len(steps), "check the clock, or give --interval"
    )
    slots = np.r_[0, np.cumsum(count.astype(np.int64))]
    owner = np.repeat(np.arange(len(steps)), np.diff(slots))
    # A shift of phase is more than the clock's jitter, and comes after an outage.
    jitter = np.quantile(np.abs(ratio - count)[on_grid], 0.95) if on_grid.any() else 0
    shifted = np.abs(ratio - count) > np.minimum(
        _OFF_GRID, 0.02 + 3 * jitter + 1e-3 * count * (jitter > 0)
    )
    pace = np.where(shifted, local, steps / count)
    grain = int(np.gcd.reduce(steps if not interval else np.r_[steps, round(local[0])]))
    ahead = np.round((np.arange(len(owner)) - slots[owner]) * pace[owner] / grain).astype(np.int64)
    new = np.r_[True, local[1:] != local[:-1]]
    new[1:] |= (shifted & (count > 1))[:-1]
    edges = np.r_[slots[:-1][new], slots[-1] + 1].tolist()
    stretches = tuple(map(Stretch, edges, edges[1:], (local[new] / NANOSECONDS).tolist()))
    return Grid(np.r_[times[owner] + ahead * grain, times[-1]], slots, stretches)


def scheduled(times: Ints, read: Bools) -> Bools:
    """Which distinct times belong on the grid: all but empty rows that log an event between."""
    if read.all() or read.sum() < 2:
        return np.ones(len(times), bool)
    steps = np.diff(times).astype(float)
    usual = _commonest(steps)[1]
    known = times[read]
    local = _local_intervals(np.diff(known).astype(float))
    before = np.clip(known.searchsorted(times) - 1, 0, len(local) - 1)
    fits = np.zeros(len(times), bool)
    for side in (before, before + 1):
        ratio = np.abs(times - known[side]) / local[before]
        fits |= (np.abs(ratio - ratio.round()) < 0.01) & (ratio > 0.5)
    clear = (
        np.abs(times - known[before]).clip(max=np.abs(times - known[before + 1]))
        > 0.5 * steps[usual].mean()
    )
    return read | (clear & (fits | np.r_[usual, False] | np.r_[False, usual]))


def plausible(times: Ints) -> Bools:
    """Which distinct times are not a few strays from a reset clock, far from all the others."""
    steps = np.diff(times.astype(float))
    usual = np.median(steps)
    ordinary = steps[steps <= 1000 * usual].sum()
    leaps = steps > np.maximum(100 * usual, min(180 * DAY_NS, max(20 * ordinary, 1e4 * usual)))
    cluster = np.r_[0, np.cumsum(leaps)]
    sizes = np.bincount(cluster)
    kept = np.flatnonzero((sizes > max(2, 0.05 * len(times))) | (sizes == sizes.max()))
    return (cluster >= kept[0]) & (cluster <= kept[-1])


def skipped_hours(grid: Grid) -> list[tuple[int, int]]:
    """Absent slots that are just what a spring clock change leaves: one hour, early on a Sunday."""
    times, found = grid.times[grid.slots], []
    for index in np.flatnonzero(np.diff(grid.slots) > 1):
        start, stop = grid.slots[index] + 1, grid.slots[index + 1]
        first, step = grid.times[start], grid.times[start] - times[index]
        if abs(times[index + 1] - first - _HOUR_NS) > step / 4 or step > 1.1 * _HOUR_NS:
            continue
        day = np.datetime64(int(first + step // 4), "ns").astype("datetime64[s]").item()
        on_the_hour = (first + step // 4) % _HOUR_NS <= 1.25 * step
        if on_the_hour and day.weekday() == 6 and day.hour < 4 and day.month in (3, 4, 9, 10):
            found.append((int(start), int(stop)))
    return found
