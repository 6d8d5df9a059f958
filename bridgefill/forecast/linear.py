"""A straight line across a gap: each side holds its last reading, weighted by nearness."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from bridgefill.forecast.base import Task
from bridgefill.forecast.sided import Side, SidedPredictor
from bridgefill.parts import Part
from bridgefill.record import Floats, Ints
from bridgefill.regroup.splitter import Splitter

_VERSION = 1
_LAGS = 2 ** np.arange(20)
_SAMPLED_SLOTS = 50_000


@dataclass(frozen=True)
class Linear(SidedPredictor):
    splitter: Splitter
    lags: Ints
    variogram: Floats
    """(channels, lags): the mean squared change."""

    join_by_distance = True

    def extrapolate(self, side: Side, origins: Ints, steps: int) -> tuple[Floats, Floats]:
        variance = np.interp(np.arange(1, steps + 1), self.lags, self.variogram[side.channel])
        return np.repeat(self.splitter.beside(side.signal, origins, 1), steps, axis=2), variance

    def store(self) -> Part:
        arrays = {"lags": self.lags, "variogram": self.variogram}
        return Part("linear", _VERSION, {"splitter": self.splitter.describe()}, arrays)


def fit(task: Task) -> Linear:
    values = task.series.values
    variogram, stride = np.zeros((values.shape[1], len(_LAGS))), 1 + len(values) // _SAMPLED_SLOTS
    for channel in task.targets:
        signal, squares = values[:, channel].copy(), variogram[channel]
        for index, lag in enumerate(_LAGS[len(values) > _LAGS]):
            change = signal[lag::stride] - signal[:-lag:stride]
            change = change[~np.isnan(change)]
            squares[index] = change @ change / max(len(change), 1)
        # Where no two readings are so far apart, the variance is a random walk's.
        if not squares.any() and len(read := np.flatnonzero(~np.isnan(signal))) > 1:
            squares[:] = np.mean(np.diff(signal[read]) ** 2 / np.diff(read)) * _LAGS
        first = np.argmax(squares > 0)
        squares[:first] = squares[first] * _LAGS[:first] / _LAGS[first]
    return Linear(task.splitter, _LAGS, np.maximum.accumulate(variogram, axis=1))


def restore(part: Part, device: str) -> Linear:
    return Linear(Splitter.restore(part.require(_VERSION).settings["splitter"]), **part.arrays)
