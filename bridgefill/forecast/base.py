"""What every forecaster is."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import ClassVar, NamedTuple

import numpy as np

from bridgefill.record import Array, Bools, Floats, Gaps, Ints, Series
from bridgefill.regroup.splitter import Splitter

State = dict[str, Array]


class Carried(NamedTuple):
    """Forecasts for the cells of some gaps."""

    components: Floats
    """(components, cells)."""
    spread: Floats
    """The forecaster's own idea of its error. A backtest turns it into an interval."""


class Forecaster(ABC):
    shortest_in_blend: ClassVar[int] = 1
    """A forecaster that is slow for each gap leaves the many short ones to its partners."""
    backtest_gaps: ClassVar[int] = 40
    """The most that it is tried on, for each channel and class of gap."""
    both_sides: bool = True

    def __init__(self, name: str, split: Splitter) -> None:
        self.name, self.split, self.settings = name, split, split.settings
        self.state: State = {}
        """All that fitting learns. A bundle stores it."""

    @abstractmethod
    def fit(self, series: Series, targets: Sequence[int]) -> None:
        """Learn to fill the target channels."""

    @abstractmethod
    def carry(self, series: Series, gaps: Gaps, forward: bool) -> Carried:
        """Forecast gaps that are NaN in the series; if `forward`, from earlier slots alone."""

    def finish(self, series: Series, targets: Sequence[int], since: int) -> None:  # noqa: B027
        """Learn more, if it can, once the backtest has given back what it hid from `since` on."""

    def knows(self, channels: Ints) -> Bools:
        """Whether fitting has prepared it for each of these channels."""
        return np.ones(len(channels), bool)

    def neighbours(self, channel: int) -> list[int]:
        """Other channels that this one's fills draw on."""
        return []


def nest(prefix: str, state: State) -> State:
    return {f"{prefix}/{key}": value for key, value in state.items()}


def unnest(prefix: str, state: State) -> State:
    start = f"{prefix}/"
    return {key[len(start) :]: value for key, value in state.items() if key.startswith(start)}
