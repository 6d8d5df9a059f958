"""The Informer (Zhou et al., 2021), reduced to the features of its decoder's last position."""

from __future__ import annotations

from typing import cast

import torch
from torch import Tensor, nn

from bridgefill.forecast.networks.attention import Attention
from bridgefill.forecast.networks.dropout import Dropout
from bridgefill.forecast.networks.positions import Embedded, Positions
from bridgefill.settings import Network

_ALL = slice(None)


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

    def forward(self, values: Tensor, marks: Tensor) -> Embedded:
        features = torch.cat([_with_neighbours(values), marks], dim=2)
        return Embedded(features, self.project.weight, self.position)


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

    def forward(self, x: Tensor, memory: Tensor | None = None) -> Tensor:
        x = self.norms[0](x + self.drop(self.own(x, x, causal=memory is not None)))
        if self.cross is not None:
            x = self.norms[1](x + self.drop(self.cross(x, memory)))
        return self.norms[-1](x + self.drop(self.feed(x)))

    def last(self, sequence: Positions, memory: Tensor) -> Tensor:
        """The last position of a decoder layer's output."""
        assert self.cross is not None
        x = sequence.at(slice(-1, None))
        x = self.norms[0](x + self.drop(self.own.last(x, sequence)))
        x = self.norms[1](x + self.drop(self.cross.last(x, Positions(memory))))
        return self.norms[2](x + self.drop(self.feed(x)))[:, 0]


class Distil(nn.Module):
    """Halves the sequence between two encoder layers."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.convolve = nn.Linear(3 * width, width)
        self.norm = nn.BatchNorm2d(width)

    def forward(self, x: Tensor) -> Tensor:
        # As an image of one row, the sequence keeps its features last, where they vectorise.
        wrapped = torch.cat([x[:, -1:], x, x[:, :1]], dim=1).unsqueeze(1).permute(0, 3, 1, 2)
        kernel = self.convolve.weight.view(x.shape[2], 1, 3, -1).permute(0, 3, 1, 2)
        image = self.norm(nn.functional.conv2d(wrapped, kernel, self.convolve.bias))
        # ELU is increasing, so it may follow the pooling, on half as many values.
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
        self.drop = Dropout(sizes.dropout)

    def forward(self, values: Tensor, marks: Tensor) -> Tensor:
        history = self.embed_history(values, marks[:, : values.shape[1]])
        memory = self.encoder(self.drop(history.at(_ALL)))
        # The generative decoder reads the latest values, then a blank for each step to come.
        start = nn.functional.pad(values[:, -self.label_len :], (0, 0, 0, self.horizon))
        sequence = self.embed_target(start, marks[:, -start.shape[1] :])
        *earlier, final = cast(list[Layer], self.decoder)
        for layer in earlier:
            sequence = Positions(layer(sequence.at(_ALL), memory))
        return self.norm(final.last(sequence, memory))
