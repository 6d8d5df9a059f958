"""Estimates that a minority of faulty readings cannot move."""

from __future__ import annotations

import numpy as np

from bridgefill.record import Array, Floats

# Quantiles of the size of a standard normal variable.
_SIZE_50, _SIZE_80, _SIZE_95 = 0.6745, 1.28, 1.96
# How far real tails may raise a spread above what common changes imply. More would excuse faults
# that recur; less would accuse a channel that is calm by night and busy by day.
_HEAVIEST_TAILS = 3.0
# Rows further than this many standard deviations out count for less and less.
_FULL_WEIGHT_WITHIN = 2.0
_REWEIGHTINGS = 4


def quantile(values: Floats, share: float) -> float:
    """An order statistic: several times quicker than NumPy's interpolating one."""
    rank = min(int(share * len(values)), len(values) - 1)
    return float(np.partition(values, rank)[rank]) if len(values) else 0.0


def spread(changes: Floats) -> float:
    """A standard deviation that covers 95% of the changes, unless that many are faults. What a
    fifth of the changes do is never taken for faults, but for the channel's nature."""
    sizes = np.abs(changes)
    typical = max(quantile(sizes, 0.5) / _SIZE_50, quantile(sizes, 0.8) / _SIZE_80)
    return float(np.clip(quantile(sizes, 0.95) / _SIZE_95, typical, _HEAVIEST_TAILS * typical))


def _weights(distances: Floats) -> Floats:
    limit = _FULL_WEIGHT_WITHIN * quantile(distances, 0.5) / _SIZE_50 + 1e-300
    return (limit / np.maximum(distances, limit)) ** 4


def regression(design: Floats, response: Floats) -> Floats:
    """Coefficients by iteratively reweighted least squares."""
    coefficients: Array = np.zeros(design.shape[1])
    for _ in range(_REWEIGHTINGS):
        weighted = design.T * _weights(np.abs(response - design @ coefficients))
        normal = weighted @ design
        normal += (1e-6 * normal.trace() + 1e-300) * np.eye(len(normal))
        coefficients = np.linalg.solve(normal, weighted @ response)
    return coefficients


def scatter(rows: Floats) -> Floats:
    """The second moments of standardised rows, reweighted by their Mahalanobis distance."""
    count, width = rows.shape
    # Few rows make any channels look related, so their correlations are shrunk.
    ridge = (1e-5 + (width / count) ** 2) * np.eye(width)
    squares = (rows**2).sum(axis=1)
    for _ in range(_REWEIGHTINGS):
        limit = 2 * quantile(squares, 0.5) + 1e-300
        weights = (limit / np.maximum(squares, limit)) ** 2
        moments = (rows.T * weights) @ rows / weights.sum() + ridge
        squares = np.einsum("ij,ij->i", rows @ np.linalg.inv(moments), rows)
    return moments
