"""The even grids on which channels are modelled, and what the other channels add there."""

from __future__ import annotations

from collections.abc import Collection, Iterator
from dataclasses import dataclass, replace

import numpy as np

from bridgefill.record import Bools, Floats, Ints, Series, Stretch
from bridgefill.schedule.cadence import lattice
from bridgefill.schedule.due import Schedule

# Readings further apart than this many intervals have a real gap between them.
_CONSECUTIVE = 1.55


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

    def series(self, targets: Collection[int], forward: bool = False) -> Series:
        """All the record's channels at these slots.

        A slow neighbour is interpolated between its readings. The `targets` never are, or a
        backtest would take the interpolation for truth. Nor is anything looking `forward`: the
        curve just before a gap would bend towards a reading that came after its start.
        """
        whole = self.schedule.record.series(self.stretch)
        at = self.slots - self.stretch.start
        series = whole
        if self.every > 1:
            series = replace(whole, values=whole.values[at], step=self.step, clock=whole.clock[at])
        for channel in range(whole.values.shape[1]) if not forward else ():
            slow = [spell for spell in self.schedule.spells[channel] if spell.every > 1]
            if slow and channel not in targets:
                reach = np.zeros(len(self.schedule.due))
                for start, stop, every in slow:
                    reach[start:stop] = _CONSECUTIVE * every
                if series is whole:
                    series = replace(whole, values=whole.values.copy())
                series.values[:, channel] = between_readings(
                    whole.values[:, channel], at, reach[self.slots]
                )
        return series


def between_readings(signal: Floats, at: Ints, reach: Floats) -> Floats:
    """The signal at some slots, on a smooth curve wherever its readings are within `reach` slots
    of each other. The curve is a monotone cubic, so it never overshoots a floor or a total."""
    values, read = signal[at], np.flatnonzero(~np.isnan(signal))
    after = read.searchsorted(at)
    inside = np.isnan(values) & (after > 0) & (after < len(read))
    inside[inside] = np.diff(read)[after[inside] - 1] < reach[inside]
    if inside.any():
        from scipy.interpolate import PchipInterpolator  # slow to import, and seldom needed

        values[inside] = PchipInterpolator(read, signal[read])(at[inside])
    return values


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
