"""Put channels on one scale, and take out the year, so that no method need mind either."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from bridgefill.cycle import look_up, mean_profile
from bridgefill.record import Bools, Floats, Gaps, Series

FEWEST_READINGS = 8
_DAYS_IN_A_YEAR = 365.2425


def moments(values: Floats) -> Floats:
    """(2, channels): mean and standard deviation; NaN for too few readings, or equal ones."""
    found = np.full((2, values.shape[1]), np.nan)
    for channel, signal in enumerate(values.T):
        readings = signal[~np.isnan(signal)]
        if len(readings) >= FEWEST_READINGS and np.ptp(readings):
            found[:, channel] = readings.mean(), readings.std()
    return found


class Scaling(NamedTuple):
    """A reading is centre + scale (annual + the standardised value)."""

    centre: Floats
    scale: Floats
    annual: Floats
    """(phases, channels): the mean year. One row of zeros if the record is too short to show it."""

    @classmethod
    def measure(cls, values: Floats) -> Scaling:
        """With no annual cycle."""
        centre, scale = moments(values)
        return cls(np.nan_to_num(centre), np.where(scale > 0, scale, 1), np.zeros((1, len(scale))))

    def with_annual_cycle(self, completed: Series, read: Bools) -> tuple[Scaling, Series]:
        """From all channels, standardised and complete. Also returns those, less the cycle.

        Only the slots in which something was `read` count: the guess at a long outage is flat.
        """
        clock = completed.clock / _DAYS_IN_A_YEAR
        values = np.where(read[:, None], completed.values, np.nan)
        annual = mean_profile(values, clock, completed.day * _DAYS_IN_A_YEAR)
        rest = replace(completed, values=completed.values - look_up(annual, clock))
        return self._replace(annual=annual), rest

    def standardise(self, series: Series, channels: Sequence[int]) -> Series:
        """Those channels alone."""
        chosen = list(channels)
        values = (series.values[:, chosen] - self.centre[chosen]) / self.scale[chosen]
        if len(self.annual) > 1:
            values -= look_up(self.annual[:, chosen], series.clock / _DAYS_IN_A_YEAR)
        return replace(series, values=values, declared={})

    def in_units(self, series: Series, gaps: Gaps, parts: dict[str, Floats]) -> dict[str, Floats]:
        """Standardised components of the gaps' cells as the channels' own, with the rest added."""
        slots, channels = gaps.cells
        parts = {name: part * self.scale[channels] for name, part in parts.items()}
        parts["trend"] = parts.get("trend", 0) + self.centre[channels]
        if len(self.annual) > 1:
            annual = look_up(self.annual, series.clock[slots] / _DAYS_IN_A_YEAR, channels)
            parts["annual"] = annual * self.scale[channels]
        return parts
