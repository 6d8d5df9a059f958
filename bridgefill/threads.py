"""Spread work that releases the interpreter lock over this process's share of the cores."""

from __future__ import annotations

import os
import threading
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager
from functools import cache
from typing import Any, TypeVar

Job = TypeVar("Job")
Result = TypeVar("Result")
_WORKER = "bridgefill"  # the cores are taken already, so a worker spreads no further


def cores() -> int:
    """OMP_NUM_THREADS if it is set, as for BLAS and torch; else the cores this process may use."""
    asked = os.environ.get("OMP_NUM_THREADS", "")
    if asked.isdigit() and int(asked) > 0:
        return int(asked)
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def parallel_map(
    work: Callable[[Job], Result], jobs: Iterable[Job], uneven: bool = False
) -> list[Result]:
    """Results in the order of the jobs, so that the thread count changes nothing.

    A few `uneven` jobs would leave cores idle, so each of them may spread its own work again.
    """
    jobs = list(jobs)
    if len(jobs) < 2 or cores() == 1 or threading.current_thread().name.startswith(_WORKER):
        return [work(job) for job in jobs]
    with ThreadPoolExecutor(cores(), "" if uneven else _WORKER) as pool:
        return list(pool.map(work, jobs))


@cache
def _blas() -> Any:
    import scipy.linalg  # noqa: F401 - Numba's products run on SciPy's BLAS, so it must be loaded
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController()


def single_threaded_blas() -> AbstractContextManager[Any]:
    """Our matrices are small and our own threads fill the cores, so BLAS's would only compete."""
    return _blas().select(internal_api="openblas").limit(limits=1)


def blocks(count: int, size: int) -> list[slice]:
    return [slice(start, min(start + size, count)) for start in range(0, count, size)]
