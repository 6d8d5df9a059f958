"""Dropout that draws a quarter of the random numbers."""

from __future__ import annotations

import torch
from torch import Tensor, nn


class Dropout(nn.Module):
    """On a CPU, drawing the mask costs more than the layer, so each draw is cut into four."""

    def __init__(self, rate: float) -> None:
        super().__init__()
        self.rate = rate

    def forward(self, x: Tensor) -> Tensor:
        if not (self.training and self.rate):
            return x
        words = torch.empty(x.numel() // 4 + 1, dtype=torch.int64, device=x.device)
        draws = words.random_(-(2**63), None).view(torch.int16)[: x.numel()].view(x.shape)
        kept = draws.to(x.dtype).ge_((self.rate - 0.5) * 2**16)
        return x * kept.mul_(1 / (1 - self.rate))
