"""bridgefill recover"""

from __future__ import annotations

import os
import sys
from collections import Counter
from pathlib import Path
from typing import Annotated, Any

import typer

from bridgefill.batch.options import BatchOptions
from bridgefill.cli.options import AsJson, Files, Report
from bridgefill.cli.terminal import say, show_json, show_table
from bridgefill.errors import InputError
from bridgefill.files.options import ReadOptions
from bridgefill.recovery.options import RecoverOptions
from bridgefill.settings import Settings

_SHOWN_GAPS = 60


def recover(
    files: Files,
    output: Annotated[
        str,
        typer.Option(
            "--output",
            "-o",
            metavar="OUT",
            help="The filled file (CSV or Parquet by extension), a folder for several, or -.",
        ),
    ],
    model: Annotated[
        Path | None,
        typer.Option(
            metavar="BUNDLE", help="Fill from this bundle, or folder of bundles, without fitting."
        ),
    ] = None,
    history: Annotated[
        list[Path] | None,
        typer.Option(
            metavar="PATH", help="Earlier files, or a folder of them, as context. Repeatable."
        ),
    ] = None,
    ledger: Annotated[
        Path | None,
        typer.Option(metavar="PATH", help="Where the ledger goes [default: beside the output]."),
    ] = None,
    report: Report = None,
    strict: Annotated[bool, typer.Option("--strict", help="Exit with 3 if a gap is left.")] = False,
    redo: Annotated[
        bool, typer.Option("--force", help="In a batch, also redo outputs that are up to date.")
    ] = False,
    as_json: AsJson = False,
    *,
    options: RecoverOptions,
    settings: Settings,
    batch: BatchOptions,
    read: ReadOptions,
) -> None:
    """Fill the gaps, and list every fill in a ledger.

    \b
    bridgefill recover export.csv -o filled.csv
    bridgefill recover today.csv -o filled.csv --model site.bundle --history archive/
    bridgefill recover exports/ -o filled/ --jobs 4
    """
    from bridgefill.batch.paths import absolute, bundle_of, history_of, relative_names, site_of
    from bridgefill.batch.runners import run_all
    from bridgefill.batch.tasks import RecoverTask
    from bridgefill.files.atomic import protect
    from bridgefill.site.saving import ledgers_for, make_room

    target = Path(output)
    many = len(files) > 1 or files[0].is_dir() or target.is_dir() or output.endswith(("/", os.sep))
    if many and (ledger or target.is_file()):
        raise InputError(
            "with several inputs, -o is a folder, and each ledger goes beside its output"
        )
    if output == "-" and as_json:
        raise InputError("--json and -o - cannot share standard output")
    if model and options.method:
        raise InputError("give --model or --method, not both: a bundle has its method")
    names = (
        relative_names(files, target)
        if many or batch.scheduler
        else {files[0]: Path(files[0].name or "input")}
    )
    place = absolute if many or batch.scheduler else (lambda path: path)
    tasks = []
    for file, relative in names.items():
        site, out = site_of(relative), place(target / relative if many else target)
        page = report and (report / f"{relative}.html" if many else report)
        tasks.append(
            RecoverTask(
                place(file),
                out,
                tuple(ledgers_for(out, ledger and place(ledger))),
                page and place(page),
                model and place(bundle_of(file, site, model)),
                history_of(file, site, history or (), target),
                read,
                options,
                settings,
                place(target / ".bridgefill" / f"{relative}.json") if many else None,
            )
        )
    protect(
        {path for task in tasks for path in task.inputs},
        [path for task in tasks for path in task.outputs],
        [path for task in tasks for path in task.ledgers],
    )
    make_room({path: task.output for task in tasks for path in task.ledgers}, read)
    if many or batch.scheduler:
        earlier = [None if redo else task.finished() for task in tasks]
        fresh = iter(
            run_all([task for task, old in zip(tasks, earlier) if not old], batch, "Recovering")
        )
        outcomes = [{"status": "skipped"} | old if old else next(fresh) for old in earlier]
        _show_batch(list(names), outcomes)
    else:
        outcomes = [{"status": "done"} | tasks[0].run()]
        _show_summary(next(iter(tasks[0].ledgers), None), target, outcomes[0])
    if as_json:
        show_json(
            {"file": str(file), "output": str(task.output)} | o
            for file, task, o in zip(names, tasks, outcomes)
        )
    if any(outcome["status"] == "failed" for outcome in outcomes):
        raise typer.Exit(1)
    if strict and not all(outcome["complete"] for outcome in outcomes):
        raise typer.Exit(3)


def _show_summary(ledger: Path | None, output: Path, summary: dict[str, Any]) -> None:
    from bridgefill.report.tables import FILLED, LEFT, table_of

    where = (
        f"the ledger is {ledger}"
        if ledger
        else "NO LEDGER was written; --ledger names a place for it"
    )
    say(f"{output}: filled {summary['filled']:,} cells with {summary['method']}; {where}")
    if summary["channels"]:
        show_table(*table_of(summary["channels"], FILLED), file=sys.stderr)
    if left := summary["left"]:
        say(f"Left {len(left):,} gap(s):")
        show_table(*table_of(left[:_SHOWN_GAPS], LEFT), file=sys.stderr)
        for reason, count in Counter(gap["reason"] for gap in left[_SHOWN_GAPS:]).items():
            say(f"and {count:,} more (--json lists them): {reason}")
    for note in summary["notes"]:
        say(f"Note: {note}")


def _show_batch(files: list[Path], outcomes: list[dict[str, Any]]) -> None:
    for file, outcome in zip(files, outcomes):
        if outcome["status"] == "failed":
            say(f"{file}: FAILED: {outcome['error'].removeprefix(os.path.abspath(file) + ': ')}")
        elif outcome["status"] == "done":
            say(f"{file}: filled {outcome['filled']:,} cells")
            for reason, count in Counter(gap["reason"] for gap in outcome["left"]).items():
                say(f"{file}: left {count:,} gap(s): {reason}")
            for note in outcome["notes"]:
                say(f"{file}: {note}")
    tally = Counter(outcome["status"] for outcome in outcomes)
    say(f"{tally['done']} done, {tally['skipped']} skipped as up to date, {tally['failed']} failed")
