"""The Informer (Zhou et al., 2021), reduced to the features of its decoder's last position."""

from __future__ import annotations

import torch
from torch import Tensor, nn

from bridgefill.forecast.networks.attention import Attention
from bridgefill.forecast.networks.dropout import Dropout
from bridgefill.settings import Network


def _with_neighbours(x: Tensor) -> Tensor:
    """Each position beside its two neighbours: a linear layer on this is a circular convolution."""
    return torch.cat([x.roll(1, 1), x, x.roll(-1, 1)], dim=2)


class Embedding(nn.Module):
    """Value + position + time."""

    position: Tensor

    def __init__(self, features: int, marks: int, length: int, sizes: Network) -> None:
        super().__init__()
        self.project = nn.Linear(3 * features + marks, sizes.d_model, bias=False)
        rates = 10_000 ** (-torch.arange(0, sizes.d_model, 2) / sizes.d_model)
        angles = torch.arange(length)[:, None] * rates
        position = torch.stack([angles.sin(), angles.cos()], dim=2).flatten(1)
        self.register_buffer("position", position, persistent=False)
        self.drop = Dropout(sizes.dropout)

    def forward(self, values: Tensor, marks: Tensor) -> Tensor:
        embedded = self.project(torch.cat([_with_neighbours(values), marks], dim=2))
        return self.drop(embedded + self.position)


class Layer(nn.Module):
    """An encoder layer; with `cross`, a decoder layer."""

    def __init__(self, sizes: Network, cross: bool) -> None:
        super().__init__()
        width = sizes.d_model
        self.own = Attention(width, sizes.n_heads, sizes.factor)
        self.cross = Attention(width, sizes.n_heads, None) if cross else None
        self.drop = Dropout(sizes.dropout)
        self.feed = nn.Sequential(
            nn.Linear(width, sizes.d_ff), nn.GELU(), self.drop, nn.Linear(sizes.d_ff, width)
        )
        self.norms = nn.ModuleList(nn.LayerNorm(width) for _ in range(3 if cross else 2))

    def forward(self, x: Tensor, memory: Tensor | None = None, last_only: bool = False) -> Tensor:
        attended = self.own.last(x, x) if last_only else self.own(x, x, causal=memory is not None)
        x = self.norms[0]((x[:, -1:] if last_only else x) + self.drop(attended))
        if self.cross is not None and memory is not None:
            attended = self.cross.last(x, memory) if last_only else self.cross(x, memory)
            x = self.norms[1](x + self.drop(attended))
        return self.norms[-1](x + self.drop(self.feed(x)))


class Distil(nn.Module):
    """Halves the sequence between two encoder layers."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.convolve = nn.Linear(3 * width, width)
        self.norm = nn.BatchNorm1d(width)

    def forward(self, x: Tensor) -> Tensor:
        normed = self.norm(self.convolve(_with_neighbours(x)).flatten(0, 1)).view(x.shape)
        # Pooling in two dimensions keeps the features last, where they vectorise. ELU is
        # increasing, so it may follow the pooling, on half as many values.
        image = normed.unsqueeze(1).permute(0, 3, 1, 2)
        pooled = nn.functional.max_pool2d(image, (1, 3), (1, 2), (0, 1))
        return nn.functional.elu(pooled.squeeze(2).transpose(1, 2))


class Informer(nn.Module):
    def __init__(self, features: int, marks: int, horizon: int, sizes: Network) -> None:
        super().__init__()
        self.width, self.label_len, self.horizon = sizes.d_model, sizes.label_len, horizon
        self.embed_history = Embedding(features, marks, sizes.seq_len, sizes)
        self.embed_target = Embedding(features, marks, sizes.label_len + horizon, sizes)
        encoder: list[nn.Module] = [Layer(sizes, cross=False)]
        for _ in range(sizes.e_layers - 1):
            encoder += [Distil(self.width), Layer(sizes, cross=False)]
        self.encoder = nn.Sequential(*encoder, nn.LayerNorm(self.width))
        self.decoder = nn.ModuleList(Layer(sizes, cross=True) for _ in range(sizes.d_layers))
        self.norm = nn.LayerNorm(self.width)

    def forward(self, values: Tensor, marks: Tensor) -> Tensor:
        memory = self.encoder(self.embed_history(values, marks[:, : values.shape[1]]))
        # The generative decoder reads the latest values, then a blank for each step to come.
        start = nn.functional.pad(values[:, -self.label_len :], (0, 0, 0, self.horizon))
        x = self.embed_target(start, marks[:, -start.shape[1] :])
        for layer in self.decoder:
            x = layer(x, memory, last_only=layer is self.decoder[-1])
        return self.norm(x[:, 0])
