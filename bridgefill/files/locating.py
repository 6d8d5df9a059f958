"""Find a ledger's fills in a file, whatever flags it is now read with."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from functools import cache
from typing import NamedTuple

import numpy as np
import pandas as pd

from bridgefill.errors import InputError
from bridgefill.files.reading import Reading
from bridgefill.files.time_formats import ZONE
from bridgefill.record import NANOSECONDS, Bools, Floats, Ints

# Zones differ by multiples of this.
_QUARTER_HOUR = 900 * NANOSECONDS


class _Entries(NamedTuple):
    """A ledger's fills, as they are looked for in a file."""

    instants: Ints
    walls: Ints
    """The same times on the local clock, which do not depend on the zone that was given."""
    values: Floats
    slack: Floats
    """How far a cell may differ from its entry, as after a spreadsheet has dropped digits."""
    reach: int

    @classmethod
    def of(cls, ledger: pd.DataFrame, reading: Reading) -> _Entries:
        try:
            if unit := reading.times.unit:
                instants = walls = (ledger["time"].to_numpy(float) * unit).round().astype(np.int64)
            else:
                stamps = ledger["time"].astype(str)
                local = stamps.str.replace(rf"(:\d\d(?:\.\d+)?){ZONE}$", r"\1", regex=True)
                instants, walls = (
                    pd.DatetimeIndex(pd.to_datetime(texts, format="ISO8601", utc=True))
                    .as_unit("ns")
                    .asi8
                    for texts in (stamps, local)
                )
            ends = ledger.reindex(columns=["lower", "upper"]).to_numpy(float)
        except (ValueError, TypeError) as error:
            raise InputError(
                "the ledger does not fit its file's times; mend it or move it away"
            ) from error
        values = ledger["value"].to_numpy(float)
        # Relative to the value alone, coordinates that lie 0.2 m apart would count as equal.
        slack = np.minimum(1e-7 * np.abs(values), 1e-3 * np.nan_to_num(np.ptp(ends, axis=1)))
        steps = [stretch.step for stretch in reading.record.stretches]
        reach = int(np.nan_to_num(np.fmin.reduce(steps)) * NANOSECONDS / 2.1)
        return cls(instants, walls, values, slack + 1e-14 * np.abs(values), reach)

    def found(self, own: Ints, instants: Ints, walls: Ints, cells: Floats) -> Ints:
        """For some entries, the cell that has their time and their value, or -1."""
        places = np.full(len(own), -1)
        zoned = (self.instants != self.walls).any() and (instants != walls).any()
        clocks = [(self.walls, walls), *[(self.instants, instants)] * bool(zoned)]
        for when, clock in clocks:
            order = np.argsort(clock, kind="stable")
            first = clock[order].searchsorted(when[own] - self.reach)
            count = clock[order].searchsorted(when[own] + self.reach, "right") - first
            which = np.repeat(np.arange(len(own)), count)
            at = order[first[which] + np.arange(len(which)) - which.searchsorted(which)]
            same = self._same(own[which], cells[at])
            places[which[same]] = at[same]
        return places

    def _same(self, own: Ints, cells: Floats) -> Bools:
        values = self.values[own]
        same = np.abs(cells - values) <= self.slack[own]
        # A value of single precision is written to text with only the digits that it needs.
        with np.errstate(over="ignore"):
            single = np.flatnonzero(~same & (values.astype(np.float32) == values))
        same[single] = values[single].astype(np.float32).astype(str).astype(float) == cells[single]
        return same


def _slots_of(entries: _Entries, own: Ints, reading: Reading, channel: int) -> Ints:
    record = reading.record
    instants = reading.instants(np.arange(len(record.times)), np.array([channel]))
    walls = instants + reading.offsets(instants)
    return entries.found(own, instants, walls, record.values[:, channel])


def _places(entries: _Entries, reading: Reading, listed: Mapping[str, Ints]) -> tuple[Ints, Ints]:
    """Each entry's slot, or -1, and its channel. A renamed channel is known by its fills."""
    names = reading.record.channels
    unlisted = [name for name in names if name not in listed]
    slots, channels = np.full((2, len(entries.values)), -1)
    for name, own in listed.items():
        renamed = name not in names and name not in reading.table.names
        alike = sorted(unlisted, key=lambda other: name not in other and other not in name)
        for candidate in alike if renamed else {name}.intersection(names):
            found = _slots_of(entries, own, reading, names.index(candidate))
            if not renamed or np.mean(found >= 0) > 0.5:
                slots[own], channels[own] = found, names.index(candidate)
                break
    return slots, channels


def _other_clocks(entries: _Entries, reading: Reading, channel: str) -> Iterator[Ints]:
    """The entries' times, had the file been read with day and month swapped, or by another of its
    time columns. Fewer than three values could fit such a clock by chance."""
    record = reading.record
    if len(np.unique(entries.values)) < 3 or channel not in record.channels:
        return
    if record.dated:
        moments = pd.DatetimeIndex(entries.walls)
        if (moments.day <= 12).all():
            swapped = pd.to_datetime(moments.strftime("%Y-%d-%mT%H:%M:%S.%f"), format="ISO8601")
            yield swapped.as_unit("ns").asi8
    holding = record.times[record.values[:, record.channels.index(channel)] == entries.values[0]]
    shifts = holding + reading.offsets(holding) - entries.walls[0]
    for shift in shifts[(shifts % _QUARTER_HOUR == 0) & (np.abs(shifts) < 60 * _QUARTER_HOUR)]:
        yield entries.walls + shift


def locate(reading: Reading, ledger: pd.DataFrame) -> tuple[pd.DataFrame, Ints, Ints]:
    """The entries whose value still stands in the record, with their slots and channels.

    A fill that someone has since replaced with a measurement is a fill no longer.
    """
    entries, listed = _Entries.of(ledger, reading), ledger.groupby("channel").indices
    slots, channels = _places(entries, reading, listed)
    if np.sum(slots < 0) > len(slots) / 2:
        for walls in _other_clocks(entries, reading, ledger["channel"].iloc[0]):
            moved = _places(entries._replace(instants=walls, walls=walls), reading, listed)
            if (moved[0] >= 0).all():
                slots, channels = moved
                ledger = ledger.assign(time=reading.labels(reading.instants(slots, channels)))
                break
    stands = slots >= 0
    names = np.array(reading.record.channels, object)[channels[stands]]
    located = ledger[stands].assign(channel=names).astype({"channel": "str"})
    return located, slots[stands], channels[stands]


def still_in_table(reading: Reading, ledger: pd.DataFrame) -> pd.DataFrame:
    """Of entries that the record has no place for, those that the file holds all the same: in a
    column that is ignored, or in a row that these reading flags pass over."""
    table, times, names = reading.table, reading.times, reading.record.channels
    entries, kept = _Entries.of(ledger, reading), np.zeros(len(ledger), bool)
    numbers = cache(lambda column: table.numbers(column).values)
    for name, own in ledger.groupby("channel").indices.items():
        if name in names:
            places = [reading.cells_of(names.index(name))]
        else:
            columns = [table.index_of(name)] if name in table.names else range(len(table.names))
            places = [(column, None) for column in columns if column not in times.columns]
        for column, peers in places:
            rows = slice(None) if peers is None else peers
            clocks, cells = (times.instants[rows], times.wall[rows]), numbers(column)[rows]
            kept[own] |= entries.found(own, *clocks, cells) >= 0
    return ledger[kept]
