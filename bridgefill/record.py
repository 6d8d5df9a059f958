"""A record on its time grid, and its gaps."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from bridgefill.description import Kind
from bridgefill.errors import InputError

Floats = NDArray[np.float64]
Ints = NDArray[np.int64]
Bools = NDArray[np.bool_]
Array = NDArray[Any]
Index = int | np.integer[Any]

DAY = 86_400.0
NANOSECONDS = 1_000_000_000
# Two intervals this close, relatively, are one interval seen through a drifting clock.
SAME_STEP = 0.02


def same_step(first: float, second: float) -> bool:
    return abs(first - second) <= SAME_STEP * max(first, second)


def runs(flags: Bools) -> tuple[Ints, Ints]:
    """Starts and stops of the runs of True."""
    edges = np.flatnonzero(np.diff(flags, prepend=False, append=False))
    return edges[::2], edges[1::2]


@dataclass(frozen=True)
class Gaps:
    """Runs of slots, each in one channel. Their cells are numbered gap by gap."""

    channel: Ints
    start: Ints
    stop: Ints

    @classmethod
    def find(cls, missing: Bools) -> Gaps:
        slots = len(missing) + 1
        start, stop = runs(np.pad(missing.T, ((0, 0), (0, 1))).ravel())
        return cls(start // slots, start % slots, stop % slots)

    @classmethod
    def of(cls, triples: Sequence[tuple[int, int, int]]) -> Gaps:
        """From (channel, start, stop) triples."""
        return cls(*np.array(triples, dtype=np.int64).reshape(-1, 3).T)

    def __len__(self) -> int:
        return len(self.start)

    def __getitem__(self, which: Array | slice) -> Gaps:
        return Gaps(self.channel[which], self.start[which], self.stop[which])

    def __iter__(self) -> Iterator[tuple[int, int, int]]:
        return zip(self.channel.tolist(), self.start.tolist(), self.stop.tolist())

    def __add__(self, other: Gaps) -> Gaps:
        return Gaps(
            np.r_[self.channel, other.channel],
            np.r_[self.start, other.start],
            np.r_[self.stop, other.stop],
        )

    def shifted(self, slots: int) -> Gaps:
        return Gaps(self.channel, self.start + slots, self.stop + slots)

    @cached_property
    def length(self) -> Ints:
        return self.stop - self.start

    @cached_property
    def first_cell(self) -> Ints:
        return np.cumsum(self.length) - self.length

    @cached_property
    def owner(self) -> Ints:
        """For each cell, the gap that it belongs to."""
        return np.repeat(np.arange(len(self)), self.length)

    @cached_property
    def depth(self) -> Ints:
        """For each cell, how far into its gap it lies, from 0."""
        return np.arange(len(self.owner)) - self.first_cell[self.owner]

    @cached_property
    def cells(self) -> tuple[Ints, Ints]:
        """Slot and channel of each cell: an index into a record's values."""
        return self.start[self.owner] + self.depth, self.channel[self.owner]

    def cells_of(self, which: Ints) -> Ints:
        """The numbers of some gaps' cells, in the order in which `self[which]` has them."""
        some = self[which]
        return self.first_cell[which][some.owner] + some.depth

    def clusters(self, apart: int, longest: int) -> Iterator[Ints]:
        """The gaps' numbers, in runs with at most `apart` slots between one gap and the next, and
        `longest` from the first start to the last."""
        order = np.argsort(self.start, kind="stable")
        start = self.start[order]
        between = start[1:] - np.maximum.accumulate(self.stop[order])[:-1]
        breaks = np.r_[np.flatnonzero(between > apart) + 1, len(order)]
        first = 0
        while first < len(order):
            last = breaks[breaks.searchsorted(first, side="right")]
            last = min(last, start.searchsorted(start[first] + longest, side="right"))
            yield order[first:last]
            first = last

    def total(self, per_cell: Array) -> Floats:
        """Sum a quantity over each gap's cells."""
        return np.bincount(self.owner, per_cell, len(self)).astype(float)

    def mean(self, per_cell: Floats) -> Floats:
        """Average a quantity over those of each gap's cells where it is not NaN."""
        with np.errstate(invalid="ignore"):
            return self.total(np.nan_to_num(per_cell)) / self.total(~np.isnan(per_cell))

    def mask(self, shape: tuple[int, ...]) -> Bools:
        flags = np.zeros(shape, bool)
        flags[self.cells] = True
        return flags


class Declared(NamedTuple):
    """What the user knows of one channel."""

    kind: Kind | None = None
    """None leaves it to be recognised from the readings."""
    low: float = -np.inf
    high: float = np.inf
    """Readings outside this range are faults, and fills stay inside it."""
    rezeros: tuple[float, ...] = ()
    """When the sensor was given a new zero, in the seconds of `Series.clock`."""


