"""Carry the structural components across a gap: their mean, given everything around it (kriging).

Channels are modelled in small groups, and a long record season by season, so that the cost grows
only in step with the record.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import asdict, dataclass, fields, replace
from itertools import pairwise
from typing import Any

import numpy as np

from bridgefill.decompose.structural.fitting import fit_model
from bridgefill.forecast.base import Forecast, Predictor, Task
from bridgefill.forecast.neighbours import Group, form_groups
from bridgefill.forecast.scaling import FEWEST_READINGS, Scaling
from bridgefill.forecast.tree_features import Window
from bridgefill.forecast.trees import Forests
from bridgefill.parts import Part, nest, unnest
from bridgefill.record import Floats, Gaps, Ints, Series, nearest_readings
from bridgefill.statespace import inference
from bridgefill.statespace.model import COMPONENTS, Model
from bridgefill.threads import parallel_map

_VERSION = 1
# A slot costs as the cube of the members. Beside the other methods, seven were no more accurate.
_GROUP_MEMBERS = 4
# The days within a season are alike. Its length in slots is held where a fit is sure, yet quick.
_SEASON_DAYS = 90
_SEASON_SLOTS = (13_000, 65_000)
# A mean daily profile needs this many days, so a shorter season borrows those around it.
_PROFILE_DAYS = 14
# Readings further from a gap than its context hardly move its fill, and cost as much as near ones.
# It is five days, within these bounds; a short gap needs less.
_CONTEXT_DAYS = 5
_CONTEXT_SLOTS = (720, 3000)
_LEAST_CONTEXT = 120
_CONTEXT_PER_SLOT = 6
_VARIANCE_CONTEXT = 36
# One pass of the smoother takes gaps within this many contexts. Fewer share the cores better, and
# spend more on the margins.
_CONTEXTS_PER_PASS = 7
_NAMES = (*COMPONENTS, "correction")


@dataclass(frozen=True)
class Season:
    """The model of one group of channels over one part of the record."""

    model: Model
    members: list[int]
    owned: list[int]
    """The members that it fills."""
    span: list[float]
    """First and last clock."""
    context: int
    least_context: int
    context_per_slot: int
    """A fill draws on the least context on each side, and so many slots more for each in the gap,
    up to the whole context."""
    variance_context: int
    """Slots after a gap that its variance draws on."""
    forests: Forests | None = None


@dataclass(frozen=True)
class Structural(Predictor):
    scaling: Scaling
    seasons: list[Season]

    def neighbours(self, channel: int) -> list[int]:
        members = {m for season in self.seasons if channel in season.owned for m in season.members}
        return sorted(members - {channel})

    def forecast(self, series: Series, gaps: Gaps, forward: bool) -> Forecast:
        components = np.full((len(_NAMES), gaps.length.sum()), np.nan)
        variance = np.full(gaps.length.sum(), np.nan)
        before, after = nearest_readings(series.values, gaps)

        def work(job: tuple[Season, Ints, slice]) -> None:
            season, which, window = job
            own, first = gaps[which], window.start
            part = self.scaling.standardise(series[window], season.members)
            local = replace(
                own.shifted(-first), channel=np.searchsorted(season.members, own.channel)
            )
            cells = gaps.cells_of(which)
            carry = _ahead if forward else _across
            components[:, cells], variance[cells] = carry(season, part, local)

        parallel_map(work, self._passes(series, gaps, before, after, forward))
        _, channel = gaps.cells
        components[:, (forward & (before < 0))[gaps.owner]] = np.nan
        named = self.scaling.in_units(series, gaps, dict(zip(_NAMES, components)))
        if not any(season.forests for season in self.seasons):
            del named["correction"]
        return Forecast(named, np.sqrt(np.maximum(variance, 0)) * self.scaling.scale[channel])

    def _passes(
        self, series: Series, gaps: Gaps, before: Ints, after: Ints, forward: bool
    ) -> Iterator[tuple[Season, Ints, slice]]:
        """Gaps that share a model and lie close enough to share one pass of the smoother, and
        its slots. `before` and `after` are the gaps' nearest readings."""
        chosen, distance = np.full(len(gaps), -1), np.full(len(gaps), np.inf)
        when = series.clock[gaps.start]
        for index, season in enumerate(self.seasons):
            away = np.abs(when - when.clip(season.span[0], season.span[1]))
            better = np.isin(gaps.channel, season.owned) & (away < distance)
            chosen[better], distance[better] = index, away[better]
        for index, season in enumerate(self.seasons):
            own = np.flatnonzero(chosen == index)
            needed = season.least_context + season.context_per_slot * (after - before)[own]
            # Looking forward, nothing may depend on where a gap ends, or on a later gap.
            context = season.context if forward else np.minimum(needed, season.context)
            first = np.maximum(before[own] - context, 0)
            last = gaps.stop[own] if forward else after[own] + context
            windows = Gaps(own, first, last)
            for near in windows.clusters(0, _CONTEXTS_PER_PASS * season.context):
                yield season, own[near], slice(first[near].min(), last[near].max())

    def store(self) -> Part:
        arrays, seasons = nest("scaling", self.scaling._asdict()), []
        for index, season in enumerate(self.seasons):
            model = {item.name: getattr(season.model, item.name) for item in fields(Model)}
            arrays |= nest(f"season{index}", model)
            about: dict[str, Any] = {**vars(season), "forests": None}
            del about["model"]
            if season.forests:
                about["forests"] = asdict(season.forests)
                arrays |= nest("forests", about["forests"].pop("arrays"))
            seasons.append(about)
        return Part("structural", _VERSION, {"seasons": seasons}, arrays)


