"""A first guess at the gaps, which several methods start from."""

from __future__ import annotations

from dataclasses import replace
from functools import cached_property
from threading import RLock
from typing import TYPE_CHECKING

import numpy as np

from bridgefill.forecast.scaling import Scaling
from bridgefill.record import Series

if TYPE_CHECKING:
    from bridgefill.forecast.var import Var


class Pilot:
    """It is worked out once, when a method first asks. Those that are fitted beside it wait."""

    def __init__(self, series: Series, seed: int) -> None:
        self._series, self._seed, self._turn = series, seed, RLock()

    @property
    def model(self) -> Var:
        with self._turn:
            return self._model

    @property
    def completed(self) -> tuple[Scaling, Series]:
        """A scaling with the annual cycle, and the series on it, with a random draw in its gaps."""
        with self._turn:
            return self._completed

    @cached_property
    def _model(self) -> Var:
        from bridgefill.forecast.var import fit_pilot  # it loads SciPy, which not all methods need

        return fit_pilot(self._series)

    @cached_property
    def _completed(self) -> tuple[Scaling, Series]:
        values = self.model.interpolate(self._series, variances=False, seed=self._seed).mean
        drawn = replace(self._series, values=values)
        read = np.isnan(self._series.values).mean(axis=1) < 1
        return self.model.scaling.with_annual_cycle(drawn, read)
