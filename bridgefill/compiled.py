"""The one way that kernels are compiled: cached on disk, and announced the first time."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, TypeVar

import numba
from numba.core import event

from bridgefill import progress

Function = TypeVar("Function", bound=Callable[..., Any])

# Reordering sums lets loops vectorise. NaN and infinity keep their meaning.
_OPTIONS = {"nogil": True, "error_model": "numpy", "fastmath": {"contract", "reassoc", "nsz"}}


def kernel(function: Function) -> Function:
    try:
        return numba.njit(cache=True, **_OPTIONS)(function)
    except RuntimeError:
        # A read-only install with no home has nowhere for a cache, so each run compiles.
        return numba.njit(**_OPTIONS)(function)


class _Announcer(event.Listener):
    announced = False

    def on_start(self, started: Any) -> None:
        if not self.announced and started.data["dispatcher"].__module__.startswith("bridgefill"):
            self.announced = True
            progress.note("Compiling numerical kernels; later runs reuse them.")

    def on_end(self, ended: Any) -> None:
        pass


event.register("numba:compile", _Announcer())
