"""Which processor the networks run on: proved before use, shared out, and named afterwards.

torch takes seconds to import, so it is loaded only where a GPU is in question.
"""

from __future__ import annotations

import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cache
from typing import TYPE_CHECKING, TypeVar

from bridgefill import progress
from bridgefill.errors import InputError

if TYPE_CHECKING:
    import torch

Result = TypeVar("Result")

# Each process holds its own CUDA context. A second keeps the GPU busy while the first decomposes
# on the CPU; more would mostly use up its memory.
JOBS_PER_GPU = 2
# Memory can also run out beneath torch's allocator, in the driver, cuBLAS or cuDNN.
_OUT_OF_MEMORY = ("out of memory", "ALLOC_FAILED", "ALLOCATION_FAILED")

_first_gpu = 0


@dataclass
class Usage:
    """Where the networks of some work ran."""

    devices: list[str] = field(default_factory=list)

    @property
    def name(self) -> str:
        return ", ".join(dict.fromkeys(self.devices)) or "cpu"


_watching: list[Usage] = []


@cache
def _fault(index: int) -> str | None:
    """Why a GPU cannot compute, if it cannot: torch also lists cards that it has no kernels for."""
    import torch

    # cuBLAS repeats its results only with a fixed workspace, which it reads once, as it starts.
    os.environ.setdefault("CUBLAS_WORKSPACE_CONFIG", ":4096:8")
    try:
        ones = torch.ones(2, 2, device=f"cuda:{index}")
        total = (ones @ ones).sum().item()
    except RuntimeError as error:
        return str(error).strip().split("\n")[0]
    return None if total == 8 else "it gave a wrong result"


def _listed() -> list[int]:
    import torch

    return list(range(torch.cuda.device_count())) if torch.cuda.is_available() else []


@cache
def _gpu(choice: str, first: int) -> int | None:
    """The first GPU that works, counting round from `first`."""
    listed = [] if choice == "cpu" else _listed()
    for index in listed[first:] + listed[:first]:
        if _fault(index) is None:
            return index
    problem = f"torch cannot use the GPU ({_fault(0)})" if listed else "torch finds no CUDA device"
    if choice == "cuda":
        raise InputError(f"--device cuda was asked for, but {problem}")
    if listed:
        progress.note(f"Using the CPU, as {problem}.")
    return None


def require(choice: str) -> None:
    """Refuse `--device cuda` if no GPU works."""
    if choice == "cuda":
        _gpu(choice, _first_gpu)


def share_out(choice: str, jobs: int) -> list[int | None]:
    """The GPU for each process of a batch of networks. There may be fewer than `jobs` of them."""
    if _gpu(choice, _first_gpu) is None:
        return [None] * jobs
    usable: list[int | None] = [index for index in _listed() if _fault(index) is None]
    shares = (usable * JOBS_PER_GPU)[:jobs]
    if len(shares) < jobs:
        progress.note(
            f"Running {len(shares)} jobs at once, {JOBS_PER_GPU} on each GPU; "
            "--device cpu lifts that limit."
        )
    return shares


def prefer(gpu: int | None) -> None:
    """Make this process use the GPU that `share_out` gave it."""
    global _first_gpu
    _first_gpu = gpu or 0


@contextmanager
def watch(choice: str) -> Iterator[Usage]:
    """Around a task: refuse a GPU that is not there, and learn which devices did the work."""
    require(choice)
    _watching.append(usage := Usage())
    try:
        yield usage
    finally:
        _watching.pop()
    if choice == "cuda" and not usage.devices:
        progress.note("--device cuda had no effect: only networks use a GPU, and none was run.")


@contextmanager
def _repeatably(index: int) -> Iterator[None]:
    """The same seed must give the same output, and a bundle the same fills as on a CPU."""
    import torch

    asked = torch.are_deterministic_algorithms_enabled()
    lenient = torch.is_deterministic_algorithms_warn_only_enabled()
    # An operation with no deterministic form warns, so that it costs nobody their fills.
    torch.use_deterministic_algorithms(True, warn_only=lenient or not asked)
    try:
        with (
            torch.cuda.device(index),
            torch.backends.cudnn.flags(True, benchmark=False, deterministic=True, allow_tf32=False),
        ):
            yield
    finally:
        torch.use_deterministic_algorithms(asked, warn_only=lenient)


def worked(name: str) -> None:
    """Tell whoever is watching that this device did some of the work."""
    for usage in _watching:
        usage.devices.append(name)


class Placement:
    """Runs work on the chosen device, and on the CPU once the GPU's memory has run out."""

    def __init__(self, choice: str) -> None:
        self.gpu = _gpu(choice, _first_gpu)

    def run(self, work: Callable[[torch.device], Result]) -> Result:
        """`work` may be started twice, so it must not depend on what an attempt leaves behind."""
        import torch

        if (index := self.gpu) is not None:
            try:
                with _repeatably(index):
                    result = work(torch.device("cuda", index))
                worked(f"cuda:{index} ({torch.cuda.get_device_name(index)})")
                return result
            except RuntimeError as error:
                if not any(sign in str(error) for sign in _OUT_OF_MEMORY):
                    raise
            self.gpu = None
            torch.cuda.empty_cache()
            progress.note(f"GPU {index} ran out of memory; carrying on with the CPU.")
        result = work(torch.device("cpu"))
        worked("cpu")
        return result


@cache
def has_bfloat16() -> bool:
    """Whether the CPU multiplies bfloat16 itself. Emulating it is slower than float32."""
    import torch

    return torch.backends.mkldnn.is_available() and torch.cpu._is_avx512_bf16_supported()
