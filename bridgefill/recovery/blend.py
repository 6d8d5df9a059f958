"""Weigh the candidates by their errors in a backtest, for each channel and class of gap."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from bridgefill.forecast.methods import Method
from bridgefill.record import Floats, Gaps
from bridgefill.recovery.backtest import Trial
from bridgefill.recovery.gap_classes import BANDS, CLASSES, KINDS, LENGTH_EDGES

# A backtest has few gaps, so each channel and class borrows from the others, and from the prior.
_FROM_OTHER_CHANNELS = 0.1
_FROM_OTHER_CLASSES = 0.05
_PRIOR_GAPS = 100.0
_SEVERITY = 4
_SURE_AFTER = 15
_NEGLIGIBLE = 0.02


class Answers(NamedTuple):
    """(candidates + 1, cells), NaN where one is silent. The last is the straight line's."""

    values: Floats
    deviations: Floats

    def mix(self, gaps: Gaps, weights: Floats) -> tuple[Floats, Floats, Floats]:
        """The weighted mean of those that answered, its deviation, and the weights really used."""
        answered = np.array([gaps.total(np.isnan(value)) == 0 for value in self.values]).T
        weights = np.c_[weights, np.zeros(len(gaps))] * answered
        silent = ~weights.any(axis=1)
        weights[silent] = answered[silent]
        with np.errstate(invalid="ignore"):
            weights /= weights.sum(axis=1, keepdims=True)
        value, deviation = np.einsum("vpc,cp->vc", np.nan_to_num(self), weights[gaps.owner])
        return value, deviation, weights


def prior_weights(methods: list[Method]) -> Floats:
    """(classes, candidates): the weights if there were no backtest. Zero bars a candidate."""
    shortest = np.tile((1, *LENGTH_EDGES), len(KINDS))
    prior = np.array(
        [np.repeat(m.traits.prior, BANDS) * (shortest >= m.traits.shortest_gap) for m in methods]
    ).T
    return np.where(prior.any(axis=1, keepdims=True), prior, 1.0)


def best_mix(gram: Floats) -> Floats:
    """The weights w >= 0 that sum to 1 and minimise w' gram w."""
    from scipy.optimize import nnls  # slow to load, and a bundle has its weights already

    factor = np.linalg.cholesky(gram)
    mix = nnls(factor.T, np.linalg.solve(factor, np.ones(len(gram))))[0]
    return mix / mix.sum()


def learn_weights(trial: Trial, answers: Answers, methods: list[Method]) -> Floats:
    """(channels, classes, candidates), from each candidate's answers at the trial's cells."""
    prior, values = prior_weights(methods), answers.values[:-1]
    channels, count = trial.series.values.shape[1], len(values)
    errors = values - trial.truth
    # A candidate with nothing to say stands in with the worst answer that was given.
    worst = np.take_along_axis(errors, np.nan_to_num(np.abs(errors)).argmax(axis=0)[None], 0)
    barred = prior[trial.classes[trial.gaps.owner]].T == 0
    errors = np.where(barred, 0, np.where(np.isnan(errors), worst, errors))
    errors = np.nan_to_num(errors)
    cell = trial.gaps.channel * CLASSES + trial.classes
    gaps = np.bincount(cell, minlength=channels * CLASSES).reshape(channels, CLASSES, 1, 1)
    products = [
        np.bincount(cell, trial.gaps.total(a * b) / trial.gaps.length, channels * CLASSES)
        for a in errors
        for b in errors
    ]
    gram = np.array(products, float).T.reshape(channels, CLASSES, count, count)
    allowed = prior > 0
    smallest = np.where(allowed, np.einsum("ckii->cki", gram), np.inf).min(axis=-1)
    size = (smallest + 0.01 * np.einsum("ckii->ck", gram))[..., None, None]
    gram *= gaps / np.where(size > 0, size, 1)

    def pooled(own: Floats, alike: Floats) -> Floats:
        other_channels = own.sum(axis=0, keepdims=True) - own
        other_classes = np.einsum("kl,cl...->ck...", alike, own) - own
        borrowed = _FROM_OTHER_CHANNELS * min(1, 10 / channels)
        return own + borrowed * other_channels + _FROM_OTHER_CLASSES * other_classes

    same_candidates = (allowed[:, None] == allowed).all(axis=-1).astype(float)
    gram, evidence = (
        pooled(gram, same_candidates),
        pooled(gaps[..., 0].astype(float), same_candidates),
    )
    gram += np.eye(count) * np.where(allowed, 1e-3, 1e12)[:, None] * (evidence[..., None] + 1)
    risk = np.einsum("ckii->cki", gram)
    # A candidate loses credit with its error, faster as the evidence or the error grows.
    sureness = np.where(
        [m.traits.baseline for m in methods], 1, (evidence + 1) / (evidence + _SURE_AFTER)
    )
    behind = np.log(risk / risk.min(axis=-1, keepdims=True))
    belief = prior * np.exp(-_SEVERITY * sureness * behind * np.maximum(behind, 1))
    belief /= belief.sum(axis=-1, keepdims=True)
    best = np.array([[best_mix(each) for each in own] for own in gram])
    weights = (evidence * best + _PRIOR_GAPS * belief) / (evidence + _PRIOR_GAPS)
    weights[weights < _NEGLIGIBLE] = 0
    return weights / weights.sum(axis=-1, keepdims=True)
