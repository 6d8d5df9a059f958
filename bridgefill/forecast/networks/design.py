"""What a set of networks is, and what they are shown. Fitting and forecasting share it."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from bridgefill.forecast.networks.marks import ENCODINGS, time_of_day
from bridgefill.forecast.networks.models import Net, PerComponent
from bridgefill.forecast.sided import Side
from bridgefill.record import Floats, Ints
from bridgefill.regroup.splitter import Splitter, windows
from bridgefill.settings import Network

# A min-max range is about five standard deviations, and networks like inputs of unit size.
_SPREADS_PER_RANGE = 5
# The component, the components' sum, its level, the direction, and the time of day's two.
_FEATURES_IN_USE = 6


@dataclass(frozen=True)
class Design:
    """`ranges`, below, are the lowest value and the span of each component, or one pair for all."""

    name: str
    splitter: Splitter
    network: Network
    published: bool
    context: int
    horizon: int
    daily: bool
    """Whether the networks are told the time."""

    def build(self) -> PerComponent:
        features = 1 if self.published else _FEATURES_IN_USE
        marks = self._marks(np.zeros(1)).size
        count = self.splitter.count
        nets = [Net(self.name, features, self.horizon, self.network, marks) for _ in range(count)]
        if not self.published:
            for net in nets:  # start from "nothing changes"
                torch.nn.init.zeros_(net.fuse.weight)
                torch.nn.init.zeros_(net.fuse.bias)
        return PerComponent(nets)

    def frame(self, ranges: Floats, components: Floats) -> tuple[Floats, Floats]:
        """Origin and unit in which the networks see (origins, components, samples)."""
        low, span = ranges[:, None, :, None]
        return (low, span) if self.published else (components[..., -1:], span / _SPREADS_PER_RANGE)

    def inputs(
        self, ranges: Floats, side: Side, origins: Ints, components: Floats, done: int = 0
    ) -> tuple[Tensor, Tensor]:
        """The values and marks for a forecast that starts `done` steps past the origins."""
        base, scale = self.frame(ranges, components)
        seq_len = self.network.seq_len
        clock = side.clock(origins, done + np.arange(1 - seq_len, self.horizon + 1))
        features = [(components - base) / scale]
        if not self.published:
            # Anchoring hides the level, so say where the history ends relative to a longer one.
            usual = windows(side.signal, origins, self.context).mean(axis=1)[:, None, None]
            level = (base.sum(axis=1, keepdims=True) - usual) / scale
            sine, cosine = np.moveaxis(time_of_day(clock[:, None, :seq_len]) * self.daily, -1, 0)
            whole = features[0].sum(axis=1, keepdims=True)
            features += [whole, level, np.array(float(side.backward)), sine, cosine]
        values = np.stack(np.broadcast_arrays(*features), axis=3, dtype=np.float32)
        return torch.from_numpy(values), torch.from_numpy(self._marks(clock)).float()

    def _marks(self, clock: Floats) -> Floats:
        return ENCODINGS[self.network.time_encoding or "day"](clock) * self.daily
