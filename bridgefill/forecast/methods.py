"""The method table: from a name such as iceemdan-pe-lstm-informer to its stages and traits."""

from __future__ import annotations

import re
from importlib import import_module
from types import ModuleType
from typing import NamedTuple

from bridgefill.errors import InputError

DECOMPOSITIONS = ("ceemdan-vmd", "iceemdan", "ceemdan", "eemd", "emd", "vmd")
REGROUPINGS = ("pe", "sampen", "thirds")
NETWORKS = ("lstm-informer", "cnn-lstm", "informer", "lstm", "gru", "dnn")


class Traits(NamedTuple):
    module: str
    """In this package. It is named, not imported, so that torch and Numba load only if used."""
    prior: tuple[float, float, float] = (1, 1, 1)
    """Its weight in a blend before the backtest: in outages, sensor gaps and live gaps."""
    baseline: bool = False
    """A plain method, which need not do better than a straight line."""
    splits: bool = False
    """Whether a decomposition may be spelled before its name. The others bring their own."""
    slow: bool = False
    """It takes minutes, so a benchmark keeps its results."""
    shortest_gap: int = 1
    """In a blend, a method that is slow for each gap leaves the many short ones to the others."""
    backtest_gaps: int = 12
    """The most that it is tried on, for each channel and class of gap."""


FORECASTERS = {
    "linear": Traits("linear", (0.03,) * 3, baseline=True, splits=True),
    "seasonal": Traits("seasonal", (0.03,) * 3, baseline=True, splits=True),
    "structural": Traits("structural"),
    "var": Traits("var", (0.7, 0.5, 0.7)),
    "regression": Traits("regression", (0, 0.45, 0)),
    # It forecasts well, but cannot weigh both edges of a gap at once.
    "chronos2": Traits("chronos", (0.1, 0.2, 0.6), slow=True, shortest_gap=5, backtest_gaps=3),
} | dict.fromkeys(NETWORKS, Traits("neural", splits=True, slow=True))
MODULES = {traits.module for traits in FORECASTERS.values()}
_ALIASES = {
    "auto": ("linear", "seasonal", "structural", "var", "regression"),
    "structural-kriging": ("structural",),
    "structural-boosted": ("structural",),
}
_SPLITTING = [name for name, traits in FORECASTERS.items() if traits.splits]
_SPELLED = re.compile(
    "({})-(?:({})-)?({})".format(*map("|".join, (DECOMPOSITIONS, REGROUPINGS, _SPLITTING)))
)


class Method(NamedTuple):
    name: str
    decompose: str | None
    regroup: str | None
    forecast: str

    @property
    def traits(self) -> Traits:
        return FORECASTERS[self.forecast]


def module_named(name: str) -> ModuleType:
    return import_module(f"bridgefill.forecast.{name}")


def _method(name: str) -> Method:
    if name in FORECASTERS:
        return Method(name, None, None, name)
    if match := _SPELLED.fullmatch(name):
        return Method(name, match[1], match[2], match[3])
    plain = ", ".join(name for name in FORECASTERS if name not in _SPLITTING)
    raise InputError(
        f"unknown method {name!r}: use auto, {plain}, or "
        f"[{'|'.join(DECOMPOSITIONS)}-[{'|'.join(REGROUPINGS)}-]]{'|'.join(_SPLITTING)}"
    )


def parse_methods(spelling: str) -> list[Method]:
    """The candidates of a blend: names with commas between them."""
    names = [name.strip().lower() for name in spelling.split(",")]
    expanded = (each for name in names for each in _ALIASES.get(name, [name]))
    return [_method(name) for name in dict.fromkeys(expanded)]
