"""Self-contained HTML reports."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import asdict, replace
from typing import Any

import numpy as np
import pandas as pd
from jinja2 import Environment, PackageLoader

from bridgefill import __version__
from bridgefill.evaluation.compare import Comparison
from bridgefill.evaluation.options import BenchmarkOptions
from bridgefill.files.ledger import draws_in
from bridgefill.files.reading import Reading
from bridgefill.forecast.methods import parse_methods
from bridgefill.inspection.survey import earlier_fills, spanned
from bridgefill.lengths import duration
from bridgefill.record import Floats, Gaps, Ints
from bridgefill.recovery.options import RecoverOptions
from bridgefill.report import charts, tables
from bridgefill.report.axes import positions
from bridgefill.report.traces import Traces
from bridgefill.settings import Settings
from bridgefill.site.result import Result
from bridgefill.site.source import Source

_DRAWS_SHOWN = 3
_KEY = {
    "measured": "measured",
    "fill": "fill, in its interval",
    "earlier": "earlier fill",
    "draw": "possible courses",
    "truth": "hidden truth",
    "fault": "faulty reading (at the edge if off the scale)",
    "step": "step",
    "left": "not filled",
}


def _key(figures: list[charts.Chart]) -> list[tuple[str, str]]:
    drawn = {word for figure in figures for style, _ in figure.marks for word in style.split()}
    return [(style, name) for style, name in _KEY.items() if style in drawn]


def _page(traces: Traces, **content: Any) -> bytes:
    environment = Environment(
        loader=PackageLoader("bridgefill.report", ""), autoescape=True, trim_blocks=True
    )
    environment.filters["cell"] = tables.cell_text
    plots = [
        (
            "The least certain fills",
            "Each channel's widest interval, ranked against the usual range of its readings.",
            traces.least_certain(),
        ),
        ("The longest fills", "Each channel's longest comes first.", traces.longest()),
        ("Faults nearest to a fill", "No fill rests on a faulty reading.", traces.nearest_faults()),
        ("The whole record", "Each channel that has readings.", traces.overviews()),
    ]
    shape, left = traces.fill.shape, traces.schedule.gaps(traces.left)
    layers = {
        "left": spanned(left, shape),
        "fill": spanned(traces.gaps, shape),
        "fault": traces.faulty,
    }
    words = {"fill": "filled", "left": "not filled", "fault": "faulty"}
    # The map gives every slot the same width, whatever the time between them.
    times = positions(traces.reading, traces.measured.times)
    shares = np.linspace(0, 1, len(times))
    ticks = [(np.interp(at, times, shares), label) for at, label in traces.axis(10).ticks]
    return (
        environment.get_template("page.html")
        .render(
            version=__version__,
            about=_about(traces.reading),
            map=charts.gap_map(traces.measured.channels, layers),
            map_key=[(style, word) for style, word in words.items() if layers[style].any()],
            map_ticks=[tick for tick in ticks if tick[0] < 0.96],
            map_width=charts.MAP_WIDTH,
            plots=[(*section, _key(section[-1])) for section in plots],
            **content,
        )
        .encode()
    )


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


def _compared(reading: Reading, comparison: Comparison) -> Traces:
    missing = np.isnan(comparison.masked)
    fill = np.where(missing, comparison.recovered, np.nan)
    truth = np.where(missing, comparison.truth.values, np.nan)
    masked = replace(comparison.truth, values=comparison.masked)
    return Traces(reading, masked, fill, comparison.lower, comparison.upper, [("truth", truth)])


def _by_length(names: Sequence[str], gaps: Gaps, errors: dict[str, Floats]) -> list[charts.Chart]:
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
            figures.append(charts.length_chart(series, names[channel]))
    return figures


def _draws(result: Result, slots: Ints, channels: Ints) -> Floats:
    """The ledger's first few draws at these cells, each laid out like the record."""
    reading, ledger = (
        result.source.reading,
        result.ledger.drop_duplicates(["time", "channel"], keep="last"),
    )
    draws = draws_in(ledger).iloc[:, :_DRAWS_SHOWN].to_numpy(float)
    laid_out = np.full((draws.shape[1], *reading.record.values.shape), np.nan)
    if draws.size:
        names = np.array(reading.record.channels, object)[channels]
        wanted = pd.MultiIndex.from_arrays(
            [reading.labels(reading.instants(slots, channels)), names]
        )
        rows = pd.MultiIndex.from_frame(ledger[["time", "channel"]]).get_indexer(wanted)
        laid_out[:, slots, channels] = np.where(rows >= 0, draws[rows].T, np.nan)
    return laid_out


def recovery_page(
    name: str, result: Result, options: RecoverOptions, settings: dict[str, Any]
) -> bytes:
    reading, measured, summary = result.source.reading, result.source.measured, result.summary
    count = summary["filled"]
    cells = result.edits.slots[:count], result.edits.channels[:count]
    fill, lower, upper, expected = layers = np.full((4, *measured.values.shape), np.nan)
    layers[:, cells[0], cells[1]] = [result.edits.values[:count], *result.bounds, result.expected]
    earlier = np.where(earlier_fills(result.source), reading.record.values, np.nan)
    others = [("earlier", earlier), *(("draw", draw) for draw in _draws(result, *cells))]
    traces = Traces(reading, measured, fill, lower, upper, others, result.faults)
    gaps = traces.gaps
    return _page(
        traces,
        title=f"Recovery of {name}",
        lead=f"{count:,} cells were filled, and {len(summary['left']):,} gap(s) were left. Filled "
        f"values are estimates, not measurements; bands are {options.level:.0%} intervals.",
        notes=summary["notes"],
        tables=[
            ("Filled", tables.table_of(summary["channels"], tables.FILLED)),
            ("Left unfilled", tables.table_of(summary["left"], tables.LEFT)),
            ("Faults", tables.table_of(summary["faults"], tables.FAULTS)),
        ],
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
    gaps, traces = comparison.hidden, _compared(reading, comparison)
    fill = traces.fill
    straight = np.where(np.isnan(fill), np.nan, comparison.linear)
    errors = {"RMSE": fill - truth.values, "linear interpolation": straight - truth.values}
    used = {} if ledger is None else ledger.filter(["method", "level"]).astype(str).to_dict("list")
    return _page(
        traces,
        title=f"Evaluation of {names[1]}",
        lead="Scored on the hidden readings only, in each channel's own units.",
        tables=[("Scores", tables.table_of(rows, tables.EVALUATION))],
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
    leaking = options.protocols[0] == "published"
    shown = (
        f" The gap map and the gaps drawn are those of {examples.label}{' (LEAKING)' * leaking}."
    )
    return _page(
        _compared(source.reading, examples),
        title=f"Benchmark on {name}",
        lead="Every method was scored on the same hidden gaps. A tie is a difference from the best "
        "whose 95% block-bootstrap interval includes zero." + shown,
        notes=[tables.LEAK_WARNING] * ("published" in options.protocols),
        tables=[overall],
        details=details,
        errors=[
            charts.length_chart(series, channel, kind) for (channel, kind), series in lines.items()
        ],
        settings=_settings(options, asdict(settings), [row["method"] for row in rows]),
    )
