"""Headers further down a text file: the same table with other columns, or another table."""

from __future__ import annotations

import re
from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from bridgefill.files.cells import Cells
from bridgefill.files.layout import Layout, find_layout, unit_in_name
from bridgefill.files.limits import within_limit
from bridgefill.files.numbers import flags
from bridgefill.files.options import ReadOptions
from bridgefill.files.table import tell_apart
from bridgefill.files.time_formats import TIME_NAME
from bridgefill.record import Ints

_LINES_UNDER_A_HEADER = 30
_STARTS_A_VALUE = r"^[-+(]?[.,]?\d|\d:\d\d"


@dataclass(frozen=True)
class Sections:
    """The lines of one table, under headers that may differ in their columns and their order."""

    layout: Layout
    """With the names of all the headers, told apart."""
    body: Ints
    """The table's rows among the file's."""
    headers: list[int]
    places: Ints
    """(sections, columns): where in its line a column's cell stands; -1 if it has none."""
    of_row: Ints
    """The section of each row of the body."""
    others: list[int]
    """The header rows of other tables, which are kept but not read."""


def find_sections(cells: Cells, options: ReadOptions) -> Sections:
    """Where a file holds several tables, the readings are the longest."""
    first = _sections(cells, find_layout(cells, options))
    if options.header_line is not None or not first.others:
        return first
    lengths = np.diff([*first.others, len(cells)]) - [
        np.count_nonzero((first.body > start) & (first.body < stop))
        for start, stop in zip(first.others, [*first.others[1:], len(cells)])
    ]
    if lengths.max() <= len(first.body):
        return first
    longest = _sections(cells, find_layout(cells, options, first.others[lengths.argmax()]))
    return replace(longest, others=[*first.headers[:1], *longest.others])


def _sections(cells: Cells, layout: Layout) -> Sections:
    names, units = tell_apart(layout.names), list(layout.units)
    rows = np.arange(layout.first_row, len(cells))
    section = np.zeros(len(rows), np.int64)
    headers, others = [] if layout.header_row is None else [layout.header_row], []
    orders, current = [list(names)], list(names)
    for row, header in _later_headers(cells, layout, rows):
        if header == current:
            if section[row - rows[0]] >= 0:
                headers.append(row)
            continue
        current = header
        shared = {name for name in header if not re.fullmatch(r"column \d+", name)} & set(names)
        if not shared - {names[layout.key]}:
            others.append(row)
            section[row - rows[0] :] = -1
            continue
        for name in header:
            if name not in names:
                names.append(name)
                units.append(unit_in_name(name))
        within_limit("columns", len(names))
        headers.append(row)
        orders.append(header)
        section[row - rows[0] :] = len(orders) - 1
        key = header.index(names[layout.key]) if names[layout.key] in header else layout.key
        under = cells.column(key, rows[row - rows[0] :][:_LINES_UNDER_A_HEADER])
        head_lines = max(flags(pc.match_substring_regex(under, _STARTS_A_VALUE)).argmax(), 1)
        section[row - rows[0] : row - rows[0] + head_lines] = -1
    places = [[order.index(n) if n in order else -1 for n in names] for order in orders]
    return Sections(
        replace(layout, names=names, units=units),
        rows[section >= 0],
        headers,
        np.array(places, np.int64),
        section[section >= 0],
        others,
    )


def _later_headers(cells: Cells, layout: Layout, rows: Ints) -> list[tuple[int, list[str]]]:
    """Lines of names among the readings. Only the time's column need be searched for them."""
    keys = cells.column(layout.key, rows)
    wordy = np.flatnonzero(
        flags(pc.and_not(pc.not_equal(keys, ""), pc.match_substring_regex(keys, _STARTS_A_VALUE)))
    )
    if layout.header_row is None or not len(wordy) or cells.padded:
        return []
    known, keys = set(layout.names) - {""}, keys.take(wordy)
    named = pc.or_(
        pc.is_in(keys, pa.array(known, keys.type)),
        pc.match_substring_regex(keys, TIME_NAME.pattern, ignore_case=True),
    )
    # The preamble of a second download has lines such as "Time zone,UTC", which are no header.
    preamble = {cells.row(row)[0] for row in range(layout.first_row)} - known - {""}
    found = []
    for row in rows[wordy[flags(named)]].tolist():
        line = cells.row(row)
        names = [name for name in line if name]
        worded = not any(re.search(_STARTS_A_VALUE, name) for name in set(names) - known)
        if len(names) > 1 and line[0] not in preamble and (worded or len(known & set(names)) > 1):
            fits = row + 1 < len(cells) and (
                len(known & set(names)) > 1 or abs(cells.widths[row + 1] - len(line)) <= 1
            )
            found += [(row, tell_apart(line))] * bool(fits)
    return found
