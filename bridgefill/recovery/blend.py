"""Weigh the candidates by their errors in a backtest, for each channel and class of gap."""

from __future__ import annotations

from itertools import combinations

import numpy as np

from bridgefill.record import Floats
from bridgefill.recovery.backtest import Trial
from bridgefill.recovery.kinds import CLASSES

BASELINE_PRIOR = 0.03
# A backtest has few gaps, so each channel and class borrows from the others, and from the prior.
_FROM_OTHER_CHANNELS = 0.1
_FROM_OTHER_CLASSES = 0.05
_PRIOR_GAPS = 100.0
_SEVERITY = 4
_SURE_AFTER = 15
_NEGLIGIBLE = 0.02


def _best_mix(gram: Floats) -> Floats:
    """For each matrix, the weights w >= 0 that sum to 1 and minimise w' gram w."""
    count = gram.shape[-1]
    best, least = np.zeros(gram.shape[:-1]), np.full(gram.shape[:-2], np.inf)
    for size in range(1, min(count, 4) + 1):
        for subset in map(list, combinations(range(count), size)):
            inner = gram[..., subset, :][..., subset]
            raw = np.linalg.solve(inner, np.ones(size))
            risk = 1 / raw.sum(axis=-1)
            better = (raw > 0).all(axis=-1) & (risk < least)
            mix = np.zeros_like(best)
            mix[..., subset] = raw * risk[..., None]
            best, least = np.where(better[..., None], mix, best), np.where(better, risk, least)
    return best


def learn_weights(trial: Trial, values: Floats, prior: Floats) -> Floats:
    """(channels, classes, candidates), from each candidate's `values` at the trial's cells.

    `prior` is (classes, candidates): the weights if there were no backtest. Zero bars a candidate.
    """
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
    sureness = np.where(prior > BASELINE_PRIOR, (evidence + 1) / (evidence + _SURE_AFTER), 1)
    behind = np.log(risk / risk.min(axis=-1, keepdims=True))
    belief = prior * np.exp(-_SEVERITY * sureness * behind * np.maximum(behind, 1))
    belief /= belief.sum(axis=-1, keepdims=True)
    weights = (evidence * _best_mix(gram) + _PRIOR_GAPS * belief) / (evidence + _PRIOR_GAPS)
    weights[weights < _NEGLIGIBLE] = 0
    return weights / weights.sum(axis=-1, keepdims=True)
