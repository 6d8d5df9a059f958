"""Blend the candidates' fills. In each cell, candidate j has the weight

    w[j] = prior[j] * exp(-SEVERITY * excess[j]) / variance[j]

scaled so that the weights sum to one. The variance is the candidate's own, for that very cell, so
it knows of the hour, the edges and the neighbours. The excess is the mean log of its squared error
over its rivals' in the backtest, for the gap's channel and class.

The mix with the least squared error on the backtest did 1% worse on other gaps: a backtest is too
small to tell how the candidates' errors go together.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from bridgefill.forecast.methods import Method
from bridgefill.record import Floats, Gaps
from bridgefill.recovery.backtest import Trial
from bridgefill.recovery.gap_classes import BANDS, CLASSES, KINDS, LENGTH_EDGES

# Higher picks the backtest's winner, and lower averages. From 2 to 3 the error moves by 0.3%.
_SEVERITY = 3.0
# This share of the rivals' squared error is added before the log, so that a lucky hit on one short
# gap does not pass for a triumph.
_LUCK = 0.3
# Imagined gaps without any excess, for: all channels in a kind of gap; one channel in a kind; all
# channels in a class; one channel in a class. Twice or half as many change the error by 0.1%.
_PRIOR_GAPS = (4, 10, 10, 20)
# A candidate with less than this share of the best one's weight is not worth its time.
_NEGLIGIBLE = 0.08


class Mix(NamedTuple):
    value: Floats
    deviation: Floats
    """The weighted mean of the candidates' own."""
    disagreement: Floats
    """Their values' standard deviation about the mix."""
    weights: Floats
    """(gaps, candidates + 1): the mean weights that were really used."""

    def widened(self, times: float) -> Floats:
        """The deviation, with so many `times` the disagreement added in quadrature."""
        return np.hypot(self.deviation, times * self.disagreement)


class Answers(NamedTuple):
    """(candidates + 1, cells), NaN where one is silent. The last is the straight line's."""

    values: Floats
    deviations: Floats

    def within(self, low: Floats, high: Floats) -> Answers:
        """A value outside these bounds is brought back, and is in doubt by as much."""
        values = np.fmin(np.fmax(self.values, low), high) + 0 * self.values
        return Answers(values, np.hypot(self.deviations, values - self.values))

    def mix(self, gaps: Gaps, weights: Floats, by_variance: bool) -> Mix:
        """`weights` is (gaps, candidates). Only those that answered for a whole gap count in it."""
        answered = np.array([gaps.total(np.isnan(value)) == 0 for value in self.values]).T
        weights = np.c_[weights, np.zeros(len(gaps))] * answered
        silent = ~weights.any(axis=1)
        weights[silent] = answered[silent]
        values, deviations = np.nan_to_num(self)
        shares = weights[gaps.owner].T
        with np.errstate(invalid="ignore", divide="ignore"):
            if by_variance:
                relative = np.nan_to_num(deviations / deviations.max(axis=0), nan=1)
                shares = shares / np.maximum(relative, 1e-6) ** 2
            shares /= shares.sum(axis=0)
        value = (shares * values).sum(axis=0)
        return Mix(
            value,
            (shares * deviations).sum(axis=0),
            np.sqrt((shares * (values - value) ** 2).sum(axis=0)),
            np.array([gaps.total(share) / gaps.length for share in shares]).T,
        )


def prior_weights(methods: list[Method]) -> Floats:
    """(classes, candidates): the weights if there were no backtest. Zero bars a candidate."""
    shortest = np.tile((1, *LENGTH_EDGES), len(KINDS))
    prior = np.array(
        [np.repeat(m.traits.prior, BANDS) * (shortest >= m.traits.shortest_gap) for m in methods]
    ).T
    return np.where(prior.any(axis=1, keepdims=True), prior, 1.0)


def learn_weights(trial: Trial, values: Floats, prior: Floats) -> Floats:
    """(channels, classes, candidates), from each candidate's `values` at the trial's cells."""
    gaps, channels = trial.gaps, trial.series.values.shape[1]
    with np.errstate(invalid="ignore", divide="ignore"):
        squares = np.array([gaps.mean(error**2) for error in values - trial.truth])
        belief = prior[trial.classes].T * ~np.isnan(squares)
        # A geometric mean, so that one wild candidate does not make the others look alike.
        logs = np.log(np.nan_to_num(squares) + 1e-6 * np.fmax.reduce(squares))
        rivals = np.exp((belief * logs).sum(axis=0) / belief.sum(axis=0))
        excess = np.log((squares / rivals + _LUCK) / (1 + _LUCK)) * (1 + _LUCK)
    pooled = np.stack([_pooled(own, trial, channels) for own in excess], axis=2)
    weights = prior * np.exp(-_SEVERITY * (pooled - pooled.min(axis=2, keepdims=True)))
    weights /= weights.sum(axis=2, keepdims=True)
    weights[weights < _NEGLIGIBLE * weights.max(axis=2, keepdims=True)] = 0
    return weights


def _pooled(per_gap: Floats, trial: Trial, channels: int) -> Floats:
    """(channels, classes): a mean for each, in which few gaps borrow from those that are alike."""
    known = np.isfinite(per_gap)
    channel, gap_class, per_gap = trial.gaps.channel[known], trial.classes[known], per_gap[known]
    rows, classes = np.indices((channels, CLASSES))
    kinds, means = classes // BANDS, np.zeros((channels, CLASSES))
    levels = (kinds, rows * len(KINDS) + kinds, classes, rows * CLASSES + classes)
    for keys, imagined in zip(levels, _PRIOR_GAPS):
        key, left = keys[channel, gap_class], per_gap - means[channel, gap_class]
        total, count = (np.bincount(key, weights, keys.size) for weights in (left, None))
        means += (total / (count + imagined))[keys]
    return means
