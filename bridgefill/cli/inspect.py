"""bridgefill inspect"""

from __future__ import annotations

from collections import Counter
from typing import TYPE_CHECKING, Any

import typer

from bridgefill.cli.options import AsJson, Files, Plot
from bridgefill.cli.terminal import say, show, show_json, show_table
from bridgefill.errors import InputError
from bridgefill.files.options import ReadOptions
from bridgefill.inspection.options import InspectOptions
from bridgefill.lengths import duration

if TYPE_CHECKING:
    from bridgefill.record import Bools, Floats
    from bridgefill.report.tables import Row

_TIMELINE = 40
_SHOWN_STRETCHES = 8


def inspect(
    files: Files,
    as_json: AsJson = False,
    plot: Plot = None,
    *,
    options: InspectOptions,
    read: ReadOptions,
) -> None:
    """Show how files are read and what is wrong with them, or describe a bundle.

    \b
    bridgefill inspect export.csv --plot gaps.png
    bridgefill inspect filled.csv --by month
    bridgefill inspect site.bundle --json
    """
    from bridgefill.batch.opening import opener
    from bridgefill.batch.paths import files_in
    from bridgefill.bundle.bundle import Bundle
    from bridgefill.bundle.container import is_bundle
    from bridgefill.files.atomic import protect, write_together
    from bridgefill.inspection.account import account
    from bridgefill.inspection.survey import Survey

    paths = [file for path in files for file in files_in(path)]
    if not paths or (plot and len(paths) > 1):
        raise InputError("--plot takes one file" if paths else "no records found there")
    protect(paths, [plot] if plot else [])
    open_file, failed = opener([path for path in paths if not is_bundle(path)], read), 0
    for path in paths:
        try:
            survey = None if is_bundle(path) else Survey.of(open_file(path), options.trust)
            about = {"file": str(path)} | (
                account(survey, options.by) if survey else Bundle.describe_file(path)
            )
        except InputError as error:
            say(f"bridgefill: {error}")
            failed += 1
            continue
        if plot and survey:
            from bridgefill.report.plots import record_picture

            states = survey.states | {"missing": survey.in_gaps}
            write_together({plot: record_picture(survey.source.reading.record, plot, states)})
        if as_json:
            show_json([about])
        elif survey:
            _show_reading(about)
            _show_channels(about, survey.in_gaps)
        else:
            _show_bundle(about)
    if failed:
        raise typer.Exit(2 if failed == len(paths) else 1)


def _interval(seconds: float | None) -> str:
    return "no regular interval" if seconds is None else f"every {duration(seconds)}"


def _remarks(channel: Row, faults: list[dict[str, Any]]) -> str:
    counts = {"error codes": channel["error_codes"]} | Counter(
        fault["kind"] for fault in faults if fault["channel"] == channel["name"]
    )
    words = ["stuck"] * channel["stuck"] + ["no readings"] * (not channel["observed"])
    words += [f"{name}: {count}" for name, count in counts.items() if count and name != "step"]
    words += [f"step of {step['size']:.4g} at {step['time']}" for step in channel["steps"][:1]]
    return ", ".join(
        words + [f"{counts.get('step', 0) - 1} more steps"] * (len(channel["steps"]) > 1)
    )


def _show_reading(about: dict[str, Any]) -> None:
    show(about["file"])
    if about["format"] != "parquet":
        names = f"names on line {about['header_line']}" if about["header_line"] else "no names"
        dialect = (
            f"{about['encoding']}, separator {about['separator']!r}, decimal {about['decimal']!r}"
            if about["format"] == "text"
            else f"sheet {about['sheet']!r}"
        )
        show(f"  {dialect}, {names}, readings from line {about['first_data_line']}")
    show(f"  time: {about['time_column'] or 'no column'} ({about['time_format']})")
    if about["sensor_column"]:
        show(f"  long form: sensors named in {about['sensor_column']}")
    show(f"  {about['start']} to {about['end']}, {_interval(about['step_seconds'])}")
    show(f"  {about['rows']:,} rows, and {about['absent_rows']:,} absent")
    for stretch in about["stretches"][:_SHOWN_STRETCHES] if len(about["stretches"]) > 1 else ():
        interval = _interval(stretch["step_seconds"])
        show(f"  stretch from {stretch['start']}: {stretch['slots']:,} slots, {interval}")
    for name, reason in about["passed_over"].items():
        show(f"  passed over: {name} ({reason})")
    for channel in (channel for channel in about["channels"] if channel["schedule"]):
        show(f"  schedule of {channel['name']}: {channel['schedule']}")
    for note in about["notes"]:
        show(f"  note: {note}")
    show()


def _timeline(shares: Floats) -> str:
    marks = (
        "#" if share == 1 else ":" if share > 0.25 else "." if share else " " for share in shares
    )
    return f"|{''.join(marks)}|"


def _longest(channel: Row) -> str:
    known = channel["gaps"] and channel["step_seconds"]
    return duration(channel["longest_gap"] * channel["step_seconds"]) if known else ""


def _show_channels(about: dict[str, Any], missing: Bools) -> None:
    from bridgefill.report.tables import FAULTS, PERIODS, SHARES, Columns, missing_shares, table_of

    channels, faults = about["channels"], about["faults"]
    rows = [
        channel | channel["shares"] | {"timeline": _timeline(shares)}
        for channel, shares in zip(channels, missing_shares(missing, _TIMELINE))
    ]
    columns: Columns = {
        "channel": "name",
        "unit": "unit",
        "kind": "kind",
        **SHARES,
        "gaps": "gaps",
        "/".join(channels[0]["gaps_by_length"]): lambda row: "/".join(
            map(str, row["gaps_by_length"].values())
        ),
        "longest": _longest,
        "missing: . some  : much  # all": "timeline",
        "faults": lambda row: _remarks(row, faults),
    }
    periods = [{"channel": c["name"], **row} for c in channels for row in c.get("periods", ())]
    for heads, cells in (
        table_of(rows, columns),
        table_of(faults, FAULTS),
        table_of(periods, PERIODS),
    ):
        if cells:
            show_table(heads, cells)
            show()


def _show_bundle(about: dict[str, Any]) -> None:
    from bridgefill.report.tables import BACKTEST, table_of

    show(f"{about['file']}: bundle format {about['format_version']}, by {about['written_by']}")
    show(f"  method: {about['method']} ({', '.join(about['candidates'])})")
    show(f"  learnt from {about['start']} to {about['end']}, {_interval(about['step_seconds'])}")
    show(f"  fills: {', '.join(about['fills'])}")
    show()
    show_table(*table_of(about["backtest"], BACKTEST))
