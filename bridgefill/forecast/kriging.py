"""Carry the structural components across a gap: their mean, given everything around it."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, fields, replace
from functools import cached_property
from itertools import count, pairwise, takewhile

import numpy as np

from bridgefill.decompose.structural.daily import moving_mean
from bridgefill.decompose.structural.fitting import fit_model
from bridgefill.decompose.structural.model import Model, Smoothed
from bridgefill.forecast.base import Carried, Forecaster, nest, unnest
from bridgefill.forecast.neighbours import Group, form_groups
from bridgefill.record import Bools, Floats, Gaps, Ints, Series, nearest_readings, runs
from bridgefill.threads import spread

# A long record gets a model for each season: the days are alike within one, and the cost is linear.
_ERA_DAYS = 90
_ERA_SLOTS = (13_000, 65_000)
_PROFILE_DAYS = 14
_FEWEST_READINGS = 8
_CONTEXT_SLOTS = 720
_CONTEXT_DAYS = 5
_JOB_CONTEXTS = 7
_FAULTY_SURPRISE = 30
_FAULTY_JUMP = 25
_HEAVY_TAILED_MEDIAN = 0.5


@dataclass(frozen=True)
class Era:
    """The model of one group of channels over one part of the record."""

    model: Model
    group: int
    members: Ints
    owned: Ints
    span: Floats
    """First and last clock."""
    completed: Floats = field(default_factory=lambda: np.empty(0))
    """What it was fitted to, with a random draw in the gaps. A bundle does not keep it."""

    @property
    def context(self) -> int:
        days = _CONTEXT_DAYS * self.model.timing[1] if len(self.model.swing) else 0
        return int(max(_CONTEXT_SLOTS, days))


@dataclass(frozen=True)
class Window:
    """An era's channels around some gaps, standardised, with the gaps in the same numbering."""

    era: Era
    values: Floats
    clock: Floats
    gaps: Gaps


