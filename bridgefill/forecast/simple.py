"""Straight lines, with or without the recent daily profile."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from bridgefill.forecast.sided import Side, SidedForecaster
from bridgefill.record import Floats, Ints, Series

_LAGS = 2 ** np.arange(20)
_PROFILE_DAYS = 5
_SLOTS_PER_DAY = range(3, 3000)


class Linear(SidedForecaster):
    """Holds the last reading. Joined by distance, the two sides make a straight line."""

    join_by_distance = True

    def fit(self, series: Series, targets: Sequence[int]) -> None:
        variogram = np.zeros((series.values.shape[1], len(_LAGS)))
        stride = 1 + len(series) // 50_000
        for channel in targets:
            signal = series.values[:, channel]
            for index, lag in enumerate(_LAGS[len(series) > _LAGS]):
                change = signal[lag::stride] - signal[:-lag:stride]
                change = change[~np.isnan(change)]
                variogram[channel, index] = change @ change / max(len(change), 1)
        self.state = {"variogram": np.maximum.accumulate(variogram, axis=1)}

    def forecast(self, side: Side, origins: Ints, steps: int) -> tuple[Floats, Floats]:
        variance = np.interp(np.arange(1, steps + 1), _LAGS, self.state["variogram"][side.channel])
        return self._path(side, origins, steps), variance

    def _path(self, side: Side, origins: Ints, steps: int) -> Floats:
        return np.repeat(self.split.beside(side.signal, origins, 1), steps, axis=2)


class Seasonal(Linear):
    """Follows the mean daily profile of the nearest days, from the last reading."""

    def _path(self, side: Side, origins: Ints, steps: int) -> Floats:
        day = round(side.series.day)
        if day not in _SLOTS_PER_DAY:
            return super()._path(side, origins, steps)
        history = self.split.beside(side.signal, origins, _PROFILE_DAYS * day + 1)
        changes = np.diff(history).reshape(*history.shape[:2], _PROFILE_DAYS, day)
        whole_days = origins[:, None] >= day * np.arange(_PROFILE_DAYS, 0, -1)
        share = whole_days / np.maximum(whole_days.sum(axis=1, keepdims=True), 1)
        profile = np.einsum("okds,od->oks", changes, share)
        profile = np.cumsum(profile - profile.mean(axis=2, keepdims=True), axis=2)
        return history[..., -1:] + profile[..., np.arange(steps) % day]
