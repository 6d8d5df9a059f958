"""Chronos-2, a pretrained forecaster, run from each side with the live channels as covariates."""

from __future__ import annotations

from collections.abc import Sequence
from functools import cache
from typing import Any

import numpy as np

from bridgefill.errors import BridgefillError, InputError
from bridgefill.forecast.neighbours import likeness
from bridgefill.forecast.sided import Side, SidedForecaster
from bridgefill.record import Floats, Ints, Series

_CONTEXT = 1024
_COVARIATES = 3
# The quantiles at 0.1 and 0.9 of a normal distribution are this many deviations apart.
_DECILE_RANGE = 2.563


@cache
def _pipeline(name: str, device: str) -> Any:
    try:
        from chronos import Chronos2Pipeline
    except ImportError as error:
        raise InputError(
            "the method chronos2 needs the chronos extra: install bridgefill[chronos]"
        ) from error
    from bridgefill.forecast.device import pick_device

    target = pick_device(device)
    try:
        pipeline = Chronos2Pipeline.from_pretrained(name)
    except Exception as error:  # the hub's client raises many kinds
        reason = str(error).strip().split("\n")[0]
        raise BridgefillError(f"cannot load Chronos-2 from {name}: {reason}") from error
    pipeline.model.to(target)
    return pipeline


class Chronos(SidedForecaster):
    shortest_in_blend = 5

    def fit(self, series: Series, targets: Sequence[int]) -> None:
        _pipeline(self.settings.chronos_model, self.settings.device)
        alike = likeness(series.values)
        np.fill_diagonal(alike, -1)
        count = min(_COVARIATES, len(alike) - 1)
        self.state = {"covariates": np.argsort(-alike, axis=1, kind="stable")[:, :count].copy()}

    def neighbours(self, channel: int) -> list[int]:
        return self.state["covariates"][channel].tolist()

    def forecast(self, side: Side, origins: Ints, steps: int) -> tuple[Floats, Floats]:
        others = self.neighbours(side.channel)
        tasks, anchors = [], []
        for origin in origins:
            past = side.values[max(0, origin + 1 - _CONTEXT) : origin + 1, [side.channel, *others]]
            future = np.full((steps, len(others)), np.nan)
            if not side.blind:
                during = side.values[origin + 1 : origin + 1 + steps, others]
                future[: len(during)] = during
            # The model computes in float32, where a large offset would swamp the signal.
            known = np.ma.masked_invalid(past)
            centre, scale = known.mean(axis=0).filled(0), known.std(axis=0).filled(0)
            scale[scale == 0] = 1
            past, future = (past - centre) / scale, (future - centre[1:]) / scale[1:]
            task = {"target": past[:, 0]}
            if others:
                task["past_covariates"] = {str(k): past[:, k + 1] for k in range(len(others))}
                task["future_covariates"] = {str(k): future[:, k] for k in range(len(others))}
            tasks.append(task)
            anchors.append((centre[0], scale[0]))
        pipeline = _pipeline(self.settings.chronos_model, self.settings.device)
        quantiles, _ = pipeline.predict_quantiles(
            tasks, steps, [0.1, 0.3, 0.5, 0.7, 0.9], batch_size=32
        )
        deciles = np.array([each[0].float().cpu().numpy() for each in quantiles], float)
        centre, scale = np.array(anchors).T[..., None]
        spread = scale * (deciles[..., -1] - deciles[..., 0]) / _DECILE_RANGE
        return (centre + scale * deciles.mean(axis=2))[:, None], spread**2
