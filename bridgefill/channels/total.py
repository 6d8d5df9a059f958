"""Running totals, such as a rain gauge's or an axle counter's: they never fall, unless reset."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Self

import numpy as np

from bridgefill.channels.level import Channel, ChannelGaps, Level
from bridgefill.record import DAY, Bools, Floats, Ints

RESET = "the channel is a running total, and it was or may have been reset in the gap"

_HOUR = 3600
# A total that is reset, or rises by fits and starts, shows itself within a few rises. A steady one
# needs more, and a smooth one very many, or a massive pier that warms for days would pass for it.
_FEWEST_RISES = 6
_FEWEST_STEADY_RISES = 100
_FEWEST_SMOOTH_RISES = 600
# A rise this many times faster than nine in ten is a fault. Less would disown cloudbursts.
_TOO_STEEP = 10
# A total that stands still this often rises in bursts, at moments that no method can place.
_BURSTY = 0.7
# A gap is left if an unseen reset is this likely in it.
_RESET_RISK = 0.1


@dataclass(frozen=True)
class Total(Level):
    name = "total"
    steepest: float = np.inf
    """The fastest believable rise, per second."""
    mean_rate: float = 0.0
    resolution: float = 0.0
    bursty: bool = False
    resets: Floats = field(default_factory=lambda: np.zeros(24))
    """How many resets a day sees, on average, in each of its hours."""

    @classmethod
    def describes(cls, channel: Channel) -> bool:
        """It keeps rising, and its few falls go back to the start."""
        readings, change = channel.readings, channel.changes
        rises, falls = np.sum(change > 0), change < 0
        # Rain itself also falls back to zero, but after every few wet readings.
        if rises < max(_FEWEST_RISES, 2 * falls.sum()) or falls.sum() > 0.2 * np.sum(readings > 0):
            return False
        restarts = _restarts(channel, _steepest(channel))
        # A reset in the middle of a burst need not fall far.
        excused = _glitches(channel) + restarts.sum() // 4
        if np.quantile(readings, 0.01) < 0 or np.sum(falls & ~restarts) > excused:
            return False
        enough = _FEWEST_SMOOTH_RISES if _smooth(change) else _FEWEST_STEADY_RISES
        return bool(rises >= enough or restarts.any() or _fitful(channel))

    @classmethod
    def fit(cls, channel: Channel) -> Self:
        change = channel.changes
        if not np.any(change > 0):
            return cls()
        steepest = _steepest(channel)
        hours = (channel.times[1:][_restarts(channel, steepest)] % DAY // _HOUR).astype(int)
        return cls(
            steepest=steepest,
            mean_rate=float(_gains(channel, steepest).sum() / np.ptp(channel.times)),
            resolution=float(change[change > 0].min()),
            bursty=bool(np.mean(change == 0) > _BURSTY),
            resets=np.bincount(hours, minlength=24) / max(np.ptp(channel.times) / DAY, 1),
        )

    def encode(self, channel: Channel) -> Floats:
        """How far the count since the first reading is ahead of its mean rate. The total itself
        would soon outgrow all that a bundle was trained on, and mislead its neighbours' fills."""
        ahead = _gains(channel, self.steepest) - self.mean_rate * np.diff(channel.times)
        encoded = np.full(len(channel.signal), np.nan)
        encoded[channel.slots] = np.r_[0, np.cumsum(ahead)][: len(channel.slots)]
        return encoded

    def decode(self, asked: ChannelGaps, courses: Floats) -> Floats:
        """Sorting a course is a way to make it rise that never takes it further from a rising
        truth (Chernozhukov, Fernández-Val and Galichon 2009)."""
        channel, owner = asked.channel, asked.gaps.owner
        trend = self.mean_rate * (channel.clock - channel.clock[0])
        before, after = asked.at_edges(channel.signal - self.encode(channel) - trend)
        offset = np.where(np.isnan(before), after, before)[owner] + trend[asked.gaps.cells[0]]
        courses = np.clip(courses + offset, *self._bounds(asked))
        return np.array([course[np.lexsort((course, owner))] for course in courses])

    def interval(self, asked: ChannelGaps, value: Floats, lower: Floats, upper: Floats) -> Floats:
        value, lower, upper = self.decode(asked, np.array([value, lower, upper]))
        low, high = self._bounds(asked)
        if self.bursty:
            enclosed = ~np.isnan(np.add(*asked.at_edges(asked.channel.signal)))
            lower, upper = np.where(enclosed[asked.gaps.owner], [low, high], [lower, upper])
        # Even a total that stood still may have gained less than it can show.
        notch = self.resolution / 2
        lower = np.maximum(np.minimum(lower, high - notch), low)
        upper = np.minimum(np.maximum(upper, low + notch), asked.channel.declared.high)
        return np.array([value, lower, upper])

    def left(self, asked: ChannelGaps) -> dict[str, Bools]:
        channel, gaps = asked.channel, asked.gaps
        before, after = asked.at_edges(channel.signal)
        began, ended = asked.at_edges(channel.clock)
        most = self.steepest * (ended - began)
        broken = (after < before) | (after - before > most)
        # A sensor that dropped to zero as it died comes back where it was before the drop.
        dropped_from, _ = asked.at_edges(_previous_value(channel))
        broken |= (before < dropped_from) & (after >= dropped_from)
        # Only a later reading could tell whether a leap just before the gap was real.
        leapt = np.zeros(len(channel.signal))
        leapt[channel.slots[1:]] = channel.changes > self.steepest * np.diff(channel.times)
        broken |= (asked.at_edges(leapt)[0] > 0) & np.isnan(after)
        for rezero in channel.declared.rezeros:
            broken |= (began < rezero) & (rezero <= np.fmax(ended, channel.clock[gaps.stop - 1]))
        # A reset leaves no trace if the total had time to regain its height.
        first = channel.clock[gaps.start] // _HOUR
        last = np.where(np.isnan(ended), channel.clock[gaps.stop - 1], ended) // _HOUR
        expected = self._resets_before(last.astype(int) + 1) - self._resets_before(
            first.astype(int)
        )
        return {RESET: broken | ((expected > _RESET_RISK) & ~(after > most))}

    def _resets_before(self, hour: Ints) -> Floats:
        return hour // 24 * self.resets.sum() + np.r_[0, np.cumsum(self.resets)][hour % 24]

    def _bounds(self, asked: ChannelGaps) -> tuple[Floats, Floats]:
        before, after = asked.at_edges(asked.channel.signal)
        _, low, high, _ = asked.channel.declared
        return np.fmax(before, low)[asked.gaps.owner], np.fmin(after, high)[asked.gaps.owner]


