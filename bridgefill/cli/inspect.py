"""bridgefill inspect"""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import typer

from bridgefill.cli.options import AsJson, Files, Plot
from bridgefill.cli.terminal import say, show, show_json, show_table
from bridgefill.errors import InputError
from bridgefill.files.options import ReadOptions
from bridgefill.lengths import duration

if TYPE_CHECKING:
    from bridgefill.record import Bools

_TIMELINE = 40
_SHOWN_STRETCHES = 8


def inspect(files: Files, as_json: AsJson = False, plot: Plot = None, *, read: ReadOptions) -> None:
    """Show how files are read and what is wrong with them, or describe a bundle.

    \b
    bridgefill inspect export.csv --plot gaps.png
    bridgefill inspect site.bundle --json
    """
    from bridgefill.batch.paths import files_in
    from bridgefill.bundle.bundle import Bundle
    from bridgefill.bundle.container import is_bundle
    from bridgefill.evaluation.health import examine
    from bridgefill.files.atomic import protect, write_together
    from bridgefill.site.source import Source

    paths = [file for path in files for file in files_in(path)]
    if not paths or (plot and len(paths) > 1):
        raise InputError("--plot takes one file" if paths else "no records found there")
    protect(paths, [plot] if plot else [])
    failed = 0
    for path in paths:
        try:
            source = None if is_bundle(path) else Source.open(path, read)
            about = {"file": str(path)} | (
                examine(source) if source else Bundle.describe_file(path)
            )
        except InputError as error:
            say(f"bridgefill: {error}")
            failed += 1
            continue
        if plot and source:
            from bridgefill.report.plots import record_picture

            write_together({plot: record_picture(source.reading.record, plot)})
        if as_json:
            show_json([about])
        elif source:
            _show_record(about, source.empty)
        else:
            _show_bundle(about)
    if failed:
        raise typer.Exit(2 if failed == len(paths) else 1)


def _interval(seconds: float | None) -> str:
    return "no regular interval" if seconds is None else f"every {duration(seconds)}"


def _faults(channel: dict[str, Any]) -> str:
    counts = {
        "error codes": channel["error_codes"],
        "stuck runs": len(channel["stuck_runs"]),
        "spikes": channel["spikes"],
        "earlier fills": channel["filled_earlier"],
    }
    words = ["stuck"] * channel["stuck"] + ["no readings"] * (not channel["observed"])
    words += [f"{name}: {count}" for name, count in counts.items() if count]
    words += [f"step of {step['size']:.4g} at {step['time']}" for step in channel["steps"][:2]]
    return ", ".join(
        words + [f"{len(channel['steps']) - 2} more steps"] * (len(channel["steps"]) > 2)
    )


def _show_record(about: dict[str, Any], empty: Bools) -> None:
    from bridgefill.report.tables import missing_shares

    show(about["file"])
    if about["format"] == "text":
        names = f"names on line {about['header_line']}" if about["header_line"] else "no names"
        show(
            f"  {about['encoding']}, separator {about['separator']!r}, "
            f"decimal {about['decimal']!r}, {names}, readings from line {about['first_data_line']}"
        )
    show(f"  time: {about['time_column']} ({about['time_format']})")
    if about["sensor_column"]:
        show(f"  long form: sensors named in {about['sensor_column']}")
    show(f"  {about['start']} to {about['end']}, {_interval(about['step_seconds'])}")
    show(f"  {about['rows']:,} rows, and {about['absent_rows']:,} absent")
    for stretch in about["stretches"][:_SHOWN_STRETCHES] if len(about["stretches"]) > 1 else ():
        interval = _interval(stretch["step_seconds"])
        show(f"  stretch from {stretch['start']}: {stretch['slots']:,} slots, {interval}")
    for name, reason in about["passed_over"].items():
        show(f"  passed over: {name} ({reason})")
    for note in about["notes"]:
        show(f"  note: {note}")
    show()
    rows = [
        [
            *(channel["name"], channel["unit"], f"{channel['completeness']:.1%}", channel["gaps"]),
            "/".join(map(str, channel["gaps_by_length"].values())),
            duration(channel["longest_gap"] * about["step_seconds"])
            if channel["gaps"] and about["step_seconds"]
            else "",
            "|"
            + "".join(
                "#" if share == 1 else ":" if share > 0.25 else "." if share else " "
                for share in shares
            )
            + "|",
            _faults(channel),
        ]
        for channel, shares in zip(about["channels"], missing_shares(empty, _TIMELINE))
    ]
    bands = "/".join(about["channels"][0]["gaps_by_length"])
    show_table(
        [
            "channel",
            "unit",
            "complete",
            "gaps",
            bands,
            "longest",
            "missing: . some  : much  # all",
            "faults",
        ],
        rows,
    )
    show()


def _show_bundle(about: dict[str, Any]) -> None:
    from bridgefill.report.tables import BACKTEST, table_of

    show(f"{about['file']}: bundle format {about['format_version']}, by {about['written_by']}")
    show(f"  method: {about['method']} ({', '.join(about['candidates'])})")
    show(f"  learnt from {about['start']} to {about['end']}, {_interval(about['step_seconds'])}")
    show(f"  fills: {', '.join(about['fills'])}")
    show()
    show_table(*table_of(about["backtest"], BACKTEST))
