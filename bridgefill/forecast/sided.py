"""Methods that look one way: run from each side of a gap, and joined."""

from __future__ import annotations

from abc import abstractmethod
from dataclasses import dataclass
from functools import cached_property
from typing import ClassVar

import numpy as np

from bridgefill.forecast.base import Forecast, Predictor
from bridgefill.record import Floats, Gaps, Ints, Series, bridge, nearest_readings
from bridgefill.regroup.splitter import Splitter
from bridgefill.threads import blocks

_CELLS_AT_ONCE = 200_000
_GAPS_AT_ONCE = 2048


@dataclass(frozen=True)
class Side:
    """One channel as seen from one side of its gaps: from behind, time runs backwards."""

    series: Series
    channel: int
    backward: bool = False
    blind: bool = False
    """Whether other channels' readings beyond an origin are off limits."""

    @cached_property
    def values(self) -> Floats:
        return self.series.values[::-1] if self.backward else self.series.values

    @cached_property
    def signal(self) -> Floats:
        """The channel with its holes bridged. An origin is a reading, so no bridge crosses it."""
        return bridge(self.values[:, self.channel])

    def clock(self, origins: Ints, offsets: Ints) -> Floats:
        clock = self.series.clock[::-1] if self.backward else self.series.clock
        return clock[origins, None] + offsets * (-1 if self.backward else 1) * self.series.step


class SidedPredictor(Predictor):
    splitter: Splitter
    join_by_distance: ClassVar[bool] = False

    @abstractmethod
    def extrapolate(self, side: Side, origins: Ints, steps: int) -> tuple[Floats, Floats]:
        """Components after each origin, (origins, count, steps), and their sum's variance."""

    def forecast(self, series: Series, gaps: Gaps, forward: bool) -> Forecast:
        last = len(series) - 1
        before, after = nearest_readings(series.values, gaps)
        slots, _ = gaps.cells
        components = np.zeros((2, self.splitter.count, len(slots)))
        variance = np.ones((2, len(slots)))
        weight = np.zeros((2, len(slots)))
        views = [(before, slots), (last - after, last - slots)]
        for way, (origins, positions) in enumerate(views):
            usable = origins >= 0
            if way and (forward or not self.both_sides):
                break
            ahead = positions - origins[gaps.owner]
            reach = np.maximum.reduceat(ahead, gaps.first_cell)
            size = np.ceil(np.log2(reach))
            for channel in np.unique(gaps.channel[usable]):
                side = Side(series, int(channel), backward=bool(way), blind=forward)
                own = usable & (gaps.channel == channel)
                for alike in (np.flatnonzero(own & (size == s)) for s in np.unique(size[own])):
                    steps = int(reach[alike].max())
                    at_once = max(1, min(_GAPS_AT_ONCE, _CELLS_AT_ONCE // steps))
                    for batch in (alike[block] for block in blocks(len(alike), at_once)):
                        paths, variances = self.extrapolate(side, origins[batch], steps)
                        row, cells = gaps[batch].owner, gaps.cells_of(batch)
                        step = ahead[cells] - 1
                        components[way][:, cells] = paths[row, :, step].T
                        variance[way, cells] = np.broadcast_to(variances, (len(batch), steps))[
                            row, step
                        ]
            distance = ahead if self.join_by_distance else np.maximum(variance[way], 1e-200)
            weight[way] = usable[gaps.owner] / distance
        with np.errstate(invalid="ignore"):  # NaN where neither side has a reading
            weight /= weight.sum(axis=0)
        # Written as a step from one side, so that a constant comes back to its last digit.
        joined = components[0] + weight[1] * (components[1] - components[0])
        named = {f"component_{number}": part for number, part in enumerate(joined, 1)}
        return Forecast(named, np.sqrt((weight**2 * variance).sum(axis=0)))
