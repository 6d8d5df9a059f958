"""Methods fitted to one record and blended by a backtest: all that stands behind a fill."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from bridgefill import progress
from bridgefill.forecast import linear
from bridgefill.forecast.base import Predictor, Task
from bridgefill.forecast.methods import MODULES, Method, module_named, parse_methods
from bridgefill.forecast.scaling import moments
from bridgefill.forecast.var import Pilot
from bridgefill.parts import Part, nest, unnest
from bridgefill.record import Bools, Floats, Gaps, Ints, Series
from bridgefill.recovery import backtest
from bridgefill.recovery.blend import Answers, learn_weights, prior_weights
from bridgefill.recovery.gap_classes import LENGTH_EDGES, kind_of
from bridgefill.recovery.intervals import MEAN_OVER_RMS, Calibration, calibrate
from bridgefill.recovery.preparation import Preparation, Prepared
from bridgefill.regroup.splitter import Splitter
from bridgefill.settings import Settings
from bridgefill.threads import single_threaded_blas

_VERSION = 1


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

        with single_threaded_blas():
            candidates = {
                each.name: module_named(each.traits.module).fit(task(each))
                for each in progress.track(methods, "Fitting")
            }
            fallback = linear.fit(task(*parse_methods("linear")))
            prior = prior_weights(methods)
            asked = prior[trial.classes] > 0
            answers = _ask(
                [*candidates.values(), fallback], trial.series, trial.gaps, trial.live, asked
            )
        weights = learn_weights(trial, answers, methods)
        value, deviation, _ = answers.mix(trial.gaps, weights[trial.gaps.channel, trial.classes])
        return cls(
            method,
            series.step,
            list(targets),
            settings.seed,
            moments(clean.values)[1],
            prepared.preparation,
            candidates,
            fallback,
            np.array(LENGTH_EDGES),
            weights,
            calibrate(trial, value, deviation),
            trial.scores(value),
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
        weights = self.weights[gaps.channel, classes]
        with single_threaded_blas():
            predictors = [*self.candidates.values(), self.fallback]
            answers = _ask(predictors, clean, gaps, np.full(len(gaps), forward), weights > 0)
        value, deviation, weights = answers.mix(gaps, weights)
        mean_error = self.calibration.mean_error(gaps, classes, deviation)
        if least_error is not None:
            mean_error = np.maximum(mean_error, least_error[gaps.owner])
        mean_error = np.hypot(mean_error, MEAN_OVER_RMS * prepared.screened.doubt_of(gaps))
        half_width = self.calibration.half_width(mean_error, level)
        decoded, lower, upper = prepared.interval(gaps, value, half_width, forward)
        return Filled(decoded, lower, upper, mean_error, weights, value)

    def store(self) -> dict[str, Part]:
        own = ("method", "step", "targets", "seed", "scores")
        settings = {name: getattr(self, name) for name in own} | {
            "candidates": list(self.candidates)
        }
        arrays = {"band_edges": self.band_edges, "weights": self.weights}
        arrays |= {"scale": self.scale} | nest("intervals", self.calibration._asdict())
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
        candidates = {name: predictor(parts[f"candidate{n}"]) for n, name in names}
        return cls(
            **settings | {"candidates": candidates},
            scale=arrays["scale"],
            preparation=Preparation.restore(parts),
            fallback=predictor(parts["fallback"]),
            band_edges=arrays["band_edges"],
            weights=arrays["weights"],
            calibration=Calibration(**unnest("intervals", arrays)),
        )


def _varies(signal: Floats) -> bool:
    readings = signal[~np.isnan(signal)]
    return bool(len(readings) and np.ptp(readings))


def _ask(
    predictors: list[Predictor], series: Series, gaps: Gaps, forward: Bools, asked: Bools
) -> Answers:
    """Each predictor's fill of the gaps that it is `asked` about; the last takes the rest."""
    answers = Answers(*np.full((2, len(predictors), gaps.length.sum()), np.nan))
    for index, predictor in enumerate(progress.track(predictors, "Filling")):
        if index < len(predictors) - 1:
            due = asked[:, index] & predictor.knows(gaps.channel)
        else:
            due = gaps.total(np.isnan(np.fmax.reduce(answers.values))) > 0
        for way in (False, True):
            if (which := due & (forward == way)).any():
                forecast, cells = predictor.forecast(series, gaps[which], way), which[gaps.owner]
                answers.values[index, cells] = forecast.superpose()
                answers.deviations[index, cells] = forecast.deviation
    return answers
