"""Fit an autoregression by weighted, penalised least squares."""

from __future__ import annotations

import numpy as np

from bridgefill.autoregression.model import Autoregression, lagged
from bridgefill.cycle import moving_mean
from bridgefill.record import Floats, bridge, runs
from bridgefill.threads import blocks

# The prior is that each channel is a random walk (Litterman, 1986). A change j slots back has a
# coefficient of variance 1 / (penalty j^2). More penalty suits short, noisy records, and less suits
# sharp resonances; several times as much moves the default's error by under 1%.
_OWN_PENALTY = 0.3
_CROSS_PENALTY = 3.0
# Each row is weighted by the calm of the slots around it, so that a few violent minutes do not
# decide the whole model. A shorter span follows single outliers, and a longer one whole storms.
_CALM_SLOTS = 12
_RIDGE = 1e-8


def fit_through_gaps(
    values: Floats, order: int, rounds: int, completed: Floats | None = None
) -> Autoregression:
    """To a record with NaN in its gaps, from a first guess at them or else from straight lines.

    Each of the `rounds` fills the gaps with the model's own mean, and fits again.
    """
    read = ~np.isnan(values)
    rows = _rows_to_fit(read.any(axis=1).astype(float), order)
    if completed is None:
        # Straight lines are far too smooth, so the first fit keeps to the fullest rows.
        completed, first_rows = bridge(values), _rows_to_fit(read.mean(axis=1), order)
    else:
        first_rows = rows
    model = _fit(completed, order, first_rows)
    # No row is fitted within a long outage, so it keeps its first guess and costs no time.
    for start, stop in zip(*runs(read.sum(axis=1) == 0)):
        if stop - start > 4 * order:
            read[start + order : stop - order] = True
    values = np.where(read, completed, np.nan)
    for _ in range(max(rounds, 1)):  # one fit is needed in any case, to weigh the rows
        if rounds and not read.all():
            completed = model.interpolate(values, variances=False).mean
        model = _fit(completed, order, rows * _calm(model, completed, rows))
    return model


def _rows_to_fit(read: Floats, order: int) -> Floats:
    """1 for each row of `lagged` whose target was read as fully as usual, and most of its lags."""
    seen, usual = np.r_[0, np.cumsum(read)], np.median(read[read > 0])
    lags = (seen[order + 1 :] - seen[: -order - 1]) / (order + 1)
    rows = (read[order:] >= usual) & (lags > 0.7 * usual)
    return (rows if rows.mean() > 0.1 else read[order:] > 0).astype(float)


def _calm(model: Autoregression, completed: Floats, rows: Floats) -> Floats:
    squares = (model.innovations(completed)[model.order :] ** 2).mean(axis=1)
    total, count = moving_mean(np.c_[squares * rows, rows], min(_CALM_SLOTS, len(rows))).T
    local = np.maximum(total, 0) / np.maximum(count, 1e-9)
    return 1 / (np.median(local[rows > 0]) + local + 1e-12)


def _lag_products(values: Floats, order: int, weights: Floats) -> Floats:
    """The weighted mean of the outer products of `lagged` rows."""
    rows, used = lagged(values, order), np.flatnonzero(weights)
    products = np.zeros((rows.shape[1],) * 2)
    for block in blocks(len(used), 1024):
        scaled = rows[used[block]]
        scaled *= np.sqrt(weights[used[block], None])
        products += scaled.T @ scaled
    return products / weights.sum()


def _fit(values: Floats, order: int, weights: Floats) -> Autoregression:
    channels = values.shape[1]
    products, past = _lag_products(values, order, weights), order * channels
    # The coefficient of a change is the sum of those of all the older values.
    sums = np.tri(order - 1, order) * np.arange(order - 1, 0, -1)[:, None]
    penalty = sums.T @ sums / np.count_nonzero(weights)
    changes = np.mean(np.diff(values, axis=0) ** 2, axis=0)
    cross = np.kron(penalty, np.diag(_CROSS_PENALTY * changes)) + _RIDGE * np.eye(past)
    inverse = np.linalg.inv(products[:past, :past] + cross)
    coefficients = inverse @ products[:past, past:]
    for channel in range(channels):  # Woodbury's identity eases the penalty on its own lags
        own = slice(channel, None, channels)
        eased = (_OWN_PENALTY - _CROSS_PENALTY) * changes[channel] * penalty
        inner = np.eye(order) + eased @ inverse[own, own]
        step = np.linalg.solve(inner, eased @ coefficients[own, channel])
        coefficients[:, channel] -= inverse[:, own] @ step
    residual = np.r_[-coefficients, np.eye(channels)]
    covariance = residual.T @ products @ residual
    # Twin channels have one and the same innovation, which would make this singular.
    covariance += np.diag(1e-6 * np.abs(covariance.diagonal()) + 1e-10)
    white = np.linalg.solve(np.linalg.cholesky(covariance), residual.T)
    return Autoregression(white.reshape(channels, -1, channels).swapaxes(0, 1)[::-1].copy())
