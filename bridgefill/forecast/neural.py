"""Forecast each component with a network of its own.

By default the networks learn from what they will meet: each history is decomposed by itself, is
measured from its last value, and is judged by the sum of the forecasts. The papers' recipe learns
each component from the interior of one long decomposition, which a real gap never offers.
"""

from __future__ import annotations

from dataclasses import asdict, replace

import numpy as np
import torch

from bridgefill.errors import InputError
from bridgefill.forecast.base import Task
from bridgefill.forecast.device import pick_device
from bridgefill.forecast.networks.models import MARKS, Net, PerComponent
from bridgefill.forecast.networks.training import Examples, predict, squared_errors, train
from bridgefill.forecast.sided import Side, SidedPredictor
from bridgefill.lengths import at_least_one
from bridgefill.parts import Arrays, Part, nest, unnest
from bridgefill.record import DAY, Array, Bools, Floats, Ints, Series
from bridgefill.regroup.splitter import Splitter, windows
from bridgefill.settings import Network, Training, build

_VERSION = 1
# A min-max range is about five standard deviations, and networks like inputs of unit size.
_SPREADS_PER_RANGE = 5
_FEWEST_WINDOWS = 8


class Neural(SidedPredictor):
    def __init__(
        self,
        name: str,
        splitter: Splitter,
        network: Network,
        published: bool,
        context: int,
        state: Arrays,
        device: str,
    ) -> None:
        self.name, self.splitter, self.network = name, splitter, network
        self.published, self.context, self.state = published, context, state
        self.seq_len, self.device = network.seq_len, pick_device(device)
        self._models: dict[int, PerComponent] = {}

    @property
    def both_sides(self) -> bool:
        return not self.published

    @property
    def horizon(self) -> int:
        return int(self.state["horizon"][0])

    def store(self) -> Part:
        settings = {
            "name": self.name,
            "splitter": self.splitter.describe(),
            "network": asdict(self.network),
            "published": self.published,
            "context": self.context,
        }
        return Part("neural", _VERSION, settings, self.state)

    def knows(self, channels: Ints) -> Bools:
        trained = [int(key.split("/")[0]) for key in self.state if key.endswith("/variance")]
        return np.isin(channels, trained)

    def extrapolate(self, side: Side, origins: Ints, steps: int) -> tuple[Floats, Floats]:
        paths = [
            self._step(side, origins, 0, self.splitter.beside(side.signal, origins, self.seq_len))
        ]
        span = max(self.seq_len, self.context)
        history = windows(side.signal, origins, span)
        for done in range(self.horizon, steps, self.horizon):
            # Beyond the horizon, the forecast so far becomes the history.
            history = np.concatenate([history, paths[-1].sum(axis=1)], axis=1)[:, -span:]
            ends = np.arange(1, len(origins) + 1) * span - 1
            components = self.splitter.beside(history.ravel(), ends, self.seq_len)
            paths.append(self._step(side, origins, done, components))
        variance = self.state[f"{side.channel}/variance"]
        beyond = variance[-1] * np.arange(self.horizon + 1, steps + 1) / self.horizon
        return np.concatenate(paths, axis=2)[..., :steps], np.r_[variance, beyond][:steps]

    def model(self, channel: int) -> PerComponent:
        if channel not in self._models:
            with torch.random.fork_rng([]):
                model = self._build()
            weights = unnest(f"{channel}/weights", self.state)
            try:
                model.load_state_dict({key: torch.tensor(value) for key, value in weights.items()})
            except RuntimeError as error:
                raise InputError("the bundle's weights do not fit its own settings") from error
            self._models[channel] = model
        return self._models[channel]

    def _build(self) -> PerComponent:
        features = 1 if self.published else 4 + MARKS
        nets = [
            Net(self.name, features, self.horizon, self.network) for _ in range(self.splitter.count)
        ]
        if not self.published:
            for net in nets:  # start from "nothing changes"
                torch.nn.init.zeros_(net.fuse.weight)
                torch.nn.init.zeros_(net.fuse.bias)
        return PerComponent(nets).to(self.device)

    def _step(self, side: Side, origins: Ints, done: int, components: Floats) -> Floats:
        """One horizon of each component, in the channel's units, `done` steps past the origins."""
        base, scale = self._frame(side.channel, components)
        inputs = self._inputs(side, origins, done, components)
        forecast = predict(self.model(side.channel), *inputs).cpu().numpy()
        return base + scale * forecast

    def _frame(self, channel: int, components: Floats) -> tuple[Floats, Floats]:
        """Origin and unit in which the networks see the components."""
        low, span = self.state[f"{channel}/range"][:, None, :, None]
        return (low, span) if self.published else (components[..., -1:], span / _SPREADS_PER_RANGE)

    def _inputs(
        self, side: Side, origins: Ints, done: int, components: Floats
    ) -> tuple[torch.Tensor, torch.Tensor]:
        base, scale = self._frame(side.channel, components)
        offsets = done + np.arange(1 - self.seq_len, self.horizon + 1)
        angle = side.clock(origins, offsets) % DAY * (2 * np.pi / DAY)
        marks = np.stack([np.sin(angle), np.cos(angle)], axis=2) * self.state["daily"][0]
        features = [(components - base) / scale]
        if not self.published:
            # Anchoring hides the level, so say where the history ends relative to a longer one.
            span = self.context
            usual = windows(side.signal, origins, span).mean(axis=1)[:, None, None]
            level = (base.sum(axis=1, keepdims=True) - usual) / scale
            sine, cosine = marks[:, None, : self.seq_len].transpose(3, 0, 1, 2)
            whole = features[0].sum(axis=1, keepdims=True)
            features += [whole, level, np.array(float(side.backward)), sine, cosine]
        values = np.stack(np.broadcast_arrays(*features), axis=3, dtype=np.float32)
        return self._tensor(values), self._tensor(marks)

    def _tensor(self, array: Array) -> torch.Tensor:
        return torch.tensor(array, dtype=torch.float32, device=self.device)


