"""From a table to a reading: its times, its channels, its grid, and what is odd about it."""

from __future__ import annotations

import re

import numpy as np
import pyarrow as pa

from bridgefill.errors import InputError
from bridgefill.files.columns import align_sensors, find_sensors, sort_columns
from bridgefill.files.grid import build_grid, plausible, scheduled, skipped_hours
from bridgefill.files.limits import within_limit
from bridgefill.files.numbers import Parsed, is_number, logger_codes
from bridgefill.files.options import ReadOptions
from bridgefill.files.reading import Reading
from bridgefill.files.table import Table, tell_apart
from bridgefill.files.time_column import read_times
from bridgefill.files.times import NO_TIME, Times
from bridgefill.files.zones import localise
from bridgefill.lengths import seconds
from bridgefill.record import Bools, Floats, Gaps, Ints, Record

CLOCK_CHANGE = "looks like a daylight-saving clock change; give --timezone (UTC if it is not)"
UNREAD_TEXT = "holds text that is no number; name it with --missing to have it filled"


def _refuse_untimed_readings(table: Table, times: Times, timed: Bools, read: Bools) -> None:
    """A reading whose time cannot be read would pass for a gap. Totals at the foot are fine."""
    last = np.flatnonzero(timed)[-1]
    for row in np.flatnonzero(read & ~timed):
        text = str(
            table.column(times.columns[0], np.array([row])).cast(pa.string())[0].as_py() or ""
        )
        if (
            (row < last or re.match(r"\d", text))
            and not text.startswith("#")
            and not table.repeats_the_head(row)
        ):
            raise InputError(
                f"{table.place(row)}: cannot read the time {text!r} as {times.format}; "
                "mend that line, or give --time-format"
            )


def _numeric_codes(options: ReadOptions) -> list[float]:
    return [float(code.replace(",", ".")) for code in options.missing if is_number(code)]


def _refuse_misspelt_numbers(table: Table, index: int, parsed: Parsed, timed: Bools) -> None:
    """What looks like a number but is none must not pass for a gap."""
    rows = np.flatnonzero(parsed.unread & timed)
    for row, text in zip(rows, map(str, table.column(index, rows).to_pylist())):
        if re.match(r"[-+(]?[.,]?\d", text):
            raise InputError(
                f"{table.place(row)}: {text!r} in column {table.names[index]!r} is not a number; "
                "mend it, or see --missing, --decimal and --ignore"
            )


def _first_of_each_slot(slots: Ints, values: Floats, out: Floats) -> Ints:
    """Store each slot's first reading, and return the places of readings that contradict it."""
    read = np.flatnonzero(~np.isnan(values))
    out[slots[read[::-1]]] = values[read[::-1]]
    return read[out[slots[read]] != values[read]]


