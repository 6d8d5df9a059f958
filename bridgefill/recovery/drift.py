"""Check that a bundle still fits a record, by hiding readings near the gaps that it is to fill."""

from __future__ import annotations

from collections.abc import Collection, Iterator
from typing import NamedTuple

import numpy as np

from bridgefill.channels.angle import Angle
from bridgefill.forecast.methods import parse_methods
from bridgefill.record import Bools, Floats, Gaps, Ints, Series, bridge, nearest_readings
from bridgefill.recovery import backtest
from bridgefill.recovery.ensemble import Ensemble
from bridgefill.recovery.gap_classes import OUTAGE, class_of
from bridgefill.recovery.intervals import rounding_error

# One check speaks for the gaps in this many slots. Fewer notice a change sooner, and cost more.
_CHECKED_EVERY = 2000
_PROBED_SLOTS = 700
_PROBED_SHARE = 0.25
_LONGEST_PROBE_SHARE = 1 / 6
# For each channel. One day's file has room for so few that they are planted in several rounds.
_ENOUGH_PROBES, _MOST_PROBES, _MOST_ROUNDS = 5, 8, 4
_FORWARD_PROBE_LENGTH = 12


class Tolerance(NamedTuple):
    """How large a ratio may be, when it is the median of so many probes."""

    in_the_long_run: float
    scatter: float
    """How far the logarithm of one probe's ratio may stray by chance."""

    def excess(self, ratios: Floats) -> float:
        """The median ratio if it is too large, or else 0."""
        limit = self.in_the_long_run * np.exp(self.scatter / np.sqrt(len(ratios)))
        return float(np.median(ratios)) if np.median(ratios) > limit else 0


# A false alarm costs a fit, and the bundle's long memory.
# At twice the promised error, a 90% interval holds less than two thirds of the truth.
_ERROR_OVER_PROMISE = Tolerance(1.5, 0.9)
_ERROR_OVER_LINE = Tolerance(1.2, 1.5)
# A quiet week can make errors far smaller than promised, but not as much as other units do.
_PROMISE_OVER_LINE = Tolerance(50, 1.0)
# A few days are never much wilder than the months that a bundle learnt from. They can be far
# quieter, so a change to larger units must also have shrunk the changes between readings.
_WILDER, _QUIETER, _SMOOTHER = 10, 200, 30
_PARTS = 5


def groups(gaps: Gaps, forward: bool) -> Iterator[Bools]:
    """Gaps that lie close enough to share a check.

    Looking forward, only what precedes the first may be used, and a short past speaks only for
    a short future.
    """
    waiting = np.ones(len(gaps), bool)
    while waiting.any():
        first = gaps.start[waiting].min()
        reach = min(_CHECKED_EVERY, first + 1) if forward else _CHECKED_EVERY
        group = waiting & (gaps.start < first + reach)
        waiting &= ~group
        yield group