def _window(season: Season, part: Series) -> Window:
    profile, seconds = season.model.intercept_at(part.clock), part.clock - season.model.origin
    return Window(part.values, profile, seconds, np.array(season.members))


def _across(season: Season, part: Series, gaps: Gaps) -> tuple[Floats, Floats]:
    (slots, columns), wanted = gaps.cells, np.zeros(len(part), bool)
    for _, start, stop in gaps:
        wanted[start : stop + season.variance_context] = True
    posterior = inference.smooth(season.model, part.values, part.clock, wanted)
    correction = np.zeros(len(slots))
    if season.forests:
        correction = season.forests.across(_window(season, part), posterior.mean, slots, columns)
    components = np.vstack([posterior.components[:, slots, columns], correction])
    return components, posterior.variance[slots, columns]


def _ahead(season: Season, part: Series, gaps: Gaps) -> tuple[Floats, Floats]:
    starts, which = np.unique(gaps.start, return_inverse=True)
    lengths = np.zeros(len(starts), np.int64)
    np.maximum.at(lengths, which, gaps.length)
    forecasts = inference.forecast(season.model, part.values, part.clock, starts, lengths)
    components, variance = (np.concatenate(arrays, axis=-2) for arrays in zip(*forecasts))
    rows = (np.cumsum(lengths) - lengths)[which][gaps.owner] + gaps.depth
    slots, columns = gaps.cells
    correction = np.zeros(len(slots))
    if season.forests:
        mean, origins = components.sum(axis=0)[rows], gaps.start[gaps.owner]
        correction = season.forests.ahead(_window(season, part), mean, origins, slots, columns)
    return np.vstack([components[:, rows, columns], correction]), variance[rows, columns]


def _fit_season(task: Task, scaling: Scaling, group: Group, slots: slice) -> Season | None:
    series, part = task.series, task.series[slots]
    readings = np.count_nonzero(~np.isnan(part.values[:, group.members]), axis=0)
    members = [c for c, count in zip(group.members, readings) if count >= FEWEST_READINGS]
    if not (owned := [channel for channel in members if channel in group.owned]):
        return None
    margin = int(max(0, _PROFILE_DAYS * series.day - len(part)))
    completed = task.pilot.completed[1]
    wider = completed[max(slots.start - margin, 0) : slots.stop + margin].columns(members)
    model = fit_model(scaling.standardise(part, members), completed.values[slots, members], wider)
    days = _CONTEXT_DAYS * series.day if len(model.covariances) > 1 else 0
    span = part.clock[[0, -1]].tolist()
    contexts = int(np.clip(days, *_CONTEXT_SLOTS)), _LEAST_CONTEXT, _CONTEXT_PER_SLOT
    return Season(model, members, owned, span, *contexts, _VARIANCE_CONTEXT)


def fit(task: Task) -> Structural:
    series = task.series
    scaling, usable = task.pilot.completed[0], task.pilot.model.channels
    groups = [
        g
        for g in form_groups(series.values, usable, _GROUP_MEMBERS)
        if set(g.owned) & set(task.targets)
    ]
    count = max(1, round(len(series) / np.clip(_SEASON_DAYS * series.day, *_SEASON_SLOTS)))
    edges = np.linspace(0, len(series), count + 1).astype(int)
    jobs = [(group, slice(*edge)) for group in groups for edge in pairwise(edges)]
    seasons = parallel_map(lambda job: _fit_season(task, scaling, *job), jobs)
    return Structural(scaling, [season for season in seasons if season])


def restore(part: Part, device: str) -> Structural:
    seasons, stored = [], unnest("forests", part.arrays)
    for index, about in enumerate(part.require(_VERSION).settings["seasons"]):
        forests = about["forests"] and Forests(stored, **about["forests"])
        model = Model(**unnest(f"season{index}", part.arrays))
        seasons.append(Season(model, **about | {"forests": forests}))
    return Structural(Scaling(**unnest("scaling", part.arrays)), seasons)
