"""How a sound channel behaves by itself: a daily cycle, plus a local level (`level.py`).

Only changes are modelled, so no sensor's zero matters, and all is in units of the usual change.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from bridgefill.record import DAY, Bools, Floats, Ints, Series
from bridgefill.screening import robust
from bridgefill.screening.findings import DROPOUT, Doubt, Fault, FaultKind
from bridgefill.screening.level import FREE, Shocks

LAGS = np.array([1, 4, 12, 36, 108, 324])
_HARMONICS = 3
# Changes per estimate: enough for a few percent, at a cost that does not grow with the record.
_SAMPLED = 1500
FEWEST_READINGS = 16
# The level's variance is measured over this many readings, in which its moves outgrow the noise.
_LEVEL_LAG = 8
# Without a daily cycle, a channel's swing is its range over this many readings.
_SWING_READINGS = 144
# No event that a structure survives is as many daily swings as this.
ABSURD = 50.0


class Alone(NamedTuple):
    """One channel's model. Variances are in units of `scale` squared."""

    scale: float
    """The standard deviation of a change between readings; NaN if nothing could be learnt."""
    median_change: float
    """Of the changes that are not zero. Faults move it less than they move `scale`."""
    spacing: float
    """Slots between readings."""
    noise_variance: float
    move_variance: float
    swing: float
    """The usual daily range, in units of `scale`."""
    cycle: Floats
    """Coefficients of the daily harmonics."""
    variogram: Floats
    """The variance of the level's change over each of `LAGS`."""

    def variance_over(self, slots: Ints) -> Floats:
        """The variance of the level's move over any lag."""
        readings = slots / self.spacing
        variance = self.move_variance * readings
        far = readings > DROPOUT + 1
        measured = np.exp(np.interp(np.log(slots[far]), np.log(LAGS), np.log(self.variogram)))
        variance[far] = np.maximum(
            measured * np.maximum(slots[far] / LAGS[-1], 1),
            self.move_variance * np.minimum(readings[far], _LEVEL_LAG),
        )
        return variance


class Track(NamedTuple):
    """A channel's readings less their daily cycle, in units of its scale."""

    channel: int
    slots: Ints
    readings: Floats
    model: Alone
    gaps_up_to: Ints
    """As from `gaps_up_to`. Readings that are hidden make no gap."""

    @classmethod
    def of(cls, channel: int, signal: Floats, harmonics: Floats, model: Alone, gaps: Ints) -> Track:
        slots = np.flatnonzero(~np.isnan(signal))
        readings = ((signal - harmonics @ model.cycle) / model.scale)[slots]
        return cls(channel, slots, readings, model, gaps)

    def only(self, kept: Bools) -> Track:
        return self._replace(slots=self.slots[kept], readings=self.readings[kept])

    @property
    def across_a_gap(self) -> Bools:
        """For each change, as `Shocks` numbers them."""
        return np.r_[False, np.diff(self.gaps_up_to[self.slots], append=self.gaps_up_to[-1]) > 0]

    def fault(self, first: int, stop: int, kind: FaultKind, size: float) -> Fault:
        """Of the readings from `first` up to `stop`."""
        start, last = int(self.slots[first]), int(self.slots[stop - 1])
        return Fault(self.channel, start, last + 1, kind, float(size * self.model.scale))

    def doubt(self, change: int, size: float) -> Doubt:
        """About the gaps that a change spans."""
        start = self.slots[change - 1] + 1 if change else 0
        stop = self.slots[change] if change < len(self.slots) else len(self.gaps_up_to)
        return Doubt(self.channel, int(start), int(stop), float(size * self.model.scale))

    def despiked(self) -> Floats:
        """The median of each reading and the two beside it."""
        before, after = np.roll(self.readings, 1), np.roll(self.readings, -1)
        return np.clip(self.readings, np.minimum(before, after), np.maximum(before, after))

    def changes(self) -> tuple[Floats, Floats]:
        """The changes that `Shocks` takes, and the variances of their moves."""
        variance = self.model.variance_over(np.diff(self.slots))
        return np.r_[0, np.diff(self.readings), 0], np.r_[FREE, variance, FREE]

    def shocks(self) -> Shocks:
        return Shocks(*self.changes(), self.model.noise_variance)

    def levels(self) -> Floats:
        """The smoothed level at each slot; NaN in gaps, but not in dropouts."""
        length = len(self.gaps_up_to) - 1
        levels = np.full(length, np.nan)
        if len(self.slots):
            smoothed = self.readings - self.shocks().noise
            levels = np.interp(np.arange(length), self.slots, smoothed, np.nan, np.nan)
            lags = np.diff(self.slots)
            in_a_gap = np.repeat(lags > (DROPOUT + 1) * self.model.spacing, lags)
            levels[self.slots[0] : self.slots[-1]][in_a_gap] = np.nan
            levels[self.slots] = smoothed
        return levels