def misfit(
    ensemble: Ensemble, series: Series, gaps: Gaps, forward: bool, trust: Collection[str]
) -> Floats:
    """For each gap, by what factor the ensemble is out there; 0 where it still fits."""
    factors = np.zeros(len(gaps))
    for group in groups(gaps, forward):
        own = gaps[group]
        if forward:
            stop = own.start.min()
            first = max(0, stop - _PROBED_SLOTS)
        else:
            stop = min(len(series), own.stop.max() + _PROBED_SLOTS // 2)
            first = max(0, min(own.start.min() - _PROBED_SLOTS // 2, stop - _PROBED_SLOTS))
        # The probes need a history of their own.
        lead_in = min(first, _PROBED_SLOTS)
        nearby = series[first - lead_in : stop]
        if len(nearby) > 2:
            patterns = _patterns(ensemble, series, own, forward)
            by_channel = _probe(ensemble, nearby, lead_in, patterns, forward, trust)
            in_other_units = _other_units(ensemble, nearby[lead_in:])
            for channel in np.unique(own.channel).tolist():
                drawn_on = [n for p in ensemble.candidates.values() for n in p.neighbours(channel)]
                factors[group & (gaps.channel == channel)] = (
                    by_channel[channel] or in_other_units[[channel, *drawn_on]].max()
                )
    return factors


def _patterns(
    ensemble: Ensemble, series: Series, gaps: Gaps, forward: bool
) -> list[backtest.Pattern]:
    if not forward:
        patterns = backtest.patterns_of(series, gaps, forward, ensemble.seed)
        return [p._replace(together=np.union1d(p.together, [p.channel])) for p in patterns]
    # Even the lengths and channels of later gaps must not sway the fill of an earlier one.
    everyone, length = np.arange(series.values.shape[1]), _FORWARD_PROBE_LENGTH
    gap_class = int(class_of(OUTAGE, length))
    return [backtest.Pattern(gap_class, c, length, everyone) for c in ensemble.targets]


class _Errors(NamedTuple):
    """Mean absolute errors, for each probe."""

    found: Floats
    of_a_line: Floats
    promised: Floats


def _errors(
    ensemble: Ensemble, trial: backtest.Trial, forward: bool, trust: Collection[str]
) -> _Errors:
    probes, values, live = trial.gaps, trial.series.values, trial.live | forward
    value, promised = np.empty((2, len(trial.truth)))
    prepared = ensemble.preparation.apply(trial.series, forward, trust)
    for way in np.unique(live):
        filled = ensemble.fill(prepared, probes[live == way], bool(way))
        cells = (live == way)[probes.owner]
        value[cells], promised[cells] = filled.value, filled.mean_error
    held = values[nearest_readings(values, probes)[0], probes.channel]
    line = np.where(live[probes.owner], held[probes.owner], bridge(values)[probes.cells])
    errors = np.abs([value - trial.truth, line - trial.truth])
    for channel, kind in enumerate(ensemble.preparation.kinds.channels):
        if isinstance(kind, Angle):  # the short way round
            own = probes.cells[1] == channel
            errors[:, own] = np.minimum(errors[:, own], np.abs(kind.turn - errors[:, own]))
    known = ~np.isnan(trial.truth)
    totals = (probes.total(np.where(known, each, 0)) for each in (*errors, promised))
    return _Errors(*(total / probes.total(known) for total in totals))


def _failure(errors: _Errors, signal: Floats, should_beat_a_line: bool) -> float:
    """The factor by which one channel's probes exceed a tolerance, or 0."""
    changes = np.abs(np.diff(signal[~np.isnan(signal)]))
    answered = ~np.isnan(errors.found)
    if not (changes.any() and answered.any()):
        return 0
    # Between coarse readings, an error of nothing is luck.
    found, line, promised = np.maximum(errors, rounding_error(signal))[:, answered]
    return max(
        _ERROR_OVER_PROMISE.excess(found / promised),
        _ERROR_OVER_LINE.excess(found / line) if should_beat_a_line else 0,
        _PROMISE_OVER_LINE.excess(promised / np.maximum(line, changes.mean())),
    )


def _probe(
    ensemble: Ensemble,
    series: Series,
    first: int,
    patterns: list[backtest.Pattern],
    forward: bool,
    trust: Collection[str],
) -> Floats:
    """For each channel, the factor by which the ensemble fails on hidden readings, or 0."""
    factors = np.zeros(series.values.shape[1])
    # Showers and switches are left unless they are plain, so probes would say nothing of them.
    kinds = ensemble.preparation.kinds.names
    patterns = [each for each in patterns if kinds[each.channel] not in ("amount", "state")]
    channels = sorted({pattern.channel for pattern in patterns})
    classes = len({(each.channel, each.gap_class) for each in patterns})
    of_each_class = max(1, round(_MOST_PROBES * len(channels) / max(classes, 1)))
    rounds: list[tuple[Ints, _Errors]] = []
    for turn in range(_MOST_ROUNDS):
        # Planted before screening: a screen that no longer fits may reject every reading.
        trial = backtest.plant(
            series,
            patterns,
            channels,
            ensemble.seed + turn,
            first,
            _PROBED_SHARE,
            of_each_class,
            _LONGEST_PROBE_SHARE,
        )
        if not len(trial.gaps):
            break
        rounds.append((trial.gaps.channel, _errors(ensemble, trial, forward, trust)))
        if len(rounds) * len(trial.gaps) >= _ENOUGH_PROBES * len(channels):
            break
    if not rounds:
        return factors
    probed, errors = (np.concatenate(each, axis=-1) for each in zip(*rounds))
    # A network or a baseline that the user chose may never have been better than a straight line.
    traits = [method.traits for method in parse_methods(ensemble.method)]
    should_beat_a_line = not all(each.slow or each.baseline for each in traits)
    for channel in np.unique(probed):
        own = _Errors(*errors[:, probed == channel])
        factors[channel] = _failure(own, series.values[:, channel], should_beat_a_line)
    return factors


def _other_units(ensemble: Ensemble, series: Series) -> Floats:
    """For each channel, the factor by which its readings are beyond any weather's doing, or 0."""
    factors, screen = np.zeros(series.values.shape[1]), ensemble.preparation.screen
    for channel, kind in enumerate(ensemble.preparation.kinds.names):
        readings = series.values[~np.isnan(series.values[:, channel]), channel]
        # An angle, a total or an amount of rain has no steady spread to compare.
        if kind != "level" or len(readings) < 2 * _PARTS:
            continue
        # Quartiles pass over spikes, and the median of several parts passes over a re-zeroing.
        spreads = [np.ptp(np.quantile(x, [0.25, 0.75])) for x in np.array_split(readings, _PARTS)]
        spread = np.median(spreads) / ensemble.scale[channel]
        # Bundles of formats 1 and 2 do not know the usual change between readings.
        change = np.diff(readings).std() / screen.alone[channel].scale if screen else 0
        if spread > _WILDER or (0 < spread < 1 / _QUIETER and change < 1 / _SMOOTHER):
            factors[channel] = max(spread, 1 / spread)
    return factors
