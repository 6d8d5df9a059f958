"""What the reader needs from a file format, and what it asks of it when writing."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from bridgefill.errors import InputError
from bridgefill.files.numbers import Parsed
from bridgefill.record import Array, Bools, Floats, Index, Ints


class Assignment(NamedTuple):
    column: int
    rows: Ints
    values: Array
    """Floats are spelled as the column spells them; NaN empties a cell."""
    peers: Ints | None = None
    """The rows whose spelling counts, if not all: in long form, each sensor has its own."""


@dataclass
class Changes:
    """Cells to set and rows to add. Rows past the table's own count are the added ones."""

    after: Ints
    """For each added row, the row that it follows; -1 for none. Equal ones keep their order."""
    added_columns: list[tuple[str, pa.DataType]] = field(default_factory=list)
    cells: list[Assignment] = field(default_factory=list)


class Table(ABC):
    names: list[str]
    units: list[str]
    rows: int
    facts: dict[str, Any]
    """How the file was read, for `inspect`."""

    @abstractmethod
    def column(self, index: int, rows: Ints | None = None) -> pa.Array:
        """Text comes as large strings, trimmed, with no nulls."""

    def head(self, index: int) -> pa.Array:
        """A few cells from the top, and a few from all over."""
        spaced = np.arange(0, self.rows, 1 + self.rows // 20)
        return self.column(index, np.union1d(np.arange(min(self.rows, 10)), spaced))

    def index_of(self, name: str) -> int:
        if name not in self.names:
            raise InputError(f"no column named {name!r}; the columns are {', '.join(self.names)}")
        return self.names.index(name)

    @abstractmethod
    def numbers(self, index: int) -> Parsed: ...

    @abstractmethod
    def rounded(self, index: int, values: Floats, peers: Ints | None = None) -> Floats:
        """The values as the column would hold them."""

    def spell_like(self, index: int, other: Table, other_index: int) -> None:  # noqa: B027
        """Write a column's numbers as another table writes those of one of its own."""

    def place(self, row: Index) -> str:
        return f"row {row + 1}"

    def is_aside(self, row: Index) -> bool:
        """Whether a row without a time is known to be no reading: a line of the preamble again,
        as where two downloads were joined, or what a power cut left of a line."""
        return False

    def has_cell(self, index: int) -> Bools:
        """For each row, whether the header above it has this column."""
        return np.ones(self.rows, bool)

    def blank_lines(self) -> Bools:
        return np.zeros(self.rows, bool)

    def notes(self) -> list[str]:
        """What the user should know of how the table was taken from its file."""
        return []


def tell_apart(names: Sequence[str]) -> list[str]:
    """Unique names: a repeat gets #2, #3 and so on, and a blank gets its column's number."""
    taken, seen, unique = set(names), Counter[str](), []
    for index, name in enumerate(names):
        base = name or f"column {index + 1}"
        seen[base] += 1
        label = base if seen[base] == 1 and (name or base not in taken) else ""
        while not label or (label != name and label in taken):
            label = f"{base} #{max(seen[base], 2)}"
            seen[base] += label in taken
        taken.add(label)
        unique.append(label)
    return unique
