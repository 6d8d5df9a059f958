"""bridgefill evaluate"""

from __future__ import annotations

from pathlib import Path
from typing import Annotated

import typer

from bridgefill.cli.options import AsJson, Report
from bridgefill.cli.terminal import show_json, show_table
from bridgefill.files.options import ReadOptions


def evaluate(
    truth: Annotated[
        Path, typer.Argument(metavar="TRUTH", help="The record before it was masked.")
    ],
    recovered: Annotated[
        Path, typer.Argument(metavar="RECOVERED", help="The masked record, filled.")
    ],
    masked: Annotated[
        Path, typer.Option("--masked", metavar="MASKED", help="The record that was recovered.")
    ],
    as_json: AsJson = False,
    report: Report = None,
    *,
    read: ReadOptions,
) -> None:
    """Score a recovery on the readings that were hidden.

    \b
    bridgefill evaluate export.csv filled.csv --masked masked.csv
    """
    from bridgefill.evaluation.compare import compare, score
    from bridgefill.files.atomic import protect, write_together
    from bridgefill.report.tables import EVALUATION, table_of
    from bridgefill.site.source import Source

    paths = (truth, recovered, masked)
    protect(paths, [report] if report else [])
    sources = [Source.open(path, read) for path in paths]
    comparison = compare(*sources)
    rows = score(comparison)
    if report:
        from bridgefill.report.pages import evaluation_page

        write_together(
            {report: evaluation_page([path.name for path in paths], sources, comparison, rows)}
        )
    if as_json:
        show_json(rows)
    else:
        show_table(*table_of(rows, EVALUATION))
