"""Check that a bundle still fits the record before its intervals are handed out."""

from __future__ import annotations

import numpy as np

from bridgefill.record import Floats, Gaps, Series
from bridgefill.recovery.backtest import Pattern, plant
from bridgefill.recovery.ensemble import Ensemble
from bridgefill.recovery.gap_classes import OUTAGE, SENSOR, class_of
from bridgefill.recovery.intervals import error_ratios

_RECENT_SLOTS = 700
_CHECKED_EVERY = 3000
_PROBE_LENGTH = 12
_FEWEST_PROBES = 3
# A stormy week can double the errors of a sound model.
_TOLERATED = 2.5


def misfit(fitted: Ensemble, clean: Series, gaps: Gaps, forward: bool) -> Floats:
    """For each gap, how many times its interval must widen: 1 unless the bundle errs far more
    than it promises on readings hidden nearby. Looking forward, those precede the gap."""
    factors = np.ones(len(gaps))
    part_of = gaps.start // _CHECKED_EVERY
    for part in np.unique(part_of):
        own = part_of == part
        stop = gaps.start[own].min() if forward else gaps.stop[own].max() + _RECENT_SLOTS // 2
        first = max(0, min(stop, len(clean)) - _RECENT_SLOTS)
        nearby = clean[max(0, first - _RECENT_SLOTS) : stop]
        if len(nearby) < _PROBE_LENGTH:
            continue
        channels = fitted.targets if forward else np.unique(gaps.channel[own]).tolist()
        everyone = np.arange(clean.values.shape[1])
        gap_class = int(class_of(OUTAGE if forward else SENSOR, _PROBE_LENGTH))
        probes = [
            Pattern(gap_class, c, _PROBE_LENGTH, everyone if forward else np.array([c]))
            for c in channels
        ]
        trial = plant(nearby, probes, channels, fitted.seed, min(first, _RECENT_SLOTS))
        if not len(trial.gaps):
            continue
        filled = fitted.fill(fitted.preparation.apply(trial.series, forward), trial.gaps, forward)
        # A channel that was constant promises no error at all; any error is then too much.
        spread_now = np.nan_to_num(np.fmax.reduce(nearby.values) - np.fmin.reduce(nearby.values))
        promised = np.maximum(filled.mean_error, 1e-9 * spread_now[trial.gaps.cells[1]])
        _, ratios = error_ratios(trial, filled.value, promised)
        for channel in channels:
            seen = ratios[(trial.gaps.channel == channel) & ~np.isnan(ratios)]
            if len(seen) >= _FEWEST_PROBES and np.median(seen) > _TOLERATED:
                factors[own & (gaps.channel == channel)] = max(seen.mean(), np.median(seen))
    return factors
