"""The values that a channel can read: its converter's steps, and its logger's decimals."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from bridgefill.record import Declared, Floats, Gaps, Series

# A draw shows no more digits than this of the usual change from one reading to the next.
_DIGITS_OF_A_CHANGE = 5
_FEWEST_READINGS = 8
# Looking forward, the resolution is found afresh before each gap, so this bounds the time.
_LATEST_SLOTS = 3000


class Resolution(NamedTuple):
    levels: Floats
    """The values that were read, if they recur as a stepped channel's do; else none."""
    decimals: int

    @classmethod
    def of(cls, signal: Floats) -> Resolution:
        readings = signal[~np.isnan(signal)]
        levels = np.unique(readings)
        changes = np.abs(np.diff(readings))
        usual = np.median(changes[changes > 0]) if changes.any() else np.abs(levels).sum() or 1
        most = max(0, _DIGITS_OF_A_CHANGE - int(np.ceil(np.log10(usual))))
        if len(readings) < _FEWEST_READINGS:
            return cls(levels[:0], most)
        slack = 1e-4 * np.diff(levels).min(initial=usual)
        enough = (n for n in range(most) if np.abs(levels.round(n) - levels).max() <= slack)
        return cls(levels if 2 * len(levels) <= len(readings) else levels[:0], next(enough, most))

    def apply(self, values: Floats) -> Floats:
        """The nearest level, or a whole step between or beyond the levels. They need not be
        evenly spaced: steps of 0.0625 are written 0.06, 0.13, 0.19, and a thermistor's vary."""
        if len(self.levels) == 1:
            return np.full_like(values, self.levels[0])
        if len(self.levels):
            step = np.quantile(np.diff(self.levels), 0.5, method="lower")
            beyond = step * np.ceil(np.nan_to_num(np.abs(values - self.levels[0])).max() / step + 1)
            levels = np.r_[self.levels[0] - beyond, self.levels, self.levels[-1] + beyond]
            counts = np.r_[0, np.cumsum(np.maximum(np.round(np.diff(levels) / step), 1))]
            values = np.interp(np.interp(values, levels, counts).round(), counts, levels)
        return values.round(self.decimals) + 0.0


def at_resolution(series: Series, gaps: Gaps, courses: Floats, forward: bool) -> Floats:
    """(draws, cells) `courses` as each channel would have read them."""
    rounded = np.empty(courses.shape)
    known = gaps.start if forward else np.full(len(gaps), len(series))
    for channel, stop in set(zip(gaps.channel.tolist(), known.tolist())):
        own = ((gaps.channel == channel) & (known == stop))[gaps.owner]
        first = max(0, stop - _LATEST_SLOTS) if forward else 0
        resolution = Resolution.of(series.values[first:stop, channel])
        _, low, high, _ = series.declared.get(channel, Declared())
        rounded[:, own] = np.clip(resolution.apply(courses[:, own]), low, high)
    return rounded
