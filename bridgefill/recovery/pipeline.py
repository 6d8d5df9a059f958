"""The one core: decompose, regroup, forecast each component, superpose."""

from __future__ import annotations

from collections.abc import Callable
from importlib import import_module
from typing import NamedTuple

from bridgefill.forecast.base import Forecaster
from bridgefill.record import Floats, Gaps, Series
from bridgefill.recovery.methods import NETWORKS, Method
from bridgefill.regroup.splitter import Splitter
from bridgefill.settings import Settings

# Named, not imported, so that torch and Numba load only for the methods that use them.
_FORECASTERS = {
    "linear": ("simple", "Linear"),
    "seasonal": ("simple", "Seasonal"),
    "kriging": ("kriging", "Kriging"),
    "boosted": ("boosted", "Boosted"),
    "chronos2": ("chronos", "Chronos"),
} | dict.fromkeys(NETWORKS, ("neural", "Neural"))


Splitting = Callable[[str | None, str | None, Settings], Splitter]


class Estimate(NamedTuple):
    """One value for each cell of some gaps; NaN where the method has nothing to say."""

    value: Floats
    spread: Floats


class Pipeline:
    """A forecaster decides which stretches it needs, and has the splitter decompose those."""

    def __init__(self, method: Method, settings: Settings, splitting: Splitting = Splitter) -> None:
        self.method = method
        module, name = _FORECASTERS[method.forecast]
        kind = getattr(import_module(f"bridgefill.forecast.{module}"), name)
        splitter = splitting(method.decompose, method.regroup, settings)
        self.forecaster: Forecaster = kind(method.forecast, splitter)

    def fill(self, series: Series, gaps: Gaps, forward: bool) -> Estimate:
        carried = self.forecaster.carry(series, gaps, forward)
        return Estimate(carried.components.sum(axis=0), carried.spread)
