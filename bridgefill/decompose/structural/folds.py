"""Smooth a long record many times faster, as stretches that share one filter.

The filter's covariances depend only on the time of day and on which cells are missing. Stretches
that begin at the same hour and lack the same cells need them worked out once. Where their gaps
differ, a random draw from the model stands in for the readings.
"""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from bridgefill.decompose.structural import kalman
from bridgefill.decompose.structural.model import Model
from bridgefill.record import Bools, Floats, Series

# A slot costs as the square of the channels, so few channels can afford long folds.
_FOLD_COST = 90_000


class Fold(NamedTuple):
    slots: slice
    mean: Floats
    pulls: Floats
    surprise: Floats


def fold_slots(model: Model, series: Series) -> list[slice]:
    """Stretches of one length that cover the series, and overlap by less than a day."""
    day = series.day if len(model.swing) else 1
    count = max(1, int(len(series) // max(_FOLD_COST / model.channels**2, day)))
    starts = np.round(np.arange(count) * len(series) / count // day * day).astype(int)
    return [slice(start, start + len(series) - starts[-1]) for start in starts]


class Folds:
    """Yields each fold smoothed, with the same cells `hidden` in each."""

    def __init__(
        self, model: Model, series: Series, completed: Floats, hidden: Bools | bool = False
    ) -> None:
        self.model, self.slots = model, fold_slots(model, series)
        self.missing = hidden | np.all([np.isnan(series.values[s]) for s in self.slots], axis=0)
        self.cycle = model.cycle(series.clock)
        self.anomalies = completed - self.cycle
        self.inputs = model.inputs(np.where(self.missing, np.nan, 0), series.clock[self.slots[0]])
        self.past = kalman.run_filter(model.system, self.inputs, *model.start())

    def __iter__(self) -> Iterator[Fold]:
        system = self.model.system
        for slots in self.slots:
            readings = np.where(self.missing, np.nan, self.anomalies[slots])
            inputs = self.inputs._replace(readings=np.ascontiguousarray(readings))
            state, pull = np.zeros((2, len(system.keep)))
            kalman.filter_means(system, inputs, state, self.past)
            mean, pulls = kalman.smooth_means(system, inputs, self.past, pull)
            yield Fold(slots, mean + self.cycle[slots], pulls, self.past.surprise(readings))

    def pull_covariances(self) -> Floats:
        """Summed over one fold's slots, for each watch."""
        system = self.model.system
        size = len(system.keep)
        tally = np.zeros((len(system.shocks), *[size + self.model.channels] * 2))
        kalman.smooth_variances(system, self.inputs, self.past, np.zeros((size, size)), tally)
        return tally
