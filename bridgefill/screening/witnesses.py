"""What a channel should do, given what its witnesses, the channels most like it, did.

Over any lag, the move y of its level and the moves x of its witnesses are jointly Student-t, with
a scatter matrix S for that lag and v degrees of freedom. Given the k witnesses that were reading,

    E[y | x] = S_yx S_xx⁻¹ x,    Var[y | x] = (S_yy - S_yx S_xx⁻¹ S_xy) (v + x' S_xx⁻¹ x) / (v + k).

The last factor keeps real events real: the more the witnesses move, the more is allowed for.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from bridgefill.record import Bools, Floats, Ints
from bridgefill.screening import robust
from bridgefill.screening.model import ABSURD, FEWEST_READINGS, LAGS, Alone, changes_over

WITNESSES = 8
# What shows this clearly in a witness too is an event, not a fault.
CONFIRMING_T = 5.0
_DEGREES_OF_FREEDOM = 4
# In daily swings: a smaller move in a witness is everyday, however quick, and confirms nothing.
_TELLING_MOVE = 0.5
# Changes this alike come from one sensor, such as a gauge's frequency and its strain.
_TWINS = 0.998


class Together(NamedTuple):
    """One channel's relation to others."""

    witnesses: Ints
    """`WITNESSES` channels; -1 pads."""
    scatter: Floats
    """(lags, 1 + witnesses, 1 + witnesses), the channel itself first."""


def _likeness(changes: Floats) -> Floats:
    """Correlations of standardised changes, with faults clipped."""
    known = (~np.isnan(changes)).astype(float)
    clipped = np.clip(np.nan_to_num(changes), -3, 3)
    power = (clipped**2).T @ known
    return np.abs(clipped.T @ clipped) / np.sqrt(power * power.T + 1e-300)


def fit_together(rests: Floats, levels: Floats, models: list[Alone]) -> list[Together]:
    """`rests` are the tracks' readings, and `levels` their smoothed levels: (slots, channels)."""
    deviations = np.sqrt([model.variogram for model in models]).T
    changes = [changes_over(levels, lag) / sd for lag, sd in zip(LAGS, deviations)]
    known = ~np.isnan(changes[1])
    # A witness is only of use while it reads.
    overlap = known.T.astype(float) @ known / np.maximum(known.sum(axis=0), 1)[:, None]
    merit = (_likeness(changes[1]) ** 2 + _likeness(changes[3]) ** 2 + 1e-3) * overlap**2
    merit[_likeness(changes_over(rests, 1)) > _TWINS] = 0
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
    needed = max(complete.sum() / 3, 2 * FEWEST_READINGS)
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
        self._channel = channel
        self._models = [models[c] for c in self.channels]
        self._model, self._levels, self._unrest = models[channel], levels, unrest

    def reading(self, slots: Ints) -> Bools:
        """Whether any witness has a level at each slot."""
        return np.asarray(np.isfinite(self._levels[slots[:, None], self.channels]).any(axis=1))

    def down(self, before: Ints, after: Ints) -> Bools:
        """Whether any witness is down, while the channel reads, between each pair of slots."""
        slots = np.linspace(before, after, 9).astype(int)
        absent = np.isnan(self._levels[slots[:, :, None], self.channels])
        absent &= ~np.isnan(self._levels[slots, self._channel, None])
        return (absent.any(axis=0) & ~absent.all(axis=0)).any(axis=1)

    def throughout(self, before: Ints, after: Ints) -> Bools:
        """Whether any witness reads for all the time between each pair of slots, or nearly."""
        slots = np.linspace(before, after, 9).astype(int)
        absent = np.isnan(self._levels[slots[:, :, None], self.channels])
        return (absent.sum(axis=0) <= 1).any(axis=1)

    def unrest(self, slots: Ints, reach: tuple[int, ...]) -> Floats:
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
        variances = np.reshape(
            [m.variance_over(after - before) for m in self._models], (len(self._models), len(after))
        )
        moves = np.abs(self._moves(before, after))
        large = moves > [_TELLING_MOVE * model.swing for model in self._models]
        return np.where(large, moves / np.sqrt(variances.T), 0).max(axis=1, initial=0)

    def confirm(self, slots: Ints, t: Floats, reach: tuple[int, ...]) -> Bools:
        """Whether a witness jumped too. Small jumps often coincide, so a large t asks more."""
        return self.unrest(slots, reach) > np.sqrt(CONFIRMING_T * np.maximum(t, CONFIRMING_T))

    def explain(self, before: Ints, after: Ints) -> tuple[Floats, Floats]:
        """The channel's expected move between each pair of slots, and the variance about it."""
        alone = self._model.variance_over(after - before)
        if not len(self.channels) or not len(before):
            return np.zeros(len(before)), alone
        others = self._moves(before, after)
        place = np.interp(np.log(np.maximum(after - before, 1)), np.log(LAGS), np.arange(len(LAGS)))
        lower = np.minimum(place.astype(int), len(LAGS) - 2)
        share = (place - lower)[:, None, None]
        scatter = self._scatter[lower] * (1 - share) + self._scatter[lower + 1] * share
        scatter *= np.maximum((after - before) / LAGS[-1], 1)[:, None, None]
        changes = np.c_[np.zeros(len(before)), others]
        unexplained, variance = _given(scatter, changes, ~np.isnan(others))
        return -unexplained, variance
