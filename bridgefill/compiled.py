"""The one way that kernels are compiled: cached on disk, and announced the first time."""

from __future__ import annotations

import hashlib
import inspect
import sys
from collections.abc import Callable, Iterator
from pathlib import Path
from types import ModuleType
from typing import Any, TypeVar

import numba
import numpy as np
from llvmlite import ir
from numba.core import event

from bridgefill import __version__, progress

Function = TypeVar("Function", bound=Callable[..., Any])

# Reordering sums lets loops vectorise. NaN and infinity keep their meaning.
_OPTIONS = {"nogil": True, "error_model": "numpy", "fastmath": {"contract", "reassoc", "nsz"}}


def _ingredients(module: ModuleType, seen: set[str]) -> Iterator[bytes]:
    """What compiling can copy into a module's kernels: its source, the constants that it imports,
    and the same of each module from which it imports kernels."""
    seen.add(module.__name__)
    yield Path(inspect.getfile(module)).read_bytes()
    package = module.__name__.partition(".")[0]
    for name, value in list(vars(module).items()):
        if isinstance(value, np.ndarray):
            yield value.tobytes()
        elif isinstance(value, int | float | tuple | np.number) and name.lstrip("_").isupper():
            yield repr(value).encode()
        elif inspect.ismodule(value) or hasattr(value, "__wrapped__"):
            home = value.__name__ if inspect.ismodule(value) else value.__module__
            if home.startswith(f"{package}.") and home not in seen:
                yield from _ingredients(sys.modules[home], seen)


def kernel(function: Function) -> Function:
    # Numba notices a change to the kernel's own file only. Its cache files are named after the
    # function, so a digest in that name makes it notice everything else.
    recipe = (__version__, numba.config.BOUNDSCHECK, Path(__file__).read_bytes())
    digest = hashlib.sha256(repr(recipe).encode())
    for ingredient in _ingredients(sys.modules[function.__module__], set()):
        digest.update(ingredient)
    function.__qualname__ += f"_{digest.hexdigest()[:10]}"
    try:
        return numba.njit(cache=True, **_OPTIONS)(function)
    except RuntimeError:
        # A read-only install with no home has nowhere for a cache, so each run compiles.
        return numba.njit(**_OPTIONS)(function)


def repeated(builder: Any, scalar: Any, lanes: int) -> Any:
    """For kernels that spell out their vectors: the LLVM code that puts a value in every lane."""
    empty = ir.VectorType(scalar.type, lanes)(None)
    first = builder.insert_element(empty, scalar, ir.IntType(32)(0))
    return builder.shuffle_vector(first, first, ir.VectorType(ir.IntType(32), lanes)(None))


class _Announcer(event.Listener):
    announced = False

    def on_start(self, started: Any) -> None:
        if not self.announced and started.data["dispatcher"].__module__.startswith("bridgefill"):
            self.announced = True
            progress.note("Compiling numerical kernels; later runs reuse them.")

    def on_end(self, ended: Any) -> None:
        pass


event.register("numba:compile", _Announcer())
