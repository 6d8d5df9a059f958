"""Forecast each component with a network of its own."""

from __future__ import annotations

from dataclasses import asdict, replace
from typing import Any

import numpy as np
import torch

from bridgefill.errors import InputError
from bridgefill.forecast.base import Task
from bridgefill.forecast.device import Placement
from bridgefill.forecast.networks.design import Design
from bridgefill.forecast.networks.fitting import Fitter
from bridgefill.forecast.networks.models import PerComponent
from bridgefill.forecast.networks.training import predict
from bridgefill.forecast.sided import Side, SidedPredictor
from bridgefill.lengths import at_least_one
from bridgefill.parts import Arrays, Part, nest, unnest
from bridgefill.record import Bools, Floats, Ints
from bridgefill.regroup.splitter import Splitter, windows
from bridgefill.settings import Network, build

_VERSION = 1


class Neural(SidedPredictor):
    def __init__(self, design: Design, learnt: Arrays, placement: Placement) -> None:
        """`learnt` holds what `Fitter.fit` gave, under each channel's number."""
        self.design, self.learnt, self.placement = design, learnt, placement
        self.splitter = design.splitter
        self._models: dict[int, PerComponent] = {}

    @property
    def both_sides(self) -> bool:
        return not self.design.published

    def store(self) -> Part:
        design = self.design
        settings = {
            "name": design.name,
            "splitter": design.splitter.describe(),
            "network": asdict(design.network),
            "published": design.published,
            "context": design.context,
        }
        shared = {"horizon": np.array([design.horizon]), "daily": np.array([design.daily])}
        return Part("neural", _VERSION, settings, self.learnt | shared)

    def knows(self, channels: Ints) -> Bools:
        trained = [int(key.split("/")[0]) for key in self.learnt if key.endswith("/variance")]
        return np.isin(channels, trained)

    def extrapolate(self, side: Side, origins: Ints, steps: int) -> tuple[Floats, Floats]:
        horizon, seq_len = self.design.horizon, self.design.network.seq_len
        paths = [self.step(side, origins, self.splitter.beside(side.signal, origins, seq_len))]
        span = max(seq_len, self.design.context)
        history = windows(side.signal, origins, span)
        for done in range(horizon, steps, horizon):
            # Beyond the horizon, the forecast so far becomes the history.
            history = np.concatenate([history, paths[-1].sum(axis=1)], axis=1)[:, -span:]
            ends = np.arange(1, len(origins) + 1) * span - 1
            components = self.splitter.beside(history.ravel(), ends, seq_len)
            paths.append(self.step(side, origins, components, done))
        variance = self.learnt[f"{side.channel}/variance"]
        beyond = variance[-1] * np.arange(horizon + 1, steps + 1) / horizon
        return np.concatenate(paths, axis=2)[..., :steps], np.r_[variance, beyond][:steps]

    def step(self, side: Side, origins: Ints, components: Floats, done: int = 0) -> Floats:
        """One horizon of each component, in the channel's units, `done` steps past the origins."""
        ranges, model = self.learnt[f"{side.channel}/range"], self.model(side.channel)
        inputs = self.design.inputs(ranges, side, origins, components, done)

        def forecast(device: torch.device) -> Floats:
            if any(weights.device != device for weights in model.parameters()):
                model.to(device)
            return predict(model, *(part.to(device) for part in inputs)).cpu().numpy()

        base, scale = self.design.frame(ranges, components)
        return base + scale * self.placement.run(forecast)

    def model(self, channel: int) -> PerComponent:
        if channel not in self._models:
            with torch.random.fork_rng([]):
                model = self.design.build()
            weights = unnest(f"{channel}/weights", self.learnt)
            try:
                model.load_state_dict({key: torch.tensor(value) for key, value in weights.items()})
            except RuntimeError as error:
                raise InputError("the bundle's weights do not fit its own settings") from error
            self._models[channel] = model
        return self._models[channel]


def fit(task: Task) -> Neural:
    series, settings, training = task.series, task.settings, task.settings.training
    network = settings.network
    if network.time_encoding is None:
        # A record of a few months would teach the calendar's months as levels that never return.
        network = replace(network, time_encoding="calendar" if training.as_published else "day")
    design = Design(
        task.forecaster,
        replace(task.splitter, smooth=training.smooth),
        network,
        training.as_published,
        settings.decomposition.context,
        at_least_one(training.horizon, series.step),
        # The time of day is only worth learning from a record that repeats it.
        daily=training.as_published or len(series) >= 3 * series.day,
    )
    fitter = Fitter(design, training, settings.seed, Placement(settings.device))
    learnt: Arrays = {}
    for channel in task.targets:
        learnt |= nest(str(channel), fitter.fit(series, channel))
    return Neural(design, learnt, fitter.placement)


def restore(part: Part, device: str) -> Neural:
    settings, learnt = part.require(_VERSION).settings, dict(part.arrays)
    built: dict[str, Any] = {
        "splitter": Splitter.restore(settings["splitter"]),
        "network": build(Network, settings["network"]),
        "horizon": int(learnt.pop("horizon")[0]),
        "daily": bool(learnt.pop("daily")[0]),
    }
    return Neural(Design(**settings | built), learnt, Placement(device))
