"""The method table: from a name such as iceemdan-pe-lstm-informer to the stages of a pipeline."""

from __future__ import annotations

import re
from typing import NamedTuple

from bridgefill.errors import InputError

DECOMPOSITIONS = ("ceemdan-vmd", "iceemdan", "ceemdan", "eemd", "emd", "vmd")
REGROUPINGS = ("pe", "sampen", "thirds")
NETWORKS = ("lstm-informer", "cnn-lstm", "informer", "lstm", "gru", "dnn")
BASELINES = ("linear", "seasonal")


class Method(NamedTuple):
    name: str
    decompose: str | None
    regroup: str | None
    forecast: str

    @property
    def slow(self) -> bool:
        return self.forecast in (*NETWORKS, "chronos2")


_NAMED = {
    "structural": ("structural", None, "kriging"),
    "structural-kriging": ("structural", None, "kriging"),
    "structural-boosted": ("structural", None, "boosted"),
    "chronos2": (None, None, "chronos2"),
}
AUTO = (*BASELINES, "structural-boosted")
_SPELLED = re.compile(
    "(?:({})-(?:({})-)?)?({})".format(
        *map("|".join, (DECOMPOSITIONS, REGROUPINGS, NETWORKS + BASELINES))
    )
)


def _method(name: str) -> Method:
    if name in _NAMED:
        return Method(name, *_NAMED[name])
    if match := _SPELLED.fullmatch(name):
        return Method(name, match[1], match[2], match[3])
    raise InputError(
        f"unknown method {name!r}: use auto, structural, structural-boosted, chronos2, or "
        f"[{'|'.join(DECOMPOSITIONS)}-[{'|'.join(REGROUPINGS)}-]]{'|'.join(BASELINES + NETWORKS)}"
    )


def parse_methods(spelling: str) -> list[Method]:
    """The candidates of a blend: names with commas between them."""
    names = [name.strip().lower() for name in spelling.split(",")]
    expanded = (each for name in names for each in (AUTO if name == "auto" else [name]))
    return [_method(name) for name in dict.fromkeys(expanded)]
