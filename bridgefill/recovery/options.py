"""What `recover` and `train` are asked to do."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Literal

from bridgefill.errors import InputError
from bridgefill.forecast.methods import parse_methods
from bridgefill.settings import Checked, option

REPLACEABLE = ("stuck", "spikes")


@dataclass(frozen=True)
class Choice(Checked):
    method: str | None = option(
        None,
        "A pipeline, or several with commas to blend by backtest [default: auto].",
        metavar="NAME",
    )
    channel: tuple[str, ...] = option(
        (),
        "A channel to work on [default: all]; the others still serve as neighbours.",
        metavar="NAME",
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        parse_methods(self.method_name)

    @property
    def method_name(self) -> str:
        return "auto" if self.method is None else self.method


@dataclass(frozen=True)
class RecoverOptions(Choice):
    max_gap: str | None = option(
        None, "Longest gap to fill [default: a fifth of the channel's readings].", metavar="LENGTH"
    )
    until: str | None = option(
        None, "Extend the record to this time, or by this long.", metavar="TIME"
    )
    direction: Literal["both", "forward"] = option(
        "both", "'forward' uses only what precedes a gap."
    )
    level: float = option(
        0.9, "Share of true values that an interval should hold.", min=0.01, max=0.9999
    )
    annotate: bool = option(False, "Add flag and interval columns to the output.")
    replace: str = option(
        "", "Treat 'stuck', 'spikes' or 'stuck,spikes' as gaps.", metavar="FAULTS"
    )
    every_row: bool = option(
        False, "Also fill the rows in which a slow channel or a sleeping logger is never read."
    )
    draws: int = option(
        0, "Add N possible courses of the gaps to the ledger.", metavar="N", min=0, max=1000
    )
    fill: Literal["expected", "draw"] = option(
        "expected", "What the output gets: the expected value, or one possible course, by --seed."
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        if unknown := set(self.replaced) - set(REPLACEABLE):
            raise InputError(f"--replace takes stuck, spikes or both, not {unknown.pop()!r}")

    @property
    def courses(self) -> int:
        """How many draws must be made."""
        return max(self.draws, int(self.fill == "draw"))

    @property
    def replaced(self) -> list[str]:
        return [word.strip() for word in self.replace.split(",") if word.strip()]


@dataclass(frozen=True)
class TrainOptions(Choice):
    window: str | None = option(
        None, "Learn from only this much of the latest history.", metavar="LENGTH"
    )
    force: bool = option(False, "Replace an existing bundle even with a worse one.")
