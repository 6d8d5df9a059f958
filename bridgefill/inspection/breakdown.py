"""One channel's components, for people to look at."""

from __future__ import annotations

from typing import Any

import numpy as np

from bridgefill.forecast.base import Task
from bridgefill.forecast.pilot import Pilot
from bridgefill.record import Floats, Gaps, Series, bridge
from bridgefill.regroup.entropy import permutation_entropy, sample_entropy
from bridgefill.regroup.rules import GROUPS
from bridgefill.regroup.splitter import Splitter
from bridgefill.settings import Settings

# Each such stretch is decomposed by the model of its own season.
_SLOTS_AT_ONCE = 2000


def _structural(series: Series, settings: Settings) -> dict[str, Floats]:
    # It loads Numba's kernels, which the other decompositions should not wait for.
    from bridgefill.forecast import structural

    if np.nanmax(series.values) == np.nanmin(series.values):
        return {"trend": np.full(len(series), np.nanmax(series.values))}
    splitter, pilot = Splitter.of(None, None, settings), Pilot(series, settings.seed)
    model = structural.fit(Task(series, [0], "structural", splitter, settings, pilot))
    # Asked about cells that were read, the method gives the components of the readings.
    edges = np.r_[np.arange(0, len(series), _SLOTS_AT_ONCE), len(series)]
    everywhere = Gaps(np.zeros(len(edges) - 1, np.int64), edges[:-1], edges[1:])
    return model.forecast(series, everywhere, False).components


def break_down(
    series: Series, method: str, rule: str | None, settings: Settings
) -> dict[str, Floats]:
    """Named components, fastest first, that sum to a single channel. Its gaps are bridged."""
    if method == "structural":
        return _structural(series, settings)
    parts = Splitter.of(method, rule, settings).parts(bridge(series.values).T)[0]
    if method == "ceemdan-vmd":
        names = ["high_1", "high_2", "high_3", *GROUPS[1:]]
    elif rule:
        names = list(GROUPS)
    elif method == "vmd":
        names = ["remainder", *(f"mode_{k}" for k in range(1, len(parts)))]
    else:
        names = [*(f"imf_{k}" for k in range(1, len(parts))), "residue"]
    return dict(zip(names, parts))


def describe(components: dict[str, Floats], step: float) -> list[dict[str, Any]]:
    total = sum(part.var() for part in components.values())
    rows = []
    for name, part in components.items():
        crossings = np.count_nonzero(np.diff(part > part.mean()))
        rows.append(
            {
                "component": name,
                "permutation_entropy": permutation_entropy(part),
                "sample_entropy": sample_entropy(part),
                "period_seconds": 2 * len(part) * step / crossings if crossings > 1 else None,
                "variance_share": float(part.var() / total) if total else None,
            }
        )
    return rows
