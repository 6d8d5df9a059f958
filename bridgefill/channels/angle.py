"""Directions, such as a wind vane's: `low` and `high` are the same point of a circle."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Self

import numpy as np

from bridgefill.channels.level import Channel, ChannelGaps, Level
from bridgefill.record import Bools, Floats

OFF_THE_CIRCLE = "the channel is an angle, but the readings beside the gap lie off its circle"

_CIRCLES = ((0, 2 * np.pi), (-np.pi, np.pi), (0.0, 360.0), (-180.0, 180.0))
# Rounding writes 2 pi as 6.3, and a vane's calibration may overshoot north a little.
_OVERSHOOT = 0.005
# Error codes and spikes may lie off the circle.
_STRAYS = 0.01
_COMPASS_POINT = 1 / 16
# The very end of the scale, as a share of a turn.
_BRIM = 0.04
# Weights of the latest readings in the prevailing direction. A longer memory ignores more gusts,
# but follows a real turn later.
_PREVAILING = 0.6 ** np.arange(10)


@dataclass(frozen=True)
class Angle(Level):
    name = "angle"

    @property
    def turn(self) -> float:
        return self.high - self.low

    @classmethod
    def describes(cls, channel: Channel) -> bool:
        """The readings leap from one end of a circle's scale to the other, and on the circle those
        leaps are ordinary moves."""
        circle = cls._smallest_circle(channel.readings)
        if circle is None or circle._tails_off(channel.readings):
            return False
        on = ~circle._off(channel.readings)
        place = (channel.readings[on] - circle.low) / circle.turn
        change = np.abs(np.diff(place))
        crosses, move = change > 0.5, np.minimum(change, np.abs(1 - change))
        if crosses.all() or not crosses.any():
            return False
        ordinary = np.quantile(move[~crosses], 0.9)
        elapsed = np.diff(channel.times[on])
        steps = elapsed / np.median(elapsed)
        # In a long gap, a level has the time to go from end to end the long way.
        telling = (steps < 1.5) | (ordinary * steps < 0.5)
        if not _ends_meet(place[:-1][telling], place[1:][telling], bool(on.all())):
            return False
        # A lively vane may pass north unseen, in a gap. A steady level that does so was re-zeroed.
        allowance = np.sqrt(steps) if ordinary > 0.01 else 1
        notch = min(move[~crosses & (move > 0)].min(initial=np.inf), _COMPASS_POINT)
        return bool(np.median((move / allowance)[crosses & telling]) <= 3 * max(ordinary, notch))

    @classmethod
    def fit(cls, channel: Channel) -> Self:
        """On the circle that the declared range suggests, or else the readings."""
        readings, (_, low, high, _) = channel.readings, channel.declared
        if np.isfinite(high - low):
            usual = (cls(*ends) for ends in _CIRCLES)
            # 0 to 359 means degrees, whereas 0 to 400, or 0 to 180 for an axis, is a whole turn.
            near = (c for c in usual if abs(c.low - low) + abs(c.high - high) < 0.07 * c.turn)
            return next(near, cls(low, high))
        circle = cls._smallest_circle(readings)
        # Degrees that have stayed small so far must not be taken for radians.
        if circle is None or (circle.turn < 360 and np.ptp(readings) < circle.turn / 2):
            return cls(-180.0, 180.0) if np.any(readings < -2) else cls(0.0, 360.0)
        return circle

    @classmethod
    def _smallest_circle(cls, readings: Floats) -> Self | None:
        circles = (cls(*ends) for ends in _CIRCLES if len(readings))
        return next((c for c in circles if c._off(readings).mean() <= _STRAYS), None)

    def _tails_off(self, readings: Floats) -> bool:
        """Whether the readings thin out across the ends of the scale, as those of a vibration that
        happens to fit it do. A direction is as common at the very ends as near them, and unknown
        just past them."""
        inward = 0.5 - np.abs(readings - (self.low + self.high) / 2) / self.turn
        edges = np.array([-_BRIM - _OVERSHOOT, -_OVERSHOOT, _BRIM, 4 * _BRIM])
        past, brim, near = np.histogram(inward, edges)[0]
        # Compass points may all lie further in.
        graded = len(np.unique(readings)) > 1 / _BRIM
        return bool(past > max(2, brim / 10) or (graded and brim < near / 12))

    def _off(self, values: Floats) -> Bools:
        return np.abs(values - (self.low + self.high) / 2) > (0.5 + _OVERSHOOT) * self.turn

    def encode(self, channel: Channel) -> Floats:
        """Unwrapped: each reading is moved by whole turns to lie nearest the prevailing direction.
        To follow the last reading instead would add a turn whenever a gust swung the vane round."""
        encoded = np.full(len(channel.signal), np.nan)
        on = ~self._off(channel.readings)
        if on.any():
            turns = channel.readings[on] / self.turn
            resultant = np.convolve(np.exp(2j * np.pi * turns), _PREVAILING)[: len(turns)]
            prevailing = np.unwrap(np.angle(resultant)) / (2 * np.pi)
            whole = np.round(prevailing - turns)
            encoded[channel.slots[on]] = channel.readings[on] + (whole - whole[0]) * self.turn
        return encoded

    def decode(self, asked: ChannelGaps, courses: Floats) -> Floats:
        _, low, high, _ = asked.channel.declared
        return np.clip((courses - self.low) % self.turn + self.low, low, high)

    def interval(self, asked: ChannelGaps, value: Floats, lower: Floats, upper: Floats) -> Floats:
        """An arc through the end of the scale has no lower and upper end on it, so it is given as
        the whole scale."""
        turns = np.floor((value - self.low) / self.turn)
        value, lower, upper = np.array([value, lower, upper]) - turns * self.turn
        through = (lower < self.low) | (upper > self.high)
        ends = np.where(through, self.low, lower), np.where(through, self.high, upper)
        return np.clip([value, *ends], asked.channel.declared.low, asked.channel.declared.high)

    def left(self, asked: ChannelGaps) -> dict[str, Bools]:
        before, after = asked.at_edges(asked.channel.signal)
        return {OFF_THE_CIRCLE: self._off(before) | self._off(after)}


def _ends_meet(first: Floats, second: Floats, all_on: bool) -> bool:
    """Whether the ends of the scale, 0 and 1, behave as neighbours: in these pairs of readings, one
    end is followed by the other oftener than by the middle, for their shares of the readings."""
    came, went = (np.sign(p - 0.5) * (np.abs(p - 0.5) > 1 / 3) for p in (first, second))
    middle = np.abs(second - 0.5) < 1 / 4
    across, staying = np.sum(came * went < 0), np.sum(came * went > 0)
    by_chance = sum(
        np.sum((came == end) & middle) * np.sum(went == -end) / max(middle.sum(), 1)
        for end in (-1, 1)
    )
    # Daily winds barely remember yesterday's, but they fill the scale to both brims and no further.
    brimful = all_on and min(np.mean(first < 0.03), np.mean(first > 0.97)) > 0.01
    fewest = 10 if brimful and by_chance > 10 else by_chance + 3 * np.sqrt(by_chance)
    # A vane that hovers at north crosses it every other reading. Fast vibration may do so oftener.
    return bool(fewest < across < 1.5 * staying)
