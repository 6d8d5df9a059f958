"""The two ways to fit one channel's networks.

By default the networks learn from what they will meet: each history is decomposed by itself, is
measured from its last value, and is judged by the sum of the forecasts. The papers' recipe learns
each component from the interior of one long decomposition, which a real gap never offers.
"""

from __future__ import annotations

import copy
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import torch

from bridgefill.errors import InputError
from bridgefill.forecast.device import Placement
from bridgefill.forecast.networks.design import Design
from bridgefill.forecast.networks.models import PerComponent
from bridgefill.forecast.networks.training import (
    Examples,
    recipe_for,
    squared_errors,
    train,
    train_again,
)
from bridgefill.forecast.sided import Side
from bridgefill.parts import Arrays, nest
from bridgefill.record import Floats, Ints, Series
from bridgefill.regroup.splitter import windows
from bridgefill.settings import Training

_FEWEST_WINDOWS = 8

Lesson = Callable[[PerComponent, torch.device], Floats]
"""Trains a fresh model on a device, and returns its error's variance at each step ahead."""


def _ranges(signals: Floats) -> Floats:
    low, span = signals.min(axis=1), np.ptp(signals, axis=1)
    return np.array([low, np.where(span > 0, span, span.max() or 1)])


def _shared_ranges(components: Floats) -> Floats:
    """As if the record had been scaled before it was decomposed: the slowest takes its level."""
    ranges = _ranges(components.sum(axis=0, keepdims=True)).repeat(len(components), axis=1)
    ranges[0, :-1] = 0
    return ranges


def _variance(model: PerComponent, held_out: Examples) -> Floats:
    return squared_errors(model, held_out).nanmean(dim=0).cpu().double().numpy()


@dataclass(frozen=True)
class Fitter:
    design: Design
    training: Training
    seed: int
    placement: Placement

    def fit(self, series: Series, channel: int) -> Arrays:
        """The channel's ranges, weights, and variance at each step ahead."""
        known = np.flatnonzero(~np.isnan(series.values[:, channel]))
        cut = int(known[int(len(known) * (1 - self.training.validation))])
        prepare = self._as_published if self.design.published else self._as_used
        ranges, lesson = prepare(series[: known[-1] + 1], channel, cut)

        def learn(device: torch.device) -> Arrays:
            # Every random number is drawn on the CPU, whatever the device.
            with torch.random.fork_rng([]):
                torch.default_generator.manual_seed(self.seed)
                model = self.design.build().to(device)
                variance = np.fmax.accumulate(lesson(model, device))
            weights = {key: value.cpu().numpy() for key, value in model.state_dict().items()}
            return nest("weights", weights) | {"range": ranges, "variance": variance}

        return self.placement.run(learn)

    def _origins(self, side: Side, first: int, stop: int, share: float) -> Ints:
        """Readings whose next `horizon` slots lie before `stop`, with most of them measured."""
        design, known = self.design, ~np.isnan(side.values[:, side.channel])
        origins = np.arange(max(first, design.network.seq_len - 1), stop - design.horizon)
        seen = np.cumsum(known)
        ahead = seen[origins + design.horizon] - seen[origins]
        origins = origins[known[origins] & (2 * ahead >= design.horizon)]
        if len(origins) < _FEWEST_WINDOWS:
            raise InputError(
                f"too few readings to train {design.name} for a horizon of {design.horizon} "
                "samples; give a longer record or a shorter --horizon"
            )
        most = self.training.max_windows * share
        if not design.published:  # the sides alternate, so that an epoch is as long as the papers'
            origins, most = origins[int(side.backward) :: 2], most / 2
        return origins[:: int(np.ceil(len(origins) / most))]

    def _ahead(self, origins: Ints) -> Ints:
        return origins[:, None] + np.arange(1, self.design.horizon + 1)

    def _as_used(self, series: Series, channel: int, cut: int) -> tuple[Floats, Lesson]:
        design, early = self.design, Side(series[:cut], channel)
        ranges = _ranges(early.signal[None])
        unit = design.frame(ranges, early.signal)[1].item()

        def examples(share: float, *views: tuple[Side, int, int]) -> Examples:
            parts = []
            for side, first, stop in views:
                origins = self._origins(side, first, stop, share)
                components = design.splitter.beside(side.signal, origins, design.network.seq_len)
                future = side.values[self._ahead(origins), channel]
                targets = torch.from_numpy((future - components[..., -1:].sum(axis=1)) / unit)
                parts.append((*design.inputs(ranges, side, origins, components), targets.float()))
            return Examples(*map(torch.cat, zip(*parts)))

        fit = examples(1, (early, 0, cut), (Side(series[:cut], channel, True), 0, cut))
        held_out = examples(
            self.training.validation,
            (Side(series, channel), cut, len(series)),
            (Side(series, channel, True), 0, len(series) - cut),
        )

        def lesson(model: PerComponent, device: torch.device) -> Floats:
            label, later = f"Training {design.name}", held_out.to(device)
            train(model, design.name, fit.to(device), later, self.training, label)
            return _variance(model, later) * unit**2

        return ranges, lesson

    def _as_published(self, series: Series, channel: int, cut: int) -> tuple[Floats, Lesson]:
        """The last part chooses the epochs; then the same start is trained on the whole (2.3)."""
        design, training, side = self.design, self.training, Side(series, channel)
        components = design.splitter.whole(side.signal)
        separately = recipe_for(design.name, training).scales_each_component
        low, span = ranges = _ranges(components) if separately else _shared_ranges(components)

        def examples(first: int, stop: int, share: float) -> list[Examples]:
            origins = self._origins(side, first, stop, share)
            history = np.stack([windows(c, origins, design.network.seq_len) for c in components], 1)
            values, marks = design.inputs(ranges, side, origins, history)
            ahead = self._ahead(origins)
            future = np.where(np.isnan(side.values[ahead, channel]), np.nan, components[:, ahead])
            targets = torch.from_numpy((future - low[:, None, None]) / span[:, None, None]).float()
            return [Examples(values[:, k : k + 1], marks, own) for k, own in enumerate(targets)]

        stretches = (0, cut, 1), (cut, len(series), training.validation), (0, len(series), 1)
        by_component = list(zip(*(examples(*stretch) for stretch in stretches)))

        def lesson(model: PerComponent, device: torch.device) -> Floats:
            variance = np.zeros(design.horizon)
            for k, parts in enumerate(by_component):
                fit, held_out, whole = (part.to(device) for part in parts)
                final, label = PerComponent([model[k]]), f"Training {design.name} {k + 1}"
                trial = copy.deepcopy(final).to(device)  # `to` packs a copy's weights for cuDNN
                rates = train(trial, design.name, fit, held_out, training, label)
                variance += _variance(trial, held_out) * span[k] ** 2
                train_again(final, whole, rates, training, f"{label} on the whole")
            return variance

        return ranges, lesson
