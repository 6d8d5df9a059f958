"""Run tasks so that one that fails spoils no other."""

from __future__ import annotations

import multiprocessing
import os
import signal
import sys
import threading
from collections.abc import Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor, as_completed
from concurrent.futures.process import BrokenProcessPool
from contextlib import contextmanager
from typing import Any, Protocol

from bridgefill import progress
from bridgefill.batch.options import BatchOptions
from bridgefill.errors import BridgefillError, InputError, one_line
from bridgefill.threads import cores

Outcome = dict[str, Any]
_CONNECT_SECONDS = 15
# Windows can wait on no more processes at once.
_MOST_ON_WINDOWS = 61
# A task seeds and limits libraries for its whole process, and uses all its cores.
_ONE_AT_A_TIME = threading.Lock()


class Task(Protocol):
    def run(self) -> Outcome: ...


def _failure(message: str) -> Outcome:
    return {"status": "failed", "error": message}


def attempt(task: Task) -> Outcome:
    try:
        with _ONE_AT_A_TIME:
            return {"status": "done"} | task.run()
    except Exception as error:
        return _failure(one_line(error))


class _FirstToSpeak(progress.Watcher):
    """Workers all have the same news, such as that they are compiling. One of them tells it."""

    def __init__(self, voice: type[progress.Watcher], turn: Any) -> None:
        self.voice, self.turn = voice, turn

    def note(self, message: str) -> None:
        if self.turn.acquire(block=False):
            self.voice().note(message)


def _follow_parent(watcher: progress.Watcher) -> None:
    """A worker leaves Ctrl-C to its parent, and does not outlive it."""

    def wait() -> None:
        if parent := multiprocessing.parent_process():
            parent.join()
            os.kill(os.getpid(), signal.SIGTERM)

    progress.install(watcher)
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    threading.Thread(target=wait, daemon=True).start()


@contextmanager
def _pool(jobs: int) -> Iterator[ProcessPoolExecutor]:
    names = ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS")
    before = dict(os.environ)
    os.environ.update(dict.fromkeys(names, str(max(1, cores() // jobs))))
    try:
        context = multiprocessing.get_context("spawn")
        watcher = _FirstToSpeak(type(progress.installed()), context.Semaphore())
        with ProcessPoolExecutor(jobs, context, _follow_parent, (watcher,)) as pool:
            try:
                yield pool
            except BaseException:
                for worker in multiprocessing.active_children():
                    worker.terminate()
                raise
    finally:
        os.environ.clear()
        os.environ.update(before)


def _on_processes(tasks: dict[int, Task], jobs: int) -> Iterator[tuple[int, Outcome]]:
    lost = []
    with _pool(jobs) as pool:
        futures = {pool.submit(attempt, task): index for index, task in tasks.items()}
        for future in as_completed(futures):
            if isinstance(future.exception(), BrokenProcessPool):
                lost.append(futures[future])
            else:
                yield futures[future], future.result()
    # A worker that dies takes the pool with it. Those that were running go again alone.
    lost.sort()
    if len(tasks) == 1 and lost:
        yield lost[0], _failure("the worker was killed, perhaps for want of memory")
    elif lost:
        for again in [*([index] for index in lost[:jobs]), lost[jobs:]]:
            if again:
                yield from _on_processes(
                    {index: tasks[index] for index in again}, min(jobs, len(again))
                )


def _on_dask(tasks: dict[int, Task], address: str) -> Iterator[tuple[int, Outcome]]:
    try:
        import distributed
    except ImportError as error:
        raise InputError("--scheduler needs the dask extra: install bridgefill[dask]") from error
    try:
        client = distributed.Client(address, timeout=_CONNECT_SECONDS)
    except (OSError, ValueError) as error:
        raise BridgefillError(f"cannot reach the Dask scheduler at {address}: {error}") from error
    with client:
        if not client.nthreads():
            progress.note("The Dask cluster has no workers yet; waiting for them.")
        futures = {client.submit(attempt, task, pure=False): index for index, task in tasks.items()}
        for future in distributed.as_completed(futures):
            try:
                yield futures[future], future.result()
            except Exception as error:
                yield futures[future], _failure(one_line(error))


def run_all(tasks: Sequence[Task], options: BatchOptions, label: str) -> list[Outcome]:
    numbered, jobs = dict(enumerate(tasks)), min(options.jobs or cores(), len(tasks))
    if sys.platform == "win32":
        jobs = min(jobs, _MOST_ON_WINDOWS)
    if options.scheduler and tasks:
        results = _on_dask(numbered, options.scheduler)
    elif jobs > 1:
        results = _on_processes(numbered, jobs)
    else:
        results = ((index, attempt(task)) for index, task in numbered.items())
    outcomes = dict(next(results) for _ in progress.track(tasks, label))
    next(results, None)  # lets the pool or the client close
    return [outcomes[index] for index in numbered]