def interpret(table: Table, options: ReadOptions) -> Reading:
    if table.rows < 2 or not table.names:
        raise InputError("fewer than two rows of readings")
    times = read_times(table, options)
    timed = times.wall != NO_TIME
    if not timed.any():
        raise InputError(
            f"no time in column {table.names[times.columns[0]]!r} reads as {times.format}"
        )
    sensors = find_sensors(table, times.wall, timed, times.columns, options)
    if options.timezone:
        times = localise(times, options.timezone, sensors.of_row, table)
    instants, delays = align_sensors(times.instants, timed, sensors)
    skip = times.columns if sensors.column is None else [*times.columns, sensors.column]
    columns, passed_over = sort_columns(table, instants, timed, skip, options)
    read = np.zeros(table.rows, bool)
    for index, parsed in columns.items():
        read |= ~np.isnan(parsed.values)
        _refuse_misspelt_numbers(table, index, parsed, timed)
    _refuse_untimed_readings(table, times, timed, read)

    distinct, moment = np.unique(instants[timed], return_inverse=True)
    if len(distinct) < 2:
        raise InputError("fewer than two different times; check --time-column")
    if np.diff(distinct.astype(float)).sum() > 8e18:
        raise InputError(
            "the times span more than 250 years; check --time-column and --time-format"
        )
    sane = plausible(distinct)
    on_grid = sane.copy()
    on_grid[sane] = scheduled(distinct[sane], (np.bincount(moment, read[timed]) > 0)[sane])
    if on_grid.sum() < 2:
        raise InputError("fewer than two plausible times; check --time-column")
    grid = build_grid(distinct[on_grid], seconds(options.interval) if options.interval else None)
    slot_of_row, placed = np.full(table.rows, -1), timed.copy()
    slot_of_row[timed] = np.where(on_grid, grid.slots[np.maximum(np.cumsum(on_grid) - 1, 0)], -1)[
        moment
    ]
    placed[timed] = sane[moment]

    origins = [(index, sensor) for sensor in range(len(sensors.names)) for index in columns]
    within_limit("columns", len(origins))
    within_limit("cells", len(grid.times) * len(origins), "check the clock, or split the file")
    values = np.full((len(origins), len(grid.times)), np.nan)
    codes, unread, conflicts, rows = [], [], set(), np.empty(0, np.int64)
    for channel, (index, sensor) in enumerate(origins):
        if channel % len(columns) == 0:
            rows = np.flatnonzero((slot_of_row >= 0) & (sensors.of_row == sensor))
        own, slots = columns[index].values[rows], slot_of_row[rows]
        coded = np.zeros(len(own), bool) if options.keep_codes else logger_codes(own)
        coded |= np.isin(own, _numeric_codes(options))
        at, example = np.unique(slots[coded], return_index=True)
        codes.append((at, own[coded][example]))
        own[coded] = np.nan
        conflicts.update(rows[_first_of_each_slot(slots, own, values[channel])].tolist())
        unread += [
            (channel, slot, slot + 1) for slot in slots[columns[index].unread[rows]].tolist()
        ]
    hours = skipped_hours(grid) if times.offset is None and not times.unit else []
    barred = {
        CLOCK_CHANGE: Gaps.of(
            [(channel, *hour) for hour in hours for channel in range(len(origins))]
        ),
        UNREAD_TEXT: Gaps.of(unread),
    }
    names = [
        "/".join(
            filter(
                None,
                [
                    sensors.names[sensor],
                    table.names[index] * (len(columns) > 1 or sensors.column is None),
                ],
            )
        )
        for index, sensor in origins
    ]
    units = tuple(table.units[index] for index, _ in origins)
    record = Record(
        grid.times,
        values.T,
        tuple(tell_apart(names)),
        units,
        grid.stretches,
        not times.unit,
        barred,
    )
    reading = Reading(
        table, times, sensors, delays, record, slot_of_row, placed, origins, passed_over, codes
    )
    _take_notes(reading, timed, sorted(conflicts))
    return reading


def _take_notes(reading: Reading, timed: Bools, conflicts: list[int]) -> None:
    table, notes = reading.table, reading.notes
    if np.isnan(reading.record.step):
        notes.append("the rows have no regular interval, so nothing is filled; --interval sets one")
    if conflicts:
        naive = reading.times.offset is None and reading.record.dated
        notes.append(
            f"{len(conflicts)} row(s) repeat a timestamp with different values, first at "
            f"{table.place(conflicts[0])}; all are kept, and the earlier one is used"
            + " (if the clock went back an hour, give --timezone)"
            * naive
        )
    for rows, what in (
        (timed & ~reading.placed, "have a stamp far from all others, as from a reset clock"),
        (reading.placed & (reading.slot_of_row < 0), "log events between the readings"),
    ):
        if rows.any():
            notes.append(
                f"{rows.sum()} row(s) {what}, first at {table.place(rows.argmax())}; "
                "left as they are"
            )
    if table.facts.get("last_line_cut"):
        notes.append("the last line is cut short; it is kept, but not read")
