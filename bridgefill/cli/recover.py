"""bridgefill recover"""

from __future__ import annotations

import os
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from bridgefill.batch.options import BatchOptions
from bridgefill.cli.options import AsJson, Files, Neighbours, Report
from bridgefill.cli.terminal import show_json
from bridgefill.errors import InputError
from bridgefill.files.options import ReadOptions
from bridgefill.recovery.options import RecoverOptions
from bridgefill.settings import Settings
from bridgefill.site.options import SiteOptions, WatchOptions

if TYPE_CHECKING:
    from bridgefill.batch.tasks import RecoverTask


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
            metavar="PATH", help="Other files of the site, or a folder, as context. Repeatable."
        ),
    ] = None,
    neighbours: Neighbours = None,
    ledger: Annotated[
        Path | None,
        typer.Option(metavar="PATH", help="Where the ledger goes [default: beside the output]."),
    ] = None,
    report: Report = None,
    strict: Annotated[
        bool,
        typer.Option(
            "--strict",
            help="Exit with 3 if a gap is left, a channel has vanished or a feed is silent.",
        ),
    ] = False,
    redo: Annotated[
        bool, typer.Option("--force", help="In a batch, also redo outputs that are up to date.")
    ] = False,
    as_json: AsJson = False,
    *,
    options: RecoverOptions,
    settings: Settings,
    layout: SiteOptions,
    watch: WatchOptions,
    batch: BatchOptions,
    read: ReadOptions,
) -> None:
    """Fill the gaps, and list every fill in a ledger.

    \b
    bridgefill recover export.csv -o filled.csv
    bridgefill recover today.csv -o filled.csv --model site.bundle --history archive/
    bridgefill recover exports/ -o filled/ --with weather.csv
    """
    from bridgefill.batch import paths
    from bridgefill.batch.runners import run_all
    from bridgefill.batch.tasks import Destination, RecoverTask
    from bridgefill.cli.summary import rows_of, show_batch, show_file
    from bridgefill.files.writing import writable_name
    from bridgefill.forecast import device
    from bridgefill.site.saving import ledgers_for

    target, outside = Path(output), neighbours or []
    many = len(files) > 1 or files[0].is_dir() or target.is_dir() or output.endswith(("/", os.sep))
    if many and (ledger or target.is_file()):
        raise InputError(
            "with several inputs, -o is a folder, and each ledger goes beside its output"
        )
    if not many and writable_name(target) != target:
        raise InputError(
            f"{target}: workbooks are read but not written; name a .csv or .parquet file"
        )
    if output == "-" and as_json:
        raise InputError("--json and -o - cannot share standard output")
    if model and options.method:
        raise InputError("give --model or --method, not both: a bundle has its method")
    if not batch.scheduler:
        device.require(settings.device)
    names = {files[0]: Path(files[0].name or "input")}
    place = paths.absolute if many or batch.scheduler else (lambda path: path)
    if many or batch.scheduler:
        names = paths.without_neighbours(paths.relative_names(files, target), files, outside)

    def destination(relative: Path) -> Destination:
        out = place(writable_name(target / relative) if many else target)
        page = report and place(report / f"{relative}.html" if many else report)
        return Destination(out, tuple(ledgers_for(out, ledger and place(ledger))), page)

    root = paths.root_of(files)
    sites = paths.sites_in(names, root, layout.sites, model)
    tasks = []
    for site, own in sites.items():
        # Today's file has a new name every night, and its history does not.
        memory = (
            target
            / ".bridgefill"
            / f"{root.name if history and len(names) == 1 else site}.site.json"
        )
        beside = paths.neighbours_of(own, outside, target)
        task = RecoverTask(
            {place(file): destination(names[file]) for file in own},
            tuple(paths.history_of([*own, *beside], site, history or (), target)),
            tuple(beside),
            model and place(paths.bundle_of(own[0], site, model)),
            *(read, options, settings, layout, watch),
            memory=place(memory) if many else None,
            force=redo,
        )
        tasks.append(task)
    _protect(tasks)

    if many or batch.scheduler:
        slow = len(tasks) > 1 and _has_networks(options.method_name, {t.model for t in tasks})
        outcomes = run_all(tasks, batch, "Sites", settings.device if slow else "cpu")
    else:
        outcomes = [{"status": "done"} | tasks[0].run()]
    refused = [outcome["error"] for outcome in outcomes if outcome.get("exit_code") == 2]
    if len(refused) == len(outcomes) and len(set(refused)) == 1:
        raise InputError(refused[0])
    rows = [
        row
        for (site, own), task, outcome in zip(sites.items(), tasks, outcomes)
        for row in rows_of(site, own, task, outcome)
    ]
    if many or batch.scheduler:
        show_batch(rows, dict(zip(sites, outcomes)))
    else:
        rows[0]["notes"] += outcomes[0]["notes"]
        show_file(rows[0], next(iter(tasks[0].inputs[files[0]].ledgers), None))
    if as_json:
        show_json(rows)
    if any(row["status"] == "failed" for row in rows):
        raise typer.Exit(1)
    incomplete = not all(row["complete"] for row in rows)
    absent = any(row["vanished"] or row["silent"] for row in rows)
    if (incomplete and strict) or (absent and (strict or watch.silent_after)):
        raise typer.Exit(3)


def _protect(tasks: Sequence[RecoverTask]) -> None:
    from bridgefill.files.atomic import protect

    destinations = [each for task in tasks for each in task.inputs.values()]
    protect(
        {path for task in tasks for path in (*task.roles, task.model) if path},
        [path for each in destinations for path in each.paths],
        {path for each in destinations for path in each.ledgers},
    )


def _has_networks(method: str, bundles: set[Path | None]) -> bool:
    from bridgefill.bundle.bundle import Bundle
    from bridgefill.forecast.methods import parse_methods

    methods = [method]
    for path in filter(None, bundles):
        with suppress(InputError):  # its own task reports it
            methods += Bundle.describe_file(path)["candidates"]
    return any(each.traits.slow for name in set(methods) for each in parse_methods(name))
