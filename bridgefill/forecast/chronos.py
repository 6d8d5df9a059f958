"""Chronos-2, a pretrained forecaster, run from each side with the live channels as covariates."""

from __future__ import annotations

import sys
from dataclasses import dataclass
from functools import cache
from importlib import import_module
from typing import Any

import numpy as np

from bridgefill.errors import BridgefillError, InputError
from bridgefill.forecast.base import Forecast, Task
from bridgefill.forecast.device import Placement, has_bfloat16
from bridgefill.forecast.neighbours import likeness
from bridgefill.forecast.sided import Side, SidedPredictor
from bridgefill.parts import Part
from bridgefill.record import Floats, Gaps, Ints, Series
from bridgefill.regroup.splitter import Splitter

_VERSION = 1
# More of either is slower in proportion.
_CONTEXT = 1024
_COVARIATES = 3
_QUANTILES = [0.1, 0.3, 0.5, 0.7, 0.9]
# The quantiles at 0.1 and 0.9 of a normal distribution are this many deviations apart.
_DECILE_RANGE = 2.563


@cache
def _pipeline(name: str) -> Any:
    try:
        from chronos import Chronos2Pipeline
    except ImportError as error:
        raise InputError(
            "the method chronos2 needs the chronos extra: install bridgefill[chronos]"
        ) from error
    if not sys.stderr.isatty():
        import_module("transformers.utils.logging").disable_progress_bar()
    try:
        return Chronos2Pipeline.from_pretrained(name)
    except Exception as error:  # the hub's client raises many kinds
        reason = str(error).strip().split("\n")[0]
        raise BridgefillError(f"cannot load Chronos-2 from {name}: {reason}") from error


@dataclass(frozen=True)
class Chronos(SidedPredictor):
    splitter: Splitter
    weights: str
    """A name on the model hub, or a folder. A bundle does not hold the weights themselves."""
    context: int
    covariates: Ints
    """(channels, few): the most alike channels."""
    placement: Placement

    def neighbours(self, channel: int) -> list[int]:
        return self.covariates[channel].tolist()

    def store(self) -> Part:
        settings = {"weights": self.weights, "context": self.context}
        settings["splitter"] = self.splitter.describe()
        return Part("chronos", _VERSION, settings, {"covariates": self.covariates})

    def forecast(self, series: Series, gaps: Gaps, forward: bool) -> Forecast:
        import torch

        def on(device: torch.device) -> Forecast:
            _pipeline(self.weights).model.to(device)
            # bfloat16 is much faster, and errs by far less than the model does. The weights are
            # cast once for each such block, so it spans all the gaps.
            with torch.autocast("cpu", enabled=device.type == "cpu" and has_bfloat16()):
                return SidedPredictor.forecast(self, series, gaps, forward)

        return self.placement.run(on)

    def extrapolate(self, side: Side, origins: Ints, steps: int) -> tuple[Floats, Floats]:
        pipeline = _pipeline(self.weights)
        tasks, centre, scale = zip(*(self._task(side, origin, steps) for origin in origins))
        quantiles = np.empty((len(origins), steps, len(_QUANTILES)))
        for size in {len(task) for task in tasks}:  # one call takes one shape of task
            alike = [index for index, task in enumerate(tasks) if len(task) == size]
            answers, _ = pipeline.predict_quantiles(
                [tasks[i] for i in alike], steps, _QUANTILES, batch_size=32
            )
            quantiles[alike] = [answer[0].float().cpu().numpy() for answer in answers]
        quantiles = np.reshape(centre, (-1, 1, 1)) + np.reshape(scale, (-1, 1, 1)) * quantiles
        deviation = (quantiles[..., -1] - quantiles[..., 0]) / _DECILE_RANGE
        return quantiles.mean(axis=2)[:, None], deviation**2

    def _task(self, side: Side, origin: int, steps: int) -> tuple[dict[str, Any], float, float]:
        """The model's input, with the centre and scale that its answer must be given back."""
        columns = [side.channel, *self.neighbours(side.channel)]
        past = side.values[max(0, origin + 1 - self.context) : origin + 1, columns]
        future = np.full((steps, len(columns)), np.nan)
        during = side.values[origin + 1 : origin + 1 + steps * (not side.blind), columns]
        future[: len(during)] = during
        # The model computes in float32, where a large offset would swamp the signal.
        known = np.ma.masked_invalid(past)
        centre, scale = known.mean(axis=0).filled(0), known.std(axis=0).filled(0)
        scale[scale == 0] = 1
        past, future = (past - centre) / scale, (future - centre) / scale
        task: dict[str, Any] = {"target": past[:, 0]}
        # Each covariate costs as much as the target, so they come only if they outlive it.
        missed = np.logical_and.accumulate(np.isnan(future[:, 0]))
        if np.count_nonzero(~np.isnan(future[missed, 1:])) > missed.sum() / 4:
            for name, table in (("past_covariates", past), ("future_covariates", future)):
                task[name] = {str(k): table[:, k] for k in range(1, len(columns))}
        return task, centre[0], scale[0]


def fit(task: Task) -> Chronos:
    weights, placement = task.settings.chronos_model, Placement(task.settings.device)
    _pipeline(weights)
    alike = likeness(task.series.values)
    np.fill_diagonal(alike, -1)
    covariates = np.argsort(-alike, axis=1, kind="stable")[:, : min(_COVARIATES, len(alike) - 1)]
    return Chronos(task.splitter, weights, _CONTEXT, covariates, placement)


def restore(part: Part, device: str) -> Chronos:
    settings = part.require(_VERSION).settings
    splitter, covariates = Splitter.restore(settings["splitter"]), part.arrays["covariates"]
    return Chronos(
        splitter, settings["weights"], settings["context"], covariates, Placement(device)
    )
