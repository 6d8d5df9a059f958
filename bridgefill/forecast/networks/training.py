"""Adam on the mean squared error, with a chronological validation part."""

from __future__ import annotations

import copy
from typing import NamedTuple

import torch
from torch import Tensor, nn

from bridgefill import progress
from bridgefill.settings import Training

_INFERENCE_BATCH = 128


class Examples(NamedTuple):
    values: Tensor
    marks: Tensor
    targets: Tensor
    """What the components' forecasts should sum to; NaN where nothing was measured."""


def paper_recipe(network: str) -> tuple[int, float]:
    """Epochs and learning rate in the paper that a network comes from."""
    return (100, 1e-3) if network in ("gru", "dnn") else (50, 2e-4)


def predict(model: nn.Module, values: Tensor, marks: Tensor) -> Tensor:
    model.eval()
    with torch.no_grad():
        batches = zip(values.split(_INFERENCE_BATCH), marks.split(_INFERENCE_BATCH))
        return torch.cat([model(*batch) for batch in batches])


def squared_errors(model: nn.Module, examples: Examples) -> Tensor:
    return (predict(model, examples.values, examples.marks).sum(dim=1) - examples.targets) ** 2


def run_epoch(
    model: nn.Module, optimiser: torch.optim.Optimizer, examples: Examples, batch_size: int
) -> None:
    model.train()
    order = torch.randperm(len(examples.values)).to(examples.values.device)
    for batch in order.split(batch_size):
        targets = examples.targets[batch]
        known = ~targets.isnan()
        forecast = model(examples.values[batch], examples.marks[batch]).sum(dim=1)
        loss = ((forecast - targets.nan_to_num()) * known).square().sum() / known.sum()
        optimiser.zero_grad()
        loss.backward()
        optimiser.step()


def train(
    model: nn.Module, name: str, fit: Examples, held_out: Examples, settings: Training, label: str
) -> None:
    """Leave the model at the epoch with the least validation error."""
    epochs, rate = paper_recipe(name)
    optimiser = torch.optim.Adam(model.parameters(), settings.learning_rate or rate, fused=True)
    best_loss, best_state, stale = float("inf"), copy.deepcopy(model.state_dict()), 0
    for _ in progress.track(range(settings.epochs or epochs), label):
        run_epoch(model, optimiser, fit, settings.batch_size)
        loss = float(squared_errors(model, held_out).nanmean())
        if loss < best_loss:
            best_loss, best_state, stale = loss, copy.deepcopy(model.state_dict()), 0
            continue
        stale += 1
        if stale >= settings.stop_patience:
            break
        if stale % settings.decay_patience == 0:
            optimiser.param_groups[0]["lr"] /= 10
    model.load_state_dict(best_state)
