"""How a sound channel behaves: alone, and given the channels most like it.

Alone, it is a daily cycle plus a local level (`level.py`). Over a longer lag, the change y of its
level and the changes x of its witnesses are jointly Student-t, with a scatter matrix S for each
lag. Given the k witnesses that were reading,

    E[y | x] = S_yx S_xx⁻¹ x,    Var[y | x] = (S_yy - S_yx S_xx⁻¹ S_xy) (v + x' S_xx⁻¹ x) / (v + k)

for v degrees of freedom. The last factor is why real events stay real: the more the witnesses
move, the more is allowed for. Only changes are modelled, so no sensor's zero matters.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from bridgefill.record import DAY, Bools, Floats, Ints, Series
from bridgefill.screening import robust
from bridgefill.screening.level import FREE, Shocks

LAGS = np.array([1, 4, 12, 36, 108, 324])
WITNESSES = 8
_HARMONICS = 3
_DEGREES_OF_FREEDOM = 4
# Changes per estimate: enough for a few percent, at a cost that does not grow with the record.
_SAMPLED = 1500
_FEWEST_READINGS = 16
# The level's variance is measured over this many readings, in which its moves outgrow the noise.
_LEVEL_LAG = 8
# Up to this many missing readings are a dropout, and the readings around them still adjacent.
_DROPOUT = 2
# Changes this alike come from one sensor, such as a gauge's frequency and its strain.
_TWINS = 0.998
# Without a daily cycle, a channel's swing is its range over this many readings.
_SWING_READINGS = 144
# No event that a structure survives is as many daily swings as this.
ABSURD = 50.0


class Alone(NamedTuple):
    """One channel's model. Variances are in units of `scale` squared."""

    scale: float
    """The standard deviation of a change between readings; NaN if nothing could be learnt."""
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
        far = readings > _DROPOUT + 1
        measured = np.exp(np.interp(np.log(slots[far]), np.log(LAGS), np.log(self.variogram)))
        variance[far] = np.maximum(
            measured * np.maximum(slots[far] / LAGS[-1], 1),
            self.move_variance * np.minimum(readings[far], _LEVEL_LAG),
        )
        return variance


class Together(NamedTuple):
    """One channel's relation to others."""

    witnesses: Ints
    """`WITNESSES` channels; -1 pads."""
    scatter: Floats
    """(lags, 1 + witnesses, 1 + witnesses), the channel itself first."""


