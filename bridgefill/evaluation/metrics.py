"""The five error measures, in the channel's own units, and how sure a difference in them is."""

from __future__ import annotations

import numpy as np

from bridgefill.record import Floats

_NEAR_ZERO = 0.01
_RESAMPLES = 1000


def metrics(truth: Floats, value: Floats) -> dict[str, float | None]:
    """Over the cells that have both. A measure that is undefined there is None."""
    both = ~np.isnan(truth + value)
    truth, error = truth[both], (value - truth)[both]
    if not len(truth):
        return dict.fromkeys(("rmse", "mse", "mae", "mape", "r2"))
    mse, size = float(np.mean(error**2)), np.abs(truth)
    clear_of_zero = size.min() > _NEAR_ZERO * size.mean() and (truth.min() > 0 or truth.max() < 0)
    return {
        "rmse": mse**0.5,
        "mse": mse,
        "mae": float(np.abs(error).mean()),
        "mape": float(100 * np.mean(np.abs(error) / size)) if clear_of_zero else None,
        "r2": float(1 - mse / truth.var()) if np.ptp(truth) else None,
    }


def coverage(truth: Floats, lower: Floats, upper: Floats) -> float | None:
    known = ~np.isnan(truth + lower + upper)
    return float(((lower <= truth) & (truth <= upper))[known].mean()) if known.any() else None


def gain(error: float | None, reference: float | None) -> float | None:
    """The share of the reference's error that is saved."""
    return 1 - error / reference if error is not None and reference else None


def rmse_difference(
    squares: Floats, rival_squares: Floats, cells: Floats, seed: int
) -> tuple[float, float] | None:
    """95% interval of RMSE less the rival's, from each gap's summed squares, in time order.

    Gaps near in time share their weather, so they are resampled in blocks (circular bootstrap).
    """
    count = len(cells)
    if count < 4:
        return None
    block = round(count ** (1 / 3))
    starts = np.random.default_rng(seed).integers(count, size=(_RESAMPLES, -(-count // block)))
    in_block = (np.arange(count)[:, None] + np.arange(block)) % count
    own, rival, total = (
        x[in_block].sum(axis=1)[starts].sum(axis=1) for x in (squares, rival_squares, cells)
    )
    low, high = np.quantile(np.sqrt(own / total) - np.sqrt(rival / total), [0.025, 0.975])
    return float(low), float(high)
