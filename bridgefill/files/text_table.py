"""A delimited text file, read so that it can be written back byte for byte."""

from __future__ import annotations

import codecs
import re
from dataclasses import replace
from functools import cache, cached_property

import chardet
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from bridgefill.errors import InputError
from bridgefill.files.cells import Cells
from bridgefill.files.layout import find_separator
from bridgefill.files.limits import within_limit
from bridgefill.files.numbers import (
    SAMPLE,
    NumberStyle,
    Parsed,
    decimal_votes,
    flags,
    is_number,
    parse_numbers,
    sample,
    with_minus,
)
from bridgefill.files.options import ReadOptions
from bridgefill.files.sections import find_sections
from bridgefill.files.table import Table
from bridgefill.record import Bools, Floats, Index, Ints


def _encoding_of(raw: bytes) -> str:
    # chardet's statistics want a page of words. Lines of digits would drown a header's few.
    words = re.sub(rb"(?m)^[^\0\n\x80-\xff]*+(?:\n|\Z)", b"", re.sub(rb"\0\0+", b"", raw))
    words *= 1 + 1000 // (len(words) + 1)
    found = chardet.detect(
        words,
        max_bytes=len(words) + 1,
        encoding_era=chardet.EncodingEra.MODERN_WEB,
        prefer_superset=True,
    )["encoding"]
    if found is None:
        raise InputError("not CSV text, Parquet or a workbook; if it is text, name its --encoding")
    return found


def _keeping_the_mark(encoding: str, raw: bytes) -> str:
    """The codec that takes a byte-order mark for a character, so that it is written back as is."""
    name = codecs.lookup(encoding).name
    order = "be" if raw.startswith(codecs.BOM_UTF16_BE) else "le"
    return {"utf-8-sig": "utf-8", "utf-16": f"utf-16-{order}"}.get(name, name)


