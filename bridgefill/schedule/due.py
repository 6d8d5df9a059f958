"""The cells of a record that are due to hold a reading. Only those can be gaps."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from bridgefill.lengths import duration
from bridgefill.record import Array, Bools, Gaps, Ints, Record, Series, runs
from bridgefill.schedule.cadence import Spell, find_spells, lattice
from bridgefill.schedule.sleep import find_sleep

# A channel is written only now and then, like rain when it falls, if more than this share of it
# is blank, in gaps that are too long for scattered losses, between runs too short to learn from.
_MOSTLY_BLANK = 0.7
_LONGER_THAN_SCATTERED = 6
_SOLID_RUN = 200


@dataclass(frozen=True)
class ScheduledGaps(Gaps):
    """Runs of missed readings. Slots in between at which none was due are not among the cells."""

    missed: Ints = field(default_factory=lambda: np.empty(0, np.int64))
    """How many readings each gap lacks."""
    slots: Ints = field(default_factory=lambda: np.empty(0, np.int64))
    """The slot of each cell."""

    def __getitem__(self, which: Array | slice) -> ScheduledGaps:
        numbered = Gaps(self.channel, self.first_cell, self.first_cell + self.missed)[which]
        return ScheduledGaps(
            numbered.channel,
            self.start[which],
            self.stop[which],
            numbered.length,
            self.slots[numbered.cells[0]],
        )

    @cached_property
    def length(self) -> Ints:
        return self.missed

    @cached_property
    def cells(self) -> tuple[Ints, Ints]:
        return self.slots, self.channel[self.owner]


@dataclass(frozen=True)
class Schedule:
    record: Record
    ticks: Bools
    """(slots, channels): the slots at each channel's own interval, asleep or not."""
    due: Bools
    """Those at which it is awake."""
    spells: list[list[Spell]]
    """For each channel, spells that cover the record. None crosses a change of its interval."""
    sleeps: list[list[str]]
    """For each channel, whether it sleeps each "hour", "day" or "week"."""

    @classmethod
    def of(cls, record: Record, rows: Bools | None = None) -> Schedule:
        """Only the presence of readings matters, never their values.

        Where files were joined, `rows` are the cells that have a row in the channel's own file.
        """
        known = ~np.isnan(record.values)
        rows = np.ones_like(known) if rows is None else rows | known
        spells: list[list[Spell]] = [[] for _ in record.channels]
        sleeps: list[list[str]] = [[] for _ in record.channels]
        ticks, due = np.ones_like(known), np.ones_like(known)
        for grid in record.grids():
            slots = slice(grid.start, grid.stop)
            found = _timetables(known[slots], rows[slots], record.series(grid))
            for channel, own in enumerate(found):
                ticks[slots, channel], due[slots, channel] = own.ticks, own.ticks & ~own.asleep
                spells[channel] += [
                    Spell(grid.start + start, grid.start + stop, every)
                    for start, stop, every in own.spells
                ]
                sleeps[channel] = list(dict.fromkeys(sleeps[channel] + own.periods))
        return cls(record, ticks, due & rows, spells, sleeps)

    def in_every_row(self, rows: Bools) -> Schedule:
        """With a reading due in all of these cells."""
        whole = [Spell(grid.start, grid.stop, 1) for grid in self.record.grids()]
        faster = np.logical_or.reduce(rows & ~self.ticks)
        spells = [whole if is_faster else own for is_faster, own in zip(faster, self.spells)]
        return replace(self, ticks=self.ticks | faster, due=self.due | rows, spells=spells)

    @property
    def slow_channels(self) -> list[int]:
        """Those that are read less often than the rows come, at least for a spell."""
        return [c for c, spells in enumerate(self.spells) if any(s.every > 1 for s in spells)]

    def gaps(self, empty: Bools) -> ScheduledGaps:
        """The runs of due cells that are `empty`. An outage stays one gap across a sleep."""
        due = self.due.T
        channel, slot = np.nonzero(empty.T & due)
        # Two cells belong to one gap if no due cell lies between them.
        rank = np.empty(len(slot), np.int64)
        edges = channel.searchsorted(np.arange(len(due) + 1))
        for index in np.flatnonzero(np.diff(edges)):
            own = slice(edges[index], edges[index + 1])
            rank[own] = np.cumsum(due[index])[slot[own]]
        first = np.flatnonzero(
            (np.diff(rank, prepend=-1) != 1) | (np.diff(channel, prepend=-1) != 0)
        )
        missed = np.diff(first, append=len(slot))
        return ScheduledGaps(
            channel[first], slot[first], slot[first + missed - 1] + 1, missed, slot
        )

    def is_occasional(self, channel: int) -> bool:
        """Whether the channel is mostly blank with no schedule, so that a blank may mean "none"."""
        known = ~np.isnan(self.record.values[self.due[:, channel], channel])
        start, stop = runs(known)
        # One or two long outages say nothing of how the channel is written.
        blanks = np.sort(start[1:] - stop[:-1])[:-2]
        return bool(
            len(blanks)
            and blanks.sum() > _MOSTLY_BLANK * (blanks.sum() + known.sum())
            and blanks.mean() > _LONGER_THAN_SCATTERED
            and np.median(np.repeat(stop - start, stop - start)) < _SOLID_RUN
        )

    def seconds(self, spell: Spell) -> float:
        """The time between readings in a spell."""
        return spell.every * next(g.step for g in self.record.grids() if spell.start < g.stop)

    def interval(self, channel: int) -> float:
        """The seconds between a channel's readings for most of the record."""
        return self.seconds(max(self.spells[channel], key=lambda spell: spell.stop - spell.start))

    def describe(self, channel: int) -> str:
        """The channel's schedule in words; empty if it is read in every row."""
        spells, parts = self.spells[channel], []
        if channel in self.slow_channels:
            intervals = dict.fromkeys(duration(self.seconds(spell)) for spell in spells)
            parts.append("read every " + ", then every ".join(intervals))
        if self.sleeps[channel]:
            parts.append("not read at set times of the " + " and ".join(self.sleeps[channel]))
        if self.is_occasional(channel):
            parts.append("mostly blank, with no schedule")
        return "; ".join(parts)


