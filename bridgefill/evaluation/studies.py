"""The experiments that `benchmark` runs, as data."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

Tables = Mapping[str, Mapping[str, Any]]
"""Settings by table, as in a config file."""


class Entry(NamedTuple):
    method: str
    variant: str = ""
    overrides: Tables = {}  # noqa: RUF012 - never changed
    """Settings that this entry varies."""


@dataclass(frozen=True)
class Study:
    entries: tuple[Entry, ...]
    lengths: tuple[int, ...]
    kinds: tuple[str, ...] = ("live",)
    train_share: float = 0.7
    """Live gaps tile the rest of the record, after a lead-in, at a stride of their length."""
    lead_in: int = 30
    as_papers: bool = True
    """A network for each length, and every block. Else one for all, and a sample of blocks."""
    decomposes_whole: bool = False
    """What the published protocol decomposes: the whole series, or each part by itself."""
    components: bool = False
    every_mode: bool = False
    """Whether an ungrouped decomposition gets a network for each mode that the record has."""
    cost: bool = False
    runs: int = 1
    overrides: Tables = field(default_factory=dict)
    published: Tables = field(default_factory=dict)
    """Further settings under the published protocol."""


_FIRST = "iceemdan-pe-lstm-informer"
_SECOND = "ceemdan-vmd-gru"
_SIX = (_FIRST, "ceemdan-pe-lstm-informer", "lstm-informer", "informer", "cnn-lstm", "lstm")
_FIVE = (_SECOND, "ceemdan-sampen-gru", "gru", "lstm", "dnn")
_ABLATED = (
    *_SIX[:2],
    "iceemdan-thirds-lstm-informer",
    "iceemdan-pe-lstm",
    "iceemdan-pe-informer",
    _SIX[2],
)
_UNGROUPED = (
    *map(Entry, ("emd-gru", "eemd-gru", "ceemdan-gru")),
    # The paper's EEMD is EMD-signal's. This one shows how much of its failure is that library's.
    Entry("eemd-gru", "engine=numba", {"decomposition": {"engine": "numba"}}),
)
_LENGTHS = (1, 12, 24, 36, 48, 72)
REFERENCES = (Entry("linear"), Entry("auto"))


def _sweep(method: str, table: str, name: str, values: tuple[int, ...]) -> tuple[Entry, ...]:
    return tuple(Entry(method, f"{name}={value}", {table: {name: value}}) for value in values)


def _second_paper(entries: tuple[Entry, ...], **more: Mapping[str, Any]) -> Study:
    # There the LSTM has the GRU's layers, dropout and training (4.2).
    alike: Tables = {
        "network": {"lstm_sizes": (128, 64, 32), "lstm_dropout": 0.2},
        "training": {"learning_rate": 1e-3, "epochs": 100, "decay_patience": 10},
    }
    return Study(entries, (1,), train_share=0.8, decomposes_whole=True, overrides={**alike, **more})


DEFAULT = Study(
    tuple(map(Entry, ("auto", "structural", "seasonal", "linear"))),
    (1, 12, 72),
    kinds=("outage", "sensor", "live"),
    as_papers=False,
)
STUDIES = {
    "lstm-informer": Study(tuple(map(Entry, _SIX)), _LENGTHS),
    "ablation": Study(tuple(Entry(method, f"A{k}") for k, method in enumerate(_ABLATED)), _LENGTHS),
    "sensitivity": Study(
        _sweep(_FIRST, "network", "seq_len", (24, 30, 48, 72))
        + _sweep(_FIRST, "network", "label_len", (5, 10, 15, 20, 25)),
        (24, 72),
    ),
    "cost": Study(tuple(map(Entry, _SIX)), (72,), cost=True, runs=3),
    "vmd-gru": replace(_second_paper(tuple(map(Entry, _FIVE))), components=True),
    "decompositions": replace(
        _second_paper(_UNGROUPED, decomposition={"exact_sum": False}),
        every_mode=True,
        published={"decomposition": {"engine": "emd-signal"}},
    ),
    "vmd-modes": _second_paper(_sweep(_SECOND, "decomposition", "vmd_modes", tuple(range(3, 13)))),
}
