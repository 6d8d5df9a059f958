"""Improve the shocks' covariances by the exact likelihood, for each hour of the day apart.

A spectrum cannot tell noon from midnight, but the smoother can: where its scores are larger than
it expects, the shocks are too weak.
"""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from bridgefill.cycle import blur_over_day
from bridgefill.decompose.structural.whittle import balance
from bridgefill.record import Floats, Series
from bridgefill.statespace.inference import matrix_power
from bridgefill.statespace.model import Model
from bridgefill.statespace.score import score_parts

# More channels have more covariances to learn, so each hour borrows from more of its neighbours.
_BLUR_HOURS_PER_ROOT_CHANNEL = 0.4
# Imagined readings that say nothing should change. They hold still what the record says little of.
_PRIOR_READINGS = 3
# The step that is sure to gain is timid, and each costs a pass over the record. Longer overshoots.
_STRIDE = 3.5


def refine(model: Model, series: Series, completed: Floats) -> Model:
    """One step up the likelihood. `completed` is the series with a random draw in its gaps."""
    hours = _BLUR_HOURS_PER_ROOT_CHANNEL * np.sqrt(model.channels)
    root = matrix_power(model.covariances, 0.5)
    prior = _PRIOR_READINGS * np.eye(root.shape[-1])
    seen, expected = (
        # The first power takes out negative variances, which rounding leaves among twin channels.
        matrix_power(root @ blur_over_day(part, hours) @ root, 1) + prior
        for part in score_parts(model, series, completed)
    )
    step = balance(np.eye(root.shape[-1]), seen, expected)
    return replace(model, covariances=root @ matrix_power(step, _STRIDE) @ root)
