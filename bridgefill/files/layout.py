"""Find the separator, the names, the units and the first reading in the head of a text file."""

from __future__ import annotations

import re
from dataclasses import dataclass
from functools import lru_cache

from bridgefill.errors import InputError
from bridgefill.files.cells import Cells
from bridgefill.files.limits import within_limit
from bridgefill.files.numbers import MISSING_WORDS, with_minus
from bridgefill.files.options import ReadOptions
from bridgefill.files.spaced import names_over
from bridgefill.files.time_formats import TIME_NAME, looks_like_time

_HEAD_BYTES = 1_000_000
_HEAD_CELLS = 8_000
_HEAD_LINES = (150, 1000)
_NUMBER = re.compile(r"[-+−]?(\d[\d.,' \xa0\u202f]*|[.,]\d+)([eE][-+]?\d+)?")
_UNIT = re.compile(
    r"[\[(].*[\])]|(deg(rees?)? ?|°|º|\*)[cft]?|%.{0,2}|[µμumck]?(m|s|v|a|n|pa|hz|g|rad|ε|e|strain)"
    r"|[a-zµμ]{1,6}/[\w/^²]{1,8}|mpa|hpa|volts?|ohms?|min|h|ts|rn|℃|units?\W*",
    re.IGNORECASE,
)
_CLOCK_CELL = r"\d\d?:\d\d\S*|[AaPp][Mm]"
BLANK, NUMBER, TIME, TEXT = range(4)


@dataclass(frozen=True)
class Layout:
    header_row: int | None
    first_row: int
    names: list[str]
    units: list[str]
    key: int
    """The column that tells readings from other lines: the time, or else the first number."""


@lru_cache(maxsize=4096)
def _kind(cell: str) -> int:
    if cell.lower() in MISSING_WORDS:
        return BLANK
    if looks_like_time(cell):
        return TIME
    return NUMBER if _NUMBER.fullmatch(with_minus(cell)) else TEXT


def _head(cells: Cells, start: int, end: int) -> list[list[str]]:
    """The first lines from `start` on, after an empty one for each line before it."""
    enough = int(cells.first.searchsorted(cells.first[start] + _HEAD_CELLS)) - start
    stop = min(start + min(max(enough, _HEAD_LINES[0]), _HEAD_LINES[1]), end)
    within_limit("columns", cells.widths[start:stop].max(initial=0))
    return [cells.row(row) if row >= start else [] for row in range(stop)]


def find_separator(data: bytes, newline: str, given: str | None) -> str:
    """The one that cuts the most numbers and times out of the lines."""
    if given:
        separator = {"tab": "\t", "\\t": "\t", "space": " "}.get(given.lower(), given)
        if len(separator) != 1 or not separator.isascii() or separator in '"\r\n':
            raise InputError(f"--separator takes one character, 'tab' or 'space', not {given!r}")
        return separator
    head = data[:_HEAD_BYTES].replace(b"\0", b"").decode(errors="ignore")
    lines = head.split(newline, _HEAD_LINES[0])[: _HEAD_LINES[0]][-40:]

    def values(separator: str) -> int:
        # Between spaces, a date and its time of day are still one value.
        pattern = r"(?<!\S)(?:\S+ (?=\d\d?:\d))?\S*[^\s,;]" if separator == " " else ""
        rows = (
            re.findall(pattern, line)[:30] if pattern else line.split(separator, 30)
            for line in lines
            if separator in line
        )
        return sum(
            _kind(cell.strip(' \r"\ufeff')) in (NUMBER, TIME) for row in rows for cell in row
        )

    best = max("\t;,|", key=values)
    return " " if values(" ") > max(values(best), len(lines)) else best


