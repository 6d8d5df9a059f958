"""The gradient of the log likelihood in the shocks' covariances (Durbin and Koopman, 7.3.3).

For a pair of shocks that enter through R it is half the sum over the slots of R' (r r' - N) R. The
two sums are returned apart, as what was seen and what the model expected.

N is the costly part, and depends only on the time of day and on which cells are missing. So a long
record is cut into folds that begin at the same hour and share one filter. Where their gaps differ,
a random draw from the model stands in for the readings.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from bridgefill.cycle import moving_mean
from bridgefill.record import Floats, Series
from bridgefill.statespace import kalman
from bridgefill.statespace.inference import gains_for
from bridgefill.statespace.model import Model
from bridgefill.threads import parallel_map

# Longer folds cost more, and have fewer seams.
_FOLD_SLOTS = 1100
# Scores beyond this many times their 99th percentile are clipped: lower is more robust, and makes
# the model underrate heavy tails.
_CLIP = 3
# A prediction error of this many standard deviations is a sensor's jump. Learnt as that hour's
# habit it would spoil every day, so the slots around it are left out.
_JUMP = 20
_AROUND_JUMP = 73


def fold_slots(model: Model, series: Series) -> list[slice]:
    """Stretches of one length that begin at one time of day, and leave no slot uncovered."""
    day = series.day if len(model.covariances) > 1 else 1
    count = max(1, int(len(series) // max(_FOLD_SLOTS, day)))
    starts = np.round(np.arange(count) * len(series) / count // day * day).astype(int)
    # The last fold ends with the series. Moving it back a day lengthens them all by that.
    while count > 1 and len(series) - starts[-1] < np.diff(starts).max():
        starts[-1] -= round(day)
    return [slice(start, start + len(series) - starts[-1]) for start in starts]


def score_parts(model: Model, series: Series, completed: Floats) -> tuple[Floats, Floats]:
    """Seen and expected, each shaped like the covariances. `completed` has a draw in the gaps."""
    folds, size, periods = fold_slots(model, series), model.size, len(model.covariances)
    missing = np.all([np.isnan(series.values[fold]) for fold in folds], axis=0)
    anomalies = completed - model.intercept_at(series.clock)
    system = model.system(series.clock[folds[0]])
    gains = gains_for(system, ~missing, model.initial_covariance.copy())
    tally = np.zeros((periods, *[size + model.channels] * 2))

    def smooth_folds() -> tuple[Floats, Floats]:
        errors, scores = [], []
        for fold in folds:
            values = np.ascontiguousarray(np.where(missing, np.nan, anomalies[fold]))
            errors.append(kalman.filter_means(system, gains, values, np.zeros(size)))
            scores.append(kalman.smooth_disturbances(system, gains, errors[-1], np.zeros(size)))
        deviations = np.sqrt(np.einsum("tii->ti", gains.error_covariances))
        return np.concatenate(errors / deviations), np.concatenate(scores)

    work: list[Callable[[], Any]] = [
        smooth_folds,
        lambda: kalman.smooth_covariances(system, gains, np.zeros((size, size)), tally),
    ]
    (standardised, scores), _ = parallel_map(lambda part: part(), work)

    # An outage that only a draw fills has nothing to teach.
    outage = np.isnan(series.values).mean(axis=1) == 1
    used = np.concatenate([~outage[fold] | missing.all(axis=1) for fold in folds])
    jumps = (np.abs(standardised) > _JUMP).any(axis=1, keepdims=True)
    calm = moving_mean(jumps.astype(float), _AROUND_JUMP)[:, 0] == 0
    used &= calm if (used & calm).any() else True

    in_fold, mixing = system.period[system.row], model.mixing
    period = np.tile(in_fold, len(folds))[used]
    by_shock = mixing.reshape(-1, mixing.shape[-1]) @ scores[used].T
    limit = _CLIP * np.quantile(np.abs(by_shock), 0.99, axis=1, keepdims=True)
    by_shock = np.clip(by_shock, -limit, limit).reshape(*mixing.shape[:2], -1)
    seen = np.array([own @ own.mT for own in (by_shock[..., period == p] for p in range(periods))])
    repeats = np.bincount(period, minlength=periods) / np.bincount(in_fold, minlength=periods).clip(
        1
    )
    return seen, mixing @ (tally * repeats[:, None, None])[:, None] @ mixing.mT
