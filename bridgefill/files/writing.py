"""Put values into a reading's table, adding the rows that they need."""

from __future__ import annotations

import gzip
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from bridgefill.errors import InputError
from bridgefill.files import workbook
from bridgefill.files.arrow_table import ArrowTable, csv_bytes, parquet_bytes
from bridgefill.files.columns import ANNOTATIONS
from bridgefill.files.interpret import interpret
from bridgefill.files.reading import Reading
from bridgefill.files.splicing import Splicer
from bridgefill.files.table import Assignment, Changes, Table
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


def writable_name(path: Path) -> Path:
    """The name for a file's output. Workbooks are not written, so theirs gains `.csv`."""
    return path.with_name(f"{path.name}.csv") if path.suffix.lower() in workbook.SUFFIXES else path


def _places(reading: Reading, instants: Ints, sensors: Ints) -> tuple[Ints, Ints]:
    """The order in which new rows go in, and the row that each then follows."""
    rows = np.flatnonzero(reading.placed)
    sensor = reading.sensors.of_row[rows]
    delays = reading.delays * bool(reading.sensors.columns)  # wide rows go by their own stamps
    times = reading.times.instants[rows] - delays[sensor]
    stacked = np.count_nonzero(np.diff(sensor)) < 0.25 * min(
        len(rows), 2 * (len(rows) - np.bincount(sensor).max()) or 1
    )
    direction = -1 if np.sign(np.diff(times)).sum() < 0 else 1
    # Sort old and new rows together, the way that the table runs; each new one follows an old one.
    keys = [np.r_[sensor, sensors], direction * np.r_[times, instants - delays[sensors]]]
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
    asked = wanted[~np.isnan(edits.values)]
    new = np.unique(asked[~np.isin(asked, keys)])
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
        example = np.zeros(count, np.int64)
        example[reading.sensors.of_row[held]] = held
        for index in reading.tags:
            cells = np.array(table.column(index, example).to_pylist(), object)
            changes.cells.append(Assignment(index, new_rows, cells[new % count]))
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
    channels, columns = {index for index, _ in reading.origins}, {}
    for index, name in enumerate(table.names):
        if index in times.columns[:1] and not times.unit:
            zone = None if times.offset is None else str(times.zone or "UTC")
            stamps = times.instants - (0 if times.within is None else times.within)
            columns[name] = pa.array(stamps[rows], pa.timestamp("ns", zone))
        elif index in times.columns[:1] or index not in times.columns:
            columns[name] = _typed_column(
                table, index, rows, index in reading.sensors.columns, index in channels
            )
    return pa.table(columns)


def _typed_column(
    table: Table, index: int, rows: Ints, is_name: bool, is_channel: bool
) -> pa.Array:
    """Numbers, unless that would lose something: a word, the zeros of 007, a long serial's end."""
    (values, unread), texts = table.numbers(index), table.column(index, rows)
    coded = pc.any(pc.match_substring_regex(texts, r"^(0\d+|\d{16,})$")).as_py()
    if is_name or unread[rows].any() or coded:
        return texts
    whole = not is_channel and pc.all(pc.match_substring_regex(texts, r"^([-+]?\d+)?$")).as_py()
    return pa.array(values[rows], from_pandas=True).cast(pa.int64() if whole else pa.float64())


def render(reading: Reading, edits: Edits, path: Path) -> bytes:
    """The edited table, in the format that `path` asks for. On standard output, in its own."""
    if writable_name(path) != path:
        raise InputError(
            f"{path}: workbooks are read but not written; name a .csv or .parquet file"
        )
    table, changes = reading.table, plan(reading, edits)
    if isinstance(table, ArrowTable):
        changed = table.changed(changes)
        data = (
            parquet_bytes(changed) if is_parquet(path) or str(path) == "-" else csv_bytes(changed)
        )
    else:
        assert isinstance(table, TextTable)
        data = Splicer(table).render(changes)
        if is_parquet(path):
            data = parquet_bytes(
                _typed_table(interpret(TextTable(data, table.options), table.options, partial=True))
            )
    return packed(data, path)


def packed(data: bytes, path: Path) -> bytes:
    return gzip.compress(data, 6, mtime=0) if path.suffix.lower() == ".gz" else data
