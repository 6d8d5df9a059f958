"""Score the runs of a benchmark, and rank the methods that met the same gaps."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from bridgefill.evaluation.fatigue import fatigue_ratios
from bridgefill.evaluation.metrics import coverage, gain, metrics, rmse_difference
from bridgefill.evaluation.runs import Answer
from bridgefill.evaluation.studies import Study
from bridgefill.forecast.methods import parse_methods
from bridgefill.record import Floats, Gaps, Ints


class Cell(NamedTuple):
    """One row of the results."""

    channel: int
    kind: str
    length: int
    protocol: str
    entry: int


@dataclass(frozen=True)
class Part:
    """One run's share of a row."""

    gaps: Gaps
    slots: Ints
    """Of the gaps' cells, in the record."""
    truth: Floats
    answer: Answer


def _pooled(parts: list[Part]) -> tuple[Gaps, Floats]:
    """The gaps of all the runs, and the truth, value, lower and upper of their cells."""
    cells = [
        (part.truth, part.answer.value, part.answer.lower, part.answer.upper) for part in parts
    ]
    return sum((part.gaps for part in parts), Gaps.of([])), np.concatenate(cells, axis=1)


def _over_runs(figures: list[dict[str, Any]]) -> dict[str, Any]:
    """The mean of each figure, and for a time its standard deviation too."""
    merged: dict[str, Any] = {}
    for name in figures[0]:
        values = [each[name] for each in figures]
        if isinstance(values[0], list):
            merged[name] = [_over_runs(list(alike)) for alike in zip(*values)]
        elif None in values:
            merged[name] = None
        else:
            merged[name] = values[0] if len(set(values)) == 1 else float(np.mean(values))
        if name.endswith(("_s", "_ms")):
            repeated = len(values) > 1 and None not in values
            merged[f"{name}_sd"] = float(np.std(values, ddof=1)) if repeated else None
    return merged


def ranked_rows(
    parts: dict[Cell, list[Part]], study: Study, names: tuple[str, ...], seed: int
) -> list[dict[str, Any]]:
    rows: dict[Cell, dict[str, Any]] = {}
    squares = {}
    for cell, own in parts.items():
        gaps, (truth, value, lower, upper) = _pooled(own)
        entry, draws = study.entries[cell.entry], np.hstack([part.answer.draws for part in own])
        rows[cell] = (
            {"method": entry.method, "variant": entry.variant, "protocol": cell.protocol}
            | {"leaking": cell.protocol == "published", "channel": names[cell.channel]}
            | {"kind": cell.kind, "length": cell.length, "gaps": len(gaps), "runs": len(own)}
            | metrics(truth, value)
            | {"coverage": coverage(truth, lower, upper)}
            | fatigue_ratios(truth, value, draws, gaps.owner)
            | {"seconds": float(np.mean([part.answer.seconds for part in own]))}
            | _over_runs([part.answer.extras for part in own])
        )
        in_time = np.argsort(gaps.start, kind="stable")
        errors = (value - truth) ** 2
        squares[cell] = (
            gaps.total(np.nan_to_num(errors))[in_time],
            gaps.total(~np.isnan(truth))[in_time],
        )

    def rmse(cell: Cell, method: str | None = None) -> Any:
        if method is not None:
            cell = cell._replace(
                entry=next((i for i, e in enumerate(study.entries) if e.method == method), -1)
            )
        return rows[cell]["rmse"] if cell in rows else None

    def standing(cell: Cell) -> tuple[Any, ...]:
        return (*cell[:4], np.inf if rmse(cell) is None else rmse(cell))

    ranked, best, rank = sorted(rows, key=standing), None, 0
    for cell in ranked:
        best, rank = (best, rank + 1) if best and best[:4] == cell[:4] else (cell, 1)
        interval = None if cell == best else rmse_difference(squares[cell][0], *squares[best], seed)
        first = parse_methods(study.entries[cell.entry].method)[0]
        rows[cell] |= {
            "rank": rank,
            "skill": gain(rmse(cell), rmse(cell, "linear")),
            "behind_low": interval and interval[0],
            "behind_high": interval and interval[1],
            "verdict": "best"
            if cell == best
            else "worse"
            if interval and interval[0] > 0
            else "tie",
            "decomposition_gain": gain(rmse(cell), rmse(cell, first.forecast))
            if first.decompose
            else None,
        }
    for cell in ranked:
        honest = rows.get(cell._replace(protocol="honest"))
        first = parse_methods(rows[cell]["method"])[0]
        if cell.protocol == "published" and honest and first.traits.slow and first.decompose:
            gains = rows[cell]["decomposition_gain"], honest["decomposition_gain"]
            rows[cell] |= {"honest_rmse": honest["rmse"], "honest_gain": gains[1]}
            rows[cell]["leakage"] = None if None in gains else gains[0] - gains[1]
    return [rows[cell] for cell in ranked]
