"""What screening found, and what follows from it for each gap."""

from __future__ import annotations

from dataclasses import dataclass, field
from itertools import groupby, pairwise
from typing import Literal, NamedTuple, TypeVar

import numpy as np

from bridgefill.record import Bools, Floats, Gaps, Ints, Series

FaultKind = Literal["spike", "noise", "drift", "stuck", "step", "units", "range"]

# The words of `--trust` and `--replace`, and the kinds of fault that each stands for.
FAMILIES: dict[str, tuple[FaultKind, ...]] = {
    "spikes": ("spike", "noise", "drift", "range"),
    "stuck": ("stuck",),
    "steps": ("step", "units"),
}

# Up to this many missing readings are a dropout, and the readings around them still adjacent.
DROPOUT = 2
# A sensor that switches units to and fro within this many slots is reported once.
_ONE_SPELL_OF_UNITS = 12

STEP = "the level steps across it, as when a sensor is re-zeroed; --trust steps overrides"
UNITS = "the channel reads in other units beside it; --trust steps overrides"
NEW_ZERO = "the sensor was re-zeroed, and no reading tells the new zero"


class Fault(NamedTuple):
    """A stretch of one channel, from slot `start` up to `stop`.

    The readings there are hidden, unless it is a step. A step lies somewhere from `start` to
    `stop - 1`, which is the first reading at the new level.
    """

    channel: int
    start: int
    stop: int
    kind: FaultKind
    size: float
    """In the channel's units: the jump of a step, the departure of a spike or a drift, the
    scatter of noise, or the value that is stuck or out of range. For other units, their ratio."""


class Shift(NamedTuple):
    """A change of zero that was taken out of the readings from `slot` on."""

    channel: int
    slot: int
    size: float


class Doubt(NamedTuple):
    """The gaps that begin from `start` up to `stop` may be off by about `size`."""

    channel: int
    start: int
    stop: int
    size: float


@dataclass
class Findings:
    faults: list[Fault] = field(default_factory=list)
    shifts: list[Shift] = field(default_factory=list)
    doubts: list[Doubt] = field(default_factory=list)

    def extend(self, other: Findings) -> None:
        self.faults += other.faults
        self.shifts += other.shifts
        self.doubts += other.doubts

    def hidden(self, kinds: tuple[FaultKind, ...], measured: Floats) -> Bools:
        """The readings among those `measured` that were hidden as faults of these kinds."""
        flags = np.zeros(measured.shape, bool)
        for channel, start, stop, kind, _ in self.faults:
            if kind in kinds:  # an angle or a total has lost its readings out of range already
                read = ~np.isnan(measured[start:stop, channel])
                flags[start:stop, channel] |= read | (kind == "range")
        return flags

    def since(self, slot: int) -> Findings:
        """Only what bears on the readings from `slot` on."""
        return Findings(
            [f._replace(start=max(f.start, slot)) for f in self.faults if f.stop > slot],
            [shift for shift in self.shifts if shift.slot >= slot],
            [d._replace(start=max(d.start, slot + 1)) for d in self.doubts if d.stop > slot],
        )

    def correct(self, values: Floats) -> None:
        """In place, hide the faulty readings and take the shifts out."""
        for channel, start, stop, kind, _ in self.faults:
            if kind != "step":
                values[start:stop, channel] = np.nan
        for channel, shifts in _by_channel(self.shifts).items():
            values[:, channel] -= _zeros(shifts, np.arange(len(values)))


Row = TypeVar("Row", Shift, Doubt, Fault)


def _by_channel(rows: list[Row]) -> dict[int, list[Row]]:
    return {c: list(own) for c, own in groupby(sorted(rows), key=lambda row: row.channel)}


def _continues(earlier: Fault, later: Fault) -> bool:
    within = _ONE_SPELL_OF_UNITS if later.kind == "units" else 0
    alike = earlier.channel == later.channel and earlier.kind == later.kind != "step"
    return alike and later.start <= earlier.stop + within


def _zeros(shifts: list[Shift], slots: Ints) -> Floats:
    _, at, size = np.array(shifts).T
    return np.r_[0, np.cumsum(size)][at.searchsorted(slots, "right")]