@dataclass(frozen=True)
class Series:
    """What a method sees: channels on one even grid, NaN where there is no reading."""

    values: Floats
    step: float
    clock: Floats
    """Seconds at each slot; modulo a day, the time of day."""
    declared: Mapping[int, Declared] = field(default_factory=dict)
    """By column, for the channels that the user described."""

    def __len__(self) -> int:
        return len(self.values)

    def __getitem__(self, slots: slice) -> Series:
        return replace(self, values=self.values[slots], clock=self.clock[slots])

    @property
    def day(self) -> float:
        """Slots in a day."""
        return DAY / self.step

    def without(self, gaps: Gaps) -> Series:
        values = self.values.copy()
        values[gaps.cells] = np.nan
        return replace(self, values=values)

    def columns(self, chosen: Sequence[int]) -> Series:
        """Only these channels, numbered afresh."""
        kept = {new: self.declared[old] for new, old in enumerate(chosen) if old in self.declared}
        return replace(self, values=self.values[:, list(chosen)], declared=kept)

    def rezeros(self, channel: int) -> Ints:
        """The first slot at each new zero that the user declared."""
        slots = self.clock.searchsorted(self.declared.get(channel, Declared()).rezeros)
        return np.unique(slots[(slots > 0) & (slots < len(self))])

    def out_of_range(self) -> Bools:
        """The readings outside their channel's declared range."""
        outside = np.zeros(self.values.shape, bool)
        for channel, (_, low, high, _) in self.declared.items():
            outside[:, channel] = (self.values[:, channel] < low) | (self.values[:, channel] > high)
        return outside


class Stretch(NamedTuple):
    """Slots that share a phase and an interval: in seconds, or NaN if there is no regular one."""

    start: int
    stop: int
    step: float


@dataclass(frozen=True)
class Record:
    """Every reading of a file, with a slot for each row that is or should be there."""

    times: Ints
    """Nanoseconds: UTC where the zone is known, else the wall clock, or elapsed time."""
    values: Floats
    channels: tuple[str, ...]
    units: tuple[str, ...]
    stretches: tuple[Stretch, ...]
    dated: bool
    barred: Mapping[str, Gaps] = field(default_factory=dict)
    """Cells that look missing but must not be filled, by the reason."""
    zone: str | None = None
    """Where `times` are UTC, the local zone: a name such as Europe/Berlin, or +01:00."""
    declared: Mapping[str, Declared] = field(default_factory=dict)
    """By name, for the channels that the user described."""

    @property
    def main_stretch(self) -> Stretch:
        """The longest run of slots at one interval."""
        return max(self.grids(), key=lambda grid: grid.stop - grid.start)

    @property
    def step(self) -> float:
        return self.main_stretch.step

    def grids(self) -> list[Stretch]:
        """The stretches, joined where only the phase changes: a method need not mind that."""
        joined = [self.stretches[0]]
        for stretch in self.stretches[1:]:
            if same_step(stretch.step, joined[-1].step):
                joined[-1] = joined[-1]._replace(stop=stretch.stop)
            else:
                joined.append(stretch)
        return joined

    def series(self, grid: Stretch) -> Series:
        slots = slice(grid.start, grid.stop)
        declared = {i: self.declared[n] for i, n in enumerate(self.channels) if n in self.declared}
        return Series(self.values[slots], grid.step, self.times[slots] / NANOSECONDS, declared)

    def pick(self, names: Sequence[str] | None) -> list[int]:
        """Column numbers of the named channels, or of all."""
        for name in names or ():
            if name not in self.channels:
                raise InputError(
                    f"no channel named {name!r}; the channels are {', '.join(self.channels)}"
                )
        return [i for i, name in enumerate(self.channels) if not names or name in names]


def bridge(values: Floats) -> Floats:
    """Each column with straight lines across its gaps, and its end values held beyond them."""
    bridged = values.copy()
    for column in bridged.reshape(len(values), -1).T:
        missing = np.isnan(column)
        known = np.flatnonzero(~missing)
        column[missing] = (
            np.interp(np.flatnonzero(missing), known, column[known]) if len(known) else 0.0
        )
    return bridged


def nearest_readings(values: Floats, gaps: Gaps) -> tuple[Ints, Ints]:
    """For each gap, the slots of the readings before and after it; -1 and len(values) if none."""
    before, after = np.empty((2, len(gaps)), np.int64)
    for channel in np.unique(gaps.channel):
        own = gaps.channel == channel
        known = np.r_[-1, np.flatnonzero(~np.isnan(values[:, channel])), len(values)]
        before[own] = known[np.searchsorted(known, gaps.start[own]) - 1]
        after[own] = known[np.searchsorted(known, gaps.stop[own])]
    return before, after
