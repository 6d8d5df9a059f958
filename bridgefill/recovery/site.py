"""What is known of one site: a file's record, less its earlier fills, and its history."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import pandas as pd

from bridgefill.errors import InputError
from bridgefill.files.grid import build_grid
from bridgefill.files.ledger import locate, read_ledger
from bridgefill.files.limits import within_limit
from bridgefill.files.options import ReadOptions
from bridgefill.files.reading import Reading
from bridgefill.files.source import read
from bridgefill.record import NANOSECONDS, Bools, Ints, Record


@dataclass(frozen=True)
class Source:
    reading: Reading
    measured: Record
    """The reading's record without earlier fills: all that may be learnt from."""
    ledger: pd.DataFrame | None = None
    """Those fills."""

    @classmethod
    def of(cls, reading: Reading, ledger: pd.DataFrame | None) -> Source:
        if ledger is None:
            return cls(reading, reading.record)
        standing, slots, channels = locate(reading, ledger)
        values = reading.record.values.copy()
        values[slots, channels] = np.nan
        return cls(reading, replace(reading.record, values=values), standing)

    @classmethod
    def open(cls, path: Path, options: ReadOptions) -> Source:
        return cls.of(read(path, options), read_ledger(path))

    def extended(self, until: str | None, history: Sequence[Record]) -> Source:
        """With slots up to `until`, and for rows absent between the history and this file."""
        reading = self.reading.until(until) if until else self.reading
        first = reading.record.times[0]
        if ends := [int(record.times[-1]) for record in history if record.times[0] < first]:
            reading = reading.following(max(ends))
        return self if reading is self.reading else Source.of(reading, self.ledger)

    @property
    def empty(self) -> Bools:
        return np.isnan(self.reading.record.values)


def join(records: Sequence[Record]) -> tuple[Record, Ints]:
    """Records of one site on one grid, and the slots of the first in it.

    The first record's channels keep their columns, and its readings win where records overlap.
    """
    main = records[0]
    if len(records) == 1:
        return main, np.arange(len(main.times))
    for other in records[1:]:
        if other.dated != main.dated or not set(other.channels) & set(main.channels):
            raise InputError("the files are not of one record: they share no channel or no clock")
    channels = tuple(dict.fromkeys(name for record in records for name in record.channels))
    # Stamps of two files that differ by a little jitter are one slot.
    close = (
        np.nanmin([*(s.step for record in records for s in record.stretches), 1e9])
        * NANOSECONDS
        / 4
    )
    stamps = np.unique(np.concatenate([record.times for record in records]))
    opens = np.r_[True, np.diff(stamps) > close] | np.isin(
        stamps, main.times[1:][np.diff(main.times) <= close]
    )
    grid = build_grid(stamps[opens])
    within_limit("cells", len(grid.times) * len(channels), "give fewer files, or a --window")
    values = np.full((len(grid.times), len(channels)), np.nan)
    for record in reversed(records):
        slots = grid.slots[stamps[opens].searchsorted(record.times, side="right") - 1]
        for name, signal in zip(record.channels, record.values.T):
            known = ~np.isnan(signal)
            column = values[:, channels.index(name)]
            # Downloads that overlap agree, give or take their rounding.
            apart = np.abs(column[slots] - signal)[known]
            apart = apart[~np.isnan(apart)]
            if len(apart) >= 10 and np.median(apart) > 0.05 * np.nanstd(signal) + 1e-6 * np.nanmax(
                np.abs(signal)
            ):
                raise InputError(
                    f"the files are not of one record: they give different readings of {name} for "
                    "the same times (to train a bundle for each, end -o with a slash)"
                )
            column[slots[known]] = signal[known]
    units = main.units + ("",) * (len(channels) - len(main.units))
    return Record(grid.times, values, channels, units, grid.stretches, main.dated), slots
