"""What is known of one site: a file's record, less its earlier fills, and its history."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from bridgefill.channels.declared import joint_declarations
from bridgefill.errors import InputError
from bridgefill.files.grid import build_grid
from bridgefill.files.limits import within_limit
from bridgefill.record import NANOSECONDS, Ints, Record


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
    return Record(
        grid.times,
        values,
        channels,
        units,
        grid.stretches,
        main.dated,
        zone=main.zone,
        declared=joint_declarations(records),
    ), slots
