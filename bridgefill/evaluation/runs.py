"""One method on one set of hidden gaps: the unit of work that a benchmark resumes by."""

from __future__ import annotations

import hashlib
import json
import sys
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from bridgefill import __version__, progress
from bridgefill.errors import BridgefillError
from bridgefill.evaluation.leaking import LeakingSplitter
from bridgefill.evaluation.metrics import metrics
from bridgefill.evaluation.studies import Study
from bridgefill.files.atomic import write_together
from bridgefill.forecast.methods import parse_methods
from bridgefill.record import Floats, Gaps, Series, bridge
from bridgefill.recovery.ensemble import Ensemble
from bridgefill.recovery.preparation import Preparation
from bridgefill.regroup.splitter import Splitter
from bridgefill.settings import Settings

LEVEL = 0.9


@dataclass(frozen=True)
class Answer:
    value: Floats
    half_width: Floats
    seconds: float
    extras: dict[str, Any] = field(default_factory=dict)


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

    @property
    def key(self) -> str:
        digest = hashlib.sha256(np.ascontiguousarray(self.series.values).tobytes())
        digest.update(np.r_[self.gaps.channel, self.gaps.start, self.gaps.stop].tobytes())
        rest = (
            self.cut,
            self.method,
            self.settings,
            self.leaking,
            self.series.step,
            self.series.clock[0],
        )
        asks = (
            self.study.as_papers,
            self.study.components,
            self.study.cost,
            self.study.decomposes_whole,
        )
        digest.update(repr((__version__, rest, asks)).encode())
        return digest.hexdigest()[:32]

    @property
    def slow(self) -> bool:
        return any(method.traits.slow for method in parse_methods(self.method))


def _leaky(run: Run, training: Series) -> Callable[[Splitter], LeakingSplitter]:
    clean = Preparation.fit(training, run.settings.trust).apply(run.series, True).clean
    signal = bridge(clean.values[:, run.gaps.channel[0]])
    cut = None if run.study.decomposes_whole else run.cut
    return lambda splitter: LeakingSplitter(**vars(splitter), signal=signal, cut=cut)


def execute(run: Run) -> Answer:
    forward, gaps, training = run.cut is not None, run.gaps, run.series[: run.cut]
    like = gaps
    if forward:
        # The papers' networks learn from the whole training part, with nothing held back.
        like = (
            gaps[:0] if run.slow and run.study.as_papers else gaps.shifted(-int(gaps.start.min()))
        )
        like = like[like.stop <= len(training)]
    splitting = _leaky(run, training) if run.leaking else lambda splitter: splitter
    started = time.perf_counter()
    targets = np.unique(gaps.channel).tolist()
    fitted = Ensemble.fit(training, targets, run.method, run.settings, like, forward, splitting)
    trained = time.perf_counter()
    prepared = fitted.preparation.apply(run.series, forward)
    filled = fitted.fill(prepared, gaps, forward, LEVEL)
    done = time.perf_counter()
    extras: dict[str, Any] = {}
    if run.study.components and run.slow and parse_methods(run.method)[0].decompose:
        extras["components"] = _component_scores(run, fitted, prepared.clean, training)
    if run.study.cost:
        extras = _cost(run, fitted, prepared.clean, trained - started, done - trained)
    return Answer(filled.value, (filled.upper - filled.lower) / 2, done - started, extras)


def _component_scores(
    run: Run, fitted: Ensemble, clean: Series, training: Series
) -> list[dict[str, Any]]:
    """Each component's forecasts against that component of the whole record, seen in hindsight."""
    method, slots = parse_methods(run.method)[0], run.gaps.cells[0]
    truth = _leaky(run, training)(Splitter.of(method.decompose, method.regroup, run.settings))
    unread = np.isnan(run.series.values[run.gaps.cells])
    forecasts = fitted.candidates[method.name].forecast(clean, run.gaps, True).components.values()
    return [
        {"component": index + 1} | metrics(np.where(unread, np.nan, part[slots]), forecast)
        for index, (part, forecast) in enumerate(zip(truth.hindsight, forecasts))
    ]


def _cost(
    run: Run, fitted: Ensemble, clean: Series, training: float, filling: float
) -> dict[str, Any]:
    import resource

    method = parse_methods(run.method)[0]
    state = {
        f"{n}/{key}": x for n, part in fitted.store().items() for key, x in part.arrays.items()
    }
    started = time.perf_counter()
    if run.slow and method.decompose:
        signal = bridge(clean.values[:, run.gaps.channel[0]])
        splitter = Splitter.of(method.decompose, method.regroup, run.settings)
        splitter.beside(signal, run.gaps.start - 1, run.settings.network.seq_len)
    preprocessing = time.perf_counter() - started
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / (
        1e6 if sys.platform == "darwin" else 1e3
    )
    cuda = getattr(sys.modules.get("torch"), "cuda", None)
    learnt = [array for name, array in state.items() if "/weights/" in name or not run.slow]
    return {
        "parameters": sum(array.size for array in learnt),
        "size_mb": sum(array.nbytes for array in state.values()) / 1e6,
        "training_s": training,
        "preprocessing_ms": 1000 * preprocessing / len(run.gaps),
        "inference_ms": 1000 * max(filling - preprocessing, 0) / len(run.gaps),
        "peak_memory_mb": peak,
        "peak_cuda_mb": cuda.max_memory_allocated() / 1e6
        if cuda and cuda.is_initialized()
        else None,
    }


def _execute_alone(run: Run) -> Answer:
    """In a fresh process, whose peak memory is this run's own."""
    from concurrent.futures import ProcessPoolExecutor
    from multiprocessing import get_context

    with ProcessPoolExecutor(1, get_context("spawn")) as pool:
        return pool.submit(execute, run).result()


def answer(run: Run, checkpoints: Path) -> Answer:
    """Execute a run, unless an interrupted benchmark had finished it."""
    path = checkpoints / f"{run.key}.json"
    try:
        saved = json.loads(path.read_bytes())
        return Answer(
            np.array(saved["value"]),
            np.array(saved["half_width"]),
            saved["seconds"],
            saved["extras"],
        )
    except (OSError, ValueError, KeyError):
        pass
    result = _execute_alone(run) if run.study.cost else execute(run)
    if run.slow:
        try:
            write_together({path: json.dumps(vars(result), default=np.ndarray.tolist).encode()})
        except BridgefillError as error:
            progress.note(f"{error}; this run cannot be resumed")
    return result
