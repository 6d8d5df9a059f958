"""A sequence of vectors, as a single query of an attention layer needs it."""

from __future__ import annotations

from dataclasses import dataclass

import torch
from torch import Tensor, nn


@dataclass(frozen=True)
class Positions:
    values: Tensor
    """(batch, length, width)."""

    @property
    def length(self) -> int:
        return self.values.shape[1]

    def at(self, index: Tensor | slice) -> Tensor:
        return self.values[:, index]

    def projected(self, layer: nn.Linear) -> Tensor:
        """The layer's output for every position, as (batch, width, length)."""
        return layer(self.values).mT

    def dot(self, probes: Tensor) -> Tensor:
        """Each probe's product with every position: (batch, probes, length)."""
        return probes @ self.values.mT

    def mix(self, shares: Tensor) -> Tensor:
        """Weighted sums of the positions: (batch, probes, width)."""
        return shares @ self.values


@dataclass(frozen=True)
class Embedded(Positions):
    """The sequence `values @ weight.T + offset`, never formed, as `values` is far narrower."""

    weight: Tensor
    offset: Tensor
    """(length, width)."""

    def at(self, index: Tensor | slice) -> Tensor:
        projected = nn.functional.linear(self.values[:, index], self.weight)
        return projected + self.offset[index].to(projected.dtype)

    def projected(self, layer: nn.Linear) -> Tensor:
        weight = (layer.weight @ self.weight).expand(len(self.values), -1, -1)
        return torch.baddbmm(layer(self.offset).T.contiguous(), weight, self.values.mT)

    def dot(self, probes: Tensor) -> Tensor:
        return super().dot(probes @ self.weight) + probes @ self.offset.T

    def mix(self, shares: Tensor) -> Tensor:
        return super().mix(shares) @ self.weight.T + shares @ self.offset
