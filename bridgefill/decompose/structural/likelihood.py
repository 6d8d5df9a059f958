"""Improve the shocks' covariances by the exact likelihood, for each watch of the day apart.

A spectrum cannot tell noon from midnight. The smoother can: its pulls on the shocks are the
likelihood's gradient, and where they are stronger than it expects, the shocks are too weak.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from bridgefill.decompose.structural.daily import blur_over_day, moving_mean
from bridgefill.decompose.structural.folds import Folds
from bridgefill.decompose.structural.model import Model
from bridgefill.decompose.structural.whittle import matrix_power
from bridgefill.record import Floats, Series
from bridgefill.threads import spread

# More channels have more covariances to learn, so each watch borrows from more hours.
_BLUR_HOURS_PER_ROOT_CHANNEL = 0.4
_IMAGINED_READINGS = 3
# The step that is sure to gain is timid, and each costs a pass over the record.
_STRIDE = 3.5
_FREAK = 3
_JUMP = 20
_AROUND_JUMP = 73


def refine(model: Model, series: Series, completed: Floats) -> Model:
    """One step up the likelihood. `completed` is the series with a random draw in its gaps."""
    seen, expected = _pulls_by_watch(model, series, completed)
    hours = _BLUR_HOURS_PER_ROOT_CHANNEL * np.sqrt(model.channels)
    root = matrix_power(model.shocks, 0.5)
    imagined = _IMAGINED_READINGS * np.eye(root.shape[-1])
    seen, expected = (root @ blur_over_day(x, hours) @ root + imagined for x in (seen, expected))
    # The step solves: step @ expected @ step = seen.
    half = matrix_power(expected, 0.5)
    back = np.linalg.inv(half)
    step = back @ matrix_power(half @ seen @ half, 0.5) @ back
    return replace(model, shocks=root @ matrix_power(step, _STRIDE) @ root)


def _pulls_by_watch(model: Model, series: Series, completed: Floats) -> list[Floats]:
    """Sums of the pulls' products, as seen and as expected, each shaped like the shocks."""
    folds, mixing, count = Folds(model, series, completed), model.mixing, len(model.shocks)
    work: list[Callable[[], Any]] = [lambda: list(folds), folds.pull_covariances]
    smoothed, covariances = spread(lambda part: part(), work)
    # An outage that only a draw fills has nothing to teach.
    outage = np.isnan(series.values).mean(axis=1) == 1
    real = np.concatenate([~outage[slots] | folds.missing.all(axis=1) for slots in folds.slots])
    # Nor has a sensor's jump: learnt as that hour's habit, it would no longer be seen as a fault.
    jumps = np.concatenate([np.abs(fold.surprise) > _JUMP for fold in smoothed])
    calm = moving_mean(jumps.astype(float), _AROUND_JUMP).sum(axis=1) == 0
    real &= calm if (real & calm).any() else True
    watch = np.tile(folds.inputs.watch, len(smoothed))[real]
    pulls = np.concatenate([fold.pulls for fold in smoothed])[real] @ mixing.mT
    limit = _FREAK * np.quantile(np.abs(pulls), 0.99, axis=1, keepdims=True)
    pulls = np.clip(pulls, -limit, limit)
    seen = np.array([own.mT @ own for own in (pulls[:, watch == w] for w in range(count))])
    in_all, in_one = (np.bincount(x, minlength=count) for x in (watch, folds.inputs.watch))
    covariances *= (in_all / np.maximum(in_one, 1))[:, None, None]
    return [seen, mixing @ covariances[:, None] @ mixing.mT]
