"""Turn the methods' own idea of their error into an interval that held in the backtest.

    half width = shape(level) * scale[channel, class] * unrest * hypot(deviation, 2 disagreement)

The scale makes the product the mean absolute error in the backtest, and the shape is the quantile
of the errors over that mean. Both are shrunk towards a prior, since a backtest has few gaps.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from bridgefill.record import Floats, Gaps, Ints
from bridgefill.recovery.backtest import Trial
from bridgefill.recovery.gap_classes import CLASSES

LEVELS = np.array([0, 0.25, 0.5, 0.68, 0.8, 0.9, 0.95, 0.98, 0.99, 0.999, 0.9999])
# |Student's t| with 6 degrees of freedom at those levels, over its mean: the shape before evidence.
_PRIOR_SHAPE = np.array([0, 0.363, 0.781, 1.180, 1.567, 2.115, 2.664, 3.421, 4.036, 6.487, 9.888])
# The prior shape counts for as much as this many gaps on the rarer side of a quantile.
_PRIOR_TAIL_GAPS = 5
MEAN_OVER_RMS = 0.75
# Where the candidates disagree, all are likelier to be wrong. It maximises the errors' likelihood.
DISAGREEMENT = 2.0
# Mean absolute error over deviation, by kind and length, before evidence. A normal error gives 0.8;
# heavy tails make it less in short gaps, and a model's own uncertainty makes it more in long ones.
_PRIOR_SCALE = [[0.75, 0.76, 0.82, 0.92], [0.7, 0.72, 0.73, 0.77], [0.72, 0.74, 0.84, 0.95]]
# The prior counts for this many gaps. Fewer follow an odd record better, and chance more.
_PRIOR_WEIGHT = 100.0
# The variance of one gap's mean error about its scale, relatively, and the chi-square of a
# departure at which the prior has lost half its weight.
_GAP_VARIANCE = 0.4
_CHANCE = 6.0
# One gap counts as erring at most this many times its channel's median. A freak belongs in the
# shape's tail, and must not widen every interval.
_WILDEST = 10
# Rounding to a sensor's resolution alone errs by this share of it, on average.
_ROUNDING = 0.25


class Calibration(NamedTuple):
    scale: Floats
    """(channels, classes): the mean absolute error for each unit of deviation."""
    shape: Floats
    """Absolute errors at the `levels`, over their mean."""
    levels: Floats
    floor: Floats
    """(channels): the least mean error, however well the backtest went."""

    def mean_error(self, gaps: Gaps, classes: Ints, deviation: Floats) -> Floats:
        scaled = self.scale[gaps.channel, classes][gaps.owner] * deviation
        return np.maximum(scaled, self.floor[gaps.cells[1]])

    def half_width(self, mean_error: Floats, level: float) -> Floats:
        return mean_error * np.interp(-np.log1p(-level), -np.log1p(-self.levels), self.shape)


def error_ratios(trial: Trial, value: Floats, deviation: Floats) -> tuple[Floats, Floats]:
    """Each cell's absolute error over its deviation (NaN if unknown), and each gap's mean."""
    with np.errstate(divide="ignore", invalid="ignore"):
        ratio = np.where(deviation > 0, np.abs(value - trial.truth) / deviation, np.nan)
    return ratio, trial.gaps.mean(ratio)


def rounding_error(signal: Floats) -> float:
    """The mean error that a sensor's resolution, its smallest change, leaves; 0 for a constant."""
    changes = np.abs(np.diff(signal[~np.isnan(signal)]))
    return _ROUNDING * float(changes[changes > 0].min()) if changes.any() else 0.0


def calibrate(trial: Trial, value: Floats, deviation: Floats) -> Calibration:
    channels = trial.series.values.shape[1]
    floor = np.array([rounding_error(signal) for signal in trial.series.values.T])
    ratio, by_gap = error_ratios(trial, value, np.maximum(deviation, floor[trial.gaps.cells[1]]))
    scored = ~np.isnan(by_gap)
    channel, gap_class, by_gap = trial.gaps.channel[scored], trial.classes[scored], by_gap[scored]
    for own in (channel == each for each in np.unique(channel)):
        by_gap[own] = np.minimum(by_gap[own], _WILDEST * max(np.median(by_gap[own]), 1))
    # Channels hidden together err together, so an event counts less than its gaps do apart.
    _, event, together = np.unique(
        trial.gaps.start[scored], return_inverse=True, return_counts=True
    )
    scale = np.tile(np.ravel(_PRIOR_SCALE), (channels, 1))
    per_event, per_gap = together[event] ** -0.5, np.ones(len(channel))
    for key, shape, weight in (
        (np.zeros_like(channel), (1, 1), per_event),
        (channel, (channels, 1), per_gap),
        (gap_class, (1, CLASSES), per_event),
        (channel * CLASSES + gap_class, scale.shape, per_gap),
    ):
        size = shape[0] * shape[1]
        count = np.bincount(key, weight, size)
        excess = np.bincount(key, weight * (by_gap / scale[channel, gap_class] - 1), size)
        # The prior holds against what chance could do, and gives way to what it could not.
        surprise = excess**2 / (_GAP_VARIANCE * np.maximum(count, 1))
        prior = _PRIOR_WEIGHT / (1 + (surprise / _CHANCE) ** 2)
        scale = scale * np.maximum(1 + excess / (count + prior), 1e-6).reshape(shape)

    ratio = ratio / scale[trial.gaps.channel, trial.classes][trial.gaps.owner]
    known = ~np.isnan(ratio)
    if not known.any():
        return Calibration(scale, _PRIOR_SHAPE, LEVELS, floor)
    weights = trial.gaps.length[trial.gaps.owner][known] ** -0.5
    seen = np.quantile(ratio[known], LEVELS, weights=weights, method="inverted_cdf")
    evidence = len(by_gap) * np.minimum(LEVELS, 1 - LEVELS)
    mixed = (evidence * seen + _PRIOR_TAIL_GAPS * _PRIOR_SHAPE) / (evidence + _PRIOR_TAIL_GAPS)
    return Calibration(scale, np.maximum.accumulate(mixed), LEVELS, floor)
