"""One method on one set of hidden gaps: the unit of work that a benchmark resumes by."""

from __future__ import annotations

import hashlib
import json
import time
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np

from bridgefill import __version__, progress
from bridgefill.draws.courses import draw
from bridgefill.errors import BridgefillError
from bridgefill.evaluation.cost import cost
from bridgefill.evaluation.leaking import LeakingSplitter
from bridgefill.evaluation.metrics import metrics
from bridgefill.evaluation.studies import Study
from bridgefill.files.atomic import write_together
from bridgefill.forecast import device
from bridgefill.forecast.methods import module_named, parse_methods
from bridgefill.record import Bools, Floats, Gaps, Series, bridge
from bridgefill.recovery.ensemble import Ensemble
from bridgefill.recovery.preparation import Preparation
from bridgefill.regroup.splitter import Splitter, windows
from bridgefill.settings import Decomposition, Settings

LEVEL = 0.9
_HISTORIES_SAMPLED = 16


@dataclass(frozen=True)
class Answer:
    value: Floats
    lower: Floats
    upper: Floats
    draws: Floats
    seconds: float
    extras: dict[str, Any] = field(default_factory=dict)

    def __getitem__(self, cells: Bools) -> Answer:
        value, lower, upper = self.value[cells], self.lower[cells], self.upper[cells]
        return replace(self, value=value, lower=lower, upper=upper, draws=self.draws[:, cells])


@dataclass(frozen=True)
class Run:
    series: Series
    """With the gaps hidden; or whole, if they are live and so forecast from their past alone."""
    gaps: Gaps
    cut: int | None
    """For live gaps, where the training part ends."""
    method: str
    settings: Settings
    leaking: bool
    study: Study
    draws: int = 0

    @property
    def key(self) -> str:
        digest = hashlib.sha256(np.ascontiguousarray(self.series.values).tobytes())
        digest.update(np.r_[self.gaps.channel, self.gaps.start, self.gaps.stop].tobytes())
        rest = (
            self.cut,
            self.method,
            self.settings,
            self.leaking,
            self.draws,
            self.series.step,
            self.series.clock[0],
        )
        asks = (
            self.study.as_papers,
            self.study.components,
            self.study.every_mode,
            self.study.cost,
            self.study.decomposes_whole,
        )
        digest.update(repr((__version__, rest, asks)).encode())
        return digest.hexdigest()[:32]

    @property
    def slow(self) -> bool:
        return any(method.traits.slow for method in parse_methods(self.method))


def _leaking(run: Run, signal: Floats, splitter: Splitter) -> LeakingSplitter:
    cut = None if run.study.decomposes_whole else run.cut
    return LeakingSplitter(**vars(splitter), signal=signal, cut=cut)


def _with_every_mode(run: Run, signal: Floats) -> Settings:
    """Settings under which an ungrouped decomposition merges none of its modes."""
    settings, (method, *_) = run.settings, parse_methods(run.method)
    chosen = settings.decomposition
    if not method.decompose or chosen.ungrouped != Decomposition().ungrouped:
        return settings
    signals = signal[None]
    if not run.leaking:
        origins = np.linspace(0, len(signal[: run.cut]) - 1, _HISTORIES_SAMPLED).astype(int)
        signals = windows(signal, origins, chosen.context)
    count = Splitter.of(method.decompose, method.regroup, settings).parts(signals).shape[1]
    return replace(settings, decomposition=replace(chosen, ungrouped=max(count, 2)))


def execute(run: Run) -> Answer:
    forward, gaps, training = run.cut is not None, run.gaps, run.series[: run.cut]
    like = gaps
    if forward:
        # The papers' networks learn from the whole training part, with nothing held back.
        like = (
            gaps[:0] if run.slow and run.study.as_papers else gaps.shifted(-int(gaps.start.min()))
        )
        like = like[like.stop <= len(training)]
    methods = parse_methods(run.method)
    for method in methods:  # loading torch is no part of a method's time
        module_named(method.traits.module)
    started = time.perf_counter()
    preparation = Preparation.fit(training, run.settings.trust)
    prepared = preparation.apply(run.series, forward)
    signal = prepared.clean.values[:, gaps.channel[0]]
    settings = _with_every_mode(run, bridge(signal)) if run.study.every_mode else run.settings
    fitted = Ensemble.fit(
        training,
        np.unique(gaps.channel).tolist(),
        run.method,
        settings,
        like,
        forward,
        lambda splitter: _leaking(run, signal, splitter) if run.leaking else splitter,
        preparation.apply(training) if forward else prepared,
    )
    trained = time.perf_counter()
    filled = fitted.fill(prepared, gaps, forward, LEVEL)
    seconds = time.perf_counter() - started
    extras: dict[str, Any] = {}
    if run.slow and methods[0].decompose:
        splitter = Splitter.of(methods[0].decompose, methods[0].regroup, settings)
        if run.study.every_mode:
            extras = {"modes": splitter.count, "seconds_per_mode": seconds / splitter.count}
        if run.study.components:
            forecast = fitted.candidates[methods[0].name].forecast(prepared.clean, gaps, True)
            truth = _leaking(run, signal, splitter).hindsight
            extras = {"components": _component_scores(run, truth, forecast.components.values())}
    if run.study.cost:
        extras = {"training_s": trained - started} | cost(fitted, prepared, gaps[-1:])
    draws = draw(fitted, prepared, gaps, filled, forward, run.draws, settings.seed)
    return Answer(filled.value, filled.lower, filled.upper, draws, seconds, extras)


def _component_scores(run: Run, truth: Floats, forecasts: Iterable[Floats]) -> list[dict[str, Any]]:
    """Each component's forecasts against that component of the whole record, seen in hindsight.

    As in the second paper's Table 2, both are scaled so that the component runs from 0 to 1.
    """
    unread = np.isnan(run.series.values[run.gaps.cells])
    scores = []
    for number, (part, forecast) in enumerate(zip(truth, forecasts), 1):
        pair = np.array([np.where(unread, np.nan, part[run.gaps.cells[0]]), forecast])
        scores.append({"component": number} | metrics(*(pair - part.min()) / (np.ptp(part) or 1)))
    return scores


def _execute_watched(run: Run) -> tuple[Answer, device.Usage]:
    with device.watch("auto") as usage:
        return execute(run), usage


def _execute_alone(run: Run) -> Answer:
    """In a fresh process, whose peak memory is this run's own."""
    from concurrent.futures import ProcessPoolExecutor
    from multiprocessing import get_context

    with ProcessPoolExecutor(1, get_context("spawn")) as pool:
        result, usage = pool.submit(_execute_watched, run).result()
    for name in usage.devices:
        device.worked(name)
    return result


def answer(run: Run, checkpoints: Path) -> Answer:
    """Execute a run, unless an interrupted benchmark had finished it."""
    path = checkpoints / f"{run.key}.json"
    try:
        saved = json.loads(path.read_bytes())
        value, lower, upper = (np.array(saved[name]) for name in ("value", "lower", "upper"))
        draws = np.reshape(saved["draws"], (-1, len(value)))
        return Answer(value, lower, upper, draws, saved["seconds"], saved["extras"])
    except (OSError, ValueError, KeyError):
        pass
    result = _execute_alone(run) if run.study.cost else execute(run)
    if run.slow:
        try:
            write_together({path: json.dumps(vars(result), default=np.ndarray.tolist).encode()})
        except BridgefillError as error:
            progress.note(f"{error}; this run cannot be resumed")
    return result
