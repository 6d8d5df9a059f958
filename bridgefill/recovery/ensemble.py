"""Methods fitted to one record and blended by a backtest: all that stands behind a fill."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, TypeVar

import numpy as np

from bridgefill import progress
from bridgefill.forecast.base import Predictor, Task
from bridgefill.forecast.methods import MODULES, Method, module_named, parse_methods
from bridgefill.forecast.pilot import Pilot
from bridgefill.forecast.scaling import moments
from bridgefill.parts import Part, nest, unnest
from bridgefill.record import Bools, Floats, Gaps, Ints, Series
from bridgefill.recovery import backtest
from bridgefill.recovery.blend import Answers, learn_weights, prior_weights
from bridgefill.recovery.gap_classes import LENGTH_EDGES, band_of, kind_of
from bridgefill.recovery.intervals import DISAGREEMENT, MEAN_OVER_RMS, Calibration, calibrate
from bridgefill.recovery.preparation import Preparation, Prepared
from bridgefill.recovery.unrest import Unrest
from bridgefill.regroup.splitter import Splitter
from bridgefill.settings import Settings
from bridgefill.threads import parallel_map, single_threaded_blas

_VERSION = 1
# A neighbour that does what it never did can throw a linear model anywhere. A smaller margin would
# also cut off the heaviest lorry yet.
_MARGIN = 1.0
# A short file may not show the range that the ensemble learnt.
_DEVIATIONS_IN_A_RANGE = 4
_STORED_AS_THEY_ARE = (
    *("method", "step", "targets", "seed", "scores"),
    *("by_variance", "margin", "disagreement"),
)
Item = TypeVar("Item")
Result = TypeVar("Result")


class Filled(NamedTuple):
    """For each cell of some gaps, in the sensor's own terms. NaN where nothing can be said."""

    value: Floats
    lower: Floats
    upper: Floats
    mean_error: Floats
    """The absolute error to expect."""
    weights: Floats
    """(gaps, candidates + 1): what each had in the fill. The last is the straight line's."""
    encoded: Floats
    """The value as the methods gave it, before the sensor's zero and its channel's kind."""


@dataclass(frozen=True)
class Ensemble:
    """It works on one interval. Columns that are not `targets` are neighbours, and never filled."""

    method: str
    step: float
    targets: list[int]
    seed: int
    scale: Floats
    """Each channel's standard deviation where it learnt; NaN for one that did not vary."""
    preparation: Preparation
    candidates: dict[str, Predictor]
    fallback: Predictor
    """A straight line, for the gaps on which every candidate is silent."""
    band_edges: Ints
    """The lengths at which a new class of gap begins, within each kind."""
    weights: Floats
    """(channels, classes, candidates)."""
    by_variance: bool
    """Whether the weights are also divided by each candidate's variance, cell by cell."""
    margin: float | None
    """How far a fill may lie beyond its channel's readings, as a share of their range."""
    disagreement: float
    """How many times the candidates' disagreement is added to their deviation."""
    unrest: Unrest
    calibration: Calibration
    scores: list[dict[str, Any]]
    """The backtest: RMSE by channel and class."""

    @classmethod
    def fit(
        cls,
        series: Series,
        targets: Sequence[int],
        method: str,
        settings: Settings,
        gaps: Gaps | None = None,
        forward: bool = False,
        wrap: Callable[[Splitter], Splitter] = lambda splitter: splitter,
        prepared: Prepared | None = None,
    ) -> Ensemble:
        """Backtest on gaps like `gaps`; without them, on every kind and length.

        The candidates never see what the backtest hides, and are not fitted again afterwards. So
        the weights and the intervals describe the very models that fill. A caller that has
        `prepared` the series, with hindsight, saves doing so twice.
        """
        prepared = prepared or Preparation.fit(series, settings.trust).apply(series)
        methods, clean = parse_methods(method), prepared.clean
        most = min(each.traits.backtest_gaps for each in methods)
        trial = backtest.design(series, clean, targets, gaps, forward, settings.seed, most)
        pilot = Pilot(trial.series, settings.seed)
        varying = [c for c in targets if _varies(trial.series.values[:, c])]

        def task(each: Method) -> Task:
            splitter = wrap(Splitter.of(each.decompose, each.regroup, settings))
            return Task(trial.series, varying, each.forecast, splitter, settings, pilot)

        def fit(each: Method) -> Predictor:
            return module_named(each.traits.module).fit(task(each))

        with single_threaded_blas():
            slow = any(each.traits.slow for each in methods)
            predictors = _each(fit, [*methods, *parse_methods("linear")], slow, "Fitting")
            prior = prior_weights(methods)
            answers = _ask(
                predictors, slow, trial.series, trial.gaps, trial.live, prior[trial.classes] > 0
            )
        weights = learn_weights(trial, answers.values[:-1], prior)
        mix = answers.mix(trial.gaps, weights[trial.gaps.channel, trial.classes], True)
        unrest, band = Unrest.measure(clean.values), band_of(trial.gaps.length)
        factor = unrest.factor(trial.series.values, trial.gaps, band, trial.live)
        return cls(
            method=method,
            step=series.step,
            targets=list(targets),
            seed=settings.seed,
            scale=moments(clean.values)[1],
            preparation=prepared.preparation,
            candidates={each.name: predictor for each, predictor in zip(methods, predictors)},
            fallback=predictors[-1],
            band_edges=np.array(LENGTH_EDGES),
            weights=weights,
            by_variance=True,
            margin=_MARGIN,
            disagreement=DISAGREEMENT,
            unrest=unrest,
            calibration=calibrate(trial, mix.value, factor * mix.widened(DISAGREEMENT)),
            scores=trial.scores(mix.value),
        )

    def fill(
        self,
        prepared: Prepared,
        gaps: Gaps,
        forward: bool,
        level: float = 0.9,
        least_error: Floats | None = None,
    ) -> Filled:
        """The gaps must be NaN in the series, unless `forward`. A caller that knows better than
        the backtest can give the `least_error` to expect in each gap."""
        clean = prepared.clean
        band = self.band_edges.searchsorted(gaps.length, side="right")
        classes = kind_of(clean.values, gaps, forward) * (len(self.band_edges) + 1) + band
        weights, ways = self.weights[gaps.channel, classes], np.full(len(gaps), forward)
        slow = any(each.traits.slow for each in parse_methods(",".join(self.candidates)))
        with single_threaded_blas():
            answers = _ask(
                [*self.candidates.values(), self.fallback], slow, clean, gaps, ways, weights > 0
            )
        if self.margin is not None:
            low, high = _extremes(clean.values, gaps, forward)
            room = self.margin * np.fmax(
                high - low, _DEVIATIONS_IN_A_RANGE * self.scale[gaps.channel]
            )
            answers = answers.within((low - room)[gaps.owner], (high + room)[gaps.owner])
        mix = answers.mix(gaps, weights, self.by_variance)
        deviation = mix.widened(self.disagreement) * self.unrest.factor(
            clean.values, gaps, band, ways
        )
        mean_error = self.calibration.mean_error(gaps, classes, deviation)
        if least_error is not None:
            mean_error = np.maximum(mean_error, least_error[gaps.owner])
        mean_error = np.hypot(mean_error, MEAN_OVER_RMS * prepared.screened.doubt_of(gaps))
        half_width = self.calibration.half_width(mean_error, level)
        decoded, lower, upper = prepared.interval(gaps, mix.value, half_width, forward)
        return Filled(decoded, lower, upper, mean_error, mix.weights, mix.value)

    def store(self) -> dict[str, Part]:
        settings = {name: getattr(self, name) for name in _STORED_AS_THEY_ARE}
        settings["candidates"] = list(self.candidates)
        arrays = {"band_edges": self.band_edges, "weights": self.weights}
        arrays |= {"scale": self.scale} | nest("intervals", self.calibration._asdict())
        arrays |= nest("unrest", self.unrest._asdict())
        return {
            "blend": Part("blend", _VERSION, settings, arrays),
            **self.preparation.store(),
            "fallback": self.fallback.store(),
        } | {f"candidate{n}": each.store() for n, each in enumerate(self.candidates.values())}

    @classmethod
    def restore(cls, parts: dict[str, Part], device: str) -> Ensemble:
        def predictor(part: Part) -> Predictor:
            if part.kind not in MODULES:
                raise part.unreadable()
            return module_named(part.kind).restore(part, device)

        _, _, settings, arrays = parts["blend"].require(_VERSION)
        names = enumerate(settings["candidates"])
        candidates: Any = {name: predictor(parts[f"candidate{n}"]) for n, name in names}
        return cls(
            **settings | {"candidates": candidates},
            scale=arrays["scale"],
            preparation=Preparation.restore(parts),
            fallback=predictor(parts["fallback"]),
            band_edges=arrays["band_edges"],
            weights=arrays["weights"],
            unrest=Unrest(**unnest("unrest", arrays)),
            calibration=Calibration(**unnest("intervals", arrays)),
        )


