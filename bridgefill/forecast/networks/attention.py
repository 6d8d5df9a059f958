"""Multi-head attention, full or ProbSparse (Zhou et al., 2021)."""

from __future__ import annotations

import math

import torch
from torch import Tensor, nn


class Attention(nn.Module):
    """With a `factor`, only the factor * ln(length) most selective queries attend.

    The others take the mean of the values, which is what a query of zeros gives. Selectivity is
    measured on evenly spaced keys, not random ones, so that a forecast can be repeated.
    """

    def __init__(self, width: int, heads: int, factor: int | None) -> None:
        super().__init__()
        self.heads, self.factor = heads, factor
        self.query, self.key, self.value, self.out = (nn.Linear(width, width) for _ in range(4))

    def forward(self, queries: Tensor, keys: Tensor, causal: bool = False) -> Tensor:
        q, k, v = map(self._by_head, (self.query(queries), self.key(keys), self.value(keys)))
        if (sample := self._sample(keys)) is not None:
            q = q * self._active(q.detach(), k.detach()[:, :, sample]).unsqueeze(-1)
        mixed = nn.functional.scaled_dot_product_attention(q, k, v, is_causal=causal)
        return self.out(mixed.transpose(1, 2).flatten(2))

    def last(self, queries: Tensor, keys: Tensor) -> Tensor:
        """The last position of `forward`, at a fraction of its cost.

        One query is cheaper to pull back through the key projection than every key is to project,
        and the values can be mixed before they are projected.
        """
        width = keys.shape[-1]
        q = self.query(queries[:, -1]).unflatten(1, (self.heads, -1))
        if (sample := self._sample(keys)) is not None:
            with torch.no_grad():
                rivals = self._by_head(self.query(queries))
                active = self._active(rivals, self._by_head(self.key(keys[:, sample])))
            q = q * active[:, :, -1:]
        probe = torch.einsum("bhd,hdw->bhw", q, self.key.weight.view(self.heads, -1, width))
        shares = torch.softmax(probe @ keys.transpose(1, 2) / math.sqrt(q.shape[-1]), dim=-1)
        values = self.value.weight.view(self.heads, -1, width)
        mixed = torch.einsum("bhw,hdw->bhd", shares @ keys, values).flatten(1) + self.value.bias
        return self.out(mixed).unsqueeze(1)

    def _by_head(self, projected: Tensor) -> Tensor:
        return projected.unflatten(2, (self.heads, -1)).transpose(1, 2)

    def _sample(self, keys: Tensor) -> Tensor | None:
        length = keys.shape[1]
        count = self.factor * math.ceil(math.log(length)) if self.factor else length
        if not 0 < count < length:
            return None
        return torch.arange(count, device=keys.device) * length // count

    @staticmethod
    def _active(q: Tensor, sampled_keys: Tensor) -> Tensor:
        scores = sampled_keys @ q.transpose(2, 3)
        selectivity = scores.amax(dim=2) - scores.mean(dim=2)
        chosen = selectivity.topk(sampled_keys.shape[2], sorted=False).indices
        return torch.zeros_like(selectivity).scatter_(2, chosen, 1.0)