def usual_spacing(slots: Ints) -> float:
    return max(robust.quantile(np.diff(slots), 0.5), 1)


def gaps_up_to(signal: Floats, spacing: float) -> Ints:
    """For each slot, and one beyond the last, how many gaps have ended by then."""
    slots = np.r_[np.flatnonzero(~np.isnan(signal)), len(signal)]
    ends = np.zeros(len(signal) + 1, np.int64)
    ends[slots[1:][np.diff(slots) > 1.5 * spacing]] = 1
    return np.cumsum(ends)


def daily_harmonics(series: Series) -> Floats:
    angles = np.outer(2 * np.pi / DAY * (series.clock % DAY), np.arange(1, _HARMONICS + 1))
    return np.c_[np.cos(angles), np.sin(angles)]


def _sample(count: int) -> Ints:
    """Positions spread over the record, at no fixed time of day."""
    if count <= _SAMPLED:
        return np.arange(max(count, 0))
    golden = np.arange(_SAMPLED) * (5**0.5 - 1) / 2 % 1
    return np.sort((golden * count).astype(int))


def _daily_cycle(slots: Ints, readings: Floats, harmonics: Floats, day: float) -> Floats:
    """`day` is in readings. Fitted to changes over three hours, which a step hardly affects."""
    if not 2 * _HARMONICS < day <= len(slots) / 3:
        return np.zeros(2 * _HARMONICS)
    lag = round(day / 8)
    first = _sample(len(slots) - lag)
    design = harmonics[slots[first + lag]] - harmonics[slots[first]]
    return robust.regression(design, readings[first + lag] - readings[first])


def _swing(readings: Floats, day: float) -> float:
    """The median daily range. Without days, the range that a busy spell brings."""
    daily = 2 * _HARMONICS < day <= len(readings) / 3
    span = round(day) if daily else min(_SWING_READINGS, len(readings) // 3)
    ranges = np.ptp(readings[: len(readings) // span * span].reshape(-1, span), axis=1)
    return robust.quantile(ranges, 0.9 if not daily and len(ranges) > 30 else 0.5)


def fit_alone(signal: Floats, harmonics: Floats, day: float) -> tuple[Alone, Floats]:
    """The model, and the channel's levels under it."""
    slots = np.flatnonzero(~np.isnan(signal))
    readings = signal[slots]
    moved = np.diff(readings) != 0
    if len(slots) < FEWEST_READINGS or moved.sum() < FEWEST_READINGS / 2:
        unknown = Alone(np.nan, np.nan, 1, 1, 1, 1, np.zeros(2 * _HARMONICS), np.ones(len(LAGS)))
        return unknown, np.full(len(signal), np.nan)
    spacing = usual_spacing(slots)
    cycle = _daily_cycle(slots, readings, harmonics, day / spacing)
    rest = readings - (harmonics @ cycle)[slots]
    # No reading is known more exactly than its last digit.
    sizes = np.abs(np.diff(readings))[moved]
    scale = max(robust.spread(np.diff(rest)[moved]), 0.7 * sizes.min(), 1e-6 * np.ptp(cycle))
    lag = min(_LEVEL_LAG, len(slots) // 8)
    longer = (robust.spread(rest[lag:] - rest[:-lag]) / scale) ** 2
    move = float(np.clip((longer - 1) / (lag - 1), 0.01, 0.99))
    swing = max(_swing(readings, day / spacing) / scale, 1)
    model = Alone(
        scale,
        robust.quantile(sizes, 0.5),
        spacing,
        (1 - move) / 2,
        move,
        swing,
        cycle,
        move * LAGS / spacing,
    )
    levels = Track(0, slots, rest / scale, model, gaps_up_to(signal, spacing)).levels()
    variogram = model.variogram.copy()
    for index, lag in enumerate(LAGS):
        change = changes_over(levels, lag)
        change = change[~np.isnan(change)]
        if len(slots) * spacing >= 4 * lag and len(change) >= FEWEST_READINGS:
            variogram[index] = (robust.quantile(np.abs(change), 0.68)) ** 2
        elif index:
            variogram[index] = variogram[index - 1] * lag / LAGS[index - 1]
    return model._replace(variogram=np.maximum.accumulate(np.maximum(variogram, 1e-4))), levels


def changes_over(levels: Floats, lag: int) -> Floats:
    first = _sample(len(levels) - lag)
    return levels[first + lag] - levels[first]