def _varies(signal: Floats) -> bool:
    readings = signal[~np.isnan(signal)]
    return bool(len(readings) and np.ptp(readings))


def _extremes(values: Floats, gaps: Gaps, forward: bool) -> Floats:
    """(2, gaps): the lowest and highest reading that each gap's fill may know of; NaN if none."""
    extremes = np.zeros((2, len(gaps)))
    for channel in np.unique(gaps.channel):
        own, signal = gaps.channel == channel, np.r_[np.nan, values[:, channel]]
        for row, pick in zip(extremes, (np.fmin, np.fmax)):
            row[own] = pick.accumulate(signal)[gaps.start[own] if forward else -1]
    return extremes


def _each(
    work: Callable[[Item], Result], items: list[Item], slow: bool, label: str
) -> list[Result]:
    """Quick methods work side by side. Slow ones take turns: they use every core, and seed it."""
    if slow:
        return [work(item) for item in progress.track(items, label)]
    return parallel_map(work, items, uneven=True)


def _ask(
    predictors: list[Predictor],
    slow: bool,
    series: Series,
    gaps: Gaps,
    forward: Bools,
    asked: Bools,
) -> Answers:
    """Each candidate's fill of the gaps that it is `asked` about.

    Where all of those are silent, the other candidates are asked too, and then the last predictor.
    """
    answers = Answers(*np.full((2, len(predictors), gaps.length.sum()), np.nan))

    def ask(index: int, due: Bools) -> None:
        for way in (False, True):
            if (which := due & (forward == way)).any():
                forecast = predictors[index].forecast(series, gaps[which], way)
                answers.values[index, which[gaps.owner]] = forecast.superpose()
                answers.deviations[index, which[gaps.owner]] = forecast.deviation

    def ask_each(due: Bools) -> None:
        jobs = [(n, own & predictors[n].knows(gaps.channel)) for n, own in enumerate(due.T)]
        _each(lambda job: ask(*job), [job for job in jobs if job[1].any()], slow, "Filling")

    def unanswered() -> Bools:
        return np.all([gaps.total(np.isnan(values)) > 0 for values in answers.values], axis=0)

    ask_each(asked)
    ask_each(~asked & unanswered()[:, None])
    ask(len(predictors) - 1, unanswered())
    return answers
