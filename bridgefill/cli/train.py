"""bridgefill train"""

from __future__ import annotations

import os
import sys
from pathlib import Path
from typing import Annotated, Any

import typer

from bridgefill.batch.options import BatchOptions
from bridgefill.cli.options import AsJson, Files, Neighbours
from bridgefill.cli.terminal import say, show_json, show_table
from bridgefill.errors import InputError
from bridgefill.files.options import ReadOptions
from bridgefill.recovery.options import TrainOptions
from bridgefill.settings import Settings
from bridgefill.site.options import SiteOptions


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
    neighbours: Neighbours = None,
    as_json: AsJson = False,
    *,
    options: TrainOptions,
    settings: Settings,
    layout: SiteOptions,
    batch: BatchOptions,
    read: ReadOptions,
) -> None:
    """Fit a method and save it as a bundle, unless the bundle there already is better.

    \b
    bridgefill train january.csv february.csv -o site.bundle
    bridgefill train exports/ -o bundles/ --window 90d --jobs 4
    """
    from bridgefill.batch import paths
    from bridgefill.batch.runners import run_all
    from bridgefill.batch.tasks import TrainTask
    from bridgefill.bundle.training import previous_path
    from bridgefill.files.atomic import protect
    from bridgefill.forecast import device
    from bridgefill.forecast.methods import parse_methods
    from bridgefill.report.tables import BACKTEST, table_of

    target, outside = Path(output), neighbours or []
    if output == "-":
        raise InputError("a bundle needs a file name")
    if not batch.scheduler:
        device.require(settings.device)
    names = {files[0]: files[0]}
    if files != [Path("-")]:
        names = paths.without_neighbours(paths.relative_names(files, target), files, outside)
    folders = any(path.is_dir() for path in files)
    folder_like = folders and not target.suffix and not target.exists()
    fleet = output.endswith(("/", os.sep)) or target.is_dir() or folder_like
    sites = paths.sites_in(names, paths.root_of(files), layout.sites, target if fleet else None)
    if fleet and layout.sites == "folders":
        sites = _look_alikes_apart(sites, names, read)
    bundles = {target / (site + paths.BUNDLE_SUFFIX): own for site, own in sites.items()}
    bundles = bundles if fleet else {target: list(names)}
    alone = not fleet and not batch.scheduler
    place = (lambda path: path) if alone else paths.absolute
    tasks = [
        TrainTask(
            tuple(map(place, own)),
            tuple(paths.neighbours_of(own, outside, target)),
            place(path),
            *(read, options, settings, layout),
            tolerant=folders,
            sites=None if fleet else {place(f): site for site, its in sites.items() for f in its},
        )
        for path, own in bundles.items()
    ]
    inputs = [*names, *{path for task in tasks for path in task.neighbours}]
    protect(inputs, [*bundles, *map(previous_path, bundles)])
    if alone:
        outcomes: list[dict[str, Any]] = [{"status": "done"} | tasks[0].run()]
    else:
        slow = any(method.traits.slow for method in parse_methods(options.method_name))
        outcomes = run_all(tasks, batch, "Training", settings.device if slow else "cpu")
    for path, outcome in zip(bundles, outcomes):
        outcome.pop("exit_code", None)
        say(f"{path}: {outcome.get('verdict') or 'FAILED: ' + outcome['error']}")
        for error in outcome.get("unread", ()):
            say(f"{path}: LEFT OUT {error}")
        for note in outcome.get("notes", ()):
            say(f"{path}: {note}")
        if outcome.get("device", "cpu") != "cpu":
            say(f"{path}: the networks ran on {outcome['device']}")
        if as_json:
            show_json([{"bundle": str(path)} | outcome])
        elif alone and outcome["action"] != "kept":
            show_table(*table_of(outcome["backtest"], BACKTEST), file=sys.stderr)
    if any(outcome["status"] == "failed" or outcome["unread"] for outcome in outcomes):
        raise typer.Exit(1)


def _look_alikes_apart(
    sites: dict[str, list[Path]], names: dict[Path, Path], read: ReadOptions
) -> dict[str, list[Path]]:
    """Loose files such as north.csv and south.csv, with the same channels for the same times, are
    bridges rather than loggers where each site is to have its bundle."""
    from bridgefill.batch.opening import are_look_alikes
    from bridgefill.batch.paths import own_name

    apart: dict[str, list[Path]] = {}
    for site, files in sites.items():
        loose = all(len(names[file].parts) == 1 for file in files)
        alike = loose and are_look_alikes(files, read)
        apart |= {own_name(file): [file] for file in files} if alike else {site: files}
    return apart
