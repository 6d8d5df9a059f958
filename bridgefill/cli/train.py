"""bridgefill train"""

from __future__ import annotations

import os
import sys
from pathlib import Path
from typing import Annotated

import typer

from bridgefill.batch.options import BatchOptions
from bridgefill.cli.options import AsJson, Files
from bridgefill.cli.terminal import say, show_json, show_table
from bridgefill.errors import InputError
from bridgefill.files.options import ReadOptions
from bridgefill.recovery.options import TrainOptions
from bridgefill.settings import Settings


def train(
    files: Files,
    output: Annotated[
        str,
        typer.Option(
            "--output",
            "-o",
            metavar="BUNDLE",
            help="The bundle; or a folder (end it with /) for one bundle a site.",
        ),
    ],
    as_json: AsJson = False,
    *,
    options: TrainOptions,
    settings: Settings,
    batch: BatchOptions,
    read: ReadOptions,
) -> None:
    """Fit a method and save it as a bundle, unless the bundle there already is better.

    \b
    bridgefill train january.csv february.csv -o site.bundle
    bridgefill train exports/ -o bundles/ --window 90d --jobs 4
    """
    from bridgefill.batch.paths import BUNDLE_SUFFIX, absolute, relative_names, site_of
    from bridgefill.batch.runners import run_all
    from bridgefill.batch.tasks import TrainTask
    from bridgefill.files.atomic import protect
    from bridgefill.recovery.training import previous_path
    from bridgefill.report.tables import BACKTEST, table_of

    target = Path(output)
    if output == "-":
        raise InputError("a bundle needs a file name")
    names = {files[0]: files[0]} if files == [Path("-")] else relative_names(files, target)
    folder_like = any(path.is_dir() for path in files) and not target.suffix and not target.exists()
    fleet = output.endswith(("/", os.sep)) or target.is_dir() or folder_like
    sites: dict[Path, list[Path]] = {}
    for file, relative in names.items():
        sites.setdefault(
            target / (site_of(relative) + BUNDLE_SUFFIX) if fleet else target, []
        ).append(file)
    protect(names, [*sites, *map(previous_path, sites)])
    alone = not fleet and not batch.scheduler
    place = (lambda path: path) if alone else absolute
    tasks = [
        TrainTask(tuple(map(place, own)), place(path), read, options, settings)
        for path, own in sites.items()
    ]
    outcomes = [{"status": "done"} | tasks[0].run()] if alone else run_all(tasks, batch, "Training")
    for path, outcome in zip(sites, outcomes):
        say(f"{path}: {outcome.get('verdict') or 'FAILED: ' + outcome['error']}")
        if as_json:
            show_json([{"bundle": str(path)} | outcome])
        elif alone and outcome["action"] != "kept":
            show_table(*table_of(outcome["backtest"], BACKTEST), file=sys.stderr)
    if any(outcome["status"] == "failed" for outcome in outcomes):
        raise typer.Exit(1)
