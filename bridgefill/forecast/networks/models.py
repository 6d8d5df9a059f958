"""The six networks: one or two branches that read a history, and a linear layer over them."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import pairwise
from typing import cast

import torch
from torch import Tensor, nn

from bridgefill.forecast.networks.dropout import Dropout
from bridgefill.forecast.networks.gru import GRU
from bridgefill.forecast.networks.informer import Informer
from bridgefill.settings import Network


class Recurrent(nn.Module):
    """Stacked LSTM or GRU layers, behind a convolution if there are `filters`."""

    def __init__(
        self,
        cell: type[nn.LSTM | nn.GRU],
        features: int,
        sizes: Sequence[int],
        dropout: float = 0,
        filters: int = 0,
    ) -> None:
        super().__init__()
        self.width = sizes[-1]
        self.convolve = nn.Conv1d(features, filters, 3, padding=1) if filters else None
        self.layers = nn.ModuleList(cell(*pair) for pair in pairwise([filters or features, *sizes]))
        self.drop = Dropout(dropout)

    def forward(self, values: Tensor, marks: Tensor) -> Tensor:
        if self.convolve is not None:
            values = self.convolve(values.transpose(1, 2)).relu().transpose(1, 2)
        x = values.transpose(0, 1)
        *earlier, final = self.layers
        for layer in earlier:
            x = self.drop(layer(x)[0])
        return self.drop(final(x)[0][-1])


class Dense(nn.Module):
    def __init__(self, features: int, sizes: Network) -> None:
        super().__init__()
        self.width = sizes.gru_sizes[-1]
        self.layers = nn.Sequential(nn.Flatten())
        for pair in pairwise([features * sizes.seq_len, *sizes.gru_sizes]):
            self.layers.extend([nn.Linear(*pair), nn.Tanh(), Dropout(sizes.gru_dropout)])

    def forward(self, values: Tensor, marks: Tensor) -> Tensor:
        return self.layers(values)


def _branch(
    name: str, features: int, marks: int, horizon: int, sizes: Network
) -> Recurrent | Dense | Informer:
    if name == "dnn":
        return Dense(features, sizes)
    if name == "gru":
        return Recurrent(GRU, features, sizes.gru_sizes, sizes.gru_dropout)
    if name == "informer":
        return Informer(features, marks, horizon, sizes)
    filters = sizes.cnn_filters if name == "cnn-lstm" else 0
    return Recurrent(nn.LSTM, features, sizes.lstm_sizes, sizes.lstm_dropout, filters)


class Net(nn.Module):
    """Branches that read (batch, seq_len, features) and marks of the time, and a layer to join."""

    def __init__(
        self, name: str, features: int, horizon: int, sizes: Network, marks: int = 2
    ) -> None:
        super().__init__()
        names = ["lstm", "informer"] if name == "lstm-informer" else [name]
        branches = [_branch(each, features, marks, horizon, sizes) for each in names]
        self.branches = nn.ModuleList(branches)
        self.fuse = nn.Linear(sum(branch.width for branch in branches), horizon)


class PerComponent(nn.ModuleList):
    """One network for each component: (batch, components, seq_len, features) to forecasts."""

    @property
    def nets(self) -> list[Net]:
        return cast(list[Net], list(self))

    @property
    def branches(self) -> list[tuple[int, nn.Module]]:
        """Every network's branches, each with the component that it reads."""
        return [(k, branch) for k, net in enumerate(self.nets) for branch in net.branches]

    def fuse(self, features: Sequence[Tensor]) -> Tensor:
        """From what each of `branches` found to the forecasts, (batch, components, horizon)."""
        own = torch.cat(list(features), dim=1).chunk(len(self), dim=1)
        return torch.stack([net.fuse(found) for net, found in zip(self.nets, own)], dim=1)

    def forward(self, values: Tensor, marks: Tensor) -> Tensor:
        return self.fuse([branch(values[:, k], marks) for k, branch in self.branches])