class _Timetable(NamedTuple):
    """One channel's schedule over one interval of the record."""

    spells: list[Spell]
    ticks: Bools
    asleep: Bools
    periods: list[str]


def _timetables(known: Bools, rows: Bools, series: Series) -> Iterator[_Timetable]:
    if np.isnan(series.step):
        known = np.ones_like(known)
    # When every channel sleeps, so does one that has too few readings to show it.
    anyone = np.logical_or.reduce(known, axis=1)
    logger = _timetable(anyone, np.logical_or.reduce(rows, axis=1), series)
    for own, own_rows in zip(known.T, rows.T):
        if np.array_equal(own, anyone):
            yield logger
        else:
            spells, ticks, asleep, periods = _timetable(own, own_rows, series)
            yield _Timetable(spells, ticks, asleep | logger.asleep, logger.periods + periods)


def _timetable(known: Bools, rows: Bools, series: Series) -> _Timetable:
    spells, ticks, asleep = find_spells(known), np.ones_like(known), np.zeros_like(known)
    for start, stop, every in spells:
        if every > 1:
            stop = min(stop + 1, len(known))  # the next spell's first reading closes this one
            slots = lattice(start + np.flatnonzero(known[start:stop]), every, start, stop)
            ticks[start:stop] = False
            ticks[_nearest(slots, np.flatnonzero(rows), every / 2)] = True
    asleep[ticks], periods = find_sleep(known[ticks], series.clock[ticks], series.step)
    return _Timetable(spells, ticks, asleep, periods)


def _nearest(slots: Ints, rows: Ints, reach: float) -> Ints:
    """Each slot, moved to the nearest of the rows if that is within reach."""
    nearest = rows[((rows[1:] + rows[:-1]) / 2).searchsorted(slots)]
    # What is due before the file's first row or after its last is not due in them.
    margin = np.median(np.diff(rows)) / 2
    inside = (slots >= rows[0] - margin) & (slots <= rows[-1] + margin)
    return np.where(inside & (np.abs(nearest - slots) <= reach), nearest, slots)
