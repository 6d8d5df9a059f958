"""Give each row of a table its slot on a grid."""

from __future__ import annotations

import numpy as np

from bridgefill.errors import InputError
from bridgefill.files import coarse
from bridgefill.files.grid import Grid, build_grid, plausible, scheduled
from bridgefill.files.limits import within_limit
from bridgefill.files.numbers import Parsed
from bridgefill.files.sensors import Sensors
from bridgefill.files.times import NO_TIME, Times
from bridgefill.record import Bools, Ints


def place_rows(
    times: Times,
    instants: Ints,
    sensors: Sensors,
    columns: dict[int, Parsed],
    interval: float | None,
) -> tuple[Grid, Ints, Bools, Times]:
    """The grid, each row's slot, the rows with a plausible time, and the times, which are made
    finer where several readings share a stamp."""
    timed = times.wall != NO_TIME
    distinct, moment = np.unique(instants[timed], return_inverse=True)
    if len(distinct) < 2:
        raise InputError("fewer than two different times; check --time-column")
    if np.diff(distinct.astype(float)).sum() > 8e18:
        raise InputError(
            "the times span more than 250 years; check --time-column and --time-format"
        )
    within_limit(
        "cells",
        len(distinct) * len(sensors.names) * len(columns),
        "check the clock, or split the file",
    )
    read = np.zeros((len(distinct), len(sensors.names) * len(columns)), bool)
    for column, parsed in enumerate(columns.values()):
        known = ~np.isnan(parsed.values[timed])
        read[moment[known], sensors.of_row[timed][known] * len(columns) + column] = True
    sane = plausible(distinct)
    on_grid = sane.copy()
    on_grid[sane] = scheduled(distinct[sane], read.sum(axis=1)[sane] > 0)
    if on_grid.sum() < 2:
        raise InputError("fewer than two plausible times; check --time-column")
    rows, placed = np.flatnonzero(timed)[on_grid[moment]], timed.copy()
    placed[timed] = sane[moment]
    readings = [parsed.values for parsed in columns.values()]
    ranks = coarse.ranks_within_stamps(instants, rows, sensors.of_row, readings, bool(interval))
    grid = build_grid(
        distinct[on_grid], interval if ranks is None else None, read[on_grid], times.zone
    )
    slot_of_row = np.full(len(timed), -1)
    slot_of_row[rows] = grid.slots[(np.cumsum(on_grid) - 1)[moment[on_grid[moment]]]]
    if ranks is None:
        return grid, slot_of_row, placed, times
    finer, slot_of_row[rows] = coarse.subdivide(grid, slot_of_row[rows], ranks[rows])
    within = np.zeros(len(timed), np.int64)
    within[rows] = finer.times[slot_of_row[rows]] - instants[rows]
    return finer, slot_of_row, placed, coarse.finer_times(times, within, grid)