class Kriging(Forecaster):
    def fit(self, series: Series, targets: Sequence[int]) -> None:
        known = ~np.isnan(series.values)
        usable = [
            channel
            for channel, signal in enumerate(series.values.T)
            if known[:, channel].sum() >= _FEWEST_READINGS and np.nanmax(signal) > np.nanmin(signal)
        ]
        centre, scale = np.zeros(known.shape[1]), np.ones(known.shape[1])
        for channel in usable:
            readings = series.values[known[:, channel], channel]
            centre[channel], scale[channel] = readings.mean(), readings.std()
        groups = form_groups(series.values, usable)
        self.state = {"centre": centre, "scale": scale}
        for index, group in enumerate(groups):
            if set(group.owned) & set(targets):
                self.state |= nest(
                    f"group{index}", {k: np.array(v) for k, v in group._asdict().items()}
                )
        self.eras = []
        self._fit_eras(series, 0)

    def finish(self, series: Series, targets: Sequence[int], since: int) -> None:
        self._fit_eras(series, since)

    def _fit_eras(self, series: Series, since: int) -> None:
        era_slots = np.clip(_ERA_DAYS * series.day, *_ERA_SLOTS)
        edges = np.linspace(0, len(series), max(1, round(len(series) / era_slots)) + 1).astype(int)
        edges = edges[edges.searchsorted(since, side="right") - 1 :]
        jobs = [(index, slice(*edge)) for index in self.groups for edge in pairwise(edges)]
        eras = [era for era in self.eras if era.span[0] < series.clock[edges[0]]] if since else []
        eras += [era for era in spread(lambda job: self._fit_era(series, *job), jobs) if era]
        self.state = {key: value for key, value in self.state.items() if not key.startswith("era")}
        for index, era in enumerate(eras):
            arrays = {item.name: getattr(era.model, item.name) for item in fields(Model)}
            arrays |= {"members": era.members, "owned": era.owned, "span": era.span}
            self.state |= nest(f"era{index}", arrays | {"group": np.array([era.group])})
        self.eras = eras

    @property
    def groups(self) -> dict[int, Group]:
        names = [key.split("/")[0] for key in self.state if key.startswith("group")]
        return {
            int(name.removeprefix("group")): Group(
                *(self.state[f"{name}/{part}"].tolist() for part in Group._fields)
            )
            for name in sorted(set(names))
        }

    @cached_property
    def eras(self) -> list[Era]:
        eras = []
        for stored in takewhile(bool, (unnest(f"era{index}", self.state) for index in count())):
            model = Model(**{item.name: stored[item.name] for item in fields(Model)})
            group = int(stored["group"][0])
            eras.append(Era(model, group, stored["members"], stored["owned"], stored["span"]))
        return eras

    def neighbours(self, channel: int) -> list[int]:
        members = next((g.members for g in self.groups.values() if channel in g.owned), [])
        return [member for member in members if member != channel]

    def standardised(self, series: Series, members: Ints) -> Series:
        values = (series.values[:, members] - self.state["centre"][members]) / self.state["scale"][
            members
        ]
        return replace(series, values=values)

    def _fit_era(self, series: Series, index: int, slots: slice) -> Era | None:
        group, part = self.groups[index], series[slots]
        members = np.array(group.members)
        known = ~np.isnan(part.values[:, members])
        members = members[known.sum(axis=0) >= _FEWEST_READINGS]
        owned = np.intersect1d(members, group.owned)
        if not len(owned):
            return None
        margin = int(max(0, _PROFILE_DAYS * series.day - len(part)))
        wider = series[max(slots.start - margin, 0) : slots.stop + margin] if margin else part
        part, wider = self.standardised(part, members), self.standardised(wider, members)
        span = part.clock[[0, -1]]
        earlier = {(era.group, *era.span, *era.members): era.model for era in self.eras}
        model, completed = fit_model(
            part, self.settings.seed, wider, earlier.get((index, *span, *members))
        )
        return Era(model, index, members, owned, span, completed)

    def _jobs(self, series: Series, gaps: Gaps) -> Iterator[tuple[Era, Ints]]:
        """Gaps that share a model and lie close enough to share one pass of the smoother."""
        chosen, distance = np.full(len(gaps), -1), np.full(len(gaps), np.inf)
        when = series.clock[gaps.start]
        for index, era in enumerate(self.eras):
            away = np.abs(when - np.clip(when, *era.span))
            better = np.isin(gaps.channel, era.owned) & (away < distance)
            chosen[better], distance[better] = index, away[better]
        by_start = np.argsort(gaps.start, kind="stable")
        for index, era in enumerate(self.eras):
            own = by_start[chosen[by_start] == index]
            while len(own):
                start = gaps.start[own]
                apart = np.diff(start) > 2 * era.context
                cut = (
                    np.r_[
                        apart | (start[1:] - start[0] > _JOB_CONTEXTS * era.context), True
                    ].argmax()
                    + 1
                )
                yield era, own[:cut]
                own = own[cut:]

    def carry(self, series: Series, gaps: Gaps, forward: bool) -> Carried:
        components, variance = (
            np.full((2, gaps.length.sum()), np.nan),
            np.full(gaps.length.sum(), np.nan),
        )
        before, after = nearest_readings(series.values, gaps)

        def work(job: tuple[Era, Ints]) -> None:
            era, which = job
            own = gaps[which]
            # Looking forward, the window's start must not depend on any gap but the earliest.
            leading = own.start == own.start[0] if forward else slice(None)
            first = max(0, before[which][leading].min() - era.context)
            last = own.stop.max() if forward else after[which].max() + era.context
            part = self.standardised(series[first:last], era.members)
            local = replace(own.shifted(-first), channel=np.searchsorted(era.members, own.channel))
            window = Window(era, part.values, part.clock, local)
            cells = gaps.first_cell[which][own.owner] + own.depth
            components[:, cells], variance[cells] = (self._ahead if forward else self._across)(
                window
            )

        spread(work, self._jobs(series, gaps))
        _, channel = gaps.cells
        components[:, (forward & (before < 0))[gaps.owner]] = np.nan
        components *= self.state["scale"][channel]
        components[0] += self.state["centre"][channel]
        return Carried(components, np.sqrt(np.maximum(variance, 0)) * self.state["scale"][channel])

    def _across(self, window: Window) -> tuple[Floats, Floats]:
        model, cells = window.era.model, window.gaps.cells
        smoothed = model.smooth(window.values, window.clock)
        faulty = _faulty_neighbours(window, smoothed)
        window = replace(window, values=np.where(faulty, np.nan, window.values))
        margin = window.era.context // 2
        near = (
            moving_mean(faulty.sum(axis=1, keepdims=True, dtype=float), margin)[:, 0] > 0.5 / margin
        )
        for start, stop in zip(*runs(near)):  # smooth again, only around what was dropped
            around = slice(max(0, start - margin), stop + margin)
            for whole, part in zip(
                smoothed, model.smooth(window.values[around], window.clock[around])
            ):
                whole[start:stop] = part[start - around.start : stop - around.start]
        correction = self.correct_across(window, smoothed.mean)
        return np.array([smoothed.mean[cells], correction]), smoothed.variance[cells]

    def _ahead(self, window: Window) -> tuple[Floats, Floats]:
        gaps = window.gaps
        starts, which = np.unique(gaps.start, return_inverse=True)
        lengths = np.zeros(len(starts), np.int64)
        np.maximum.at(lengths, which, gaps.length)
        forecasts = window.era.model.forecast(window.values, window.clock, starts, lengths)
        mean, variance = map(np.concatenate, zip(*forecasts))
        rows = (np.cumsum(lengths) - lengths)[which][gaps.owner] + gaps.depth
        slots, channel = gaps.cells
        correction = self.correct_ahead(window, gaps.start[gaps.owner], slots, channel, mean[rows])
        return np.array([mean[rows, channel], correction]), variance[rows, channel]

    def correct_across(self, window: Window, completed: Floats) -> Floats:
        """A second component for the window's gap cells. Plain kriging has none."""
        return np.zeros(window.gaps.length.sum())

    def correct_ahead(
        self, window: Window, starts: Ints, slots: Ints, channel: Ints, forecast: Floats
    ) -> Floats:
        """The same for cells forecast from `starts`; `forecast` has all channels at each."""
        return np.zeros(len(slots))


