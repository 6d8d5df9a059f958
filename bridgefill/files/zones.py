"""Local times across daylight saving."""

from __future__ import annotations

from dataclasses import replace

import numpy as np
import pandas as pd

from bridgefill.errors import InputError
from bridgefill.files.table import Table
from bridgefill.files.times import DAY_NS, NO_TIME, Times
from bridgefill.record import Ints


def localise(times: Times, zone_name: str, sensor: Ints, table: Table) -> Times:
    """Give local times their offsets. The repeated hour's two passes are told apart by order."""
    from zoneinfo import ZoneInfo

    try:
        zone = ZoneInfo(zone_name)
    except (KeyError, ValueError, OSError) as error:
        raise InputError(
            f"unknown --timezone {zone_name!r}; try a name like Europe/Berlin"
        ) from error
    if times.unit or times.offset is not None:
        return times
    local = pd.DatetimeIndex(times.wall)
    first, second = (
        local.tz_localize(zone, ambiguous=np.full(len(local), summer), nonexistent="NaT").asi8
        for summer in (True, False)
    )
    if (skipped := (first == NO_TIME) & (times.wall != NO_TIME)).any():
        raise InputError(
            f"{table.place(skipped.argmax())}: {local[skipped.argmax()]} does not exist in "
            f"{zone_name}; if the logger keeps winter time all year, drop --timezone"
        )
    instants, twice = np.minimum(first, second), np.flatnonzero(first != second)
    if np.sign(np.diff(times.wall[times.wall != NO_TIME])).sum() < 0:
        twice = twice[::-1]
    nights = pd.Series(twice).groupby([times.wall[twice] // DAY_NS, sensor[twice]])
    for _, night in nights:
        rows = night.to_numpy()
        later = rows[np.cumsum(np.diff(times.wall[rows], prepend=NO_TIME // 2) <= 0) % 2 == 1]
        instants[later] = np.maximum(first, second)[later]
    return replace(times, offset=times.wall - instants, zone=zone)
