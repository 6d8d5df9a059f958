"""Delimited text cut into cells without being copied, so that any byte can be written back."""

from __future__ import annotations

import re
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from bridgefill.files.limits import within_limit
from bridgefill.record import Ints

PADDING = ' \t\r\n"\ufeff\xa0\x1a'


def _quoted_spans(data: bytes, separator: bytes, newline: bytes) -> list[tuple[int, int]]:
    """Quoted cells with a delimiter inside. A quote in mid-cell, as in 12" pipe, opens nothing."""
    ends = re.escape(separator + newline)
    harmless = rb'[^"]++|(?<=[^%s" \xbf])"|"[^"%s]*+"' % (ends, ends)
    pattern = rb'(?:%s)*+(?:("[^"]{0,4000}+")(?= *(?:["\r%s]|\Z))|"|\Z)' % (harmless, ends)
    return [match.span(1) for match in re.finditer(pattern, data) if match[1]]


@dataclass(frozen=True)
class Cells:
    """UTF-8 text that ends in a newline. A row is a line, unless a quoted cell has line breaks."""

    data: bytes
    separator: str
    newline: str
    offsets: Ints
    """Where each cell starts, and one more for the end."""
    first: Ints
    """Each row's first cell, and one more for the end."""

    @classmethod
    def cut(cls, data: bytes, separator: str, newline: str) -> Cells:
        raw = np.frombuffer(data, np.uint8)
        ends = raw == ord(separator)
        ends |= raw == ord(newline)
        if b'"' in data:
            for start, stop in _quoted_spans(data, separator.encode(), newline.encode()):
                ends[start:stop] = False
        within_limit("cells", int(np.count_nonzero(ends)))
        delimiters = np.flatnonzero(ends)
        first = np.r_[0, np.flatnonzero(raw[delimiters] == ord(newline)) + 1]
        return cls(data, separator, newline, np.r_[-1, delimiters] + 1, first)

    def __len__(self) -> int:
        return len(self.first) - 1

    @cached_property
    def widths(self) -> Ints:
        return np.diff(self.first)

    @cached_property
    def _strings(self) -> pa.Array:
        buffers = [None, pa.py_buffer(self.offsets), pa.py_buffer(self.data)]
        return pa.Array.from_buffers(pa.large_string(), len(self.offsets) - 1, buffers)

    def column(self, index: int, rows: Ints) -> pa.Array:
        """Cells without padding or quotes; empty in rows that are too short."""
        cells = pa.array(self.first[rows] + index, mask=self.widths[rows] <= index)
        taken = pc.binary_slice(self._strings.take(cells).view(pa.large_binary()), 0, -1)
        return pc.utf8_trim(taken.view(pa.large_string()), PADDING).fill_null("")

    def span(self, row: int, index: int) -> tuple[int, int]:
        """Bytes of a cell, less its delimiter and any carriage return."""
        cell = self.first[row] + index
        start, stop = int(self.offsets[cell]), int(self.offsets[cell + 1]) - 1
        if index == self.widths[row] - 1:
            stop = start + len(self.data[start:stop].rstrip(b"\r"))
        return start, stop

    def raw(self, row: int, index: int) -> str:
        return self.data[slice(*self.span(row, index))].decode() if index < self.widths[row] else ""

    def row(self, row: int) -> list[str]:
        return [
            self.raw(row, index).strip(PADDING).replace('""', '"')
            for index in range(self.widths[row])
        ]

    def start_of(self, row: int) -> int:
        return int(self.offsets[self.first[row]])

    def line_number(self, row: int) -> int:
        return self.data.count(self.newline.encode(), 0, self.start_of(row)) + 1
