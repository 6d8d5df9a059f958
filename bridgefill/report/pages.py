"""Self-contained HTML reports."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import asdict
from typing import Any

import numpy as np
from jinja2 import Environment, PackageLoader

from bridgefill import __version__
from bridgefill.evaluation.compare import Comparison
from bridgefill.evaluation.options import BenchmarkOptions
from bridgefill.files.reading import Reading
from bridgefill.forecast.methods import parse_methods
from bridgefill.lengths import duration
from bridgefill.record import Floats, Gaps
from bridgefill.recovery.options import RecoverOptions
from bridgefill.recovery.result import Result
from bridgefill.report import charts, tables
from bridgefill.settings import Settings
from bridgefill.site.source import Source

_LARGEST_GAPS = 60


def _page(**content: Any) -> bytes:
    environment = Environment(
        loader=PackageLoader("bridgefill.report", ""), autoescape=True, trim_blocks=True
    )
    environment.filters["cell"] = tables.cell_text
    template = environment.get_template("page.html")
    return template.render(
        version=__version__, width=charts.WIDTH, height=charts.HEIGHT, **content
    ).encode()


def _about(reading: Reading) -> dict[str, Any]:
    record = reading.record
    step = "irregular" if np.isnan(record.step) else duration(record.step)
    return {"from": reading.label(0), "to": reading.label(len(record.times) - 1), "interval": step}


def _settings(options: Any, settings: dict[str, Any], methods: Sequence[str]) -> dict[str, Any]:
    """What was asked for; the networks' settings only if a network ran."""
    shown = asdict(options) | {"seed": settings["seed"]}
    if any(method.traits.slow for method in parse_methods(",".join(methods))):
        shown |= settings["training"] | settings["decomposition"] | settings["network"]
    texts = {k: ", ".join(map(str, v)) if isinstance(v, tuple) else v for k, v in shown.items()}
    return {name: value for name, value in texts.items() if value not in (None, "")}


def _largest(reading: Reading, gaps: Gaps, curves: dict[str, Floats]) -> list[dict[str, Any]]:
    """The longest gap of each channel, then the longest of the rest."""
    record, by_length = reading.record, np.argsort(-gaps.length, kind="stable")
    firsts = by_length[np.sort(np.unique(gaps.channel[by_length], return_index=True)[1])]
    rest = by_length[~np.isin(by_length, firsts) & (gaps.length[by_length] > 4)]
    return [
        charts.gap_chart(
            {name: values[:, channel] for name, values in curves.items()},
            start,
            stop,
            reading.label,
        )
        | {"title": record.channels[channel], "unit": record.units[channel]}
        | {"detail": f"{stop - start:,} samples from {reading.label(start)}"}
        for channel, start, stop in gaps[np.r_[firsts, rest][:_LARGEST_GAPS]]
    ]


def _by_length(names: Sequence[str], gaps: Gaps, errors: dict[str, Floats]) -> list[dict[str, Any]]:
    """RMS of each cell's error, by channel and by gap length to the nearest power of two."""
    octave = 2 ** np.round(np.log2(gaps.length))[gaps.owner]
    figures = []
    for channel in np.unique(gaps.channel):
        own = gaps.cells[1] == channel
        series = {
            label: {
                length: float(np.sqrt(np.nanmean(error[own & (octave == length)] ** 2)))
                for length in np.unique(octave[own & ~np.isnan(error)])
            }
            for label, error in errors.items()
        }
        if all(series.values()):
            figures.append(charts.length_chart(series) | {"title": names[channel]})
    return figures


