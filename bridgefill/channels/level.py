"""The usual kind of channel, and the interface that the other kinds override."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from typing import ClassVar, Self

import numpy as np

from bridgefill.description import Kind
from bridgefill.record import Bools, Declared, Floats, Gaps, Ints, nearest_readings, runs

# A floor or ceiling holds this share of the readings. Less would take the peak of a coarsely
# rounded channel for one; more would miss a hygrometer that saturates on a few nights.
_SHARE_AT_A_BOUND = 0.02
# It is met on separate occasions, unlike a single peak or a sensor that stuck there once.
_VISITS_TO_A_BOUND = 3
# The part of its width that an interval keeps when a bound would swallow it whole.
_SLIVER = 0.05


@dataclass(frozen=True)
class Channel:
    """One column of a series, without the readings that lie outside its declared range."""

    signal: Floats
    clock: Floats
    declared: Declared

    @cached_property
    def slots(self) -> Ints:
        return np.flatnonzero(~np.isnan(self.signal))

    @cached_property
    def readings(self) -> Floats:
        return self.signal[self.slots]

    @cached_property
    def times(self) -> Floats:
        return self.clock[self.slots]

    @cached_property
    def changes(self) -> Floats:
        return np.diff(self.readings)


@dataclass(frozen=True)
class ChannelGaps:
    """Gaps of one channel, with what a fill may know of their edges."""

    channel: Channel
    gaps: Gaps
    """All numbered as channel 0."""
    forward: bool

    @cached_property
    def edge_slots(self) -> tuple[Ints, Ints]:
        """The readings before and after each gap; -1 or the channel's length if there is none."""
        before, after = nearest_readings(self.channel.signal[:, None], self.gaps)
        return before, np.full_like(after, len(self.channel.signal)) if self.forward else after

    def at_edges(self, per_slot: Floats) -> tuple[Floats, Floats]:
        """A quantity before and after each gap; NaN where there is no such reading."""
        padded = np.r_[per_slot, np.nan]
        return padded[self.edge_slots[0]], padded[self.edge_slots[1]]


@dataclass(frozen=True)
class Level:
    """A quantity that moves freely, perhaps between a floor and a ceiling."""

    name: ClassVar[Kind] = "level"
    low: float = -np.inf
    high: float = np.inf

    @classmethod
    def describes(cls, channel: Channel) -> bool:
        """Whether the readings behave like this kind."""
        return True

    @classmethod
    def fit(cls, channel: Channel) -> Self:
        readings = channel.readings
        return cls(0.0 if _stops_at_zero(readings) else _floor(readings), -_floor(-readings))

    def encode(self, channel: Channel) -> Floats:
        """What the methods see. No value depends on a later reading."""
        return channel.signal

    def decode(self, asked: ChannelGaps, courses: Floats) -> Floats:
        """Turn the methods' (n, cells) courses of the gaps into ones that the sensor could read."""
        return np.clip(courses, *self._bounds(asked))

    def interval(self, asked: ChannelGaps, value: Floats, lower: Floats, upper: Floats) -> Floats:
        """The same for a fill and the ends of its interval: (3, cells)."""
        low, high = self._bounds(asked)
        sliver = _SLIVER * (upper - lower)
        ends = np.minimum(lower, high - sliver), np.maximum(upper, low + sliver)
        return np.clip([value, *ends], low, high)

    def left(self, asked: ChannelGaps) -> dict[str, Bools]:
        """The gaps that must not be filled, by the reason."""
        return {}

    def _bounds(self, asked: ChannelGaps) -> tuple[Floats, Floats]:
        """For each cell. A learnt bound that the readings have since passed is none."""
        signal, gaps, declared = asked.channel.signal, asked.gaps, asked.channel.declared

        def holds(passed: Bools) -> Bools:
            since = (passed.argmax() if asked.forward else 0) if passed.any() else np.inf
            return (gaps.start < since)[gaps.owner]

        low = np.where(holds(signal < self.low), self.low, -np.inf)
        high = np.where(holds(signal > self.high), self.high, np.inf)
        return np.clip(low, declared.low, declared.high), np.clip(high, declared.low, declared.high)


def _often(near: Bools, share: float) -> bool:
    return near.mean() > share and len(runs(near)[0]) >= _VISITS_TO_A_BOUND


def _stops_at_zero(readings: Floats) -> bool:
    """A speed or an intensity keeps coming near zero without passing it, yet may seldom read 0."""
    if not len(readings) or readings.min() < 0:
        return False
    return _often(readings <= 0.03 * np.quantile(readings, 0.9), _SHARE_AT_A_BOUND / 2)


def _floor(readings: Floats) -> float:
    """A value that the readings keep running into from above, or minus infinity."""
    lowest = readings.min(initial=np.inf)
    at_lowest = readings == lowest
    if at_lowest.sum() <= 4 or not _often(at_lowest, _SHARE_AT_A_BOUND):
        return -np.inf
    # Readings pile up against a bound, whereas a coarse channel has as many one notch higher.
    piled = at_lowest.sum() > 2 * np.sum(readings == readings[~at_lowest].min())
    return float(lowest) if piled else -np.inf
