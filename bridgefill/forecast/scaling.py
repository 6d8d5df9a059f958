"""Put channels on one scale, so that no method depends on their units."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from bridgefill.record import Floats, Series

FEWEST_READINGS = 8


class Scaling(NamedTuple):
    centre: Floats
    scale: Floats

    @classmethod
    def measure(cls, values: Floats) -> tuple[Scaling, list[int]]:
        """Also the channels that can be modelled: those with enough readings, that vary."""
        centre, scale, usable = np.zeros(values.shape[1]), np.ones(values.shape[1]), []
        for channel, signal in enumerate(values.T):
            readings = signal[~np.isnan(signal)]
            if len(readings) >= FEWEST_READINGS and np.ptp(readings):
                centre[channel], scale[channel] = readings.mean(), readings.std()
                usable.append(channel)
        return cls(centre, scale), usable

    def standardise(self, series: Series, channels: Sequence[int]) -> Series:
        """Those channels alone, with zero mean and unit variance."""
        chosen = list(channels)
        values = (series.values[:, chosen] - self.centre[chosen]) / self.scale[chosen]
        return replace(series, values=values, declared={})
