"""One channel's components, for people to look at."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

import numpy as np

from bridgefill.record import Floats, Series, bridge
from bridgefill.regroup.entropy import permutation_entropy, sample_entropy
from bridgefill.regroup.rules import GROUPS
from bridgefill.regroup.splitter import Splitter
from bridgefill.settings import Settings


def _structural(series: Series, seed: int) -> dict[str, Floats]:
    # These load Numba's kernels, which the other decompositions should not wait for.
    from bridgefill.decompose.structural.fitting import fit_model
    from bridgefill.statespace.inference import smooth
    from bridgefill.statespace.model import COMPONENTS

    centre, scale = np.nanmean(series.values), np.nanstd(series.values) or 1.0
    values = (series.values - centre) / scale
    model = fit_model(replace(series, values=values), seed)
    parts = dict(
        zip(COMPONENTS, scale * smooth(model, values, series.clock, False).components[..., 0])
    )
    parts["trend"] += centre
    return parts


def break_down(
    series: Series, method: str, rule: str | None, settings: Settings
) -> dict[str, Floats]:
    """Named components, fastest first, that sum to a single channel. Its gaps are bridged."""
    if method == "structural":
        return _structural(series, settings.seed)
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