class TextTable(Table):
    def __init__(self, raw: bytes, options: ReadOptions) -> None:
        self.options = options
        encoding = options.encoding or _encoding_of(raw)
        try:
            self.encoding = _keeping_the_mark(encoding, raw)
            data = raw.decode(self.encoding).encode()
        except (LookupError, UnicodeError) as error:
            raise InputError(f"not CSV text in {encoding} ({error}); check --encoding") from error
        newline = "\n" if b"\n" in data or b"\r" not in data else "\r"
        within_limit("rows", data.count(newline.encode()))
        self.ending = "\r\n" if data[: data.rfind(b"\n")].endswith(b"\r") else newline
        self.unfinished = "" if data.endswith(newline.encode()) else self.ending
        data += self.unfinished.encode()
        self.cells = Cells.cut(data, find_separator(data, newline, options.separator), newline)
        self.sections = find_sections(self.cells, options)
        self.layout = self.sections.layout
        self.names, self.units = self.layout.names, self.layout.units
        self.torn = self._torn_rows()
        cut_short = bool(self.unfinished) and len(self.cells) - 1 in self.torn
        whole = ~np.isin(self.sections.body, self.torn)
        self.body, self.section = self.sections.body[whole], self.sections.of_row[whole]
        self.rows = len(self.body)
        self._sample = cache(self._sample_of)
        self._lent: dict[int, NumberStyle] = {}
        self._refuse_surplus_cells()
        self._refuse_shifted_cells()
        header = self.layout.header_row
        self.facts = {
            "format": "text",
            "encoding": self.encoding,
            "separator": self.cells.separator,
            "decimal": self._decimal,
            "header_line": None if header is None else self.cells.line_number(header),
            "first_data_line": self.cells.line_number(self.layout.first_row),
            "last_line_cut": cut_short,
        }

    def _torn_rows(self) -> list[int]:
        """What is left of lines that the logger is still writing, or that a power cut broke."""
        cells, body = self.cells, self.sections.body
        broken = cells.ends_in_nul if b"\0" in cells.data else np.zeros(len(cells), bool)
        unended = broken[body] | ((body == len(cells) - 1) & bool(self.unfinished))
        tails = broken[body - 1] & (
            cells.widths[body] < np.median(cells.widths[body]) if len(body) else False
        )
        return [row for row in body[unended].tolist() if self._is_cut(row)] + body[tails].tolist()

    def _is_cut(self, at: int) -> bool:
        """A line with no newline is whole, unless it is shorter than the lines before it."""
        earlier = [self.cells.row(row) for row in range(max(self.layout.first_row, at - 49), at)]
        last, earlier = self.cells.row(at), [row for row in earlier if len(row) > 1]
        if not earlier or len(last) < min(map(len, earlier)):
            return bool(earlier)
        above = [row[len(last) - 1] for row in earlier if len(row) >= len(last)]
        if not last[-1]:
            return all(above) and any(last[1:])

        def tail(cell: str) -> int:
            return len(match[0]) if (match := re.search(r"[.,]\d*([eE][-+]?\d*)?$", cell)) else 0

        numeric = [cell for cell in above if cell[-1:].isdigit()]
        if not numeric or not re.fullmatch(r"[-+\d.,eE]+", last[-1]):
            return self.cells.raw(at, len(last) - 1).count('"') == 1
        return not last[-1][-1].isdigit() or tail(last[-1]) < min(map(tail, numeric))

    def _refuse_surplus_cells(self) -> None:
        """Cells without a name mean that a separator stands inside a value, and shifts the rest."""
        named, widths = len(self.names), self.cells.widths[self.body]
        long = np.flatnonzero(widths > named)
        if not len(long) or any(
            re.search(r"[^\W\deE]{3}", cell)
            for cell in self._sample(named - 1)[1:]
            if cell.lower() != "nan"
        ):
            return
        within_limit("columns", widths.max())
        for index in range(named, widths.max()):
            surplus = self.cells.column(index, self.body[long])
            for row in long[flags(pc.match_substring_regex(surplus, r"^\d"))]:
                if not self.is_aside(row):
                    raise InputError(
                        f"{self.place(row)} has {widths[row]} cells under {named} names; quote "
                        "decimal commas, or check --separator and --header-line"
                    )

    def _refuse_shifted_cells(self) -> None:
        """Where spaces separate columns that are not aligned, a short line does not say which of
        its cells is missing."""
        if not self.cells.padded or not self.rows:
            return
        widths = self.cells.widths[self.body]
        usual = int(np.median(widths))
        short = np.flatnonzero((widths < usual) & (widths > 1))
        for row in short:
            line = self.cells.row(self.body[row])
            reads = line[0][:1].isdigit() and is_number(line[-1]) and not self.is_aside(row)
            if reads and not self.cells.is_aligned(self.body[row]):
                raise InputError(
                    f"{self.place(row)} has {widths[row]} cells where others have {usual}, and "
                    "spaces do not show which is missing; write NaN in its place"
                )

    def _sample_of(self, index: int, peers: Ints | None = None) -> list[str]:
        rows = np.arange(self.rows) if peers is None else peers
        spaced = self.column(index, rows[:: 1 + len(rows) // (20 * SAMPLE)])
        return sample(spaced.filter(pc.not_equal(spaced, "")))

    @cached_property
    def _votes(self) -> list[tuple[int, int]]:
        return [decimal_votes(self._sample(index)[::4]) for index in range(len(self.names))]

    @cached_property
    def _decimal(self) -> str:
        points, commas = np.sum(self._votes, axis=0)
        if self.options.decimal or points or commas:
            return self.options.decimal or ("," if commas > points else ".")
        marked = False
        for index, name in enumerate(self.names):
            signed = map(with_minus, self._sample(index))
            cells = [cell for cell in signed if re.fullmatch(r"[-+]?[\d,]+", cell)]
            with_comma = [cell for cell in cells if "," in cell]
            marked |= bool(with_comma)
            if any(decimal_votes(cells)):
                return ","
            if 0 < len(with_comma) < len(cells) and self.cells.separator != ";":
                raise InputError(
                    f"{with_comma[0]!r} in column {name!r} may have a decimal comma or a thousands "
                    "separator; settle it with --decimal"
                )
        return "," if marked else "."

    def _decimal_of(self, index: int) -> str:
        points, commas = self._votes[index]
        if self.options.decimal or points == commas:
            return self._decimal
        return "," if commas > points else "."

    def spell_like(self, index: int, other: Table, other_index: int) -> None:
        if isinstance(other, TextTable):
            style = other.style(other_index, None)
            shown = self.options.decimal or np.any(self._votes)
            self._lent[index] = replace(style, decimal=self._decimal) if shown else style

    def style(self, index: int, peers: Ints | None) -> NumberStyle:
        if index in self._lent:
            return self._lent[index]
        if index >= len(self.names):
            return NumberStyle(self._decimal)
        texts = self._sample(index) if peers is None else self._sample_of(index, peers)
        cells = pa.array(texts, pa.large_string())
        values = parse_numbers(cells, self._decimal_of(index)).values
        return NumberStyle.of(
            cells.filter(np.abs(values) < 1e30).to_pylist(), self._decimal_of(index)
        )

    def column(self, index: int, rows: Ints | None = None) -> pa.Array:
        which = slice(None) if rows is None else rows
        return self.cells.column(self.places(index)[which], self.body[which])

    def places(self, index: int) -> Ints:
        """For each row, where in its line a column's cell stands; -1 if it has none."""
        places = self.sections.places[:, index]
        return np.broadcast_to(places[0], self.rows) if len(places) == 1 else places[self.section]

    def has_cell(self, index: int) -> Bools:
        return self.places(index) >= 0

    def blank_lines(self) -> Bools:
        return self.cells.widths[self.body] < min(len(self.names), 2)

    def notes(self) -> list[str]:
        line = self.cells.line_number
        notes = [
            f"another table starts on line {line(row)}; it is kept, but not read "
            "(--header-line picks it)"
            for row in self.sections.others[:3]
        ]
        if len(self.sections.places) > 1:
            first = self.body[np.argmax(self.section > 0)]
            notes.append(f"the columns change above line {line(first)}; each header is followed")
        if (nul := self.cells.data.find(b"\0")) >= 0:
            at = self.cells.data.count(self.cells.newline.encode(), 0, nul) + 1
            notes.append(f"NUL bytes, as from a power cut, first on line {at}; kept, but not read")
        if self.facts["last_line_cut"]:
            notes.append("the last line is cut short; it is kept, but not read")
        return notes

    def numbers(self, index: int) -> Parsed:
        return parse_numbers(self.column(index), self._decimal_of(index), self.options.missing)

    def rounded(self, index: int, values: Floats, peers: Ints | None = None) -> Floats:
        return self.style(index, peers).rounded(values)

    def place(self, row: Index) -> str:
        return f"line {self.cells.line_number(self.body[row])}"

    @cached_property
    def _head(self) -> list[list[str]]:
        return [self.cells.row(row) for row in range(self.layout.first_row)]

    def is_aside(self, row: Index) -> bool:
        cells = self.cells.row(self.body[row])
        return (
            cells[0].startswith(("#", "%", "//"))
            or (b"\0" in self.cells.data and bool(self.cells.ends_in_nul[self.body[row] - 1]))
            or any(line[:1] == cells[:1] and (cells[0] or line == cells) for line in self._head)
        )
