"""Adam on the mean squared error, with a chronological validation part."""

from __future__ import annotations

import copy
from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

import torch
from torch import Tensor

from bridgefill import progress
from bridgefill.forecast.networks.crew import Crew, crew_for
from bridgefill.forecast.networks.models import PerComponent
from bridgefill.settings import Training

_INFERENCE_BATCH = 128


class Examples(NamedTuple):
    values: Tensor
    marks: Tensor
    targets: Tensor
    """What the components' forecasts should sum to; NaN where nothing was measured."""

    def to(self, device: torch.device) -> Examples:
        return Examples(*(part.to(device) for part in self))


class Recipe(NamedTuple):
    epochs: int
    learning_rate: float
    decay_patience: int | None
    """Epochs without gain before the rate drops to a tenth; None if it never does."""
    scales_each_component: bool
    """Whether the paper scales each component by its own range, or all by the record's."""


FIRST_PAPER = Recipe(50, 2e-4, None, False)
SECOND_PAPER = Recipe(100, 1e-3, 10, True)


def recipe_for(network: str, settings: Training) -> Recipe:
    """That of the paper which a network comes from, except where the settings say otherwise."""
    paper = SECOND_PAPER if network in ("gru", "dnn") else FIRST_PAPER
    return paper._replace(
        epochs=settings.epochs or paper.epochs,
        learning_rate=settings.learning_rate or paper.learning_rate,
        decay_patience=settings.decay_patience or paper.decay_patience,
    )


def _forecasts(crew: Crew, values: Tensor, marks: Tensor) -> Tensor:
    crew.model.eval()
    with torch.no_grad():
        batches = zip(values.split(_INFERENCE_BATCH), marks.split(_INFERENCE_BATCH))
        return torch.cat([crew.model.fuse(crew.features(*batch)) for batch in batches])


def _squared_errors(crew: Crew, examples: Examples) -> Tensor:
    return (_forecasts(crew, examples.values, examples.marks).sum(dim=1) - examples.targets) ** 2


def predict(model: PerComponent, values: Tensor, marks: Tensor) -> Tensor:
    """Always in float32, so that a bundle gives the same fills on every processor."""
    return _forecasts(Crew(model), values, marks)


def squared_errors(model: PerComponent, examples: Examples) -> Tensor:
    return _squared_errors(Crew(model), examples)


def _loss(targets: Tensor, forecasts: Tensor) -> Tensor:
    known = ~targets.isnan()
    return ((forecasts.sum(dim=1) - targets.nan_to_num()) * known).square().sum() / known.sum()


def run_epoch(
    crew: Crew, optimiser: torch.optim.Optimizer, examples: Examples, batch_size: int
) -> None:
    crew.model.train()
    order = torch.randperm(len(examples.values)).to(examples.values.device)
    for batch in order.split(batch_size):
        optimiser.zero_grad()
        loss = partial(_loss, examples.targets[batch])
        crew.backward(examples.values[batch], examples.marks[batch], loss)
        optimiser.step()


def train(
    model: PerComponent,
    name: str,
    fit: Examples,
    held_out: Examples,
    settings: Training,
    label: str,
) -> list[float]:
    """Leave the model at the epoch with the least validation error.

    Returns the learning rate of each epoch up to that one.
    """
    recipe = recipe_for(name, settings)
    optimiser = torch.optim.Adam(model.parameters(), recipe.learning_rate, fused=True)
    best_loss, best_state, best_epoch = float("inf"), copy.deepcopy(model.state_dict()), 0
    rates = []
    with crew_for(model, settings.bfloat16) as crew:
        for epoch in progress.track(range(1, recipe.epochs + 1), label):
            rates.append(optimiser.param_groups[0]["lr"])
            run_epoch(crew, optimiser, fit, settings.batch_size)
            loss = float(_squared_errors(crew, held_out).nanmean())
            if loss < best_loss:
                best_loss, best_state, best_epoch = loss, copy.deepcopy(model.state_dict()), epoch
            elif epoch - best_epoch >= settings.stop_patience:
                break
            elif recipe.decay_patience and (epoch - best_epoch) % recipe.decay_patience == 0:
                optimiser.param_groups[0]["lr"] /= 10
    model.load_state_dict(best_state)
    return rates[:best_epoch]


def train_again(
    model: PerComponent, examples: Examples, rates: Sequence[float], settings: Training, label: str
) -> None:
    """Train a fresh model with nothing held out, for the epochs and rates that `train` chose."""
    optimiser = torch.optim.Adam(model.parameters(), fused=True)
    with crew_for(model, settings.bfloat16) as crew:
        for rate in progress.track(rates, label):
            optimiser.param_groups[0]["lr"] = rate
            run_epoch(crew, optimiser, examples, settings.batch_size)
