"""The even grids on which channels are modelled, and what the other channels add there."""

from __future__ import annotations

from collections.abc import Collection, Iterator
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from bridgefill.record import Bools, Floats, Gaps, Ints, Record, Series, Stretch
from bridgefill.schedule.cadence import lattice
from bridgefill.schedule.due import Schedule

# Readings further apart than this many intervals have a real gap between them.
_CONSECUTIVE = 1.55


class Pieces(NamedTuple):
    """Some gaps of a record, as they lie on one grid."""

    gaps: Gaps
    """In the grid's rows. They are unbroken, so one that spans a night's sleep includes it."""
    which: Ints
    """For each, the record's gap that it is part of."""
    cells: Ints
    """The cells of the record's gaps that lie on the grid."""
    due: Ints
    """The same cells, by their numbers in `gaps`."""


@dataclass(frozen=True)
class OwnGrid:
    """Evenly spaced slots of a record, and the channels that are read at just those slots."""

    schedule: Schedule
    stretch: Stretch
    every: float
    slots: Ints
    reads: Bools
    """(grid's slots, channels): the cells that belong to this grid and to no other."""

    @property
    def step(self) -> float:
        return self.every * self.stretch.step

    @property
    def channels(self) -> list[int]:
        return np.flatnonzero(self.reads.any(axis=0)).tolist()

    def __getitem__(self, rows: slice) -> OwnGrid:
        return replace(self, slots=self.slots[rows], reads=self.reads[rows])

    def with_values(self, values: Floats) -> OwnGrid:
        """The same grid and schedule, over a record in which some readings have been hidden."""
        record = replace(self.schedule.record, values=values)
        return replace(self, schedule=replace(self.schedule, record=record))

    def rows_of(self, record: Record) -> Series:
        """The record at these slots, as it was read."""
        series = record.series(self.stretch._replace(start=self.slots[0], stop=self.slots[-1] + 1))
        if self.every == 1:
            return series
        rows = self.slots - self.slots[0]
        return replace(series, values=series.values[rows], step=self.step, clock=series.clock[rows])

    def pieces(self, gaps: Gaps, wanted: Bools) -> Pieces:
        """The parts of the `wanted` gaps of the record that lie on this grid."""
        slots, channels = gaps.cells
        rows = self.slots.searchsorted(slots).clip(max=len(self.slots) - 1)
        here = wanted[gaps.owner] & (self.slots[rows] == slots) & self.reads[rows, channels]
        cells = np.flatnonzero(here)
        which, first, count = np.unique(gaps.owner[cells], return_index=True, return_counts=True)
        rows = rows[cells]
        local = Gaps(gaps.channel[which], rows[first], rows[first + count - 1] + 1)
        return Pieces(local, which, cells, np.repeat(local.first_cell - local.start, count) + rows)

    def series(self, targets: Collection[int], forward: bool = False) -> Series:
        """All the record's channels at these slots.

        A slow neighbour is interpolated between its readings. The `targets` never are, or a
        backtest would take the interpolation for truth. Nor is anything looking `forward`: the
        line just before a gap would lead to a reading that came after its start.
        """
        record = self.schedule.record
        series = self.rows_of(record)
        slow = [] if forward else [c for c in self.schedule.slow_channels if c not in targets]
        values = series.values.copy() if slow else series.values
        for channel in slow:
            reach = np.zeros(len(record.times))
            for start, stop, every in self.schedule.spells[channel]:
                reach[start:stop] = _CONSECUTIVE * every if every > 1 else 0
            values[:, channel] = between_readings(record.values[:, channel], reach)[self.slots]
        return replace(series, values=values)


def between_readings(signal: Floats, reach: Floats) -> Floats:
    """The signal with straight lines wherever a reading follows another within `reach` slots.

    Cubic curves made a neighbour no more useful, and can overshoot.
    """
    read = np.flatnonzero(~np.isnan(signal))
    if not len(read):
        return signal
    far = np.diff(read) >= reach[read[:-1]]
    lines = np.interp(np.arange(len(signal)), read, signal[read], np.nan, np.nan)
    lines[read[0] : read[-1]][np.repeat(far, np.diff(read))] = np.nan
    lines[read] = signal[read]
    return lines


def own_grids(schedule: Schedule) -> Iterator[OwnGrid]:
    """For each of the record's regular intervals, its rows, and then the slower grids in them."""
    for stretch in schedule.record.grids():
        if np.isnan(stretch.step):
            continue
        rows = np.arange(stretch.start, stretch.stop)
        grids: dict[bytes, OwnGrid] = {}
        for channel, spells in enumerate(schedule.spells):
            spells = [spell for spell in spells if stretch.start <= spell.start < stretch.stop]
            for every in sorted({spell.every for spell in spells}):
                during = np.zeros(len(schedule.due), bool)
                for spell in spells:
                    during[spell.start : spell.stop] = spell.every == every
                slots = rows
                if every > 1:
                    ticks = np.flatnonzero(during & schedule.ticks[:, channel])
                    slots = lattice(ticks, every, stretch.start, stretch.stop)
                if (key := slots.tobytes()) not in grids:
                    reads = np.zeros((len(slots), len(schedule.spells)), bool)
                    grids[key] = OwnGrid(schedule, stretch, every, slots, reads)
                grids[key].reads[:, channel] |= (during & schedule.ticks[:, channel])[slots]
        yield from sorted(grids.values(), key=lambda grid: grid.every)
