"""From a table to a reading: its times, its channels, its grid, and what is odd about it."""

from __future__ import annotations

import re
from dataclasses import replace

import numpy as np
import pyarrow as pa

from bridgefill.errors import InputError
from bridgefill.files import coarse
from bridgefill.files.codes import logger_codes
from bridgefill.files.columns import sort_columns
from bridgefill.files.grid import clock_jumps, skipped_hours
from bridgefill.files.limits import within_limit
from bridgefill.files.numbers import Parsed, is_number
from bridgefill.files.options import ReadOptions
from bridgefill.files.placing import place_rows
from bridgefill.files.reading import Reading
from bridgefill.files.sensors import align_sensors, find_sensors, out_of_phase
from bridgefill.files.table import Table, tell_apart
from bridgefill.files.time_column import read_times
from bridgefill.files.times import NO_TIME, Times
from bridgefill.files.zones import localise, may_be_clock_change, zone_name
from bridgefill.lengths import duration, seconds
from bridgefill.record import Bools, Floats, Gaps, Ints, Record, runs

CLOCK_CHANGE = "looks like a daylight-saving clock change; give --timezone (UTC if it is not)"
UNREAD_TEXT = "holds text that is no number; name it with --missing to have it filled"
NO_COLUMN = "the header above it has no column for this channel"
CLOCK_JUMP = "the clock jumps by {}, far more than the record holds"


def _refuse_untimed_readings(table: Table, times: Times, timed: Bools, read: Bools) -> None:
    """A reading whose time cannot be read would pass for a gap. Totals at the foot are fine."""
    last = np.flatnonzero(timed)[-1]
    for row in np.flatnonzero(read & ~timed) if times.columns else ():
        text = str(
            table.column(times.columns[0], np.array([row])).cast(pa.string())[0].as_py() or ""
        )
        if (
            (row < last or re.match(r"\d", text))
            and not text.startswith("#")
            and not table.is_aside(row)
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


def _for_this_file(table: Table, options: ReadOptions) -> ReadOptions:
    """Without the names of columns that only other files of its site have."""
    there = {*table.names, "none"}
    return replace(
        options,
        ignore=tuple(name for name in options.ignore if name in table.names),
        include=tuple(name for name in options.include if name in table.names),
        sensor_column=options.sensor_column if options.sensor_column in there else None,
    )


def _in_every_channel(spans: list[tuple[int, int]], channels: int) -> Gaps:
    return Gaps.of([(channel, *span) for span in spans for channel in range(channels)])


def _without_a_cell(
    table: Table, origins: list[tuple[int, int]], slot_of_row: Ints, values: Floats
) -> Gaps:
    """The slots of rows whose header lacks a channel's column."""
    found = []
    for channel, (index, _) in enumerate(origins):
        if not (there := table.has_cell(index)).all():
            lacking = np.zeros(values.shape[1], bool)
            lacking[slot_of_row[~there & (slot_of_row >= 0)]] = True
            found += [(channel, *run) for run in zip(*runs(lacking & np.isnan(values[channel])))]
    return Gaps.of(found)


def interpret(table: Table, options: ReadOptions, partial: bool = False) -> Reading:
    if table.rows < 2 or not table.names:
        raise InputError("fewer than two rows of readings")
    options = _for_this_file(table, options) if partial else options
    times = read_times(table, options)
    timed = times.wall != NO_TIME
    if not timed.any():
        where = " + ".join(repr(table.names[index]) for index in times.columns)
        raise InputError(f"no time in column {where} reads as {times.format}")
    sensors = find_sensors(table, times.wall, timed, times.columns, options)
    coarse.refuse_twelve_hour_clock(table, times, sensors.of_row)
    if options.timezone:
        times = localise(times, options.timezone, sensors.of_row, table)
    instants, delays = align_sensors(times.instants, timed, sensors)
    columns, passed_over, tags = sort_columns(table, times, instants, timed, sensors, options)
    for index, parsed in columns.items():
        _refuse_misspelt_numbers(table, index, parsed, timed)
    read = np.array([~np.isnan(parsed.values) for parsed in columns.values()])
    _refuse_untimed_readings(table, times, timed, read.sum(axis=0) > 0)
    within_limit("columns", len(sensors.names) * len(columns))
    origins = [(index, sensor) for sensor in range(len(sensors.names)) for index in columns]
    if not sensors.columns and (loggers := out_of_phase(instants, timed, read)):
        sensors, origins = loggers[0], list(zip(columns, loggers[1].tolist()))
        instants, delays = align_sensors(times.instants, timed, sensors)
    interval = seconds(options.interval) if options.interval else None
    grid, slot_of_row, placed, times = place_rows(times, instants, sensors, columns, interval)

    within_limit("cells", len(grid.times) * len(origins), "check the clock, or split the file")
    values = np.full((len(origins), len(grid.times)), np.nan)
    codes, unread, conflicts, rows = [], [], set(), np.empty(0, np.int64)
    for channel, (index, sensor) in enumerate(origins):
        if not channel or sensor != origins[channel - 1][1]:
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
        CLOCK_CHANGE: _in_every_channel(hours, len(origins)),
        UNREAD_TEXT: Gaps.of(unread),
        NO_COLUMN: _without_a_cell(table, origins, slot_of_row, values),
    }
    for slot, span in clock_jumps(grid):
        reason = CLOCK_JUMP.format(duration(span))
        barred[reason] = barred.get(reason, Gaps.of([])) + _in_every_channel(
            [(slot, slot + 1)], len(origins)
        )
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
        zone_name(times),
    )
    reading = Reading(
        table,
        times,
        sensors,
        delays,
        record,
        slot_of_row,
        placed,
        origins,
        passed_over,
        codes,
        tags,
    )
    _take_notes(reading, timed, sorted(conflicts))
    return reading


def _take_notes(reading: Reading, timed: Bools, conflicts: list[int]) -> None:
    table, notes = reading.table, reading.notes
    if np.isnan(reading.record.step):
        notes.append("the rows have no regular interval, so nothing is filled; --interval sets one")
    if reading.times.within is not None:
        notes.append(
            "several rows share each stamp; they are taken as evenly spaced, and the ledger gives "
            "each its own time"
        )
    if conflicts:
        naive = reading.times.offset is None and reading.record.dated
        naive &= any(map(may_be_clock_change, reading.times.wall[conflicts[:1000]].tolist()))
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
    notes += table.notes()
