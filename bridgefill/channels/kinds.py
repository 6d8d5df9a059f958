"""The kind of each channel: what the methods see of it, and what a fill of it may be."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import asdict, dataclass, replace
from typing import Any

import numpy as np

from bridgefill.channels.amount import MAYBE_WET, Amount
from bridgefill.channels.angle import Angle
from bridgefill.channels.level import Channel, ChannelGaps, Level
from bridgefill.channels.state import State
from bridgefill.channels.total import Total
from bridgefill.description import Kind
from bridgefill.record import Array, Bools, Declared, Floats, Gaps, Series

# A bundle stores a kind as its place in this list, so new kinds go at the end.
_STORED: tuple[type[Level], ...] = (Level, Angle, Total, Amount, State)
_BY_NAME = {kind.name: kind for kind in _STORED}
# The first that describes a channel is its kind.
_TRIED = (State, Total, Amount, Angle)
_FEWEST_READINGS = 12


def _channel(series: Series, column: int) -> Channel:
    signal, declared = series.values[:, column], series.declared.get(column, Declared())
    outside = (signal < declared.low) | (signal > declared.high)
    return Channel(np.where(outside, np.nan, signal), series.clock, declared)


def _recognise(channel: Channel) -> Level:
    if channel.declared.kind:
        return _BY_NAME[channel.declared.kind].fit(channel)
    tried = _TRIED if len(channel.readings) >= _FEWEST_READINGS else ()
    return next((kind for kind in tried if kind.describes(channel)), Level).fit(channel)


@dataclass(frozen=True)
class Kinds:
    """Every method takes the series as it was read, not as `encode` returns it."""

    channels: tuple[Level, ...]

    @classmethod
    def recognise(cls, series: Series) -> Kinds:
        """From the user's word, or else from how each channel behaves."""
        return cls(tuple(_recognise(_channel(series, c)) for c in range(series.values.shape[1])))

    @property
    def names(self) -> list[Kind]:
        return [kind.name for kind in self.channels]

    def arrays(self) -> dict[str, Array]:
        arrays = {
            "kinds": np.array([_STORED.index(type(kind)) for kind in self.channels], np.int64),
            "bounds": np.array([(kind.low, kind.high) for kind in self.channels], float),
        }
        for column, kind in enumerate(self.channels):
            traits = {name: v for name, v in asdict(kind).items() if name not in ("low", "high")}
            arrays |= {
                f"{name}_{column}": np.array(v, float, ndmin=1) for name, v in traits.items()
            }
        return arrays

    @classmethod
    def restore(cls, arrays: Mapping[str, Array]) -> Kinds:
        """`bounds` is (channels, 2). Without `kinds`, every channel is a level."""
        numbers = arrays.get("kinds", np.zeros(len(arrays["bounds"])))
        channels = []
        for column, (number, bounds) in enumerate(zip(numbers, arrays["bounds"].tolist())):
            traits: dict[str, Any] = {
                key.removesuffix(f"_{column}"): array if len(array) > 1 else array.item()
                for key, array in arrays.items()
                if key.endswith(f"_{column}")
            }
            channels.append(_STORED[int(number)](*bounds, **traits))
        return cls(tuple(channels))

    def _kind(self, series: Series, column: int) -> Level:
        """A config given with a bundle wins over the kind that the bundle learnt."""
        declared, learnt = series.declared.get(column, Declared()).kind, self.channels[column]
        return learnt if declared in (None, learnt.name) else _recognise(_channel(series, column))

    def encode(self, series: Series) -> Series:
        """What the screen and the methods see: angles unwrapped, and totals less trend and resets.
        Its `declared` names the kind of each channel that is no level."""
        kinds = {c: self._kind(series, c) for c in range(len(self.channels))}
        special = {c: kind for c, kind in kinds.items() if type(kind) is not Level}
        if not special:
            return series
        values, declared = series.values.copy(), dict(series.declared)
        for column, kind in special.items():
            channel = _channel(series, column)
            declared[column] = channel.declared._replace(kind=kind.name)
            if isinstance(kind, Angle | Total):  # no longer on the scale of the declared range
                values[:, column] = kind.encode(channel)
                declared[column] = declared[column]._replace(low=-np.inf, high=np.inf)
        return replace(series, values=values, declared=declared)

    def _by_channel(
        self, series: Series, gaps: Gaps, forward: bool
    ) -> Iterator[tuple[Bools, Level, ChannelGaps]]:
        for column in np.unique(gaps.channel).tolist():
            own = gaps.channel == column
            alone = replace(gaps[own], channel=np.zeros(own.sum(), np.int64))
            yield (
                own,
                self._kind(series, column),
                ChannelGaps(_channel(series, column), alone, forward),
            )

    def decode(self, series: Series, gaps: Gaps, courses: Floats, forward: bool) -> Floats:
        """Turn (n, cells) courses of the encoded gaps into ones that the sensors could read."""
        decoded = np.empty(courses.shape)
        for own, kind, asked in self._by_channel(series, gaps, forward):
            decoded[:, own[gaps.owner]] = kind.decode(asked, courses[:, own[gaps.owner]])
        return decoded

    def interval(
        self, series: Series, gaps: Gaps, value: Floats, lower: Floats, upper: Floats, forward: bool
    ) -> Floats:
        """Decode a fill with its interval, which keeps some width: (3, cells)."""
        decoded = np.array([value, lower, upper])
        for own, kind, asked in self._by_channel(series, gaps, forward):
            decoded[:, own[gaps.owner]] = kind.interval(asked, *decoded[:, own[gaps.owner]])
        return decoded

    def left(self, series: Series, gaps: Gaps, forward: bool) -> dict[str, Bools]:
        """The gaps that their channel's kind forbids to fill, by the reason."""
        reasons: dict[str, Bools] = {}
        for own, kind, asked in self._by_channel(series, gaps, forward):
            for reason, which in kind.left(asked).items():
                reasons.setdefault(reason, np.zeros(len(gaps), bool))[own] = which
        if MAYBE_WET in reasons and not forward:
            kinds = [self._kind(series, c) for c in range(len(self.channels))]
            gauges = [c for c, k in enumerate(kinds) if isinstance(k, Amount) and k.in_bursts]
            # Another gauge may have seen the shower that this one missed.
            wet_so_far = np.r_[0, np.cumsum((series.values[:, gauges] > 0).any(axis=1))]
            seen = wet_so_far[gaps.stop] > wet_so_far[gaps.start]
            reasons[MAYBE_WET] |= seen & np.isin(gaps.channel, gauges)
        return reasons
