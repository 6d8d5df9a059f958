"""A delimited text file, read so that it can be written back byte for byte."""

from __future__ import annotations

import codecs
import re
from collections import Counter
from collections.abc import Callable
from functools import cache, cached_property

import chardet
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from bridgefill.errors import InputError
from bridgefill.files.cells import PADDING, Cells
from bridgefill.files.layout import find_layout, find_separator
from bridgefill.files.limits import within_limit
from bridgefill.files.numbers import (
    SAMPLE,
    NumberStyle,
    Parsed,
    decimal_votes,
    flags,
    parse_numbers,
    sample,
)
from bridgefill.files.options import ReadOptions
from bridgefill.files.table import Changes, Table, tell_apart
from bridgefill.record import Floats, Index, Ints

_ENCODINGS = ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "cp1252", "gb18030"]


def _encoding_of(raw: bytes) -> str:
    found = chardet.detect(raw, max_bytes=len(raw), include_encodings=_ENCODINGS)["encoding"]
    if found is None:
        raise InputError("not CSV text or Parquet; if it is text, name its --encoding")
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
        if b"\0" in data[:4096]:
            raise InputError("not CSV text or Parquet; a workbook must be saved as CSV first")
        newline = "\n" if b"\n" in data or b"\r" not in data else "\r"
        within_limit("rows", data.count(newline.encode()))
        self.ending = "\r\n" if data[: data.rfind(b"\n")].endswith(b"\r") else newline
        self.unfinished = "" if data.endswith(newline.encode()) else self.ending
        data += self.unfinished.encode()
        self.cells = Cells.cut(data, find_separator(data, newline, options.separator), newline)
        self.layout = find_layout(self.cells, options)
        self.names, self.units = tell_apart(self.layout.names), self.layout.units
        cut_short = bool(self.unfinished) and self._last_line_is_cut()
        self.body = np.arange(self.layout.first_row, len(self.cells) - cut_short)
        self.rows = len(self.body)
        self._sample = cache(self._sample_of)
        self._refuse_surplus_cells()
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

    def _last_line_is_cut(self) -> bool:
        """A last line with no newline is whole, unless it is shorter than the lines before it."""
        count = len(self.cells)
        earlier = [
            self.cells.row(row) for row in range(max(self.layout.first_row, count - 50), count - 1)
        ]
        last, earlier = self.cells.row(count - 1), [row for row in earlier if len(row) > 1]
        if not earlier or len(last) < min(map(len, earlier)):
            return bool(earlier)
        above = [row[len(last) - 1] for row in earlier if len(row) >= len(last)]
        if not last[-1]:
            return all(above) and any(last[1:])

        def tail(cell: str) -> int:
            return len(match[0]) if (match := re.search(r"[.,]\d*([eE][-+]?\d*)?$", cell)) else 0

        numeric = [cell for cell in above if cell[-1:].isdigit()]
        if not numeric or not re.fullmatch(r"[-+\d.,eE]+", last[-1]):
            return self.cells.raw(count - 1, len(last) - 1).count('"') == 1
        return not last[-1][-1].isdigit() or tail(last[-1]) < min(map(tail, numeric))

    def _refuse_surplus_cells(self) -> None:
        """Cells without a name mean that a separator stands inside a value, and shifts the rest."""
        named, widths = len(self.names), self.cells.widths[self.body]
        long = self.body[widths > named]
        if not len(long) or any(
            re.search(r"[^\W\deE]{3}", cell)
            for cell in self._sample(named - 1)[1:]
            if cell.lower() != "nan"
        ):
            return
        within_limit("columns", widths.max())
        for index in range(named, widths.max()):
            for row in long[
                flags(pc.match_substring_regex(self.cells.column(index, long), r"^\d"))
            ]:
                if not self.repeats_the_head(row - self.body[0]):
                    raise InputError(
                        f"line {self.cells.line_number(row)} has {self.cells.widths[row]} cells "
                        f"under {named} names; quote decimal commas, or check --separator and "
                        "--header-line"
                    )

    def _sample_of(self, index: int, peers: Ints | None = None) -> list[str]:
        rows = self.body if peers is None else self.body[peers]
        spaced = self.cells.column(index, rows[:: 1 + len(rows) // (20 * SAMPLE)])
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
            cells = [cell for cell in self._sample(index) if re.fullmatch(r"[-+]?[\d,]+", cell)]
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

    def _style(self, index: int, peers: Ints | None) -> NumberStyle:
        if index >= len(self.names):
            return NumberStyle(self._decimal)
        texts = self._sample(index) if peers is None else self._sample_of(index, peers)
        cells = pa.array(texts, pa.large_string())
        values = parse_numbers(cells, self._decimal_of(index)).values
        return NumberStyle.of(
            cells.filter(np.abs(values) < 1e30).to_pylist(), self._decimal_of(index)
        )

    def column(self, index: int, rows: Ints | None = None) -> pa.Array:
        return self.cells.column(index, self.body if rows is None else self.body[rows])

    def numbers(self, index: int) -> Parsed:
        return parse_numbers(self.column(index), self._decimal_of(index), self.options.missing)

    def rounded(self, index: int, values: Floats, peers: Ints | None = None) -> Floats:
        return self._style(index, peers).rounded(values)

    def place(self, row: Index) -> str:
        return f"line {self.cells.line_number(self.body[row])}"

    @cached_property
    def _head(self) -> list[list[str]]:
        return [self.cells.row(row) for row in range(self.layout.first_row)]

    def repeats_the_head(self, row: Index) -> bool:
        cells = self.cells.row(self.body[row])
        return any(line[:1] == cells[:1] and (cells[0] or line == cells) for line in self._head)

    def _dresser(self, index: int) -> Callable[[str], str]:
        """Gives a cell the quotes and padding of the column's other cells."""
        rows = self.body[:: 1 + self.rows // 60].tolist() if index < len(self.names) else []
        cells = [cell for row in rows if re.search(r"\d", cell := self.cells.raw(row, index))]
        wrappings = Counter(
            (cell[: len(cell) - len(cell.lstrip(PADDING))], cell[len(cell.rstrip(PADDING)) :])
            for cell in cells
        )
        left, right = wrappings.most_common(1)[0][0] if cells else ("", "")
        aligned = len(wrappings) > 1 and len({len(cell) for cell in cells}) == 1 and not right

        def dress(text: str) -> str:
            if not text:
                return text
            if '"' not in left and re.search(f'["\r\n{re.escape(self.cells.separator)}]', text):
                return '"' + text.replace('"', '""') + '"'
            return text.rjust(len(cells[0])) if aligned else left + text + right

        return dress

    def _spelled(self, changes: Changes) -> dict[int, dict[int, str]]:
        by_row: dict[int, dict[int, str]] = {}
        for index, rows, values, peers in changes.cells:
            dress, texts = self._dresser(index), values.tolist()
            if values.dtype.kind == "f":
                texts = map(self._style(index, peers).spell, texts)
            for row, text in zip(rows.tolist(), texts):
                by_row.setdefault(row, {})[index] = dress(str(text))
        return by_row

    def _rewritten(self, row: int, texts: dict[int, str], width: int) -> tuple[int, int, str]:
        """Bytes of a line, less its ending, and the line with `texts` in it."""
        cells, count = self.cells, int(self.cells.widths[row])
        start, stop = cells.start_of(row), cells.span(row, count - 1)[1]
        line = cells.data[start:stop].decode().split(cells.separator)
        if len(line) != count:
            line = [cells.raw(row, index) for index in range(count)]
        line += [""] * (max(width, max(texts, default=0) + 1) - count)
        for index, text in texts.items():
            line[index] = text
        return start, stop, cells.separator.join(line)

    def render(self, changes: Changes) -> bytes:
        cells, by_row, first = self.cells, self._spelled(changes), self.layout.first_row
        added = len(changes.added_columns)
        width = len(self.names) + added if added else 0
        edits = [
            self._rewritten(first + row, texts, width)
            for row, texts in by_row.items()
            if row < self.rows
        ]
        if added and (header := self.layout.header_row) is not None:
            dress = self._dresser(len(self.names))
            names = {
                len(self.names) + k: dress(name)
                for k, (name, _) in enumerate(changes.added_columns)
            }
            edits.append(self._rewritten(header, names, width))
        usual_width = max(width, int(np.median(cells.widths[self.body])))
        for number, after in enumerate(changes.after.tolist()):
            texts = by_row[self.rows + number]
            line = [texts.get(index, "") for index in range(max(usual_width, max(texts) + 1))]
            at = cells.start_of(first + after + 1)
            edits.append((at, at, cells.separator.join(line) + self.ending))
        pieces, done = [], 0
        for start, stop, text in sorted(edits, key=lambda edit: edit[:2]):
            pieces += [cells.data[done:start], text.encode()]
            done = stop
        data = b"".join([*pieces, cells.data[done:]]).removesuffix(self.unfinished.encode())
        return data.decode().encode(self.encoding)
