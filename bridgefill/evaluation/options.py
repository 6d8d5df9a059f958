"""What `benchmark` is asked to do."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Literal

from bridgefill.errors import InputError
from bridgefill.forecast.methods import parse_methods
from bridgefill.settings import Checked, option

PROTOCOLS = ("honest", "published")


@dataclass(frozen=True)
class BenchmarkOptions(Checked):
    method: tuple[str, ...] = option(
        (), "A method to score; commas blend [default: the fast ones].", metavar="NAME"
    )
    channel: tuple[str, ...] = option((), "A channel to score [default: all].", metavar="NAME")
    length: tuple[str, ...] = option(
        (), "A gap length [default: 1, 12 and 72 samples].", metavar="LENGTH"
    )
    kind: tuple[str, ...] = option(
        (), "outage, sensor or live [default: all three].", metavar="KIND"
    )
    study: (
        Literal[
            "lstm-informer",
            "ablation",
            "sensitivity",
            "cost",
            "vmd-gru",
            "decompositions",
            "vmd-modes",
        ]
        | None
    ) = option(None, "One of the papers' experiments.")
    protocol: tuple[str, ...] = option(
        (),
        "honest [default], published (LEAKS the hidden readings, as the papers did), or both.",
        metavar="NAME",
    )
    runs: int | None = option(
        None, "Repeat with this many seeds [default: 1; 3 for --study cost].", min=1, max=1000
    )
    draws: int = option(
        0, "Also score the range, roughness and damage of N draws.", metavar="N", min=0, max=1000
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        for method in self.method:
            parse_methods(method)
        for flag, given, known in (
            ("protocol", self.protocols, PROTOCOLS),
            ("kind", self.kind, ("outage", "sensor", "live")),
        ):
            if unknown := set(given) - set(known):
                raise InputError(f"--{flag} takes {' or '.join(known)}, not {unknown.pop()!r}")

    @property
    def protocols(self) -> list[str]:
        words = ",".join(self.protocol).replace("both", "honest,published") or "honest"
        return list(dict.fromkeys(words.split(",")))
