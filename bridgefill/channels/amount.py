"""Amounts per interval that are mostly nothing and come in bursts, such as rain.

A burst leaves no trace outside a gap, so only gaps that were very probably dry are filled.
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import Self

import numpy as np

from bridgefill.channels.level import Channel, ChannelGaps, Level
from bridgefill.record import DAY, Bools, Floats

MAYBE_WET = (
    "the channel comes in bursts, like rain, and one may lie in the gap; "
    'kind = "level" in the config overrides'
)

# Daily rain in a wet climate is dry this often. Less would take in wind speeds with their calms.
_DRY_SHARE = 0.35
# A burst changes by this share of its size from one reading to the next; snow depth does not.
# The oftener it is wet, the more is asked, since a wind with many calms comes near this too.
_ROUGHNESS = 0.25
# A gap is filled as dry if no more than this share of stretches like it saw a burst.
_BURST_RISK = 0.1


@dataclass(frozen=True)
class Amount(Level):
    name = "amount"
    longest_dry: float = np.inf
    """Seconds after a dry reading for which it very probably stays dry. Infinite for an amount
    that is seldom nothing, such as traffic: that is filled like a level with a floor."""

    @property
    def in_bursts(self) -> bool:
        return bool(np.isfinite(self.longest_dry))

    @classmethod
    def describes(cls, channel: Channel) -> bool:
        readings = channel.readings
        wet = readings > 0
        if np.mean(readings == 0) < _DRY_SHARE or not wet.any() or np.mean(readings < 0) > 0.005:
            return False
        sizes = np.unique(readings[wet])
        # Small bursts are common, whereas a sensor that drops out to zero reads far from it.
        graded = sizes[0] <= max(
            np.median(readings[wet]) / 2, 1.5 * np.diff(sizes).min(initial=np.inf)
        )
        rough = np.abs(channel.changes).sum() > max(_ROUGHNESS, wet.mean()) * readings[wet].sum()
        return bool(graded and rough and not _follows_the_clock(wet, channel.times))

    @classmethod
    def fit(cls, channel: Channel) -> Self:
        dry, times = channel.readings == 0, channel.times
        if not dry.any() or dry.mean() < _DRY_SHARE or _follows_the_clock(~dry, times):
            return cls(0.0)
        bursts = np.r_[times[~dry], times[-1] + np.ptp(times)]
        waits = bursts[bursts.searchsorted(times[dry])] - times[dry]
        return cls(0.0, longest_dry=float(np.quantile(waits, _BURST_RISK)))

    def decode(self, asked: ChannelGaps, courses: Floats) -> Floats:
        return super().decode(asked, 0 * courses if self.in_bursts else courses)

    def interval(self, asked: ChannelGaps, value: Floats, lower: Floats, upper: Floats) -> Floats:
        shift = value if self.in_bursts else 0
        return super().interval(asked, value - shift, lower - shift, upper - shift)

    def left(self, asked: ChannelGaps) -> dict[str, Bools]:
        if not self.in_bursts:
            return {}
        before, after = asked.at_edges(asked.channel.signal)
        began, _ = asked.at_edges(asked.channel.clock)
        brief = asked.channel.clock[asked.gaps.stop - 1] - began < self.longest_dry
        return {MAYBE_WET: ~(brief & (before == 0)) | (after > 0)}


def _follows_the_clock(wet: Bools, times: Floats) -> bool:
    """Whether the hour of the day explains most of when there is any, as it does for sunshine."""
    if np.ptp(times) < 3 * DAY:
        return False
    hour = (times % DAY // 3600).astype(int)
    share = np.bincount(hour, wet) / np.maximum(np.bincount(hour), 1)
    return bool(share[hour].var() > wet.var() / 2)
