"""A straight line, plus the mean daily profile of the nearest days."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from bridgefill.forecast import linear
from bridgefill.forecast.base import Task
from bridgefill.forecast.sided import Side, SidedPredictor
from bridgefill.parts import Part
from bridgefill.record import Floats, Ints
from bridgefill.regroup.splitter import Splitter

# More days average the weather out, and lag behind the season.
_PROFILE_DAYS = 5
# With fewer slots a day has no shape, and with more the history of each gap is too costly.
_SLOTS_PER_DAY = range(3, 3000)


@dataclass(frozen=True)
class Seasonal(SidedPredictor):
    line: linear.Linear
    days: int

    join_by_distance = True

    @property
    def splitter(self) -> Splitter:  # type: ignore[override]
        return self.line.splitter

    def extrapolate(self, side: Side, origins: Ints, steps: int) -> tuple[Floats, Floats]:
        level, variance = self.line.extrapolate(side, origins, steps)
        day = round(side.series.day)
        if day not in _SLOTS_PER_DAY:
            return level, variance
        history = self.splitter.beside(side.signal, origins, self.days * day + 1)
        changes = np.diff(history).reshape(*history.shape[:2], self.days, day)
        whole_days = origins[:, None] >= day * np.arange(self.days, 0, -1)
        share = whole_days / np.maximum(whole_days.sum(axis=1, keepdims=True), 1)
        profile = np.einsum("okds,od->oks", changes, share)
        profile = np.cumsum(profile - profile.mean(axis=2, keepdims=True), axis=2)
        return history[..., -1:] + profile[..., np.arange(steps) % day], variance

    def store(self) -> Part:
        part = self.line.store()
        return part._replace(kind="seasonal", settings=part.settings | {"days": self.days})


def fit(task: Task) -> Seasonal:
    return Seasonal(linear.fit(task), _PROFILE_DAYS)


def restore(part: Part, device: str) -> Seasonal:
    return Seasonal(linear.restore(part, device), part.settings["days"])