class Track(NamedTuple):
    """A channel's readings less their daily cycle, in units of its scale."""

    slots: Ints
    readings: Floats
    model: Alone

    @classmethod
    def of(cls, signal: Floats, harmonics: Floats, model: Alone) -> Track:
        slots = np.flatnonzero(~np.isnan(signal))
        return cls(slots, ((signal - harmonics @ model.cycle) / model.scale)[slots], model)

    def only(self, kept: Bools) -> Track:
        return Track(self.slots[kept], self.readings[kept], self.model)

    def changes(self) -> tuple[Floats, Floats]:
        """The changes that `Shocks` takes, and the variances of their moves."""
        variance = self.model.variance_over(np.diff(self.slots))
        return np.r_[0, np.diff(self.readings), 0], np.r_[FREE, variance, FREE]

    def shocks(self) -> Shocks:
        return Shocks(*self.changes(), self.model.noise_variance)

    def levels(self, length: int) -> Floats:
        """The smoothed level at each slot; NaN in gaps, but not in dropouts."""
        levels = np.full(length, np.nan)
        if len(self.slots):
            smoothed = self.readings - self.shocks().noise
            levels = np.interp(np.arange(length), self.slots, smoothed, np.nan, np.nan)
            lags = np.diff(self.slots)
            in_a_gap = np.repeat(lags > (_DROPOUT + 1) * self.model.spacing, lags)
            levels[self.slots[0] : self.slots[-1]][in_a_gap] = np.nan
            levels[self.slots] = smoothed
        return levels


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
    span = round(day) if 2 * _HARMONICS < day <= len(readings) / 3 else _SWING_READINGS
    span = min(span, len(readings) // 3)
    ranges = np.ptp(readings[: len(readings) // span * span].reshape(-1, span), axis=1)
    return robust.quantile(ranges, 0.5)


def fit_alone(signal: Floats, harmonics: Floats, day: float) -> tuple[Alone, Floats]:
    """The model, and the channel's levels under it."""
    slots = np.flatnonzero(~np.isnan(signal))
    readings = signal[slots]
    moved = np.diff(readings) != 0
    if len(slots) < _FEWEST_READINGS or moved.sum() < _FEWEST_READINGS / 2:
        unknown = Alone(np.nan, 1, 1, 1, 1, np.zeros(2 * _HARMONICS), np.ones(len(LAGS)))
        return unknown, np.full(len(signal), np.nan)
    spacing = robust.quantile(np.diff(slots), 0.5)
    cycle = _daily_cycle(slots, readings, harmonics, day / spacing)
    rest = readings - (harmonics @ cycle)[slots]
    # No reading is known more exactly than its last digit.
    digit = np.abs(np.diff(readings))[moved].min()
    scale = max(robust.spread(np.diff(rest)[moved]), 0.7 * digit, 1e-6 * np.ptp(cycle))
    lag = min(_LEVEL_LAG, len(slots) // 8)
    longer = (robust.spread(rest[lag:] - rest[:-lag]) / scale) ** 2
    move = float(np.clip((longer - 1) / (lag - 1), 0.01, 0.99))
    swing = max(_swing(readings, day / spacing) / scale, 1)
    model = Alone(scale, spacing, (1 - move) / 2, move, swing, cycle, move * LAGS / spacing)
    levels = Track(slots, rest / scale, model).levels(len(signal))
    variogram = model.variogram.copy()
    for index, lag in enumerate(LAGS):
        change = _changes_over(levels, lag)
        change = change[~np.isnan(change)]
        if len(slots) * spacing >= 4 * lag and len(change) >= _FEWEST_READINGS:
            variogram[index] = (robust.quantile(np.abs(change), 0.68)) ** 2
        elif index:
            variogram[index] = variogram[index - 1] * lag / LAGS[index - 1]
    return model._replace(variogram=np.maximum.accumulate(np.maximum(variogram, 1e-4))), levels


def _changes_over(levels: Floats, lag: int) -> Floats:
    first = _sample(len(levels) - lag)
    return levels[first + lag] - levels[first]


def _likeness(changes: Floats) -> Floats:
    """Correlations of standardised changes, with faults clipped."""
    known = (~np.isnan(changes)).astype(float)
    clipped = np.clip(np.nan_to_num(changes), -3, 3)
    power = (clipped**2).T @ known
    return np.abs(clipped.T @ clipped) / np.sqrt(power * power.T + 1e-300)


def fit_together(rests: Floats, levels: Floats, models: list[Alone]) -> list[Together]:
    """`rests` are the tracks' readings, and `levels` their smoothed levels: (slots, channels)."""
    deviations = np.sqrt([model.variogram for model in models]).T
    changes = [_changes_over(levels, lag) / sd for lag, sd in zip(LAGS, deviations)]
    known = ~np.isnan(changes[1])
    # A witness is only of use while it reads.
    overlap = known.T.astype(float) @ known / np.maximum(known.sum(axis=0), 1)[:, None]
    merit = (_likeness(changes[1]) ** 2 + _likeness(changes[3]) ** 2 + 1e-3) * overlap**2
    merit[_likeness(_changes_over(rests, 1)) > _TWINS] = 0
    np.fill_diagonal(merit, 0)
    fitted = []
    for channel, merits in enumerate(merit.round(6)):  # rounding error must not break ties
        best = np.argsort(-merits, kind="stable")[:WITNESSES]
        best = best[merits[best] > 0]
        members = np.r_[channel, best]
        scatter = np.tile(np.eye(1 + WITNESSES), (len(LAGS), 1, 1))
        for index, lag in enumerate(LAGS):
            # Overlapping changes are not independent: a record holds only so many of each lag.
            room = int(np.count_nonzero(~np.isnan(levels[:, channel])) / (2 * lag))
            used, moments = _joint_scatter(changes[index][:, members[:room]])
            scatter[index][np.ix_(used, used)] = moments
        fitted.append(Together(np.r_[best, np.full(WITNESSES - len(best), -1)], scatter))
    return fitted


def _joint_scatter(changes: Floats) -> tuple[list[int], Floats]:
    """Of the first column and those others that leave enough complete rows."""
    known = ~np.isnan(changes)
    if changes.shape[1] < 2:
        return [0], np.ones((1, 1))
    used, complete = [0], known[:, 0]
    needed = max(complete.sum() / 3, 2 * _FEWEST_READINGS)
    for column in range(1, changes.shape[1]):
        if np.count_nonzero(both := complete & known[:, column]) >= needed:
            used, complete = [*used, column], both
    if len(used) < 2:
        return [0], np.ones((1, 1))
    rows = changes[complete][:, used]
    moments = robust.scatter(rows)
    # Reweighting shrinks the scatter, so it is rescaled until two thirds of the t are within 1.
    unexplained, variance = _given(moments[None], rows, np.ones((1, len(used) - 1), bool))
    return used, moments * max(robust.quantile(unexplained**2 / variance, 0.68), 0.25)


def _given(scatter: Floats, changes: Floats, present: Bools) -> tuple[Floats, Floats]:
    """The first column of `changes` less its expectation given the others that are `present`, and
    the variance of that. There is one `scatter` and one `present` for each row, or for all."""
    both = present[:, :, None] & present[:, None, :]
    precision = np.linalg.inv(np.where(both, scatter[:, 1:, 1:], np.eye(present.shape[1])))
    cross, others = scatter[:, 0, 1:] * present, np.where(present, changes[:, 1:], 0)
    slopes = (precision @ cross[:, :, None])[:, :, 0]
    pulled = others @ precision[0] if len(precision) == 1 else (others[:, None] @ precision)[:, 0]
    unrest = (_DEGREES_OF_FREEDOM + (pulled * others).sum(axis=1)) / (
        _DEGREES_OF_FREEDOM + present.sum(axis=1)
    )
    variance = (scatter[:, 0, 0] - (slopes * cross).sum(axis=1)) * np.maximum(unrest, 1)
    return changes[:, 0] - (slopes * others).sum(axis=1), variance


class Witnesses:
    """What the channels most like one channel did."""

    def __init__(
        self, channel: int, models: list[Alone], together: Together, levels: Floats, unrest: Floats
    ) -> None:
        """`unrest` is the size of the t of a step, at each slot and channel."""
        self.channels = together.witnesses[together.witnesses >= 0]
        size = 1 + len(self.channels)
        deviations = np.sqrt([models[c].variogram for c in (channel, *self.channels)]).T
        self._scatter = together.scatter[:, :size, :size] * (
            deviations[:, :, None] * deviations[:, None, :]
        )
        self._models = [models[c] for c in self.channels]
        self._model, self._levels, self._unrest = models[channel], levels, unrest

    def reading(self, slots: Ints) -> Bools:
        """Whether any witness has a level at each slot."""
        return ~np.isnan(self._levels[slots[:, None], self.channels]).all(axis=1)

    def down(self, before: Ints, during: Ints, after: Ints) -> Bools:
        """Whether any witness that reads at one of the slots fails to at another."""
        absent = np.isnan(
            self._levels[np.array([before, during, after])[:, :, None], self.channels]
        )
        return (absent.any(axis=0) & ~absent.all(axis=0)).any(axis=1)

    def unrest(self, slots: Ints, reach: tuple[int, ...] = (-1, 0, 1)) -> Floats:
        """The largest t of a step in any witness, at or beside each slot."""
        near = np.clip(slots[:, None] + reach, 0, len(self._unrest) - 1)
        return self._unrest[near[:, :, None], self.channels].max(axis=(1, 2), initial=0)

    def _moves(self, before: Ints, after: Ints) -> Floats:
        """(pairs, witnesses). A witness that makes an absurd move is no witness."""
        moves = self._levels[after[:, None], self.channels]
        moves -= self._levels[before[:, None], self.channels]
        return np.where(np.abs(moves) < [ABSURD * m.swing for m in self._models], moves, np.nan)

    def largest_move(self, before: Ints, after: Ints) -> Floats:
        """The largest t of any witness's move between each pair of slots."""
        variances = np.array([model.variance_over(after - before) for model in self._models]).T
        return np.nan_to_num(np.abs(self._moves(before, after)) / np.sqrt(variances)).max(axis=1)

    def explain(self, before: Ints, after: Ints) -> tuple[Floats, Floats]:
        """The channel's expected move between each pair of slots, and the variance about it."""
        alone = self._model.variance_over(after - before)
        if not len(self.channels):
            return np.zeros(len(before)), alone
        others = self._moves(before, after)
        place = np.interp(np.log(after - before), np.log(LAGS), np.arange(len(LAGS)))
        lower = np.minimum(place.astype(int), len(LAGS) - 2)
        share = (place - lower)[:, None, None]
        scatter = self._scatter[lower] * (1 - share) + self._scatter[lower + 1] * share
        scatter *= np.maximum((after - before) / LAGS[-1], 1)[:, None, None]
        changes = np.c_[np.zeros(len(before)), others]
        unexplained, variance = _given(scatter, changes, ~np.isnan(others))
        return -unexplained, variance
