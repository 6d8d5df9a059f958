"""Delimited text cut into cells without being copied, so that any byte can be written back."""

from __future__ import annotations

import re
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from bridgefill.files import spaced
from bridgefill.files.limits import within_limit
from bridgefill.record import Bools, Ints

PADDING = ' \t\r\n"\ufeff\xa0\x1a\0'


def _quoted_spans(data: bytes, separator: bytes, newline: bytes) -> list[tuple[int, int]]:
    """Quoted cells with a delimiter inside. A quote in mid-cell, as in 12" pipe, opens nothing."""
    ends = re.escape(separator + newline)
    harmless = rb'[^"]++|(?<=[^%s" \xbf])"|"[^"%s]*+"' % (ends, ends)
    pattern = rb'(?:%s)*+(?:("[^"]{0,4000}+")(?= *(?:["\r%s]|\Z))|"|\Z)' % (harmless, ends)
    return [match.span(1) for match in re.finditer(pattern, data) if match[1]]


@dataclass(frozen=True)
class Cells:
    """UTF-8 text that ends in a newline. A row is a line, unless a quoted cell has line breaks.

    The NULs that a power cut leaves end a row too: the logger's next line starts right after them.
    """

    data: bytes
    separator: str
    newline: str
    offsets: Ints
    """Where each cell starts, and one more for the end."""
    first: Ints
    """Each row's first cell, and one more for the end."""
    padded: bool = False
    """Whether any number of spaces separates the cells, so that an empty one cannot be seen."""
    gutters: list[int] = field(default_factory=list)
    """In such a file, the positions between its columns, if they are aligned."""

    @classmethod
    def cut(cls, data: bytes, separator: str, newline: str) -> Cells:
        raw = np.frombuffer(data, np.uint8)
        line_ends = raw == ord(newline)
        if b"\0" in data:
            line_ends[:-1] |= (raw[:-1] == 0) & ~np.isin(raw[1:], list(b"\0\r\n"))
        padded, gutters = False, list[int]()
        if separator == " ":
            ends, padded, gutters = spaced.cuts(data, raw, line_ends)
        else:
            ends = raw == ord(separator)
        ends |= line_ends
        if b'"' in data:
            for start, stop in _quoted_spans(data, separator.encode(), newline.encode()):
                ends[start:stop] = False
        within_limit("cells", int(np.count_nonzero(ends)))
        delimiters = np.flatnonzero(ends)
        first = np.r_[0, np.flatnonzero(line_ends[delimiters]) + 1]
        return cls(data, separator, newline, np.r_[-1, delimiters] + 1, first, padded, gutters)

    def __len__(self) -> int:
        return len(self.first) - 1

    @cached_property
    def widths(self) -> Ints:
        return np.diff(self.first)

    @cached_property
    def _strings(self) -> pa.Array:
        buffers = [None, pa.py_buffer(self.offsets), pa.py_buffer(self.data)]
        return pa.Array.from_buffers(pa.large_string(), len(self.offsets) - 1, buffers)

    @cached_property
    def ends_in_nul(self) -> Bools:
        """For each row, whether a power cut ended it."""
        raw, last = np.frombuffer(self.data, np.uint8), self.offsets[self.first[1:]] - 1
        return (
            raw[np.maximum(last[:, None] - [0, 1, 2], self.offsets[self.first[:-1], None])] == 0
        ).any(axis=1)

    def column(self, index: int | Ints, rows: Ints) -> pa.Array:
        """Cells without padding or quotes; empty in rows that are too short, and at index -1."""
        lacking = (self.widths[rows] <= index) | (index < 0)
        cells = pa.array(self.first[rows] + index, mask=lacking)
        taken = pc.binary_slice(self._strings.take(cells).view(pa.large_binary()), 0, -1)
        return pc.utf8_trim(taken.view(pa.large_string()), PADDING).fill_null("")

    def span(self, row: int, index: int) -> tuple[int, int]:
        """Bytes of a cell, less its delimiter and any carriage return or NULs at its end."""
        cell = self.first[row] + index
        start, stop = int(self.offsets[cell]), int(self.offsets[cell + 1]) - 1
        if index == self.widths[row] - 1:
            stop = start + len(self.data[start:stop].rstrip(b"\r\0"))
        return start, stop

    def raw(self, row: int, index: int) -> str:
        there = 0 <= index < self.widths[row]
        return self.data[slice(*self.span(row, index))].decode() if there else ""

    def line(self, row: int) -> str:
        return self.data[self.start_of(row) : self.span(row, self.widths[row] - 1)[1]].decode()

    def row(self, row: int) -> list[str]:
        return [
            self.raw(row, index).strip(PADDING).replace('""', '"')
            for index in range(self.widths[row])
        ]

    def is_aligned(self, row: int) -> bool:
        """Whether each cell of a row lies between the gutters of its column."""
        ends = [self.span(row, index)[1] - self.start_of(row) for index in range(self.widths[row])]
        return bool(self.gutters) and all(end <= at for end, at in zip(ends, self.gutters))

    def start_of(self, row: int) -> int:
        return int(self.offsets[self.first[row]])

    def line_number(self, row: int) -> int:
        return self.data.count(self.newline.encode(), 0, self.start_of(row)) + 1
