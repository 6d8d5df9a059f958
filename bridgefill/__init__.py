"""Recover gaps in bridge monitoring records."""

from __future__ import annotations

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from bridgefill.api import Bundle, Recovery, recover, train
    from bridgefill.errors import BridgefillError, InputError
    from bridgefill.files.options import ReadOptions
    from bridgefill.settings import Decomposition, Network, Settings, Training

__version__ = "0.3.0"
__all__ = [
    "BridgefillError",
    "Bundle",
    "Decomposition",
    "InputError",
    "Network",
    "ReadOptions",
    "Recovery",
    "Settings",
    "Training",
    "recover",
    "train",
]


def __getattr__(name: str) -> Any:
    # Loaded on first use, so that `bridgefill --help` does not wait for pandas.
    if name in __all__:
        for module in ("errors", "settings", "api"):
            if hasattr(found := import_module(f"bridgefill.{module}"), name):
                return getattr(found, name)
    raise AttributeError(f"module 'bridgefill' has no attribute {name!r}")
