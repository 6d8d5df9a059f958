"""Stamps that do not tell a sensor's rows apart: too coarse, or from a 12-hour clock."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from bridgefill.errors import InputError
from bridgefill.files.grid import Grid
from bridgefill.files.limits import within_limit
from bridgefill.files.table import Table
from bridgefill.files.time_parts import HOUR_NS
from bridgefill.files.times import DAY_NS, NO_TIME, Times
from bridgefill.record import NANOSECONDS, Array, Floats, Ints, Stretch

# Below this share of the stamps, different rows at one stamp are clashes, not a faster rate.
_SHARED_STAMPS = 0.1
_FEWEST_SHARED = 3


def _by_sensor(rows: Ints, sensor_of_row: Ints) -> tuple[Ints, Array]:
    """The rows, each sensor's together and in the file's order; and which follow their own."""
    rows = rows[np.argsort(sensor_of_row[rows], kind="stable")]
    return rows, np.diff(sensor_of_row[rows]) == 0


def refuse_twelve_hour_clock(table: Table, times: Times, sensor_of_row: Ints) -> None:
    """Without AM and PM, afternoons would pass for gaps."""
    rows, same = _by_sensor(np.flatnonzero(times.wall != NO_TIME), sensor_of_row)
    day, clock = np.divmod(times.wall[rows], DAY_NS)
    if not (times.unit is None or "%H" in times.format) or clock.max() >= 13 * HOUR_NS:
        return
    steps = np.diff(clock)[same & (np.diff(day) == 0)]
    direction = np.sign(np.sign(steps).sum())
    # Each day the clock falls back by most of its dial. In a sorted file each hour is doubled.
    falls = np.count_nonzero(steps * direction <= -6 * HOUR_NS) / len(
        np.unique(sensor_of_row[rows])
    )
    days = len(np.unique(day))
    whole_dial = clock.min() >= HOUR_NS and np.ptp(clock) >= 11 * HOUR_NS
    doubled = days > 1 and whole_dial and np.count_nonzero(steps == 0) > 0.4 * len(steps)
    if falls >= max(1, days / 2) or doubled:
        raise InputError(
            f"the times in column {table.names[times.columns[-1]]!r} are from a 12-hour clock with "
            "no AM or PM, so mornings and afternoons cannot be told apart; export them again with "
            "AM and PM, or on a 24-hour clock"
        )


def ranks_within_stamps(
    instants: Ints, rows: Ints, sensor_of_row: Ints, columns: list[Floats], trusted: bool
) -> Ints | None:
    """Each row's place among its sensor's rows at one stamp, in time order. None unless several
    readings to a stamp are the rule, as when five a second are stamped to the second."""
    if np.sign(np.diff(instants[rows])).sum() < 0:
        rows = rows[::-1]
    rows, same = _by_sensor(rows, sensor_of_row)
    again = np.r_[False, same & (np.diff(instants[rows]) == 0)]
    if again.sum() < _FEWEST_SHARED:
        return None
    run = np.cumsum(~again) - 1
    differs = np.any([np.abs(np.diff(values[rows])) > 0 for values in columns], axis=0)
    shared = len(np.unique(run[1:][differs & again[1:]]))
    mostly = again.mean() > 0.6  # a slow signal seldom changes within a stamp
    if shared < max(_FEWEST_SHARED, _SHARED_STAMPS * (run[-1] + 1) * (not mostly)):
        return None
    count = int(np.median(np.bincount(run)))
    if count > 1 and not trusted and all(_takes_turns(values[rows], count) for values in columns):
        raise InputError(
            f"{count} rows share each stamp, and look like readings of {count} sensors; name the "
            "column that tells them apart with --sensor-column, or if they are one sensor's "
            "readings in turn, give their --interval"
        )
    ranks = np.zeros(len(instants), np.int64)
    ranks[rows] = np.arange(len(rows)) - np.flatnonzero(~again)[run]
    return ranks


def _takes_turns(values: Floats, count: int) -> bool:
    """Whether a row is far more like the one a stamp earlier than like the one before it."""
    to_next, to_same_turn = (np.abs(values[lag:] - values[:-lag]) for lag in (1, count))
    known = to_same_turn[~np.isnan(to_same_turn)]
    return len(known) > 0 and bool(np.nanmean(to_next) > 5 * known.mean())


def subdivide(stamps: Grid, stamp_of_row: Ints, ranks: Ints) -> tuple[Grid, Ints]:
    """A slot for each reading, evenly spaced from its stamp to the next; and each row's slot.

    A stamp that is short of rows does not say which are absent, so it has no gap, unless an
    outage begins or ends within it.
    """
    rows = np.zeros(len(stamps.times), np.int64)
    np.maximum.at(rows, stamp_of_row, ranks + 1)
    counts, ticks, rates = rows.copy(), np.zeros(len(rows)), []
    after_outage, before_outage = np.r_[True, rows[:-1] == 0], np.r_[rows[1:] == 0, True]
    for start, stop, step in stamps.stretches:
        own = slice(start, stop)
        full = rows[own][~after_outage[own] & ~before_outage[own] & (rows[own] > 0)]
        full = full if len(full) else np.array([max(rows[own].max(), 1)])
        usual = np.median(full)
        rate = 1 if np.isnan(step) else usual if np.mean(full == usual) > 0.8 else full.mean()
        edge = (after_outage | before_outage)[own] & (rows[own] < int(rate))
        counts[own][edge | (rows[own] == 0)] = round(rate)
        ticks[own] = step * NANOSECONDS
        rates.append(step / rate)
    ticks = np.fmin(ticks, np.diff(stamps.times, append=stamps.times[-1] + DAY_NS * 366))
    within_limit("absent rows", int(counts.sum() - rows.sum()), "check the clock")
    first = np.r_[0, np.cumsum(counts)]
    owner = np.repeat(np.arange(len(counts)), counts)
    ahead = (np.arange(len(owner)) - first[owner]) * (ticks / counts)[owner]
    times = stamps.times[owner] + np.round(ahead / 1000).astype(np.int64) * 1000
    slots = (first[:-1] + (counts - rows) * (after_outage & ~before_outage))[stamp_of_row] + ranks
    begin, end = slots.min(), slots.max() + 1
    edges = (first[[s.start for s in stamps.stretches] + [-1]].clip(begin, end) - begin).tolist()
    stretches = tuple(map(Stretch, edges, edges[1:], rates))
    slots -= begin
    return Grid(times[begin:end], np.unique(slots), stretches), slots


def finer_times(times: Times, within: Ints, stamps: Grid) -> Times:
    """Times that lie `within` after their stamps, and that are spelled as the stamp alone."""
    tick = round(np.nan_to_num(stamps.stretches[-1].step, nan=1) * NANOSECONDS)

    def spell(walls: Ints, offsets: Ints, like: Ints) -> list[Array]:
        instants = walls - offsets
        stamp = stamps.times[np.maximum(stamps.times.searchsorted(instants, "right") - 1, 0)]
        beyond = (instants < stamps.times[0]) | (instants > stamps.times[-1])
        stamp += beyond * ((instants - stamp) // tick * tick)
        return times.spell(stamp + offsets, offsets, like)

    return replace(times, wall=times.wall + within, spell=spell, within=within)
