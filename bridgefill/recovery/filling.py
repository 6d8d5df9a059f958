"""Fill some gaps with one ensemble, and enter the fills in the outcome."""

from __future__ import annotations

import numpy as np

from bridgefill.record import Bools
from bridgefill.recovery import unseen
from bridgefill.recovery.intervals import MEAN_OVER_RMS
from bridgefill.recovery.jobs import Job
from bridgefill.recovery.outcome import Fills, Outcome
from bridgefill.recovery.provenance import provenance


def fill_in(outcome: Outcome, job: Job, asleep: Bools, level: float, seed: int) -> None:
    """`asleep` marks the gaps that reach into hours in which their channel is never read."""
    view = job.view
    pieces = view.pieces(outcome.gaps, job.gaps & outcome.standing)
    if len(pieces.gaps):
        for reason, left in view.left(pieces.gaps).items():
            outcome.leave(pieces.which[left], reason)
        pieces = view.pieces(outcome.gaps, job.gaps & outcome.standing)
    if not len(gaps := pieces.gaps):
        return
    ensemble = job.ensemble(gaps)
    least_error = np.maximum(
        unseen.among_lone_readings(view, ensemble, gaps, level),
        unseen.without_evidence(view, gaps, asleep[pieces.which]),
    )
    filled = ensemble.fill(view.prepared, gaps, view.forward, level, least_error)
    draws = np.empty((0, len(filled.value)))
    if count := len(outcome.cells.draws):
        from bridgefill.draws.courses import draw  # it loads SciPy, which a plain fill may not need

        draws = draw(ensemble, view.prepared, gaps, filled, view.forward, count, seed)
    rms_error = filled.mean_error / MEAN_OVER_RMS
    fills = Fills(filled.value, filled.lower, filled.upper, rms_error, draws)
    outcome.cells.put(pieces.cells, fills.take(pieces.due))
    about = provenance(
        ensemble, view.prepared.clean, gaps, filled.weights, view.forward, view.names
    )
    for name, texts in about.items():
        outcome.about[name][pieces.which] = texts
