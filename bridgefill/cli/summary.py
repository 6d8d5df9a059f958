"""What `recover` says when it is done."""

from __future__ import annotations

import os
import sys
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from bridgefill.batch.tasks import RecoverTask
from bridgefill.cli.terminal import say, show_table
from bridgefill.report.tables import FILLED, LEFT, table_of

Row = dict[str, Any]
_SHOWN_GAPS = 60
_SHOWN_CHANNELS = 8


def rows_of(site: str, files: Sequence[Path], task: RecoverTask, outcome: Row) -> Iterator[Row]:
    """A row for each input, by the name it was given, and for any other file that failed."""
    own = dict(outcome.get("files", {}))
    about = {"site": site} | {key: outcome.get(key, []) for key in ("vanished", "silent")}
    named: list[tuple[Row, Row]] = [
        ({"file": str(file), "output": str(destination.output)}, own.pop(str(path), outcome))
        for file, (path, destination) in zip(files, task.inputs.items())
    ]
    named += [({"file": file, "output": None}, result) for file, result in own.items()]
    for names, result in named:
        yield names | {key: value for key, value in result.items() if key != "exit_code"} | about


def _absences(about: Row) -> Iterator[str]:
    for key, what in (("vanished", "VANISHED from the files"), ("silent", "SILENT")):
        by_time: dict[Any, list[str]] = {}
        for each in about.get(key, ()):
            by_time.setdefault(each["last"], []).append(each["channel"])
        for last, names in by_time.items():
            more = f" and {len(names) - _SHOWN_CHANNELS} more" * (len(names) > _SHOWN_CHANNELS)
            when = "" if last is None else f", last read at {last}"
            yield f"{what}: {', '.join(names[:_SHOWN_CHANNELS])}{more}{when}"


def _faults(row: Row) -> Iterator[str]:
    if kinds := Counter(fault["kind"] for fault in row["faults"]):
        counts = ", ".join(f"{kind}: {count:,}" for kind, count in kinds.items())
        yield f"found {kinds.total():,} fault(s), which no fill rests on ({counts})"


def show_file(row: Row, ledger: Path | None) -> None:
    where = (
        f"the ledger is {ledger}"
        if ledger
        else "NO LEDGER was written; --ledger names a place for it"
    )
    on = f" on {row['device']}" * (row["device"] != "cpu")
    say(f"{row['output']}: filled {row['filled']:,} cells with {row['method']}{on}; {where}")
    if row["channels"]:
        show_table(*table_of(row["channels"], FILLED), file=sys.stderr)
    if left := row["left"]:
        say(f"Left {len(left):,} gap(s):")
        show_table(*table_of(left[:_SHOWN_GAPS], LEFT), file=sys.stderr)
        for reason, count in Counter(gap["reason"] for gap in left[_SHOWN_GAPS:]).items():
            say(f"and {count:,} more (--json lists them): {reason}")
    for line in _faults(row):
        say(f"Note: {line}; --json and --report list them")
    for note in row["notes"]:
        say(f"Note: {note}")
    for line in _absences(row):
        say(line)


def show_batch(rows: Sequence[Row], sites: Mapping[str, Row]) -> None:
    for row in rows:
        file = row["file"]
        if row["status"] == "failed" and sites[row["site"]]["status"] != "failed":
            say(f"{file}: FAILED: {row['error'].removeprefix(os.path.abspath(file) + ': ')}")
        elif row["status"] == "done":
            say(f"{file}: filled {row['filled']:,} cells")
            for reason, count in Counter(gap["reason"] for gap in row["left"]).items():
                say(f"{file}: left {count:,} gap(s): {reason}")
            for line in (*_faults(row), *row["notes"]):
                say(f"{file}: {line}")
    for site, about in sites.items():
        failed = [f"FAILED: {about['error']}"] if about["status"] == "failed" else []
        for line in (*failed, *about.get("notes", ()), *_absences(about)):
            say(f"{site}: {line}")
    tally = Counter(row["status"] for row in rows)
    say(f"{tally['done']} done, {tally['skipped']} skipped as up to date, {tally['failed']} failed")
