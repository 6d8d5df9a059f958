"""From the times at which rows were written to the times at which they should have been."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from bridgefill.files.limits import within_limit
from bridgefill.files.months import MONTH_NS, month_of, months_apart, same_day_in
from bridgefill.files.times import DAY_NS, zone_offsets
from bridgefill.files.zones import may_be_clock_change
from bridgefill.record import NANOSECONDS, Bools, Floats, Ints, Stretch

_MOST_INTERVALS = 6
_OFF_GRID = 0.25
_REGULAR_SHARE = 0.7
# Absent rows make runs of a doubled interval by chance, so those must be long to count.
_RUN_OF_A_MULTIPLE = 12
_RUN = 3
_HOUR_NS = 3600 * NANOSECONDS
# A gap of over this many slots, and this many times the rows, is never filled. It gets one slot.
_JUMP_SLOTS = 10_000
_JUMP_OVER_ROWS = 5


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


def _through_silences(local: Floats, times: Ints, read: Bools) -> Floats:
    """Where the fast channels fall silent, the rows that remain come at the slow channels' usual
    pace. That is an outage, and the interval before it still holds."""
    starts = np.flatnonzero(np.diff(local, prepend=0))
    for before, start, stop in zip(starts, starts[1:], [*starts[2:], len(local)]):
        if local[start] < 1.5 * local[start - 1]:
            continue
        earlier, now = read[before : start + 1], read[start + 1 : stop]
        paces = np.array(
            [
                np.median(np.diff(own))
                if len(own := times[before : start + 1][column]) > 1
                else np.nan
                for column in earlier.T
            ]
        )
        fast, alive = paces < 0.75 * local[start], now.mean(axis=0) > 0.5
        if fast.any() and alive.any() and not (fast & alive).any():
            local[start:stop] = local[start - 1]
    return local


def _monthly_grid(times: Ints, apart: int) -> Grid:
    months = month_of(times)
    slots = (months - months[0]) // apart
    every = same_day_in(np.arange(months[0], months[-1] + 1, apart), times)
    every[slots] = times
    return Grid(every, slots, (Stretch(0, len(every), apart * MONTH_NS / NANOSECONDS),))


def times_beyond(times: Ints, step: float, count: int, zone: Any = None) -> Ints:
    """The `count` times that follow a grid's last, or for a negative count, precede its first."""
    ahead, edge = (np.arange(1, count + 1), -1) if count >= 0 else (np.arange(count, 0), 0)
    if zone is not None and step * NANOSECONDS >= 23 * _HOUR_NS:
        return _in_utc(times_beyond(times + zone_offsets(times, zone), step, count), zone)
    if apart := months_apart(times):
        return same_day_in(month_of(times)[edge] + apart * ahead, times)
    grain = np.gcd.reduce(np.diff(times))
    return times[edge] + np.round(ahead * (step * NANOSECONDS / grain)).astype(np.int64) * grain


def _in_utc(wall: Ints, zone: Any) -> Ints:
    return wall - zone_offsets(wall - zone_offsets(wall, zone), zone)


def build_grid(
    times: Ints, interval: float | None = None, read: Bools | None = None, zone: Any = None
) -> Grid:
    """For rising, distinct times. Each keeps its own stamp; only absent rows get new ones.

    `read` says which channels have a reading at each time. Days and months are those of `zone`.
    """
    steps = np.diff(times)
    if zone is not None and steps.min() >= 23 * _HOUR_NS:
        grid = build_grid(times + zone_offsets(times, zone), interval, read)
        instants = _in_utc(grid.times, zone)
        instants[grid.slots] = times
        return grid._replace(times=instants)
    if not interval and (apart := months_apart(times)):
        return _monthly_grid(times, apart)
    if interval:
        local = np.full(len(steps), interval * NANOSECONDS)
    else:
        local = _local_intervals(steps.astype(float))
        local = local if read is None else _through_silences(local, times, read)
    ratio = steps / local
    count = np.maximum(np.floor(ratio + 0.45), 1)
    on_grid = np.abs(ratio - count) < _OFF_GRID
    # A handful of random times can land near some grid by chance, so they must land on it.
    proven = on_grid if len(steps) >= 30 else np.abs(ratio - count) < _OFF_GRID / 2
    if not interval and proven.mean() < _REGULAR_SHARE:
        return Grid(times, np.arange(len(times)), (Stretch(0, len(times), np.nan),))
    # A shift of phase is more than the clock's jitter, and comes after an outage.
    jitter = np.quantile(np.abs(ratio - count)[on_grid], 0.95) if on_grid.any() else 0
    shifted = np.abs(ratio - count) > np.minimum(
        _OFF_GRID, 0.02 + 3 * jitter + 1e-3 * count * (jitter > 0)
    )
    jumps = count > max(_JUMP_SLOTS, _JUMP_OVER_ROWS * len(times))
    count[jumps], shifted[jumps] = 2, False
    within_limit(
        "absent rows", int(count.sum()) - len(steps), "check the clock, or give --interval"
    )
    slots = np.r_[0, np.cumsum(count.astype(np.int64))]
    owner = np.repeat(np.arange(len(steps)), np.diff(slots))
    pace = np.where(shifted | jumps, local, steps / count)
    grain = int(np.gcd.reduce(steps if not interval else np.r_[steps, round(local[0])]))
    ahead = np.round((np.arange(len(owner)) - slots[owner]) * pace[owner] / grain).astype(np.int64)
    new = np.r_[True, local[1:] != local[:-1]]
    new[1:] |= (shifted & (count > 1))[:-1]
    begins = dict(zip(slots[:-1][new].tolist(), (local[new] / NANOSECONDS).tolist()))
    for jump in np.flatnonzero(jumps).tolist():
        begins[int(slots[jump]) + 1] = np.nan
        begins.setdefault(int(slots[jump]) + 2, local[jump] / NANOSECONDS)
    edges = sorted(begins)
    stretches = tuple(
        map(Stretch, edges, [*edges[1:], int(slots[-1]) + 1], [begins[edge] for edge in edges])
    )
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


def clock_jumps(grid: Grid) -> list[tuple[int, float]]:
    """The slots that each stand for a gap far too long to fill, and its length in seconds."""
    return [
        (start, (grid.times[stop] - grid.times[start - 1]) / NANOSECONDS)
        for start, stop, step in grid.stretches[1:-1]
        if np.isnan(step)
    ]


def skipped_hours(grid: Grid) -> list[tuple[int, int]]:
    """Absent slots that are just what a spring clock change leaves: one hour, early on a Sunday."""
    times, found = grid.times[grid.slots], []
    for index in np.flatnonzero(np.diff(grid.slots) > 1):
        start, stop = grid.slots[index] + 1, grid.slots[index + 1]
        first, step = grid.times[start], grid.times[start] - times[index]
        if abs(times[index + 1] - first - _HOUR_NS) > step / 4 or step > 1.1 * _HOUR_NS:
            continue
        on_the_hour = (first + step // 4) % _HOUR_NS <= 1.25 * step
        if on_the_hour and may_be_clock_change(int(first + step // 4)):
            found.append((int(start), int(stop)))
    return found
