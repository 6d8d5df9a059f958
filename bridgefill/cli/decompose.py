"""bridgefill decompose"""

from __future__ import annotations

import sys
from typing import Annotated, Literal

import typer

from bridgefill.cli.options import AsJson, File, Output, Plot, Seed
from bridgefill.cli.terminal import say, show_json, show_table
from bridgefill.errors import InputError
from bridgefill.files.options import ReadOptions
from bridgefill.settings import Decomposition, Settings

_FEWEST_READINGS = 8


def decompose(
    file: File,
    output: Output,
    channel: Annotated[
        str | None, typer.Option(metavar="NAME", help="The channel; needed if there are several.")
    ] = None,
    method: Annotated[
        Literal["iceemdan", "ceemdan", "eemd", "emd", "vmd", "ceemdan-vmd", "structural"],
        typer.Option(help="The decomposition."),
    ] = "iceemdan",
    regroup: Annotated[
        Literal["none", "pe", "sampen", "thirds"],
        typer.Option(help="Sum the modes into three groups."),
    ] = "none",
    plot: Plot = None,
    as_json: AsJson = False,
    seed: Seed = 0,
    *,
    decomposition: Decomposition,
    read: ReadOptions,
) -> None:
    """Split a channel into components that sum to it.

    \b
    bridgefill decompose export.csv -o modes.csv --channel strain --regroup pe --plot modes.png
    """
    from dataclasses import replace

    import numpy as np
    import pandas as pd

    from bridgefill.files.atomic import protect, write_together
    from bridgefill.files.ledger import frame_bytes
    from bridgefill.files.writing import is_parquet
    from bridgefill.inspection.breakdown import break_down, describe
    from bridgefill.report.tables import COMPONENTS, table_of
    from bridgefill.site.source import Source

    if method == "structural" and regroup != "none":
        raise InputError("the structural components are groups already; drop --regroup")
    protect([file], [output, *([plot] if plot else [])])
    source = Source.open(file, read)
    record, reading = source.measured, source.reading
    if channel is None and len(record.channels) > 1:
        raise InputError(f"name a --channel: {', '.join(record.channels)}")
    [column], grid = record.pick([channel] if channel else None), record.main_stretch
    known = ~np.isnan(record.values[grid.start : grid.stop, column])
    if np.isnan(grid.step) or known.sum() < _FEWEST_READINGS:
        raise InputError(
            f"{file}: decomposing needs {_FEWEST_READINGS} readings at a regular interval"
        )
    first, last = np.flatnonzero(known)[[0, -1]] + grid.start
    series = record.series(grid._replace(start=first, stop=last + 1))
    series = replace(series, values=series.values[:, [column]])
    settings = Settings(seed, decomposition=decomposition)
    parts = break_down(series, method, None if regroup == "none" else regroup, settings)

    # A component exists only where the channel was measured: nothing here is a fill.
    table = np.full((len(record.times), len(parts)), np.nan)
    table[first : last + 1] = np.where(
        np.isnan(series.values), np.nan, np.array(list(parts.values())).T
    )
    frame = pd.DataFrame(table, columns=list(parts))
    times = reading.labels(record.times)
    if is_parquet(output) and record.dated:
        times = pd.to_datetime(times, utc=reading.times.offset is not None)
    frame.insert(0, reading.time_name, times, allow_duplicates=True)
    files = {output: frame_bytes(frame, output)}
    if plot:
        from bridgefill.report.plots import record_picture

        names = (record.channels[column], *parts)
        drawn = replace(
            record,
            values=np.c_[record.values[:, column], table],
            channels=names,
            units=("",) * len(names),
        )
        files[plot] = record_picture(drawn, plot)
    write_together(files)
    if holes := int(np.isnan(series.values).sum()):
        how = "kriged" if method == "structural" else "bridged with straight lines"
        say(f"{holes:,} missing readings were {how} to decompose; their rows are empty.")
    if len(record.grids()) > 1:
        say("The interval changes; only the longest stretch was decomposed.")
    rows = describe(parts, series.step)
    if as_json and str(output) != "-":
        show_json(rows)
    else:
        show_table(*table_of(rows, COMPONENTS), file=sys.stderr if str(output) == "-" else None)
