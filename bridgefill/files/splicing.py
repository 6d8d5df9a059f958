"""Changes spliced into a text table's own bytes, spelled and padded like the cells around them."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Callable
from functools import cached_property

import numpy as np

from bridgefill.files.cells import PADDING
from bridgefill.files.table import Changes
from bridgefill.files.text_table import TextTable


class Splicer:
    def __init__(self, table: TextTable) -> None:
        self.table, self.cells = table, table.cells

    def _dresser(self, index: int) -> Callable[[str], str]:
        """Gives a cell the quotes and padding of the column's other cells."""
        every, separator = 1 + self.table.rows // 60, self.cells.separator
        named = index < len(self.table.names)
        places = (
            zip(self.table.body[::every], self.table.places(index)[::every]) if named else iter(())
        )
        cells = [self.cells.raw(row, place) for row, place in places]
        cells = [c for c in cells if re.search(r"\d", c)] or [c for c in cells if c.strip(PADDING)]
        wrappings = Counter(
            (cell[: len(cell) - len(cell.lstrip(PADDING))], cell[len(cell.rstrip(PADDING)) :])
            for cell in cells
        )
        left, right = wrappings.most_common(1)[0][0] if cells else ("", "")
        widths = {len(cell) for cell in cells}
        aligned = len(widths) == 1 and (len(wrappings) > 1 or bool(self.cells.gutters))
        flush_left = len({r for _, r in wrappings}) > 1 or (right.isspace() and separator == " ")

        def dress(text: str) -> str:
            if not text and self.cells.padded:  # a blank would shift the cells after it
                text = "-" if aligned and min(widths) < 3 else "NaN"
            if not text:
                return text
            splits = "" if self.cells.gutters else re.escape(separator)
            if '"' not in left and re.search(f'["\r\n{splits}]', text):
                return '"' + text.replace('"', '""') + '"'
            if not aligned or '"' in left:
                return left + text + right
            return (left + text).ljust(min(widths)) if flush_left else text.rjust(min(widths))

        return dress

    def _spelled(self, changes: Changes) -> dict[int, dict[int, str]]:
        by_row: dict[int, dict[int, str]] = {}
        for index, rows, values, peers in changes.cells:
            dress, texts = self._dresser(index), values.tolist()
            if values.dtype.kind == "f":
                texts = map(self.table.style(index, peers).spell, texts)
            for row, text in zip(rows.tolist(), texts):
                by_row.setdefault(row, {})[index] = dress(str(text))
        return by_row

    def _line(self, old: list[str], texts: dict[int, str], section: int, width: int) -> str:
        """A line of at least `width` cells, with `texts` in the places of their columns."""
        places = self.table.sections.places[section].tolist()
        beyond = max(places) + 1 - len(places)  # added columns follow the section's own
        placed = {
            places[index] if index < len(places) else index + beyond: text
            for index, text in texts.items()
        }
        placed.pop(-1, None)
        added = range(len(old), max(width, max(placed, default=0) + 1))
        line = old + [self._empty_cell(place) for place in added]
        for place, text in placed.items():
            line[place] = text
        return self.cells.separator.join(line)

    def _empty_cell(self, index: int) -> str:
        return (
            self._blanks[index]
            if self.cells.padded and index < len(self.table.names)
            else "NaN" * self.cells.padded
        )

    @cached_property
    def _blanks(self) -> list[str]:
        return [self._dresser(index)("") for index in range(len(self.table.names))]

    def _rewritten(
        self, row: int, texts: dict[int, str], section: int, added: int
    ) -> tuple[int, int, str]:
        """Bytes of a line, less its ending, and the line with `texts` in it."""
        cells, count = self.cells, int(self.cells.widths[row])
        start, stop = cells.start_of(row), cells.span(row, count - 1)[1]
        line = cells.data[start:stop].decode().split(cells.separator)
        if len(line) != count:
            line = [cells.raw(row, index) for index in range(count)]
        return (
            start,
            stop,
            self._line(line, texts, section, self._widths[section] + added if added else 0),
        )

    @cached_property
    def _widths(self) -> list[int]:
        """The number of names over each section."""
        return (self.table.sections.places.max(axis=1) + 1).tolist()

    def _renamed(self, header: int, names: list[str]) -> tuple[int, int, str]:
        """A header with the names of added columns."""
        dressed = [self._dresser(len(self.table.names))(name) for name in names]
        if self.cells.separator == " ":
            start, line = self.cells.start_of(header), self.cells.line(header)
            return start, start + len(line.encode()), " ".join([line, *dressed])
        section = self.table.section[
            min(int(self.table.body.searchsorted(header)), self.table.rows - 1)
        ]
        return self._rewritten(
            header, dict(enumerate(dressed, len(self.table.names))), section, len(names)
        )

    def render(self, changes: Changes) -> bytes:
        cells, by_row, added = self.cells, self._spelled(changes), len(changes.added_columns)
        edits = [
            self._rewritten(self.table.body[row], texts, self.table.section[row], added)
            for row, texts in by_row.items()
            if row < self.table.rows
        ]
        if names := [name for name, _ in changes.added_columns]:
            edits += [self._renamed(header, names) for header in self.table.sections.headers]
        usual = {
            section: int(np.median(cells.widths[self.table.body[self.table.section == section]]))
            for section in np.unique(self.table.section).tolist()
        }
        for number, after in enumerate(changes.after.tolist()):
            section = self.table.section[max(after, 0)]
            width = max(usual[section], (self._widths[section] + added) * bool(added))
            line = self._line([], by_row[self.table.rows + number], section, width)
            at = cells.start_of(self.table.body[after] + 1 if after >= 0 else self.table.body[0])
            edits.append((at, at, line + self.table.ending))
        pieces, done = [], 0
        for start, stop, text in sorted(edits, key=lambda edit: edit[:2]):
            pieces += [cells.data[done:start], text.encode()]
            done = stop
        data = b"".join([*pieces, cells.data[done:]]).removesuffix(self.table.unfinished.encode())
        return data.decode().encode(self.table.encoding)