def _faulty_neighbours(window: Window, smoothed: Smoothed) -> Bools:
    """Readings during a gap that keep contradicting the model, or follow a jump of their own."""
    faulty = np.zeros(window.values.shape, bool)
    surprise = np.abs(np.nan_to_num(smoothed.surprise))
    # A long fault inflates the fitted noise, which shows in how small the other surprises are.
    usual = np.ma.median(np.ma.masked_equal(surprise, 0), axis=0).filled(1)
    relative = surprise / np.clip(usual / _HEAVY_TAILED_MEDIAN, 0.2, 1)
    wild = moving_mean(np.minimum(relative, 10) ** 2, min(12, len(surprise))) > _FAULTY_SURPRISE
    jumps = surprise > _FAULTY_JUMP
    alarms = wild | jumps
    gaps = window.gaps
    seen = np.cumsum(np.pad(alarms, ((1, 0), (0, 0))), axis=0)
    suspects = seen[gaps.stop] > seen[gaps.start]
    for gap in np.flatnonzero(suspects.any(axis=1)):
        slots = slice(gaps.start[gap], gaps.stop[gap])
        # One channel's jump misleads the forecasts of the rest, so blame whoever jumped first.
        jumped = jumps[slots][jumps[slots].sum(axis=1) > 0]
        blamed = jumped[0] if len(jumped) else suspects[gap]
        alive = np.count_nonzero(~np.isnan(window.values[slots]).all(axis=0))
        # What startles most of the channels at once is the weather.
        if blamed.sum() <= max(1, alive // 3):
            faulty[slots, blamed] = True
    return faulty & ~np.isnan(window.values)
