"""How training uses a CPU: a thread for each branch, and bfloat16 where it is native.

The networks' matrices are too small for several cores to share one well. But the branches meet only
in the last layer, so they can run side by side, forwards and backwards.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from concurrent.futures import Executor, ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass
from typing import TypeVar

import torch
from torch import Tensor

from bridgefill.forecast.device import has_bfloat16
from bridgefill.forecast.networks.informer import Informer
from bridgefill.forecast.networks.models import PerComponent

Result = TypeVar("Result")
_LARGE_BLOCK = 30_000_000


@dataclass
class Crew:
    model: PerComponent
    bfloat16: bool = False
    pool: Executor | None = None

    def features(self, values: Tensor, marks: Tensor) -> list[Tensor]:
        """What each branch finds, in float32, with gradients if the model is training."""
        branches = self.model.branches

        def read(index: int) -> Tensor:
            component, branch = branches[index]
            precision = torch.autocast("cpu", enabled=self.bfloat16, cache_enabled=False)
            with precision, torch.set_grad_enabled(self.model.training):
                return branch(values[:, component], marks).float()

        return self._each(read)

    def backward(self, values: Tensor, marks: Tensor, loss: Callable[[Tensor], Tensor]) -> None:
        """Give the weights their gradients under a loss of the forecasts."""
        features = self.features(values, marks)
        joints = [found.detach().requires_grad_() for found in features]
        loss(self.model.fuse(joints)).backward()
        self._each(lambda index: features[index].backward(joints[index].grad))

    def _each(self, work: Callable[[int], Result]) -> list[Result]:
        branches = [branch for _, branch in self.model.branches]
        if self.pool is None:
            return [work(index) for index in range(len(branches))]
        # The slow ones start first, so that the threads finish together.
        order = sorted(range(len(branches)), key=lambda i: not isinstance(branches[i], Informer))
        futures = {index: self.pool.submit(work, index) for index in order}
        return [futures[index].result() for index in range(len(branches))]


@contextmanager
def crew_for(model: PerComponent, bfloat16: bool) -> Iterator[Crew]:
    on_cpu, threads = next(model.parameters()).is_cpu, torch.get_num_threads()
    # Once glibc has seen a block this large freed, it stops handing each step's memory back to the
    # system and faulting it in again, which costs about 6% of the time.
    torch.empty(_LARGE_BLOCK, dtype=torch.uint8)
    bfloat16 = bfloat16 and on_cpu and has_bfloat16()
    # Other branches take such short steps that threads would only queue for the interpreter.
    informers = sum(isinstance(branch, Informer) for _, branch in model.branches)
    if not on_cpu or threads == 1 or informers < 2:
        yield Crew(model, bfloat16)
        return
    torch.set_num_threads(1)
    try:
        with ThreadPoolExecutor(threads, initializer=torch.set_num_threads, initargs=(1,)) as pool:
            yield Crew(model, bfloat16, pool)
    finally:
        torch.set_num_threads(threads)
