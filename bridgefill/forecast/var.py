"""A vector autoregression about the mean daily profile.

It learns its dynamics from the record, so it follows a structure's modes, and can draw on two
dozen channels at once. It remembers only as many slots as its order.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from bridgefill.autoregression.fitting import fit_through_gaps
from bridgefill.autoregression.model import Autoregression, Interpolated
from bridgefill.cycle import look_up, mean_profile
from bridgefill.forecast.base import Forecast, Predictor, Task
from bridgefill.forecast.neighbours import Group, form_groups
from bridgefill.forecast.scaling import Scaling, moments
from bridgefill.parts import Part, nest, unnest
from bridgefill.record import Floats, Gaps, Ints, Series, nearest_readings
from bridgefill.threads import blocks, parallel_map

_VERSION = 1
_GROUP_MEMBERS = 28
# Coefficients in one channel's equation, and the highest order. A missing cell costs as the square
# of the first. The pilot only has to give the other methods a fair first guess at the gaps.
_COEFFICIENTS, _ORDER = 340, 60
_PILOT_COEFFICIENTS, _PILOT_ORDER = 80, 10
_ROWS_PER_COEFFICIENT = 10
# Each round of filling and fitting undoes more of the first straight lines' harm, and costs a pass.
_PILOT_ROUNDS = 3
# A longer record is fitted on this many slots, in stretches spread over it.
_FITTED_SLOTS = 24_000
_STRETCHES = 12
# A gap's length times its group's members, at most: each such cell takes about 5 kB.
_MOST_CELLS = 50_000
# Gaps are solved together over this many slots, with a quarter as many beyond each end.
_WINDOW = 2000
# A model that is less sure of a cell than this, in the record's own variances, is unstable over so
# long a gap. It then says nothing.
_UNSTABLE = 4


@dataclass(frozen=True)
class Var(Predictor):
    scaling: Scaling
    profile: Floats
    """(phases, channels): the mean day, standardised, from midnight on the clock."""
    groups: list[Group]
    models: list[Autoregression]

    @property
    def channels(self) -> list[int]:
        """Those that it models."""
        return sorted(channel for group in self.groups for channel in group.owned)

    def neighbours(self, channel: int) -> list[int]:
        return [m for g in self.groups if channel in g.owned for m in g.members if m != channel]

    def anomalies(self, series: Series, channels: list[int]) -> Floats:
        """What the autoregressions work on."""
        cycle = look_up(self.profile[:, channels], series.clock)
        return self.scaling.standardise(series, channels).values - cycle

    def interpolate(self, series: Series, variances: bool, seed: int | None = None) -> Interpolated:
        """All channels, standardised, with the mean in every gap; or a draw, given a `seed`."""
        whole = Interpolated(look_up(self.profile, series.clock), np.zeros(series.values.shape))

        def work(job: tuple[Group, Autoregression, slice]) -> None:
            (owned, members), model, part = job
            first = max(0, part.start - _WINDOW // 4)
            values = self.anomalies(series[first : part.stop + _WINDOW // 4], members)
            random = None if seed is None else np.random.default_rng([seed, owned[0], first])
            for total, found in zip(whole, model.interpolate(values, variances, random)):
                rows = found[part.start - first : part.stop - first]
                total[part, owned] += rows[:, np.isin(members, owned)]

        parts = blocks(len(series), _FITTED_SLOTS)
        parallel_map(
            work, [(*pair, part) for pair in zip(self.groups, self.models) for part in parts]
        )
        return whole

    def forecast(self, series: Series, gaps: Gaps, forward: bool) -> Forecast:
        anomaly, variance = np.full((2, gaps.length.sum()), np.nan)
        before, after = nearest_readings(series.values, gaps)
        # Looking forward, the gap's own end is all that may be known of what follows its start.
        after = gaps.stop if forward else after
        longest = _MOST_CELLS // max((len(group.members) for group in self.groups), default=1)
        answerable = (after - before <= longest) & ((before >= 0) | (not forward))
        answerable &= (before >= 0) | (after < len(series))

        def work(job: tuple[Group, Autoregression, Ints]) -> None:
            group, model, which = job
            own, margin = gaps[which], 3 * model.order
            first = max(0, before[which].min() - margin)
            last = own.stop.max() if forward else after[which].max() + margin
            values = self.anomalies(series[first:last], group.members)
            if forward:
                values[own.start[0] - first :] = np.nan
            filled = model.interpolate(values)
            at = own.cells[0] - first, np.searchsorted(group.members, own.cells[1])
            cells = gaps.cells_of(which)
            anomaly[cells], variance[cells] = filled.mean[at], filled.variance[at]

        parallel_map(work, self._windows(gaps, np.flatnonzero(answerable), forward))
        anomaly[variance > _UNSTABLE] = np.nan
        slots, channels = gaps.cells
        parts = {
            "daily": look_up(self.profile, series.clock[slots], channels),
            "short_memory": anomaly,
        }
        deviation = np.sqrt(variance) * self.scaling.scale[channels]
        return Forecast(self.scaling.in_units(series, gaps, parts), deviation)

    def _windows(
        self, gaps: Gaps, which: Ints, forward: bool
    ) -> Iterator[tuple[Group, Autoregression, Ints]]:
        """Gaps that are solved together: near ones, or looking forward, those with one start."""
        for group, model in zip(self.groups, self.models):
            own = which[np.isin(gaps.channel[which], group.owned)]
            apart = 0 if forward else 6 * model.order
            for together in gaps[own].clusters(apart, 0 if forward else _WINDOW):
                yield group, model, own[together]

    def store(self) -> Part:
        arrays = nest("scaling", self.scaling._asdict()) | {"profile": self.profile}
        arrays |= {f"whitener{n}": model.whitener for n, model in enumerate(self.models)}
        return Part("var", _VERSION, {"groups": [g._asdict() for g in self.groups]}, arrays)


def fit_pilot(series: Series) -> Var:
    """A quick model of low order, for all the channels that vary."""
    scaling, sample = Scaling.measure(series.values), _sample(series)
    values = scaling.standardise(series, range(series.values.shape[1])).values
    profile = mean_profile(values, series.clock, series.day)
    anomalies = values[sample] - look_up(profile, series.clock[sample])
    usable = np.flatnonzero(moments(values[sample])[1] > 0).tolist()
    groups = form_groups(values, usable, _GROUP_MEMBERS)

    def fit_group(group: Group) -> Autoregression:
        own = anomalies[:, group.members]
        return fit_through_gaps(own, _order(own, _PILOT_COEFFICIENTS, _PILOT_ORDER), _PILOT_ROUNDS)

    return Var(scaling, profile, groups, parallel_map(fit_group, groups))


def _sample(series: Series) -> Ints:
    """The slots to fit on. The seams between its stretches count as outliers."""
    read = np.flatnonzero(~np.isnan(series.values).all(axis=1))
    if not len(read) or read[-1] - read[0] < _FITTED_SLOTS:
        return np.arange(read[0], read[-1] + 1) if len(read) else np.arange(len(series))
    length = _FITTED_SLOTS // _STRETCHES
    starts = read[np.linspace(0, max(0, len(read) - length), _STRETCHES).astype(int)]
    return np.unique(np.minimum(starts[:, None] + np.arange(length), read[-1]))


def _order(values: Floats, coefficients: int, highest: int) -> int:
    rows = np.count_nonzero(~np.isnan(values).all(axis=1))
    affordable = min(rows / _ROWS_PER_COEFFICIENT, coefficients) / values.shape[1]
    return int(np.clip(affordable, 2, highest))


def fit(task: Task) -> Var:
    series, (scaling, completed), sample = task.series, task.pilot.completed, _sample(task.series)
    groups = [group for group in task.pilot.model.groups if set(group.owned) & set(task.targets)]
    profile = mean_profile(completed.values, series.clock, series.day)
    anomalies = completed.values[sample] - look_up(profile, series.clock[sample])

    def fit_group(group: Group) -> Autoregression:
        own = anomalies[:, group.members]
        gappy = np.where(np.isnan(series.values[sample][:, group.members]), np.nan, own)
        return fit_through_gaps(gappy, _order(gappy, _COEFFICIENTS, _ORDER), 0, own)

    return Var(scaling, profile, groups, parallel_map(fit_group, groups))


def restore(part: Part, device: str) -> Var:
    groups = [Group(**group) for group in part.require(_VERSION).settings["groups"]]
    models = [Autoregression(part.arrays[f"whitener{n}"]) for n in range(len(groups))]
    return Var(Scaling(**unnest("scaling", part.arrays)), part.arrays["profile"], groups, models)
