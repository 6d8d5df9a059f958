"""bridgefill benchmark"""

from __future__ import annotations

from pathlib import Path
from typing import Annotated

import typer

from bridgefill.cli.options import AsJson, File, Neighbours, Report
from bridgefill.cli.terminal import say, show, show_json, show_table
from bridgefill.evaluation.options import BenchmarkOptions
from bridgefill.files.options import ReadOptions
from bridgefill.settings import Settings


def benchmark(
    file: File,
    output: Annotated[
        Path | None,
        typer.Option("--output", "-o", help="Also write the results as CSV or Parquet."),
    ] = None,
    neighbours: Neighbours = None,
    as_json: AsJson = False,
    report: Report = None,
    checkpoints: Annotated[
        Path,
        typer.Option(
            metavar="FOLDER",
            help="Holds finished networks' results until the run ends, so that it can resume.",
        ),
    ] = Path(".bridgefill-benchmark"),
    *,
    options: BenchmarkOptions,
    settings: Settings,
    read: ReadOptions,
) -> None:
    """Rank methods on gaps hidden in your own record, or run the papers' experiments on it.

    \b
    bridgefill benchmark export.csv --length 2h --length 1d --report ranking.html
    bridgefill benchmark export.csv --study lstm-informer --channel strain --protocol both
    """
    import pandas as pd

    from bridgefill.batch.opening import open_beside
    from bridgefill.evaluation.benchmark import benchmark as run_benchmark
    from bridgefill.files.atomic import protect, write_together
    from bridgefill.files.ledger import frame_bytes
    from bridgefill.forecast import device
    from bridgefill.report.tables import LEAK_WARNING, benchmark_tables

    protect([file, *(neighbours or ())], [path for path in (output, report) if path])
    source, record = open_beside(file, neighbours or (), read)
    own = len(source.measured.channels)
    if "published" in options.protocols:
        say(LEAK_WARNING)
    outside = range(own, len(record.channels))
    with device.watch(settings.device):
        rows, examples = run_benchmark(record, options, settings, checkpoints, outside)
    files = {}
    if output:
        parts = rows + [row | part for row in rows for part in row.get("components", ())]
        frame = pd.DataFrame(parts).drop(columns="components", errors="ignore")
        files[output] = frame_bytes(frame, output, ("channel",))
    if report:
        from bridgefill.evaluation.compare import Comparison
        from bridgefill.report.pages import benchmark_page

        layers = examples.masked, examples.recovered, examples.lower, examples.upper
        masked, value, lower, upper = (layer[:, :own] for layer in layers)
        examples = Comparison(source.measured, masked, value, lower, upper, examples.label)
        files[report] = benchmark_page(file.name, source, rows, examples, options, settings)
    write_together(files)
    if as_json:
        show_json(rows)
    elif str(output) != "-":
        for title, table in benchmark_tables(rows):
            show(title)
            show_table(*table)
            show()
