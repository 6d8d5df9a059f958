"""Multi-head attention, full or ProbSparse (Zhou et al., 2021)."""

from __future__ import annotations

import math

import torch
from torch import Tensor, nn

from bridgefill.forecast.networks.positions import Positions

# bfloat16 values in the widest vector register. A softmax over fewer queries runs one at a time.
_VECTOR = 32


class Attention(nn.Module):
    """With a `factor`, only the factor * ln(length) most selective queries attend.

    The others take the mean of the values, which is what scores of zero give. Selectivity is
    measured on evenly spaced keys, not random ones, so that a forecast can be repeated.

    Scores are laid out as (batch, heads, keys, queries): on sequences this short, a softmax
    vectorises better across the queries than along the keys.
    """

    def __init__(self, width: int, heads: int, factor: int | None) -> None:
        super().__init__()
        self.heads, self.factor = heads, factor
        self.scale = (width // heads) ** -0.5
        self.query, self.key, self.value, self.out = (nn.Linear(width, width) for _ in range(4))

    def forward(self, queries: Tensor, keys: Tensor, causal: bool = False) -> Tensor:
        q, k, v = map(self._by_head, (self.query(queries), self.key(keys), self.value(keys)))
        scores = k @ q.mT
        if (sample := self._sample(keys.shape[1], keys.device)) is None:
            scores = scores * self.scale
        else:
            active = self._active(q.detach(), k.detach().index_select(2, sample))
            scores = scores * (active * self.scale).unsqueeze(2)
        if causal:
            scores = scores + scores.new_full(scores.shape[2:], -math.inf).tril(-1)
        length = queries.shape[1]
        shares = nn.functional.pad(scores, (0, -length % _VECTOR)).softmax(dim=2)[..., :length]
        return self.out((shares.mT @ v).transpose(1, 2).flatten(2))

    def last(self, query: Tensor, keys: Positions) -> Tensor:
        """`forward` for one query, at a fraction of its cost. A sparse one is the keys' last.

        One query is cheaper to pull back through the key projection than every key is to project,
        and the values can be mixed before they are projected.
        """
        by_head = (self.heads, -1, query.shape[-1])
        q = self.query(query).view(len(query), self.heads, -1) * self.scale
        if (sample := self._sample(keys.length, query.device)) is not None:
            with torch.no_grad():
                rivals = keys.projected(self.query).unflatten(1, (self.heads, -1)).mT
                active = self._active(rivals, self._by_head(self.key(keys.at(sample))))
            q = q * active[:, :, -1:]
        probe = (q.transpose(0, 1) @ self.key.weight.view(by_head)).transpose(0, 1)
        mixed = keys.mix(keys.dot(probe.contiguous()).softmax(dim=-1))
        values = mixed.transpose(0, 1) @ self.value.weight.view(by_head).mT
        return self.out(values.transpose(0, 1).flatten(1) + self.value.bias).unsqueeze(1)

    def _by_head(self, projected: Tensor) -> Tensor:
        return projected.unflatten(2, (self.heads, -1)).transpose(1, 2).contiguous()

    def _sample(self, length: int, device: torch.device) -> Tensor | None:
        count = self.factor * math.ceil(math.log(length)) if self.factor else length
        if not 0 < count < length:
            return None
        return torch.arange(count, device=device) * length // count

    @staticmethod
    def _active(q: Tensor, sampled_keys: Tensor) -> Tensor:
        """1 for the queries whose largest score stands furthest above their mean, else 0."""
        centred = sampled_keys - sampled_keys.mean(dim=2, keepdim=True)
        selectivity = (centred @ q.mT).amax(dim=2)
        chosen = selectivity.topk(sampled_keys.shape[2], sorted=False).indices
        return torch.zeros_like(selectivity).scatter_(2, chosen, 1.0)
