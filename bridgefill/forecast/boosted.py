"""Kriging, plus trees that have learnt its habitual errors on this record.

Kriging is linear, and a bridge is not quite: bearings stick, and sun reaches a girder only at some
hours. So the record is rehearsed with many made-up gaps, and trees learn what was left over.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from bridgefill.decompose.structural.folds import Folds, fold_slots
from bridgefill.forecast import cues
from bridgefill.forecast.base import State, nest, unnest
from bridgefill.forecast.kriging import Era, Kriging, Window
from bridgefill.forecast.trees import Forest, grow, predict
from bridgefill.record import Bools, Floats, Ints, Series
from bridgefill.threads import spread

# Each rehearsal hides gaps of about one length, in all channels (True) or in a few.
_REHEARSALS = [(True, n) for n in (2, 12, 40, 72, 200)]
_REHEARSALS += [(False, n) for n in (12, 12, 40, 72, 72, 72, 200, 200)]
_REHEARSED_SLOTS = 10_000
_NARROW = 12
_FEWEST_READINGS = 400
_HORIZON = 72
_LESSONS_PER_CHANNEL = 16_000
_OUTLIER = 2.0
# Rehearsals reuse the same readings, so on a short record the trees half learn them by heart.
_FULL_TRUST = 0.8
_HALF_TRUSTED_READINGS = 1500


class Lesson(NamedTuple):
    cues: cues.Cues
    channel: Ints
    error: Floats


def _rehearsal_mask(
    shape: tuple[int, ...], outage: bool, length: int, random: np.random.Generator
) -> Bools:
    slots, channels = shape
    hidden = np.zeros(shape, bool)
    start = int(random.integers(1, 2 * length + 20))
    while start < slots:
        stop = start + max(1, int(length * random.uniform(0.5, 1.5)))
        if outage or channels == 1:
            hidden[start:stop] = True
            start = stop + int((length + 12) * random.uniform(1, 2))
        else:
            hidden[start:stop, random.choice(channels, 1 + channels // 6, replace=False)] = True
            start = stop + 6 + (length // 2 if channels <= 4 else 0)
    return hidden


class Boosted(Kriging):
    def finish(self, series: Series, targets: Sequence[int], since: int) -> None:
        # Trees learn one model's errors, so they wait for the final one.
        super().finish(series, targets, since)
        for index, group in self.groups.items():
            eras = [era for era in self.eras if era.group == index and self._is_whole(era)]
            readings = np.count_nonzero(~np.isnan(series.values[:, group.members]), axis=0)
            learners = [
                local
                for local, channel in enumerate(group.members)
                if channel in group.owned and channel in targets
                if readings[local] >= _FEWEST_READINGS
            ]
            if eras and learners:
                self._learn(series, eras, learners, readings)

    def _is_whole(self, era: Era) -> bool:
        return len(era.members) == len(self.state[f"group{era.group}/members"])

    def _learn(self, series: Series, eras: list[Era], learners: list[int], readings: Ints) -> None:
        looks_ahead = min(len(eras), 4)
        # The trees gain about a percent, which is not worth minutes on a wide record.
        rehearsed = _REHEARSED_SLOTS * (1 if series.values.shape[1] <= _NARROW else 0.5)

        def rehearse(turn: int) -> Lesson:
            random = np.random.default_rng([self.settings.seed, turn])
            ahead = turn < looks_ahead
            era = eras[(turn * len(eras) // looks_ahead if ahead else 5 * turn) % len(eras)]
            first, last = np.searchsorted(series.clock, era.span)
            slots = int(rehearsed / np.sqrt(looks_ahead if ahead else 1))
            skipped = random.integers(max(1, last - first - slots))
            within = slice(skipped, skipped + slots)
            part = self.standardised(series[first : last + 1][within], era.members)
            if ahead:
                return _lesson_ahead(era, part, _LESSONS_PER_CHANNEL // looks_ahead, random)
            outage, length = _REHEARSALS[turn - looks_ahead]
            shape = fold_slots(era.model, part)[0].stop, len(era.members)
            hidden = _rehearsal_mask(shape, outage, min(length, len(part) // 25 + 1), random)
            return _lesson_across(
                Folds(era.model, part, era.completed[within], hidden), part, random
            )

        lessons = spread(rehearse, range(looks_ahead + len(_REHEARSALS)))
        by_way = {"ahead": lessons[:looks_ahead], "across": lessons[looks_ahead:]}

        def learn(job: tuple[str, int]) -> State:
            way, local = job
            picks = [(lesson, np.flatnonzero(lesson.channel == local)) for lesson in by_way[way]]
            error = np.concatenate([lesson.error[own] for lesson, own in picks])
            if len(error) < _FEWEST_READINGS:
                return {}
            reach = np.concatenate([lesson.cues.reach[own] for lesson, own in picks])
            columns = np.hstack([lesson.cues.columns.take(own, 1) for lesson, own in picks])
            squares = np.bincount(reach, error**2, cues.REACHES) + np.mean(error**2)
            size = np.sqrt(squares / (np.bincount(reach, minlength=cues.REACHES) + 1)) + 1e-12
            random = np.random.default_rng([self.settings.seed, local])
            order = random.permutation(len(error))
            target = np.clip(error / size[reach], -_OUTLIER, _OUTLIER)[order]
            forest = grow(columns.take(order, 1), target, random)
            evidence = min(readings[local], rehearsed)
            trust = _FULL_TRUST * evidence / (evidence + _HALF_TRUSTED_READINGS)
            return nest(f"{way}{eras[0].members[local]}", forest._asdict() | {"size": trust * size})

        for learnt in spread(learn, [(way, local) for way in by_way for local in learners]):
            self.state |= learnt

    def _correction(self, way: str, era: Era, told: cues.Cues, channel: Ints) -> Floats:
        correction = np.zeros(len(channel))
        for local in np.unique(channel) if self._is_whole(era) else ():
            if stored := unnest(f"{way}{era.members[local]}", self.state):
                own = np.flatnonzero(channel == local)
                forest = Forest(*(stored[name] for name in Forest._fields))
                guess = predict(forest, told.columns.take(own, 1))
                correction[own] = guess * stored["size"][told.reach[own]]
        return correction

    def correct_across(self, window: Window, completed: Floats) -> Floats:
        missing, (slots, channel) = np.isnan(window.values), window.gaps.cells
        told = cues.across(window.era.model, completed, missing, window.clock, slots, channel)
        correction = self._correction("across", window.era, told, channel)
        end = np.nonzero(~missing)[0].max(initial=-1) + 1
        if (live := slots >= end).any():
            starts, slots = np.full(live.sum(), end), slots[live]
            correction[live] = self.correct_ahead(
                window, starts, slots, channel[live], completed[slots]
            )
        return correction

    def correct_ahead(
        self, window: Window, starts: Ints, slots: Ints, channel: Ints, forecast: Floats
    ) -> Floats:
        model = window.era.model
        told = cues.ahead(model, window.values, window.clock, starts, slots, channel, forecast)
        # Far beyond the rehearsed horizon, the trees know nothing.
        fade = np.minimum(1, 2 * _HORIZON / (slots - starts + 1))
        return fade * self._correction("ahead", window.era, told, channel)


def _lesson_across(folds: Folds, part: Series, random: np.random.Generator) -> Lesson:
    shape = part.values.shape
    completed, missing = np.empty(shape), np.empty(shape, bool)
    for fold in folds:
        completed[fold.slots], missing[fold.slots] = fold.mean, folds.missing
    slots, channel = np.nonzero(missing & ~np.isnan(part.values))
    most = _LESSONS_PER_CHANNEL * shape[1] / len(_REHEARSALS)
    kept = random.random(len(slots)) * len(slots) < most
    slots, channel = slots[kept], channel[kept]
    told = cues.across(folds.model, completed, missing, part.clock, slots, channel)
    return Lesson(told, channel, (part.values - completed)[slots, channel])


def _lesson_ahead(era: Era, part: Series, count: int, random: np.random.Generator) -> Lesson:
    horizon = min(_HORIZON, len(part) // 4)
    starts = np.arange(max(1, len(part) // 60), len(part) - horizon, 1 + 4 * len(part) // count)
    paths = era.model.paths(part.values, part.clock, starts, horizon)
    count = min(count, len(starts) * horizon // 4) * len(era.members)
    which, channel = random.integers(len(starts), size=count), np.arange(count) % len(era.members)
    depth = (random.random(count) ** 1.5 * horizon).astype(np.int64)
    error = part.values[starts[which] + depth, channel] - paths[which, depth, channel]
    usable = ~np.isnan(error) & ~np.isnan(part.values[starts[which] - 1, channel])
    which, depth, channel = which[usable], depth[usable], channel[usable]
    start = starts[which]
    told = cues.ahead(
        era.model, part.values, part.clock, start, start + depth, channel, paths[which, depth]
    )
    return Lesson(told, channel, error[usable])
