"""What became of each gap of a record: its fills, or the reason why it was left."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from bridgefill.record import Array, Bools, Floats, Gaps, Ints
from bridgefill.screening import Fault


class Fills(NamedTuple):
    """The last axis of each array is the cells of some gaps. NaN where there is no fill."""

    value: Floats
    lower: Floats
    upper: Floats
    rms_error: Floats
    """The error to expect."""
    draws: Floats
    """(draws, cells): possible courses of the gaps, if any were asked for."""

    @classmethod
    def blank(cls, cells: int, draws: int = 0) -> Fills:
        value, lower, upper, rms_error = np.full((4, cells), np.nan)
        return cls(value, lower, upper, rms_error, np.full((draws, cells), np.nan))

    def take(self, cells: Ints) -> Fills:
        return Fills(*(array[..., cells] for array in self))

    def put(self, cells: Ints, fills: Fills) -> None:
        for array, given in zip(self, fills):
            array[..., cells] = given


@dataclass
class Outcome:
    """Every gap that was asked about, in the record's own slots and channels."""

    gaps: Gaps
    cells: Fills
    reason: Array
    """Why each gap was left; empty if it was filled."""
    about: dict[str, Array]
    """For each gap, the ledger's `method`, `kind`, `sides` and `neighbours`."""
    faults: dict[str, Bools] = field(default_factory=dict)
    """(slots, channels): the readings that were taken for gaps, by their word in `--replace`."""
    found: list[Fault] = field(default_factory=list)
    """What screening found in the channels that were asked about, replaced or not."""
    misfit: dict[str, float] = field(default_factory=dict)
    """Channels that a bundle no longer fits, and by what factor it is out."""
    notes: list[str] = field(default_factory=list)

    @classmethod
    def of(cls, gaps: Gaps, draws: int = 0) -> Outcome:
        """With nothing filled and nothing left yet."""
        blank = np.full(len(gaps), "", object)
        about = {name: blank.copy() for name in ("method", "kind", "sides", "neighbours")}
        return cls(gaps, Fills.blank(gaps.length.sum(), draws), blank, about)

    @property
    def standing(self) -> Bools:
        """The gaps that have not been left."""
        return self.reason == ""

    def leave(self, which: Array, reason: str) -> None:
        """A gap keeps the first reason that it is given."""
        chosen = np.zeros(len(self.gaps), bool)
        chosen[which] = True
        self.reason[chosen & self.standing] = reason