class _Learner(Neural):
    training: Training

    def _origins(self, side: Side, first: int, stop: int, share: float) -> Ints:
        """Readings whose next `horizon` slots lie before `stop`, with most of them measured."""
        known = ~np.isnan(side.values[:, side.channel])
        origins = np.arange(max(first, self.seq_len - 1), stop - self.horizon)
        seen = np.cumsum(known)
        ahead = seen[origins + self.horizon] - seen[origins]
        origins = origins[known[origins] & (2 * ahead >= self.horizon)]
        if len(origins) < _FEWEST_WINDOWS:
            raise InputError(
                f"too few readings to train {self.name} for a horizon of {self.horizon} samples; "
                "give a longer record or a shorter --horizon"
            )
        if self.both_sides:  # alternate, so that an epoch is as long as in the papers
            origins = origins[int(side.backward) :: 2]
        most = self.training.max_windows * share / (1 + self.both_sides)
        return origins[:: int(np.ceil(len(origins) / most))]

    def _fit_channel(self, series: Series, channel: int) -> None:
        share = self.training.validation
        known = np.flatnonzero(~np.isnan(series.values[:, channel]))
        cut = int(known[int(len(known) * (1 - share))])
        model = self._build()
        fit = self._fit_as_published if self.published else self._fit_as_used
        variance = fit(model, series[: known[-1] + 1], channel, cut)
        self._models[channel] = model
        weights = {key: value.cpu().numpy() for key, value in model.state_dict().items()}
        self.state |= nest(f"{channel}/weights", weights)
        self.state[f"{channel}/variance"] = np.fmax.accumulate(variance)

    def _scale_by(self, channel: int, training_part: Floats) -> None:
        low, span = training_part.min(axis=1), np.ptp(training_part, axis=1)
        self.state[f"{channel}/range"] = np.array([low, np.where(span > 0, span, span.max() or 1)])

    def _fit_as_used(self, model: PerComponent, series: Series, channel: int, cut: int) -> Floats:
        early = Side(series[:cut], channel)
        self._scale_by(channel, early.signal[None])
        unit = self.state[f"{channel}/range"][1, 0] / _SPREADS_PER_RANGE

        def examples(share: float, *views: tuple[Side, int, int]) -> Examples:
            parts = []
            for side, first, stop in views:
                origins = self._origins(side, first, stop, share)
                components = self.splitter.beside(side.signal, origins, self.seq_len)
                future = side.values[origins[:, None] + np.arange(1, self.horizon + 1), channel]
                targets = (future - components[..., -1:].sum(axis=1)) / unit
                parts.append((*self._inputs(side, origins, 0, components), self._tensor(targets)))
            return Examples(*map(torch.cat, zip(*parts)))

        fit = examples(1, (early, 0, cut), (Side(series[:cut], channel, True), 0, cut))
        held_out = examples(
            self.training.validation,
            (Side(series, channel), cut, len(series)),
            (Side(series, channel, True), 0, len(series) - cut),
        )
        train(model, self.name, fit, held_out, self.training, f"Training {self.name}")
        return squared_errors(model, held_out).nanmean(dim=0).cpu().double().numpy() * unit**2

    def _fit_as_published(
        self, model: PerComponent, series: Series, channel: int, cut: int
    ) -> Floats:
        side = Side(series, channel)
        components = self.splitter.whole(side.signal)
        self._scale_by(channel, components[:, :cut])
        low, span = self.state[f"{channel}/range"]

        def examples(first: int, stop: int, share: float) -> list[Examples]:
            origins = self._origins(side, first, stop, share)
            history = np.stack([windows(c, origins, self.seq_len) for c in components], axis=1)
            values, marks = self._inputs(side, origins, 0, history)
            ahead = origins[:, None] + np.arange(1, self.horizon + 1)
            future = np.where(np.isnan(side.values[ahead, channel]), np.nan, components[:, ahead])
            return [
                Examples(values[:, k : k + 1], marks, self._tensor((future[k] - low[k]) / span[k]))
                for k in range(len(components))
            ]

        training = self.training
        parts = zip(model, examples(0, cut, 1), examples(cut, len(series), training.validation))
        variance = np.zeros(self.horizon)
        for k, (net, fit, held_out) in enumerate(parts):
            alone = PerComponent([net])
            train(alone, self.name, fit, held_out, training, f"Training {self.name} {k + 1}")
            variance += squared_errors(alone, held_out).nanmean(dim=0).cpu().numpy() * span[k] ** 2
        return variance


def fit(task: Task) -> Neural:
    series, settings, training = task.series, task.settings, task.settings.training
    # The time of day is only worth learning from a record that repeats it.
    daily = training.as_published or len(series) >= 3 * series.day
    horizon = at_least_one(training.horizon, series.step)
    learner = _Learner(
        task.forecaster,
        replace(task.splitter, smooth=training.smooth),
        settings.network,
        training.as_published,
        settings.decomposition.context,
        {"horizon": np.array([horizon]), "daily": np.array([daily])},
        settings.device,
    )
    learner.training = training
    for channel in task.targets:
        with torch.random.fork_rng([learner.device] if learner.device.type == "cuda" else []):
            torch.manual_seed(settings.seed)
            learner._fit_channel(series, channel)
    return learner


def restore(part: Part, device: str) -> Neural:
    settings = part.require(_VERSION).settings
    built = {
        "splitter": Splitter.restore(settings["splitter"]),
        "network": build(Network, settings["network"]),
    }
    return Neural(**settings | built, state=part.arrays, device=device)
