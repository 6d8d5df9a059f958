"""Apply a site's description to one file's record."""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from bridgefill.description import Description, Event, matching, within
from bridgefill.errors import InputError
from bridgefill.files.numbers import is_number
from bridgefill.files.reading import Reading
from bridgefill.record import NANOSECONDS, Bools, Declared, Gaps, Record


def describe(
    reading: Reading, measured: Record, description: Description
) -> tuple[Record, dict[str, Bools]]:
    """The record with its declarations, less the readings that the user rejects; and those cells,
    by the ledger's word for the reason. They are to be filled like gaps.

    `measured` is the reading's record without earlier fills, under the site's names for its
    channels. Names that match nothing here may belong to another file: see `Description.check`.
    """
    if not description:
        return measured, {}
    names, slots = measured.channels, np.arange(len(measured.times))
    coded, invalid = np.zeros((2, *measured.values.shape), bool)
    declared = {}
    for name, table in description.tables_for(names).items():
        channel = names.index(name)
        low, high = table.range or (-np.inf, np.inf)
        declared[name] = Declared(table.kind, low, high)
        coded[:, channel] = _holds_a_code(reading, channel, table.missing)
    for number, event in enumerate(description.events, 1):
        for name in {name for pattern in event.channels for name in matching(pattern, names)}:
            channel = names.index(name)
            with within(f"event {number} of the config"):
                first, last = _span(event, reading)
            read_at = reading.instants(slots, np.array([channel]))
            if event.type == "invalid":
                invalid[:, channel] |= (read_at >= first) & (read_at <= last)
            else:
                known = declared.get(name, Declared())
                at = (first - (read_at[0] - measured.times[0])) / NANOSECONDS
                declared[name] = known._replace(rezeros=(*known.rezeros, float(at)))
    # The user has now said what any unreadable text in these cells means.
    barred = {why: _without(gaps, coded | invalid) for why, gaps in measured.barred.items()}
    read = ~np.isnan(measured.values)
    rejected = {"code": coded & read, "invalid": invalid & read & ~coded}
    values = np.where(coded | invalid, np.nan, measured.values)
    return replace(measured, values=values, declared=declared, barred=barred), rejected


def _span(event: Event, reading: Reading) -> tuple[int, int]:
    """An event's first and last instants. A stretch that ends on a date includes that day."""
    end = event.times[-1]
    if re.fullmatch(r"\d{4}-\d\d-\d\d", end):
        end += "T23:59:59.999999999"
    first, last = reading.instant_of(event.times[0]), reading.instant_of(end)
    if first > last:
        raise InputError(f"it ends at {event.times[-1]}, before it starts at {event.times[0]}")
    return first, last


def _holds_a_code(reading: Reading, channel: int, codes: Sequence[str]) -> Bools:
    numbers = [float(code.replace(",", ".")) for code in codes if is_number(code)]
    signal = reading.record.values[:, channel]
    # The tolerance is for columns of single precision.
    found = np.isclose(signal[:, None], numbers, rtol=1e-7, atol=0).sum(axis=1) > 0
    if words := {code.lower() for code in codes if not is_number(code)}:
        column, rows = reading.cells_of(channel)
        rows = np.arange(reading.table.rows) if rows is None else rows
        rows = rows[(reading.slot_of_row[rows] >= 0) & np.isnan(signal[reading.slot_of_row[rows]])]
        worded = [
            str(text).lower() in words for text in reading.table.column(column, rows).tolist()
        ]
        found[reading.slot_of_row[rows[np.array(worded, bool)]]] = True
    return found


def _without(gaps: Gaps, cells: Bools) -> Gaps:
    """Those of the gaps that have a cell besides these."""
    return gaps[gaps.total(~cells[gaps.cells]) > 0]


def joint_declarations(records: Sequence[Record]) -> dict[str, Declared]:
    """The declarations of a site's files together. A time without a zone is read by the offsets
    of each file, so the file nearest to a re-zeroing says when it was."""
    joint = {}
    for name in {name for record in records for name in record.declared}:
        own = [record for record in records if name in record.declared]
        spans = np.array([record.times[[0, -1]] for record in own]) / NANOSECONDS
        rezeros = tuple(
            times[np.maximum(spans[:, 0] - times, times - spans[:, 1]).argmin()]
            for times in zip(*(record.declared[name].rezeros for record in own))
        )
        joint[name] = own[0].declared[name]._replace(rezeros=rezeros)
    return joint
