"""What is shown: data on standard output, messages and progress on standard error."""

from __future__ import annotations

import json
import re
import sys
import time
from collections.abc import Collection, Iterable, Iterator, Sequence
from typing import Any, TextIO

from bridgefill import progress
from bridgefill.progress import Item

_CONTROL = re.compile(r"[\x00-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")
_SECONDS_BETWEEN_LINES = 30


def plain(text: object) -> str:
    """Users' text with nothing left in it that a terminal would act on."""
    return _CONTROL.sub(lambda match: ascii(match[0])[1:-1], str(text))


def say(message: str) -> None:
    print(plain(message), file=sys.stderr, flush=True)


def show(line: str = "") -> None:
    print(plain(line))


def show_json(rows: Iterable[dict[str, Any]]) -> None:
    for row in rows:
        print(json.dumps(row, allow_nan=False))


def show_table(
    heads: Sequence[str], rows: Iterable[Sequence[Any]], file: TextIO | None = None
) -> None:
    """Aligned columns that are never wrapped or cut, so that a script can grep them."""
    from rich.cells import cell_len

    from bridgefill.report.tables import cell_text

    lines = [list(heads), *([plain(cell_text(cell)) for cell in row] for row in rows)]
    widths = [max(map(cell_len, column)) for column in zip(*lines)]
    for line in lines:
        padded = (cell + " " * (width - cell_len(cell)) for cell, width in zip(line, widths))
        print("  ".join(padded).rstrip(), file=file)


class Watcher(progress.Watcher):
    """Bars on a terminal. Elsewhere, a plain line now and then while work is slow."""

    def __init__(self) -> None:
        self._bars: Any = None
        self._last_line = time.monotonic()

    def note(self, message: str) -> None:
        say(message)

    def track(self, items: Collection[Item], label: str) -> Iterator[Item]:
        return (self._bar if sys.stderr.isatty() else self._lines)(items, label)

    def _lines(self, items: Collection[Item], label: str) -> Iterator[Item]:
        from bridgefill.lengths import duration

        started = time.monotonic()
        for done, item in enumerate(items, 1):
            yield item
            now = time.monotonic()
            if (
                done < len(items)
                and min(now - self._last_line, 3 * (now - started)) > _SECONDS_BETWEEN_LINES
            ):
                self._last_line = now
                left = duration(round((now - started) / done * (len(items) - done)))
                say(f"{label}: {done} of {len(items)}, about {left} left")

    def _bar(self, items: Collection[Item], label: str) -> Iterator[Item]:
        from rich.console import Console
        from rich.progress import Progress

        if self._bars is None:
            self._bars = Progress(
                console=Console(stderr=True),
                transient=True,
                redirect_stdout=False,
                speed_estimate_period=3600,
            )
        if not self._bars.tasks:
            self._bars.start()
        task = self._bars.add_task(label, total=len(items))
        try:
            for item in items:
                yield item
                self._bars.advance(task)
        finally:
            self._bars.remove_task(task)
            if not self._bars.tasks:
                self._bars.stop()
