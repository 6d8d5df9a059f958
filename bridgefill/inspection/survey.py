"""What each cell of a file holds, as `recover` would judge it."""

from __future__ import annotations

from collections.abc import Collection
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from bridgefill.record import Bools, Gaps
from bridgefill.recovery.view import View
from bridgefill.schedule import Schedule, own_grids
from bridgefill.screening import Fault
from bridgefill.site.source import Source


@dataclass(frozen=True)
class Survey:
    source: Source
    schedule: Schedule
    kinds: list[str]
    """Of each channel: level, angle, total, amount or state."""
    faults: list[Fault]

    @classmethod
    def of(cls, source: Source, trust: Collection[str] = ()) -> Survey:
        schedule = Schedule.of(source.measured)
        wanted = np.ones(len(source.measured.channels), bool)
        kinds, faults = ["level"] * len(wanted), []
        # A channel's longest stretch comes last, and so decides its kind.
        for grid in sorted(own_grids(schedule), key=lambda grid: len(grid.slots)):
            view = View.of(grid, wanted, False, trust)
            if view.channels:
                faults += view.faults(view.channels)
            for channel in view.channels:
                kinds[channel] = view.prepared.preparation.kinds.names[channel]
        return cls(source, schedule, kinds, sorted(faults))

    @cached_property
    def gaps(self) -> Gaps:
        return self.schedule.gaps(self.source.empty)

    @cached_property
    def in_gaps(self) -> Bools:
        return spanned(self.gaps, self.schedule.due.shape)

    @cached_property
    def states(self) -> dict[str, Bools]:
        """Each cell that holds a value or was due to is in exactly one of these."""
        source = self.source
        read = ~np.isnan(source.measured.values)
        faulty = faulty_cells(self.faults, read) | source.rejected.get("invalid", False)
        return {
            "measured": read & ~faulty,
            "filled": earlier_fills(source),
            "faulty": faulty,
            "missing": self.schedule.due & source.empty & ~faulty,
        }


def spanned(gaps: Gaps, shape: tuple[int, ...]) -> Bools:
    """All slots from each gap's start to its stop, so that a slow channel's gap is drawn solid."""
    return Gaps(gaps.channel, gaps.start, gaps.stop).mask(shape)


def faulty_cells(faults: list[Fault], read: Bools) -> Bools:
    """The readings that the faults discredit. Those on both sides of a step are sound."""
    spans = [(channel, start, stop) for channel, start, stop, kind, _ in faults if kind != "step"]
    return Gaps.of(spans).mask(read.shape) & read


def earlier_fills(source: Source) -> Bools:
    """The cells that the ledger beside the file lists."""
    return np.isnan(source.measured.values) & ~source.empty
