"""Least errors for gaps of a sort that no backtest can imitate."""

from __future__ import annotations

from dataclasses import replace

import numpy as np
import pandas as pd

from bridgefill.record import Bools, Floats, Gaps, Ints, runs
from bridgefill.recovery.ensemble import Ensemble
from bridgefill.recovery.view import View

# So many readings in a row with none beside them are a pattern, not scattered losses.
_FEWEST_LONE_READINGS = 8
# Fewer in a channel make too few probes to overrule what its other readings have taught.
_ENOUGH_TO_MATTER = 30
_FEWEST_FOR_A_BACKTEST = 8


def among_lone_readings(view: View, ensemble: Ensemble, gaps: Gaps, level: float) -> Floats:
    """Where readings stand alone, nothing shows how a channel moves from one slot to the next.

    A model then knows less than it claims. Such a gap is expected to be filled no better than
    the lone readings themselves are when they are hidden.
    """
    least, clean = np.zeros(len(gaps)), view.prepared.clean
    lone = {c: _lone_readings(view.series.values[:, c]) for c in np.unique(gaps.channel).tolist()}
    # For each such gap, how many readings a probe hides, as a power of two.
    power = np.full(len(gaps), -1)
    for channel, slots in lone.items():
        if len(slots):
            beside = np.isin(gaps.start - 1, slots) | np.isin(gaps.stop, slots) & (not view.forward)
            own = beside & (gaps.channel == channel)
            readings = np.clip(gaps.length[own] / np.median(np.diff(slots)), 1, len(slots) / 8)
            power[own] = np.round(np.log2(readings))
    for hidden in 2 ** np.unique(power[power >= 0]):
        asked = (power >= 0) & (2.0**power == hidden)
        probes = Gaps.of([])
        for channel in np.unique(gaps.channel[asked]).tolist():
            first = np.arange(2, len(lone[channel]) - hidden, 3 * hidden)
            start, stop = lone[channel][first], lone[channel][first + hidden - 1] + 1
            probes += Gaps(np.full(len(first), channel), start, stop)
        screened = replace(view.prepared.screened, series=clean.without(probes))
        filled = ensemble.fill(view.prepared._replace(screened=screened), probes, view.forward)
        errors = np.abs(filled.encoded - clean.values[probes.cells])
        for channel in np.unique(probes.channel):
            own, cells = asked & (gaps.channel == channel), probes.cells[1] == channel
            so_far = pd.Series(errors[cells]).expanding().quantile(level).fillna(0).to_numpy()
            seen = probes.stop[probes.owner][cells].searchsorted(gaps.start[own])
            least[own] = np.r_[0, so_far][seen if view.forward else -1]
    return least / ensemble.calibration.half_width(np.ones(1), level)


def _lone_readings(signal: Floats) -> Ints:
    read = np.flatnonzero(~np.isnan(signal))
    start, stop = runs(np.diff(read) > 1)
    long = stop - start >= _FEWEST_LONE_READINGS
    long &= np.sum((stop - start)[long]) >= min(_ENOUGH_TO_MATTER, len(read) / 2)
    return read[Gaps(np.zeros(long.sum(), np.int64), start[long], stop[long] + 1).cells[0]]


def without_evidence(view: View, gaps: Gaps, asleep: Bools) -> Floats:
    """Hours that are never read may lie anywhere in the channel's range, or beyond it. So may any
    gap in a channel that has too few readings for a backtest, unless a bundle knows it."""
    values, least = view.prepared.clean.values, np.zeros(len(gaps))
    readings = np.count_nonzero(~np.isnan(values), axis=0)[gaps.channel]
    too_few = (readings < _FEWEST_FOR_A_BACKTEST) & (view.ensemble is None)
    for gap in np.flatnonzero(asleep | too_few):
        past_only = view.forward and view.ensemble
        signal = values[: gaps.start[gap] if past_only else None, gaps.channel[gap]]
        least[gap] = 0 if np.isnan(signal).all() else np.nanstd(signal)
    return least
