"""What each fill rested on, in the ledger's words."""

from __future__ import annotations

import numpy as np

from bridgefill.record import Array, Floats, Gaps, Series
from bridgefill.recovery.ensemble import Ensemble
from bridgefill.recovery.gap_classes import ALIVE, KINDS, LIVE, kind_of, read_shares


def provenance(
    ensemble: Ensemble,
    clean: Series,
    gaps: Gaps,
    weights: Floats,
    forward: bool,
    names: tuple[str, ...],
) -> dict[str, Array]:
    """`method`, `kind`, `sides` and `neighbours` for each gap, from the `weights` of its fill."""
    known, predictors = ~np.isnan(clean.values), [*ensemble.candidates.values(), ensemble.fallback]
    first = known.argmax(axis=0)[gaps.channel]
    last = len(known) - known[::-1].argmax(axis=0)[gaps.channel]
    two_sided = weights @ np.array([predictor.both_sides for predictor in predictors]) > 0
    after = two_sided & (gaps.stop < last) & (not forward)
    kind = np.where(gaps.stop == len(known), LIVE, kind_of(clean.values, gaps, False))
    drawn_on = np.zeros((len(gaps), len(names)), bool)
    for predictor, weight in zip(predictors, weights.T) if not forward else ():
        for channel in np.unique(gaps.channel):
            used = (gaps.channel == channel) & (weight > 0)
            drawn_on[np.ix_(used, predictor.neighbours(int(channel)))] = True
    drawn_on &= read_shares(clean.values, gaps) > ALIVE
    packed = np.packbits(drawn_on, axis=1)
    _, example, which = np.unique(packed.view(f"V{packed.shape[1]}").ravel(), True, True)
    lists = np.array(["; ".join(np.array(names, object)[drawn_on[row]]) for row in example], object)
    leader = np.array([*ensemble.candidates, "linear"], object)[weights.argmax(axis=1)]
    return {
        "method": np.where(weights[:, -1] > 0, leader, ensemble.method),
        "kind": np.array(KINDS, object)[kind],
        "sides": np.where(after, np.where(gaps.start > first, "both", "after"), "before"),
        "neighbours": lists[which],
    }