def recovery_page(
    name: str, result: Result, options: RecoverOptions, settings: dict[str, Any]
) -> bytes:
    reading, measured, summary = result.source.reading, result.source.measured, result.summary
    count = summary["filled"]
    cells = result.edits.slots[:count], result.edits.channels[:count]
    fill, lower, upper, expected = layers = np.full((4, *measured.values.shape), np.nan)
    layers[:, cells[0], cells[1]] = [result.edits.values[:count], *result.bounds, result.expected]
    filled = ~np.isnan(fill)
    gaps = Gaps.find(filled)
    curves = {"measured": measured.values, "fill": fill, "lower": lower, "upper": upper}
    return _page(
        title=f"Recovery of {name}",
        lead=f"{count:,} cells were filled, and {len(summary['left']):,} gap(s) were left. Filled "
        f"values are estimates, not measurements; bands are {options.level:.0%} intervals.",
        about=_about(reading),
        notes=summary["notes"],
        map=charts.gap_map(measured.channels, filled, result.source.empty & ~filled),
        tables=[
            ("Filled", tables.table_of(summary["channels"], tables.FILLED)),
            ("Left unfilled", tables.table_of(summary["left"], tables.LEFT)),
        ],
        gaps=_largest(reading, gaps, curves),
        errors=_by_length(measured.channels, gaps, {"expected RMSE": expected[gaps.cells]}),
        settings=_settings(options, settings, [summary["method"]]) | {"method": summary["method"]},
    )


def evaluation_page(
    names: Sequence[str],
    sources: Sequence[Source],
    comparison: Comparison,
    rows: Sequence[tables.Row],
) -> bytes:
    reading, truth, ledger = sources[0].reading, comparison.truth, sources[1].ledger
    gaps, missing = comparison.hidden, np.isnan(comparison.masked)
    fill = np.where(missing, comparison.recovered, np.nan)
    curves = {
        "measured": comparison.masked,
        "truth": np.where(missing, truth.values, np.nan),
        "fill": fill,
    }
    curves |= {"lower": comparison.lower, "upper": comparison.upper}
    straight = np.where(np.isnan(fill), np.nan, comparison.linear)
    errors = {"RMSE": fill - truth.values, "linear interpolation": straight - truth.values}
    used = {} if ledger is None else ledger.filter(["method", "level"]).astype(str).to_dict("list")
    return _page(
        title=f"Evaluation of {names[1]}",
        lead="Scored on the hidden readings only, in each channel's own units.",
        about=_about(reading),
        map=charts.gap_map(truth.channels, ~np.isnan(fill), missing & np.isnan(fill)),
        tables=[("Scores", tables.table_of(rows, tables.EVALUATION))],
        gaps=_largest(reading, gaps, curves),
        has_truth=True,
        errors=_by_length(
            truth.channels, gaps, {label: error[gaps.cells] for label, error in errors.items()}
        ),
        settings=dict(zip(("truth", "recovered", "masked"), names))
        | {k: ", ".join(sorted(set(v))) for k, v in used.items()},
    )


def benchmark_page(
    name: str,
    source: Source,
    rows: Sequence[tables.Row],
    examples: Comparison,
    options: BenchmarkOptions,
    settings: Settings,
) -> bytes:
    lines: dict[tuple[str, str], dict[str, dict[float, float]]] = {}
    for row in sorted(rows, key=lambda row: (row["leaking"], row["method"], row["variant"])):
        if row["rmse"] is not None:
            label = f"{row['variant']} {row['method']}".strip() + " (LEAKING)" * row["leaking"]
            lines.setdefault((row["channel"], row["kind"]), {}).setdefault(label, {})[
                row["length"]
            ] = row["rmse"]
    *details, overall = tables.benchmark_tables(rows)
    hidden = np.isnan(examples.masked) & ~np.isnan(examples.recovered)
    curves = {"measured": examples.masked, "truth": np.where(hidden, examples.truth.values, np.nan)}
    curves |= {"fill": examples.recovered, "lower": examples.lower, "upper": examples.upper}
    leaking = options.protocols[0] == "published"
    shown = (
        f" The gap map and the gaps drawn are those of {examples.label}{' (LEAKING)' * leaking}."
    )
    return _page(
        title=f"Benchmark on {name}",
        lead="Every method was scored on the same hidden gaps. A tie is a difference from the best "
        "whose 95% block-bootstrap interval includes zero." + shown,
        about=_about(source.reading),
        notes=[tables.LEAK_WARNING] * ("published" in options.protocols),
        map=charts.gap_map(examples.truth.channels, hidden, source.empty & ~hidden),
        tables=[overall],
        details=details,
        gaps=_largest(source.reading, Gaps.find(hidden), curves),
        has_truth=True,
        errors=[
            charts.length_chart(series) | {"title": channel, "detail": kind}
            for (channel, kind), series in lines.items()
        ],
        settings=_settings(options, asdict(settings), [row["method"] for row in rows]),
    )
