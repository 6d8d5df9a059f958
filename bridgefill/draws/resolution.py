"""The values that a channel can read: its converter's steps, and its logger's decimals."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from bridgefill.record import Floats

# A draw shows no more digits than this of the usual change from one reading to the next.
_DIGITS_OF_A_CHANGE = 5
_FEWEST_READINGS = 8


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
        """Whole steps from the nearest level. The levels themselves need not be evenly spaced:
        steps of 0.0625 are written 0.06, 0.13, 0.19, and a thermistor's grow along its range."""
        if len(self.levels):
            steps = np.diff(self.levels)
            nearest = self.levels[(self.levels[:-1] + steps / 2).searchsorted(values)]
            beyond = values - nearest
            step = np.quantile(steps, 0.5, method="lower") if len(steps) else 0
            values = nearest + step * np.round(beyond / (step or 1))
        return values.round(self.decimals)
