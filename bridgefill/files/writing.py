"""Put values into a reading's table, adding the rows that they need."""

from __future__ import annotations

import gzip
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from bridgefill.files.arrow_table import ArrowTable, csv_bytes, parquet_bytes
from bridgefill.files.columns import ANNOTATIONS
from bridgefill.files.interpret import interpret
from bridgefill.files.reading import Reading
from bridgefill.files.table import Assignment, Changes
from bridgefill.files.text_table import TextTable
from bridgefill.files.times import NO_TIME
from bridgefill.record import Floats, Ints


class Edits(NamedTuple):
    """Cells of the record to set. NaN empties one."""

    slots: Ints
    channels: Ints
    values: Floats
    bounds: Floats | None = None
    """(2, cells): with these, flag and interval columns are written too."""


def is_parquet(path: Path) -> bool:
    return path.suffix.lower() in (".parquet", ".pq")


def _places(reading: Reading, instants: Ints, sensors: Ints) -> tuple[Ints, Ints]:
    """The order in which new rows go in, and the row that each then follows."""
    rows = np.flatnonzero(reading.placed)
    sensor = reading.sensors.of_row[rows]
    times = reading.times.instants[rows] - reading.delays[sensor]
    stacked = np.mean(np.diff(sensor) != 0) < 0.25
    direction = -1 if np.sign(np.diff(times)).sum() < 0 else 1
    # Sort old and new rows together, the way that the table runs; each new one follows an old one.
    keys = [np.r_[sensor, sensors], direction * np.r_[times, instants - reading.delays[sensors]]]
    order = np.lexsort(keys[::-1] if stacked else keys)
    old = order < len(rows)
    previous = np.maximum.accumulate(np.where(old, np.arange(len(order)), -1))[~old]
    after = np.where(previous < 0, rows[0] - 1, rows[order[previous] % len(rows)])
    return order[~old] - len(rows), after


def plan(reading: Reading, edits: Edits) -> Changes:
    table, count = reading.table, len(reading.sensors.names)
    column, sensor = np.array(reading.origins)[edits.channels].T
    held = np.flatnonzero(reading.slot_of_row >= 0)
    keys, wanted = (
        reading.slot_of_row[held] * count + reading.sensors.of_row[held],
        edits.slots * count + sensor,
    )
    new = np.setdiff1d(wanted[~np.isnan(edits.values)], keys)
    instants = reading.record.times[new // count] + reading.delays[new % count]
    order, after = _places(reading, instants, new % count)
    new, instants, new_rows = new[order], instants[order], table.rows + np.arange(len(new))
    changes = Changes(after)
    if len(new):
        offsets = reading.offsets(instants)
        spelled = reading.times.spell(instants + offsets, offsets, reading.earlier_rows(instants))
        changes.cells += [
            Assignment(index, new_rows, cells)
            for index, cells in zip(reading.times.columns, spelled)
        ]
        if reading.sensors.column is not None:
            names = np.array(reading.sensors.names, object)[new % count]
            changes.cells.append(Assignment(reading.sensors.column, new_rows, names))
    # A slot may stand in several rows, where downloads overlap.
    keys, rows = np.r_[keys, new], np.r_[held, new_rows]
    by_key = np.argsort(keys, kind="stable")
    first, last = (keys[by_key].searchsorted(wanted, side) for side in ("left", "right"))
    edit = np.repeat(np.arange(len(wanted)), last - first)
    row = rows[by_key[first[edit] + np.arange(len(edit)) - edit.searchsorted(edit)]]
    for channel in np.unique(edits.channels):
        own, (index, peers) = edits.channels[edit] == channel, reading.cells_of(channel)
        changes.cells.append(Assignment(index, row[own], edits.values[edit[own]], peers))
    if edits.bounds is not None:
        for index in sorted({index for index, _ in reading.origins}):
            own = column[edit] == index
            flag, *ends = (_annotation(reading, changes, index, suffix) for suffix in ANNOTATIONS)
            measured = np.setdiff1d(new_rows if flag < len(table.names) else rows, row[own])
            for marked, mark in ((measured, 0), (row[own], 1)):
                changes.cells.append(Assignment(flag, marked, np.full(len(marked), mark)))
            changes.cells += [
                Assignment(at, row[own], bound[edit[own]]) for at, bound in zip(ends, edits.bounds)
            ]
    return changes


def _annotation(reading: Reading, changes: Changes, index: int, suffix: str) -> int:
    name = reading.table.names[index] + suffix
    if name in reading.passed_over:
        return reading.table.index_of(name)
    changes.added_columns.append((name, pa.int8() if suffix == ANNOTATIONS[0] else pa.float64()))
    return len(reading.table.names) + len(changes.added_columns) - 1


def _typed_table(reading: Reading) -> pa.Table:
    """The rows of a text table that have a time, with real types."""
    table, times = reading.table, reading.times
    rows = np.flatnonzero(times.wall != NO_TIME)
    columns = {}
    for index, name in enumerate(table.names):
        values, unread = table.numbers(index)
        if index == times.columns[0] and not times.unit:
            zone = None if times.offset is None else str(times.zone or "UTC")
            columns[name] = pa.array(times.instants[rows], pa.timestamp("ns", zone))
        elif index == times.columns[0] or index not in times.columns:
            numeric = index != reading.sensors.column and not unread[rows].any()
            columns[name] = (
                pa.array(values[rows], from_pandas=True) if numeric else table.column(index, rows)
            )
    return pa.table(columns)


def render(reading: Reading, edits: Edits, path: Path) -> bytes:
    """The edited table, in the format that `path` asks for. On standard output, in its own."""
    table, changes = reading.table, plan(reading, edits)
    if isinstance(table, ArrowTable):
        changed = table.changed(changes)
        data = (
            parquet_bytes(changed) if is_parquet(path) or str(path) == "-" else csv_bytes(changed)
        )
    else:
        assert isinstance(table, TextTable)
        data = table.render(changes)
        if is_parquet(path):
            data = parquet_bytes(
                _typed_table(interpret(TextTable(data, table.options), table.options))
            )
    return packed(data, path)


def packed(data: bytes, path: Path) -> bytes:
    return gzip.compress(data, 6, mtime=0) if path.suffix.lower() == ".gz" else data
