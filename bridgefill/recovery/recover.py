"""Decide which gaps of a record can be filled, fill them, and say why the others were left."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field

import numpy as np

from bridgefill.faults import Screened, measure_limits, screen
from bridgefill.lengths import samples
from bridgefill.record import Array, Bools, Floats, Gaps, Record, Series, Stretch, same_step
from bridgefill.recovery.bundle import Bundle
from bridgefill.recovery.drift import misfit
from bridgefill.recovery.fitted import Fitted
from bridgefill.recovery.intervals import MEAN_OVER_RMS
from bridgefill.recovery.kinds import ALIVE, BANDS, KINDS, LIVE, classify, read_shares
from bridgefill.recovery.options import RecoverOptions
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
    trust = {*settings.trust, *(bundle.fitted.settings.trust if bundle else ())}
    faults = {name: np.zeros(empty.shape, bool) for name in options.replaced}
    for grid in grids if faults or (empty & editable).any() else ():
        series = seen.series(grid)
        limits = bundle.fitted.limits if bundle else measure_limits(series)
        screens[grid] = screen(series, limits, not forward, trust)
        for name, flags in faults.items():
            flags[grid.start : grid.stop] = getattr(screens[grid], name)[:, place] & (place >= 0)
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
        outcome.leave(~np.isin(place[gaps.channel], bundle.fitted.targets), NOT_IN_BUNDLE)
    for grid, screened in screens.items():
        which, pieces = _pieces(outcome, grid, place)
        if not forward:
            outcome.leave(which[screened.spans_a_step(pieces)], STEP)
        which, pieces = _pieces(outcome, grid, place)
        if not len(pieces):
            continue
        series = seen.series(grid)
        targets = np.unique(pieces.channel).tolist()
        fitted = (
            bundle.fitted
            if bundle
            else Fitted.fit(series, targets, options.method_name, settings, pieces, forward)
        )
        widen = misfit(fitted, screened.series, pieces, forward) if bundle else np.ones(len(pieces))
        for channel in np.unique(pieces.channel[widen > 1]):
            outcome.misfit[seen.channels[channel]] = float(widen[pieces.channel == channel].max())
        into = (gaps.first_cell - gaps.start)[which][pieces.owner] + pieces.cells[0] + grid.start
        outcome.cells[:, into], weights = _fill(fitted, series, screened, pieces, widen, options)
        for name, texts in _provenance(
            fitted, screened.series, pieces, weights, forward, seen.channels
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


def _fill(
    fitted: Fitted,
    series: Series,
    screened: Screened,
    gaps: Gaps,
    widen: Floats,
    options: RecoverOptions,
) -> tuple[Floats, Floats]:
    filled = fitted.fill(screened.series, gaps, options.direction == "forward")
    mean_error = filled.mean_error * widen[gaps.owner]
    value = filled.value + screened.zero_of(gaps, series.values)[gaps.owner]
    half_width = fitted.calibration.half_width(mean_error, options.level)
    return np.array([value, half_width, mean_error / MEAN_OVER_RMS]), filled.weights


def _provenance(
    fitted: Fitted,
    clean: Series,
    gaps: Gaps,
    weights: Floats,
    forward: bool,
    names: tuple[str, ...],
) -> dict[str, Array]:
    """What each fill rested on."""
    known = ~np.isnan(clean.values)
    first, last = (
        known.argmax(axis=0)[gaps.channel],
        len(known) - known[::-1].argmax(axis=0)[gaps.channel],
    )
    two_sided = np.array([p.forecaster.both_sides for p in fitted.pipelines]) @ weights.T > 0
    after = two_sided & (gaps.stop < last) & (not forward)
    kind = np.where(gaps.stop == len(known), LIVE, classify(clean.values, gaps, False) // BANDS)
    drawn_on = np.zeros((len(gaps), len(names)), bool)
    for pipeline, weight in zip(fitted.pipelines, weights.T) if not forward else ():
        for channel in np.unique(gaps.channel):
            used = (gaps.channel == channel) & (weight > 0)
            drawn_on[np.ix_(used, pipeline.forecaster.neighbours(int(channel)))] = True
    drawn_on &= read_shares(clean.values, gaps) > ALIVE
    packed = np.packbits(drawn_on, axis=1)
    _, example, which = np.unique(packed.view(f"V{packed.shape[1]}").ravel(), True, True)
    lists = np.array(["; ".join(np.array(names, object)[drawn_on[row]]) for row in example], object)
    leader = np.array([pipeline.method.name for pipeline in fitted.pipelines], object)[
        weights.argmax(axis=1)
    ]
    return {
        "method": np.where(weights[:, -1] > 0, leader, fitted.method),
        "kind": np.array(KINDS, object)[kind],
        "sides": np.where(after, np.where(gaps.start > first, "both", "after"), "before"),
        "neighbours": lists[which],
    }
