"""Decide which gaps of a record can be filled, fill them, and say why the others were left."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field

import numpy as np

from bridgefill.bundle.bundle import Bundle
from bridgefill.lengths import samples
from bridgefill.record import Array, Bools, Floats, Gaps, Record, Stretch, same_step
from bridgefill.recovery.drift import misfit
from bridgefill.recovery.ensemble import Ensemble
from bridgefill.recovery.intervals import MEAN_OVER_RMS
from bridgefill.recovery.options import RecoverOptions
from bridgefill.recovery.preparation import Preparation
from bridgefill.recovery.provenance import provenance
from bridgefill.settings import Settings

NO_READINGS = "the channel has no readings"
NOT_YET_THERE = "before the channel's first reading"
TOO_LONG = "longer than --max-gap"
TOO_LONG_BY_DEFAULT = "longer than a fifth of the channel's readings; --max-gap overrides"
STEP = "the level steps across it, as when a sensor is re-zeroed; --trust steps overrides"
IRREGULAR = "the rows have no regular interval"
NOT_IN_BUNDLE = "the bundle was not trained for this channel or interval"
NOTHING_NEAR = "no reading at the same interval to fill it from"


@dataclass
class Outcome:
    """Every gap that was asked about. Arrays are per gap, or per cell where they say so."""

    gaps: Gaps
    reason: Array
    """Why the gap was left; empty if it was filled."""
    cells: Floats
    """(3, cells): the value, the interval's half width, and the expected RMS error."""
    about: dict[str, Array]
    """The ledger's `method`, `kind`, `sides` and `neighbours`."""
    faults: dict[str, Bools] = field(default_factory=dict)
    misfit: dict[str, float] = field(default_factory=dict)
    """Channels that a bundle no longer fits, and how far their intervals were widened."""

    def leave(self, which: Array, reason: str) -> None:
        chosen = np.zeros(len(self.gaps), bool)
        chosen[which] = True
        self.reason[chosen & (self.reason == "")] = reason


def _overlaps(gaps: Gaps, others: Gaps, slots: int) -> Bools:
    """Which gaps hold the first cell of one of the others."""
    keys = np.sort(others.channel * slots + others.start)
    base = gaps.channel * slots
    return keys.searchsorted(base + gaps.stop) > keys.searchsorted(base + gaps.start)


def _leave_unfillable(outcome: Outcome, record: Record, max_gap: str | None) -> None:
    gaps, known = outcome.gaps, ~np.isnan(record.values)
    readings = known.sum(axis=0)[gaps.channel]
    outcome.leave(readings == 0, NO_READINGS)
    outcome.leave(gaps.start < known.argmax(axis=0)[gaps.channel], NOT_YET_THERE)
    for grid in record.grids():
        inside = (gaps.start < grid.stop) & (gaps.stop > grid.start)
        if np.isnan(grid.step):
            outcome.leave(inside, IRREGULAR)
        elif max_gap:
            outcome.leave(inside & (gaps.length > samples(max_gap, grid.step)), TOO_LONG)
    if not max_gap:
        outcome.leave(5 * gaps.length > readings, TOO_LONG_BY_DEFAULT)


def recover_record(
    record: Record,
    empty: Bools,
    editable: Bools,
    barred: Mapping[str, Gaps],
    options: RecoverOptions,
    settings: Settings,
    bundle: Bundle | None = None,
) -> Outcome:
    """Fill the `empty` cells of `record`: all gaps that touch an `editable` cell."""
    forward = options.direction == "forward"
    seen, places = bundle.arrange(record) if bundle else (record, list(range(len(record.channels))))
    place = np.array(places)
    grids = [g for g in record.grids() if same_step(g.step, bundle.step if bundle else g.step)]
    screens = {}
    faults = {name: np.zeros(empty.shape, bool) for name in options.replaced}
    for grid in grids if faults or (empty & editable).any() else ():
        series = seen.series(grid)
        preparation = bundle.ensembles[0].preparation if bundle else Preparation.fit(series, ())
        screens[grid] = preparation.apply(series, forward, settings.trust)
        for name, flags in faults.items():
            flags[grid.start : grid.stop] = screens[grid].screened.mask(name)[:, place] & (
                place >= 0
            )
    gaps = Gaps.find(
        np.logical_or.reduce([empty, *(flags & editable for flags in faults.values())])
    )
    gaps = gaps[gaps.total(editable[gaps.cells]) > 0]
    blank = np.full(len(gaps), "", object)
    about = {name: blank.copy() for name in ("method", "kind", "sides", "neighbours")}
    outcome = Outcome(gaps, blank, np.full((3, gaps.length.sum()), np.nan), about, faults)
    _leave_unfillable(outcome, record, options.max_gap)
    for reason, cells in barred.items():
        outcome.leave(_overlaps(gaps, cells, len(empty)), reason)
    if bundle:
        outcome.leave(~np.isin(place[gaps.channel], bundle.ensembles[0].targets), NOT_IN_BUNDLE)
    for grid, prepared in screens.items():
        which, pieces = _pieces(outcome, grid, place)
        if not forward:
            outcome.leave(which[prepared.screened.spans_a_step(pieces)], STEP)
        which, pieces = _pieces(outcome, grid, place)
        if not len(pieces):
            continue
        series = seen.series(grid)
        targets = np.unique(pieces.channel).tolist()
        fitted = (
            bundle.ensembles[0]
            if bundle
            else Ensemble.fit(series, targets, options.method_name, settings, pieces, forward)
        )
        widen = misfit(fitted, prepared.clean, pieces, forward) if bundle else np.ones(len(pieces))
        for channel in np.unique(pieces.channel[widen > 1]):
            outcome.misfit[seen.channels[channel]] = float(widen[pieces.channel == channel].max())
        into = (gaps.first_cell - gaps.start)[which][pieces.owner] + pieces.cells[0] + grid.start
        filled = fitted.fill(prepared, pieces, forward, options.level)
        errors = np.array([(filled.upper - filled.lower) / 2, filled.mean_error / MEAN_OVER_RMS])
        outcome.cells[:, into] = np.vstack([filled.value, errors * widen[pieces.owner]])
        for name, texts in provenance(
            fitted, prepared.clean, pieces, filled.weights, forward, seen.channels
        ).items():
            about[name][which] = texts
    outcome.leave(
        gaps.total(np.isnan(outcome.cells[0])) > 0,
        NOT_IN_BUNDLE if len(grids) < len(record.grids()) else NOTHING_NEAR,
    )
    return outcome


def _pieces(outcome: Outcome, grid: Stretch, place: Array) -> tuple[Array, Gaps]:
    """The gaps still to fill that reach into a grid, and their parts there, in its numbering."""
    gaps = outcome.gaps
    which = np.flatnonzero(
        (outcome.reason == "") & (gaps.start < grid.stop) & (gaps.stop > grid.start)
    )
    start, stop = np.clip([gaps.start[which], gaps.stop[which]], grid.start, grid.stop) - grid.start
    return which, Gaps(place[gaps.channel[which]], start, stop)
