"""A record's texture: its innovations under an autoregression."""

from __future__ import annotations

from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from bridgefill.autoregression.model import Autoregression, MissingCells
from bridgefill.forecast.base import Predictor
from bridgefill.forecast.pilot import Pilot
from bridgefill.forecast.var import Var
from bridgefill.record import Bools, Floats, Gaps, Ints, Series

_FEWEST_SLOTS = 12
# Pairs of linked missing cells that are held in memory at once, at 16 bytes each. Where one outage
# has more, each channel gets a model of its own.
_MOST_LINKS = 30_000_000
# Vibration has no slow part: its means over so many slots hold under this share of its variance.
# Longer means would admit slower modes, and more weather.
_VIBRATION_SLOTS = 400
_VIBRATION_SLOW_SHARE = 0.03


class Texture(NamedTuple):
    """Of one group of channels."""

    missing: MissingCells
    members: list[int]
    """The record's channels that the model has."""
    owned: list[int]
    """Those whose errors it gives."""
    scale: Floats
    """Of each member: its units for one of the model's."""
    innovations: Floats
    """(slots, members). Where nothing was read they are normal, as the model has it."""
    vibration: dict[int, Floats]
    """The owned channels that only swing about one level, with the model's fill in their gaps."""

    def cells_in(self, gaps: Gaps) -> tuple[Bools, Ints]:
        """Which of the gaps' cells it owns, and each one's channel among the members."""
        own = np.isin(gaps.cells[1], self.owned)
        return own, np.searchsorted(self.members, gaps.cells[1][own])


def autoregression_among(predictors: Collection[Predictor]) -> Var | None:
    return next((each for each in predictors if isinstance(each, Var)), None)


def learn_textures(
    series: Series,
    wanted: list[int],
    predictors: Collection[Predictor],
    seed: int,
    random: np.random.Generator,
) -> list[Texture]:
    """For those `wanted` channels that can be modelled, to go with the predictors' fills.

    An error must hold all that its fill lacks. So the channels are modelled together only if the
    fills drew on neighbours; otherwise each has its own model, and their donors keep them in step.
    """
    textures: list[Texture] = []
    if len(series) < _FEWEST_SLOTS:
        return textures
    stored = autoregression_among(predictors)
    if stored or any(each.neighbours(channel) for each in predictors for channel in wanted):
        var = stored or Pilot(series, seed).model
        textures += _textures(var, series, range(series.values.shape[1]), wanted, random)
    for channel in sorted(set(wanted).difference(*(texture.owned for texture in textures))):
        alone = series.columns([channel])
        textures += _textures(Pilot(alone, seed).model, alone, [channel], wanted, random)
    return textures


def _textures(
    var: Var,
    series: Series,
    channels: Sequence[int],
    wanted: list[int],
    random: np.random.Generator,
) -> Iterator[Texture]:
    """The series' columns are these `channels` of the record."""
    for group, model in zip(var.groups, var.models):
        owned, members = ([channels[c] for c in each] for each in (group.owned, group.members))
        if set(owned).isdisjoint(wanted):
            continue
        anomalies, scale = var.anomalies(series, group.members), var.scaling.scale[group.members]
        if (missing := _factorised(model, np.isnan(anomalies))) is None:
            continue
        (mean, drawn), vibration = missing.complete(anomalies, random), {}
        if vibrating := [n for n, own in enumerate(anomalies.T) if _vibrates(own)]:
            zeros = replace(series, values=np.zeros_like(series.values))
            filled = (mean - var.anomalies(zeros, group.members)) * scale
            vibration = {members[n]: filled[:, n] for n in vibrating if members[n] in owned}
        innovations = model.innovations(drawn)
        # The first ones lack their lags.
        innovations[: model.order] = random.standard_normal(innovations[: model.order].shape)
        yield Texture(missing, members, owned, scale, innovations, vibration)


def _factorised(model: Autoregression, missing: Bools) -> MissingCells | None:
    """Runs of missing cells that lie out of each other's reach can be solved one after another."""
    run = np.cumsum(~reached(missing, model.order))
    links = np.bincount(run, model.order * missing.sum(axis=1) ** 2)
    if links.max() > _MOST_LINKS and missing.shape[1] > 1:
        return None
    return model.factorise(missing, keep=links.sum() < _MOST_LINKS)


def reached(cells: Bools, reach: int) -> Bools:
    """The rows whose innovations depend on these cells."""
    return np.convolve(cells.any(axis=1), np.ones(reach + 1))[: len(cells)] > 0


def _vibrates(signal: Floats) -> bool:
    readings = signal[~np.isnan(signal)]
    if (count := len(readings) // _VIBRATION_SLOTS) < 4:
        return False
    means = readings[: count * _VIBRATION_SLOTS].reshape(count, -1).mean(axis=1)
    return bool(means.var() < _VIBRATION_SLOW_SHARE * readings.var())
