"""Dropout without the cost of drawing a mask."""

from __future__ import annotations

import random
from functools import lru_cache

import torch
from torch import Tensor, nn

# The places where a mask can start. More repeat less often, and take more of the processor's cache.
_STARTS = 2**17


@lru_cache(maxsize=16)
def _long_mask(length: int, rate: float, dtype: torch.dtype, device: torch.device) -> Tensor:
    scale = torch.tensor(1 / (1 - rate), dtype=dtype)  # rounded first, so that the mean stays 1
    draws = torch.rand(length, generator=torch.Generator().manual_seed(0))
    return ((draws * scale < 1) * scale).to(device)


class Dropout(nn.Module):
    """On a CPU, drawing a mask costs more than the layer, so each is cut from one long mask."""

    def __init__(self, rate: float) -> None:
        super().__init__()
        self.rate = rate
        # Its own generator, so that the order in which threads reach their layers changes nothing.
        self.starts = random.Random(int(torch.randint(2**62, ())))

    def forward(self, x: Tensor) -> Tensor:
        if not (self.training and self.rate):
            return x
        length = _STARTS * (2 + x.numel() // _STARTS)
        start = self.starts.randrange(_STARTS)
        mask = _long_mask(length, self.rate, x.dtype, x.device)[start : start + x.numel()]
        return x * mask.view(x.shape)
