"""What a fitted method costs, measured as in section 3.5 of the first paper."""

from __future__ import annotations

import sys
import time
from collections.abc import Callable
from typing import Any

import numpy as np
import safetensors.numpy

from bridgefill.forecast.base import Predictor
from bridgefill.forecast.sided import Side
from bridgefill.record import Gaps
from bridgefill.recovery.ensemble import Ensemble
from bridgefill.recovery.preparation import Prepared
from bridgefill.regroup.splitter import Splitter

_WARM_UPS = 20
_REPEATS = 100
# A slow step gets fewer calls than the paper's, so that timing it does not outlast training it.
_SECONDS_PER_CALL = 0.03


def _mean_seconds(work: Callable[[], object], calls: int) -> float:
    started = time.perf_counter()
    for done in range(1, calls + 1):  # noqa: B007
        work()
        if (elapsed := time.perf_counter() - started) > calls * _SECONDS_PER_CALL:
            break
    return elapsed / done


def milliseconds(work: Callable[[], object]) -> float:
    """For one call, once warm. Forecasts come back as arrays, so a GPU has finished by then."""
    _mean_seconds(work, _WARM_UPS)
    return 1000 * _mean_seconds(work, _REPEATS)


def _peak_memory_mb() -> float | None:
    try:
        import resource
    except ImportError:  # Windows
        return None
    unit = 1 if sys.platform == "darwin" else 1024
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * unit / 1e6


def _peak_cuda_mb() -> float | None:
    cuda = getattr(sys.modules.get("torch"), "cuda", None)
    return cuda.max_memory_allocated() / 1e6 if cuda and cuda.is_initialized() else None


def _stages(predictor: Predictor, side: Side, gap: Gaps) -> dict[str, Any]:
    """The decomposition and the networks of a neural method, each by itself."""
    from bridgefill.forecast.neural import Neural

    assert isinstance(predictor, Neural)
    history = side.signal, gap.start - 1, predictor.design.network.seq_len
    components = predictor.splitter.beside(*history)
    costs = {
        "parameters": sum(each.numel() for each in predictor.model(side.channel).parameters()),
        "inference_ms": milliseconds(lambda: predictor.step(side, gap.start - 1, components)),
    }
    if predictor.splitter.decompose:
        # A plain copy, since a leaking splitter has its answers ready.
        splitter = Splitter.restore(predictor.splitter.describe())
        costs["preprocessing_ms"] = milliseconds(lambda: splitter.beside(*history))
    return costs


def cost(fitted: Ensemble, prepared: Prepared, gap: Gaps) -> dict[str, Any]:
    """Times are for one live gap."""
    candidates = list(fitted.candidates.values())
    parts = [candidate.store() for candidate in candidates]
    stored = [{key: np.ascontiguousarray(x) for key, x in part.arrays.items()} for part in parts]
    costs = {
        "parameters": sum(array.size for arrays in stored for array in arrays.values()),
        "size_mb": sum(len(safetensors.numpy.save(arrays)) for arrays in stored) / 1e6,
        "preprocessing_ms": None,
        "inference_ms": None,
    }
    if [part.kind for part in parts] == ["neural"] and candidates[0].knows(gap.channel).all():
        costs |= _stages(candidates[0], Side(prepared.clean, int(gap.channel[0])), gap)
    return costs | {
        "end_to_end_ms": milliseconds(lambda: fitted.fill(prepared, gap, True)),
        "peak_memory_mb": _peak_memory_mb(),
        "peak_cuda_mb": _peak_cuda_mb(),
    }