@dataclass(frozen=True)
class Screened:
    series: Series
    """With faulty readings hidden, and steps taken out."""
    measured: Series
    """As it was given."""
    findings: Findings
    hindsight: bool

    @property
    def faults(self) -> list[Fault]:
        """By channel, then in order of time. Those of one kind that touch are joined."""
        joined: list[Fault] = []
        for fault in sorted(self.findings.faults):
            if joined and _continues(joined[-1], fault):
                size = max(joined[-1].size, fault.size, key=abs)
                joined[-1] = joined[-1]._replace(stop=max(joined[-1].stop, fault.stop), size=size)
            else:
                joined.append(fault)
        return joined

    def mask(self, family: str) -> Bools:
        """The readings that were hidden as "spikes" or as "stuck"."""
        return self.findings.hidden(FAMILIES[family], self.measured.values)

    def zero_of(self, gaps: Gaps) -> Floats:
        """For each cell, what to add to its fill to put it back on the sensor's own zero."""
        slots, channels = gaps.cells
        if not self.hindsight:
            slots = gaps.start[gaps.owner] - 1
        zero = np.zeros(len(slots))
        for channel, shifts in _by_channel(self.findings.shifts).items():
            own = channels == channel
            zero[own] = _zeros(shifts, slots[own])
        return zero

    def as_measured(self, gaps: Gaps, fills: Floats) -> Floats:
        """The fills of the screened series, as the sensor would have read them: on its own zero.
        A dropout amid displaced readings joins those, which stay in the file and may be right."""
        fills = fills + self.zero_of(gaps)
        displaced = self.findings.hidden(("drift", "spike"), self.measured.values)
        before, after = np.maximum(gaps.start - 1, 0), np.minimum(gaps.stop, len(displaced) - 1)
        amid = displaced[before, gaps.channel] & displaced[after, gaps.channel]
        amid &= (before < gaps.start) & (after == gaps.stop) & (gaps.length <= DROPOUT)
        first, last = (
            self.measured.values[end, gaps.channel][gaps.owner] for end in (before, after)
        )
        share = (gaps.cells[0] - before[gaps.owner]) / np.maximum(after - before, 1)[gaps.owner]
        return np.where(amid[gaps.owner], first + share * (last - first), fills)

    def doubt_of(self, gaps: Gaps) -> Floats:
        """For each cell, the RMS error to allow for faults that could not be settled."""
        doubt = np.zeros(len(gaps))
        for channel, doubts in _by_channel(self.findings.doubts).items():
            at_slot = np.zeros(len(self.series) + 1)
            for _, start, stop, size in doubts:
                at_slot[start:stop] = np.maximum(at_slot[start:stop], abs(size))
            own = gaps.channel == channel
            doubt[own] = at_slot[gaps.start[own]]
        return doubt[gaps.owner]

    def spans_a_step(self, gaps: Gaps) -> Bools:
        return self._touches(gaps, "step")

    def left(self, gaps: Gaps) -> dict[str, Bools]:
        """The gaps that must not be filled, by the reason."""
        left = {NEW_ZERO: self._at_an_unknown_zero(gaps)}
        if self.hindsight:
            left |= {UNITS: self._touches(gaps, "units", reach=1), STEP: self.spans_a_step(gaps)}
        return left

    def _at_an_unknown_zero(self, gaps: Gaps) -> Bools:
        """After a declared re-zeroing, only a reading can tell the new zero."""
        unknown = np.zeros(len(gaps), bool)
        for channel in self.series.declared:
            own, rezeros = gaps.channel == channel, self.series.rezeros(channel).tolist()
            read = np.r_[0, np.cumsum(~np.isnan(self.series.values[:, channel]))]
            for start, stop in pairwise([*rezeros, len(self.series)]):
                seen_by = stop if self.hindsight else np.clip(gaps.start, start, stop)
                unread = read[seen_by] == read[start]
                unknown |= own & unread & (gaps.start < stop) & (gaps.stop > start)
        return unknown

    def _touches(self, gaps: Gaps, kind: FaultKind, reach: int = 0) -> Bools:
        touched = np.zeros(len(gaps), bool)
        chosen = [fault for fault in self.findings.faults if fault.kind == kind]
        for channel, faults in _by_channel(chosen).items():
            start = np.array([fault.start - reach for fault in faults])
            stop = np.sort([fault.stop + reach for fault in faults])
            overlaps = start.searchsorted(gaps.stop) > stop.searchsorted(gaps.start, "right")
            touched |= overlaps & (gaps.channel == channel)
        return touched
