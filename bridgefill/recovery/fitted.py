"""A blend of pipelines, fitted and backtested on one record."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from bridgefill import progress
from bridgefill.faults import Limits, Screened, measure_limits, screen
from bridgefill.forecast.base import State, nest, unnest
from bridgefill.record import Bools, Floats, Gaps, Series
from bridgefill.recovery import backtest
from bridgefill.recovery.blend import BASELINE_PRIOR, learn_weights
from bridgefill.recovery.intervals import Calibration, calibrate
from bridgefill.recovery.kinds import (
    BANDS,
    CLASSES,
    KINDS,
    LENGTH_EDGES,
    class_of,
    classify,
    length_label,
)
from bridgefill.recovery.methods import BASELINES, parse_methods
from bridgefill.recovery.pipeline import Estimate, Pipeline, Splitting
from bridgefill.regroup.splitter import Splitter
from bridgefill.settings import Settings
from bridgefill.threads import single_threaded_blas

# For each kind of gap. It forecasts as well as kriging, but cannot weigh both edges at once.
_CHRONOS_BESIDE_KRIGING = (0.1, 0.2, 0.6)


class Filled(NamedTuple):
    value: Floats
    mean_error: Floats
    """The absolute error to expect in each cell."""
    weights: Floats
    """(gaps, candidates)."""


@dataclass
class Fitted:
    method: str
    settings: Settings
    targets: list[int]
    limits: Limits
    splitting: Splitting = Splitter
    weights: Floats = field(init=False)
    calibration: Calibration = field(init=False)
    scores: list[dict[str, Any]] = field(default_factory=list)
    """The backtest: RMSE by channel and class."""

    def __post_init__(self) -> None:
        methods = parse_methods(self.method)
        self.candidates = len(methods)
        # Last stands a straight line, for cells on which every candidate is silent.
        methods += parse_methods("linear")
        self.pipelines = [Pipeline(method, self.settings, self.splitting) for method in methods]

    @classmethod
    def fit(
        cls,
        series: Series,
        targets: Sequence[int],
        method: str,
        settings: Settings,
        gaps: Gaps | None = None,
        forward: bool = False,
        splitting: Splitting = Splitter,
    ) -> Fitted:
        """Backtest on gaps like `gaps`; without them, on every kind and length."""
        fitted = cls(method, settings, list(targets), measure_limits(series), splitting)
        clean = fitted.screen(series).series
        real = Gaps.find(np.isnan(series.values)) if gaps is None else gaps
        patterns = backtest.patterns_of(series, real, forward, settings.seed) if len(real) else []
        if gaps is None:
            patterns = backtest.standard_patterns(series, targets, patterns)
        first = backtest.recent_part(clean, targets)
        most = min(pipeline.forecaster.backtest_gaps for pipeline in fitted.pipelines)
        trial = backtest.plant(clean, patterns, targets, settings.seed, first, most=most)
        varying = [c for c in targets if _varies(trial.series.values[:, c])]
        with single_threaded_blas():
            for pipeline in progress.track(fitted.pipelines, "Fitting"):
                pipeline.forecaster.fit(trial.series, varying)
            fitted._learn_from(trial)
            for pipeline in progress.track(fitted.pipelines, "Finishing"):
                pipeline.forecaster.finish(clean, varying, first)
        return fitted

    def screen(self, series: Series, forward: bool = False) -> Screened:
        return screen(series, self.limits, not forward, self.settings.trust)

    def fill(self, clean: Series, gaps: Gaps, forward: bool) -> Filled:
        """Fill gaps of a screened series."""
        classes = classify(clean.values, gaps, forward)
        with single_threaded_blas():
            weights = self.weights[gaps.channel, classes]
            answers = self._answers(clean, gaps, np.full(len(gaps), forward), weights > 0)
            estimate, weights = _mix(gaps, answers, weights)
        low, high = self.limits.bounds_for(clean, gaps, forward)[:, gaps.owner]
        mean_error = self.calibration.mean_error(gaps, classes, estimate.spread)
        return Filled(np.clip(estimate.value, low, high), mean_error, weights)

    def _answers(self, series: Series, gaps: Gaps, forward: Bools, asked: Bools) -> Floats:
        """(pipelines, 2, cells): value and spread, from the candidates `asked` about each gap."""
        answers = np.full((len(self.pipelines), 2, gaps.length.sum()), np.nan)
        for index, pipeline in enumerate(progress.track(self.pipelines, "Filling")):
            if index < self.candidates:
                due = asked[:, index] & pipeline.forecaster.knows(gaps.channel)
            else:
                due = gaps.total(np.isnan(np.fmax.reduce(answers[:, 0]))) > 0
            for way in (False, True):
                if (which := due & (forward == way)).any():
                    answers[index][:, which[gaps.owner]] = pipeline.fill(series, gaps[which], way)
        return answers

    def _prior(self) -> Floats:
        shortest = np.tile((1, *LENGTH_EDGES), len(KINDS))
        prior = np.empty((CLASSES, self.candidates))
        kriged = any(pipeline.method.decompose == "structural" for pipeline in self.pipelines)
        for index, pipeline in enumerate(self.pipelines[:-1]):
            prior[:, index] = BASELINE_PRIOR if pipeline.method.forecast in BASELINES else 1
            if kriged and pipeline.method.forecast == "chronos2":
                prior[:, index] = np.repeat(_CHRONOS_BESIDE_KRIGING, BANDS)
            prior[shortest < pipeline.forecaster.shortest_in_blend, index] = 0
        return np.where(prior.any(axis=1, keepdims=True), prior, 1)

    def _learn_from(self, trial: backtest.Trial) -> None:
        prior, gaps = self._prior(), trial.gaps
        answers = self._answers(trial.series, gaps, trial.live, prior[trial.classes] > 0)
        self.weights = learn_weights(trial, answers[:-1, 0], prior)
        estimate, _ = _mix(gaps, answers, self.weights[gaps.channel, trial.classes])
        self.calibration = calibrate(trial, estimate)
        self.scores = _scores(trial, estimate.value)

    @property
    def state(self) -> State:
        state = nest("limits", self.limits._asdict()) | nest(
            "intervals", self.calibration._asdict()
        )
        for index, pipeline in enumerate(self.pipelines):
            state |= nest(f"pipeline{index}", pipeline.forecaster.state)
        return state | {"weights": self.weights}

    @classmethod
    def restore(cls, method: str, settings: Settings, targets: list[int], state: State) -> Fitted:
        fitted = cls(method, settings, targets, Limits(**unnest("limits", state)))
        fitted.weights = state["weights"]
        fitted.calibration = Calibration(**unnest("intervals", state))
        for index, pipeline in enumerate(fitted.pipelines):
            pipeline.forecaster.state = unnest(f"pipeline{index}", state)
        return fitted


def _varies(signal: Floats) -> bool:
    readings = signal[~np.isnan(signal)]
    return bool(len(readings) and np.ptp(readings))


def _mix(gaps: Gaps, answers: Floats, weights: Floats) -> tuple[Estimate, Floats]:
    """The weighted mean of the candidates that answered, and the weights that it really used."""
    answered = np.array([gaps.total(np.isnan(value)) == 0 for value in answers[:, 0]]).T
    weights = np.c_[weights, np.zeros(len(gaps))] * answered
    silent = ~weights.any(axis=1)
    weights[silent] = answered[silent]
    with np.errstate(invalid="ignore"):
        weights /= weights.sum(axis=1, keepdims=True)
    mixed = np.einsum("pvc,cp->vc", np.nan_to_num(answers), weights[gaps.owner])
    return Estimate(*mixed), weights


def _scores(trial: backtest.Trial, value: Floats) -> list[dict[str, Any]]:
    squares = (value - trial.truth) ** 2
    totals, counts = trial.gaps.total(np.nan_to_num(squares)), trial.gaps.total(~np.isnan(squares))
    # A short record cannot spare long gaps, so each is listed by the length that it really had.
    keys = trial.gaps.channel * CLASSES + class_of(trial.classes // BANDS, trial.gaps.length)
    return [
        {
            "channel": int(key // CLASSES),
            "kind": KINDS[key % CLASSES // BANDS],
            "length": length_label(key % BANDS),
            "gaps": int(np.sum(keys == key)),
            "rmse": float(np.sqrt(totals[keys == key].sum() / max(counts[keys == key].sum(), 1))),
        }
        for key in np.unique(keys)
    ]
