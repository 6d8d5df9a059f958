"""What a method is: a module with two functions, named by a row in `methods.FORECASTERS`.

def fit(task: Task) -> Predictor
def restore(part: Part, device: str) -> Predictor
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from bridgefill.forecast.pilot import Pilot
from bridgefill.parts import Part
from bridgefill.record import Bools, Floats, Gaps, Ints, Series
from bridgefill.regroup.splitter import Splitter
from bridgefill.settings import Settings


class Task(NamedTuple):
    """What a method is fitted to."""

    series: Series
    targets: Sequence[int]
    """The channels to fill. The others are neighbours only."""
    forecaster: str
    splitter: Splitter
    """The decomposition and regrouping that the method's name spells, if it spells any."""
    settings: Settings
    pilot: Pilot
    """A first guess at the gaps, for the methods that need a complete record to start from."""


class Forecast(NamedTuple):
    """For each cell of some gaps; NaN where the method has nothing to say."""

    components: dict[str, Floats]
    deviation: Floats
    """The method's own idea of its error. A backtest turns it into an interval."""

    def superpose(self) -> Floats:
        return np.sum(list(self.components.values()), axis=0)


class Predictor(ABC):
    """A fitted method. It learns nothing more, and holds all that it needs."""

    @abstractmethod
    def forecast(self, series: Series, gaps: Gaps, forward: bool) -> Forecast:
        """Decompose what surrounds the gaps, regroup it, and carry each component across.

        The gaps are NaN in the series, unless `forward`: then only earlier slots may be used.
        """

    @abstractmethod
    def store(self) -> Part:
        """Its kind is the name of the module that restores it."""

    @property
    def both_sides(self) -> bool:
        """Whether it draws on the readings after a gap."""
        return True

    def knows(self, channels: Ints) -> Bools:
        """Whether fitting has prepared it for each of these channels."""
        return np.ones(len(channels), bool)

    def neighbours(self, channel: int) -> list[int]:
        """Other channels that this one's fills draw on."""
        return []