def _steepest(channel: Channel) -> float:
    rates = channel.changes / np.diff(channel.times)
    return _TOO_STEEP * float(np.quantile(rates[rates > 0], 0.9))


def _restarts(channel: Channel, steepest: float) -> Bools:
    """Which changes are falls to what could have been counted from zero since the last reading.
    Between neighbouring readings, a reset also loses most of the total."""
    before, after, elapsed = channel.readings[:-1], channel.readings[1:], np.diff(channel.times)
    across_a_gap = np.diff(channel.slots) > np.minimum.accumulate(np.diff(channel.slots))
    return (after < np.where(across_a_gap, before, before / 2)) & (after <= steepest * elapsed)


def _gains(channel: Channel, steepest: float) -> Floats:
    """What was counted from each reading to the next. Other falls, and leaps, count nothing."""
    gains = np.where(_restarts(channel, steepest), channel.readings[1:], channel.changes)
    return np.where((gains >= 0) & (gains <= steepest * np.diff(channel.times)), gains, 0)


def _smooth(change: Floats) -> bool:
    """Whether each rise is like the last, but for rounding."""
    rises = change[change > 0]
    notch = np.diff(np.unique(np.r_[0, rises / rises.max()].round(6))).min() * rises.max()
    return bool(np.median(np.abs(np.diff(rises))) < max(1.5 * notch, 0.03 * np.median(rises)))


def _fitful(channel: Channel) -> bool:
    """Whether the rises come in clusters, or the gain differs much from one few to the next."""
    waits = np.diff(np.flatnonzero(channel.changes > 0))
    stretches = max(len(waits) // 4, 4)
    marks = np.linspace(channel.times[0], channel.times[-1], stretches + 1)
    gains = np.diff(np.interp(marks, channel.times, channel.readings))
    clustered = np.median(waits) <= 2 and waits.mean() > 4 * np.median(waits)
    return bool(clustered or np.abs(np.diff(gains)).sum() > 0.7 * gains.sum())


def _glitches(channel: Channel) -> int:
    """How many falls are owed to single wrong readings, up or down, that dwarf the usual rise.
    The noise of a creeping level is no larger than its rises."""
    readings, change = channel.readings, channel.changes
    large = np.abs(change) > _TOO_STEEP * np.quantile(change[change > 0], 0.9)
    stray = large[:-1] & large[1:] & (change[:-1] * change[1:] < 0)
    return int(np.sum(stray & (readings[2:] >= readings[:-2])))


def _previous_value(channel: Channel) -> Floats:
    """For each reading, the one before the channel last changed."""
    changed = np.r_[False, channel.changes != 0]
    last_change = np.maximum.accumulate(np.where(changed, np.arange(len(changed)), 0))
    previous = np.full(len(channel.signal), np.nan)
    previous[channel.slots] = np.r_[np.nan, channel.readings][last_change[: len(channel.slots)]]
    return previous
