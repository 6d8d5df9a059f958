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
from contextlib import contextmanager, suppress
from typing import Any, Protocol

from bridgefill import progress
from bridgefill.batch.options import BatchOptions
from bridgefill.errors import BridgefillError, InputError, one_line
from bridgefill.forecast import device
from bridgefill.threads import cores

Outcome = dict[str, Any]
_CONNECT_SECONDS = 15
_LOOK_FOR_WORKERS_SECONDS = 2
# Windows can wait on no more processes at once.
_MOST_ON_WINDOWS = 61
# A task seeds and limits libraries for its whole process, and uses all its cores.
_ONE_AT_A_TIME = threading.Lock()


class Task(Protocol):
    def run(self) -> Outcome: ...


def failure(error: BaseException) -> Outcome:
    """`exit_code` is what the error would have ended a command on one file with."""
    return {
        "status": "failed",
        "error": one_line(error),
        "exit_code": getattr(error, "exit_code", 1),
    }


def attempt(task: Task) -> Outcome:
    try:
        with _ONE_AT_A_TIME:
            return {"status": "done"} | task.run()
    except Exception as error:
        return failure(error)


class _FirstToSpeak(progress.Watcher):
    """Workers all have the same news, such as that they are compiling. One of them tells it."""

    def __init__(self, voice: type[progress.Watcher], turn: Any) -> None:
        self.voice, self.turn = voice, turn

    def note(self, message: str) -> None:
        if self.turn.acquire(block=False):
            self.voice().note(message)


def _follow_parent(watcher: progress.Watcher, gpus: Any) -> None:
    """A worker leaves Ctrl-C to its parent, and does not outlive it."""

    def wait() -> None:
        if parent := multiprocessing.parent_process():
            parent.join()
            os.kill(os.getpid(), signal.SIGTERM)

    progress.install(watcher)
    device.prefer(gpus.get())
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    threading.Thread(target=wait, daemon=True).start()


@contextmanager
def _pool(gpus: Sequence[int | None]) -> Iterator[ProcessPoolExecutor]:
    """A process for each entry, which is the GPU that it should prefer."""
    jobs = len(gpus)
    names = ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS")
    before = dict(os.environ)
    os.environ.update(dict.fromkeys(names, str(max(1, cores() // jobs))))
    try:
        context = multiprocessing.get_context("spawn")
        watcher = _FirstToSpeak(type(progress.installed()), context.Semaphore())
        shares = context.SimpleQueue()
        for gpu in gpus:
            shares.put(gpu)
        with ProcessPoolExecutor(jobs, context, _follow_parent, (watcher, shares)) as pool:
            try:
                yield pool
            except BaseException:
                for worker in multiprocessing.active_children():
                    worker.terminate()
                raise
    finally:
        os.environ.clear()
        os.environ.update(before)


def _on_processes(
    tasks: dict[int, Task], gpus: Sequence[int | None]
) -> Iterator[tuple[int, Outcome]]:
    lost, jobs = [], len(gpus)
    with _pool(gpus) as pool:
        futures = {pool.submit(attempt, task): index for index, task in tasks.items()}
        for future in as_completed(futures):
            if isinstance(future.exception(), BrokenProcessPool):
                lost.append(futures[future])
            else:
                yield futures[future], future.result()
    # A worker that dies takes the pool with it. Those that were running go again alone.
    lost.sort()
    if len(tasks) == 1 and lost:
        yield lost[0], failure(BridgefillError("the worker was killed, perhaps for want of memory"))
    elif lost:
        for again in [*([index] for index in lost[:jobs]), lost[jobs:]]:
            if again:
                yield from _on_processes(
                    {index: tasks[index] for index in again}, gpus[: len(again)]
                )


def _on_a_worker(task: Task) -> Outcome:
    """Dask's nanny sets OMP_NUM_THREADS to 1, which would leave a worker's other cores idle."""
    import distributed

    os.environ["OMP_NUM_THREADS"] = str(distributed.get_worker().state.nthreads)
    return attempt(task)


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
        # A worker runs one site at a time on all its threads, so it is not given several.
        waiting, running = list(tasks.items())[::-1], dict[Any, tuple[int, str | None]]()
        while waiting or running:
            workers = client.nthreads()
            while waiting and len(running) < max(1, len(workers)):
                index, task = waiting.pop()
                idle = next(iter(workers.keys() - {at for _, at in running.values()}), None)
                place = {"workers": [idle], "allow_other_workers": True} if idle else {}
                running[client.submit(_on_a_worker, task, pure=False, **place)] = index, idle
            with suppress(TimeoutError):  # to notice workers that have joined
                distributed.wait(list(running), _LOOK_FOR_WORKERS_SECONDS, "FIRST_COMPLETED")
            for future in [future for future in running if future.done()]:
                index, _ = running.pop(future)
                try:
                    yield index, future.result()
                except Exception as error:
                    yield index, failure(error)


def run_all(
    tasks: Sequence[Task], options: BatchOptions, label: str, networks_on: str = "cpu"
) -> list[Outcome]:
    """`networks_on` is the `--device` if the tasks run networks, whose processes share the GPUs."""
    numbered, jobs = dict(enumerate(tasks)), min(options.jobs or cores(), len(tasks))
    if sys.platform == "win32":
        jobs = min(jobs, _MOST_ON_WINDOWS)
    if options.scheduler and tasks:
        results = _on_dask(numbered, options.scheduler)
    elif jobs > 1:
        results = _on_processes(numbered, device.share_out(networks_on, jobs))
    else:
        results = ((index, attempt(task)) for index, task in numbered.items())
    outcomes = dict(next(results) for _ in progress.track(tasks, label))
    next(results, None)  # lets the pool or the client close
    return [outcomes[index] for index in numbered]