def _usual_kinds(kinds: list[list[int]]) -> list[int]:
    """What each column holds in the later lines, where the readings are."""
    busy = [row for row in kinds if NUMBER in row or TIME in row]
    busy = [row for row in busy if len(row) > 1] or [row for row in busy if NUMBER in row]
    if timed := [row for row in busy[len(busy) // 2 :] if TIME in row]:
        busy = [row for row in busy if TIME in row] if 2 * len(timed) > len(busy) // 2 else busy
    late = busy[len(busy) * 2 // 3 :]
    usual = []
    for column in range(max(map(len, late), default=0)):
        seen = [row[column] for row in late if column < len(row) and row[column] != BLANK]
        usual.append(max((NUMBER, TIME, TEXT), key=seen.count) if seen else BLANK)
    return usual


def _first_data_row(kinds: list[list[int]], usual: list[int], key: int) -> int:
    numeric = [column for column, kind in enumerate(usual) if kind == NUMBER and column != key]

    def wordy(row: list[int]) -> bool:
        there = [row[c] for c in numeric if c < len(row)]
        return 2 * sum(kind in (TEXT, TIME) for kind in there) > len(there)

    least = max(key, min(len(usual) - 1, 1))
    timed = [len(row) > least and row[key] == usual[key] for row in kinds]
    filled = [index for index, row in enumerate(kinds) if any(row)]
    run = next(
        (
            index
            for place, index in enumerate(filled)
            if all(timed[later] and not wordy(kinds[later]) for later in filled[place : place + 3])
        ),
        timed.index(True) if any(timed) else len(kinds),
    )
    # A flawed line among the first readings must not push those above it into the preamble.
    start = run
    for index in range(run - 1, -1, -1):
        if timed[index]:
            start = index
        elif wordy(kinds[index]) or sum(map(bool, kinds[index])) > 1:
            break
    return start


def _header_score(row: list[str], usual: list[int], key: int) -> float:
    """Names are distinct words, one above each column of readings."""
    columns = [c for c, kind in enumerate(usual) if kind != BLANK and c != key] or range(
        len(usual) > 1, len(usual)
    )
    worth = {NUMBER: 0.6, TEXT: 1.0}
    score = sum(
        0.5 if _UNIT.fullmatch(cell) else worth.get(_kind(cell), 0)
        for cell in {row[column] for column in columns if column < len(row)}
    ) / max(len(columns), 1)
    over_times = [c for c, kind in enumerate(usual) if (kind == TIME or c == key) and c < len(row)]
    timely = score > 0 and any(TIME_NAME.search(row[c]) and len(row[c]) < 40 for c in over_times)
    # Names may stand in a comment, but a line that is none is likelier.
    remark = bool(row) and bool(re.match(r"#\s*\w|%|//", row[0])) and not TIME_NAME.search(row[0])
    return score + 0.5 * timely - 0.2 * (len(row) != len(usual)) - 0.3 * remark


def _units(rows: list[list[str]], names: list[str]) -> list[str]:
    def unit_count(row: list[str]) -> int:
        return sum(bool(_UNIT.fullmatch(cell)) for cell in row)

    best = max(rows, key=unit_count, default=[])
    listed = [cell.strip("[]()") for cell in best] if unit_count(best) else []
    return [
        (listed[index] if index < len(listed) else "") or unit_in_name(name)
        for index, name in enumerate(names)
    ]


def unit_in_name(name: str) -> str:
    return match[1] if (match := re.search(r"[\[(]([^\[\]()]{1,16})[\])]\s*$", name)) else ""


def find_layout(cells: Cells, options: ReadOptions, start: int = 0, end: int = 0) -> Layout:
    """Of the first table at or after row `start`, and before row `end` if that is given."""
    rows = _head(cells, start, end or len(cells))
    if options.header_line is not None and options.header_line > len(rows):
        raise InputError(f"--header-line {options.header_line} is past the head of the file")
    skipped = options.header_line or 0
    kinds = [[] if index < skipped else list(map(_kind, row)) for index, row in enumerate(rows)]
    usual = _usual_kinds(kinds)
    if not usual:
        raise InputError(
            "no rows of readings found: expected a time and numbers on each line, separated by "
            "commas, semicolons, tabs or spaces (--separator names another)"
        )
    key = usual.index(TIME if TIME in usual else NUMBER)
    first = _first_data_row(kinds, usual, key)
    if cells.separator == " " and first < len(rows):
        clocks = [c for c, cell in enumerate(rows[first]) if c and re.fullmatch(_CLOCK_CELL, cell)]
        for row in range(start, first):
            rows[row] = names_over(cells.line(row), len(usual), clocks, cells.gutters)
    header: int | None = skipped - 1 if skipped else None
    if options.header_line is None and first:
        scores = [round(_header_score(row, usual, key), 6) for row in rows[:first]]
        # Names above a run of timed lines are likely those of another table.
        timed = [row[key : key + 1] == [TIME] for row in kinds[:first]]
        other = max((row for row in range(first - 2) if all(timed[row : row + 3])), default=0)
        scores[:other] = [score - 0.4 for score in scores[:other]]
        best = max(range(first), key=lambda index: (scores[index], index))
        header = best if scores[best] > 0.1 else None
    names = (
        [""] * len(usual)
        if header is None
        else [" ".join(n.split()) if "\n" in n else n for n in rows[header]]
    )
    if header and options.header_line is None:
        # The readings may have begun further up, under a header with the time in another column.
        above = [row for row in range(start, header) if names[key:][:1] and names[key] in rows[row]]
        if above and sum(TIME in row and NUMBER in row for row in kinds[above[0] : header]) > 2:
            shared = set(rows[above[0]]) & set(names) - {""}
            if len(shared) > 1:
                return find_layout(cells, options, start, header)
    units = _units([] if header is None else rows[header + 1 : first], names)
    return Layout(header, first, names, units, key)
