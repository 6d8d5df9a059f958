"""The tables that the terminal and the HTML report both show."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from itertools import groupby
from typing import Any

import numpy as np

from bridgefill.lengths import duration
from bridgefill.record import Bools, Floats

Row = Mapping[str, Any]
Columns = Mapping[str, str | Callable[[Row], Any]]
Table = tuple[list[str], list[list[Any]]]

LEAK_WARNING = (
    "The published protocol is LEAKING: it decomposes the hidden readings along with the rest, as "
    "the papers did. No real recovery can reach its scores."
)


def cell_text(cell: Any) -> str:
    if isinstance(cell, float):
        return f"{cell:,.0f}" if 1e4 <= abs(cell) < 1e9 else f"{cell:.4g}"
    return "-" if cell is None else f"{cell:,}" if isinstance(cell, int) else str(cell)


def _percent(key: str) -> Callable[[Row], str | None]:
    def text(row: Row) -> str | None:
        share = row.get(key)
        if share is not None and 0 < share < 1:  # one fill in a year is not 100% measured
            share = min(max(share, 0.001), 0.999)
        return None if share is None else f"{share:.1%}"

    return text


def _text(key: str) -> Callable[[Row], str]:
    """An elapsed time is a number, but must keep all its digits."""
    return lambda row: str(row[key])


def _kept(key: str) -> Callable[[Row], str | None]:
    """A figure of the fills as a share of the truth's, and that of the draws if there are any."""

    def cell(row: Row) -> str | None:
        own, drawn = row[key], row.get(f"draws_{key}")
        return None if own is None else f"{own:.0%}" + (f" (draws {drawn:.0%})" if drawn else "")

    return cell


def _method(row: Row) -> str:
    return f"{row['variant']} {row['method']}".strip()


def _protocol(row: Row) -> str:
    return "published (LEAKING)" if row["leaking"] else "honest"


def _behind(row: Row) -> str:
    return (
        "" if row["behind_low"] is None else f"{row['behind_low']:.3g} to {row['behind_high']:.3g}"
    )


_METRICS: Columns = {
    "RMSE": "rmse",
    "MSE": "mse",
    "MAE": "mae",
    "MAPE %": lambda row: "undefined" if row["mape"] is None else row["mape"],
    "R2": "r2",
}
_KEPT: Columns = {
    f"{name} kept": _kept(f"{name}_ratio") for name in ("range", "roughness", "damage")
}
BACKTEST: Columns = {name: name for name in ("channel", "kind", "length", "gaps")} | {
    "backtest RMSE": "rmse"
}
FILLED: Columns = {
    "channel": "name",
    "gaps": "gaps",
    "cells": "cells",
    "expected RMSE": "expected_rmse",
    "unit": "unit",
}
LEFT: Columns = {
    "channel": "channel",
    "from": _text("start"),
    "samples": "length",
    "reason": "reason",
}
FAULTS: Columns = {
    "channel": "channel",
    "fault": "kind",
    "from": _text("start"),
    "to": _text("end"),
    "samples": "samples",
    "size": "size",
}
SHARES: Columns = {state: _percent(state) for state in ("measured", "filled", "faulty", "missing")}
PERIODS: Columns = {"channel": "channel", "period": "period", "due": "cells", **SHARES}
COMPONENTS: Columns = {
    "component": "component",
    "permutation entropy": "permutation_entropy",
    "sample entropy": "sample_entropy",
    "period": lambda row: row["period_seconds"] and duration(row["period_seconds"]),
    "variance": _percent("variance_share"),
}
EVALUATION: Columns = {
    **{name: name for name in ("channel", "length", "gaps", "cells", "unfilled")},
    **_METRICS,
    "coverage": _percent("coverage"),
    **_KEPT,
    "linear RMSE": "linear_rmse",
    "skill": _percent("skill"),
}
_RANKING: Columns = {
    **{name: name for name in ("kind", "length", "rank")},
    "method": _method,
    "gaps": "gaps",
    **_METRICS,
    "skill": _percent("skill"),
    "coverage": _percent("coverage"),
    **_KEPT,
    "behind the best (95%)": _behind,
    "verdict": "verdict",
}
_WHICH: Columns = {"channel": "channel", "length": "length", "method": _method}
_LEAKAGE: Columns = {
    **_WHICH,
    "honest RMSE": "honest_rmse",
    "published RMSE (LEAKING)": "rmse",
    "honest gain": _percent("honest_gain"),
    "published gain": _percent("decomposition_gain"),
    "owed to the leak": _percent("leakage"),
}
_COST: Columns = {
    **_WHICH,
    "protocol": _protocol,
    "parameters": "parameters",
    "size MB": "size_mb",
    "training s": "training_s",
    "± s": "training_s_sd",
    "preprocessing ms/gap": "preprocessing_ms",
    "inference ms/gap": "inference_ms",
    "end to end ms/gap": "end_to_end_ms",
    "peak MB": "peak_memory_mb",
    "peak CUDA MB": "peak_cuda_mb",
}


def table_of(rows: Sequence[Row], columns: Columns) -> Table:
    cells = [[row[c] if isinstance(c, str) else c(row) for c in columns.values()] for row in rows]
    return list(columns), cells


def _overall(rows: Sequence[Row]) -> Table:
    ratios: dict[tuple[str, str], list[Row]] = {}
    for row in rows:
        if row["skill"] is not None:
            ratios.setdefault((_protocol(row), _method(row)), []).append(row)
    lines = [
        [
            *key,
            float(np.exp(np.mean(np.log([max(1 - row["skill"], 1e-12) for row in own])))),
            f"{sum(row['verdict'] != 'worse' for row in own)} of {len(own)}",
            f"{np.mean([row['coverage'] or 0 for row in own]):.1%}",
        ]
        for key, own in ratios.items()
    ]
    heads = ["protocol", "method", "RMSE over linear", "best or tied", "90% coverage"]
    return heads, sorted(lines, key=lambda line: (line[0], line[2]))


def benchmark_tables(rows: Sequence[Row]) -> Iterator[tuple[str, Table]]:
    """Each channel's ranking, any extra tables, and last the summary."""
    for channel, grouped in groupby(rows, lambda row: row["channel"]):
        own = list(grouped)
        for protocol in sorted(set(map(_protocol, own))):
            yield (
                f"{channel}: {protocol}",
                table_of([r for r in own if _protocol(r) == protocol], _RANKING),
            )
    if parts := [{**row, **part} for row in rows for part in row.get("components", ())]:
        columns = {**_WHICH, "protocol": _protocol, "component": "component", **_METRICS}
        title = "Components, each scaled to 0-1, against a decomposition of the whole record"
        yield title, table_of(parts, columns)
    if modes := [row for row in rows if "modes" in row]:
        columns = {**_WHICH, "protocol": _protocol, "modes": "modes", "s/mode": "seconds_per_mode"}
        yield "Modes", table_of(modes, columns)
    if costs := [row for row in rows if "parameters" in row]:
        yield "Cost", table_of(costs, _COST)
    if leaks := [row for row in rows if row.get("honest_rmse") is not None]:
        yield "Gain over the same network without decomposition", table_of(leaks, _LEAKAGE)
    yield "Over all channels, kinds and lengths", _overall(rows)


def missing_shares(missing: Bools, width: int) -> Floats:
    """(channels, width): how much is missing in each slice of the record."""
    edges = np.unique(np.arange(width) * len(missing) // width)
    return (
        np.add.reduceat(missing, edges, dtype=float) / np.diff(edges, append=len(missing))[:, None]
    ).T
