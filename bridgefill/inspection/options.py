"""The flags of `inspect`."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Literal

from bridgefill.settings import Checked, Settings, option

Period = Literal["day", "month"]


@dataclass(frozen=True)
class InspectOptions(Checked):
    by: Literal["day", "month"] | None = option(
        None, "Give the shares measured, filled, faulty and missing for each period."
    )
    trust: tuple[str, ...] = option(
        (), "Take 'steps', 'spikes' or 'stuck' for real behaviour, not faults.", metavar="FAULT"
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        Settings(trust=self.trust)  # refuses an unknown word
