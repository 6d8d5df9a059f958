"""Local times across daylight saving."""

from __future__ import annotations

from dataclasses import replace

import numpy as np
import pandas as pd

from bridgefill.errors import InputError
from bridgefill.files.table import Table
from bridgefill.files.times import DAY_NS, NO_TIME, Times
from bridgefill.record import NANOSECONDS, Ints


def localise(times: Times, name: str, sensor: Ints, table: Table) -> Times:
    """Give local times their offsets. The repeated hour's two passes are told apart by order."""
    from zoneinfo import ZoneInfo

    try:
        zone = ZoneInfo(name)
    except (KeyError, ValueError, OSError) as error:
        raise InputError(f"unknown --timezone {name!r}; try a name like Europe/Berlin") from error
    if times.unit:
        return times
    if times.offset is not None:
        return replace(times, local_zone=name)
    local = pd.DatetimeIndex(times.wall)
    first, second = (
        local.tz_localize(zone, ambiguous=np.full(len(local), summer), nonexistent="NaT").asi8
        for summer in (True, False)
    )
    if (skipped := (first == NO_TIME) & (times.wall != NO_TIME)).any():
        raise InputError(
            f"{table.place(skipped.argmax())}: {local[skipped.argmax()]} does not exist in "
            f"{name}; if the logger keeps winter time all year, drop --timezone"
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


def zone_name(times: Times) -> str | None:
    """The local zone of times that are known in UTC. Of changing offsets, the one for winter."""
    if times.offset is None:
        return None
    if name := times.local_zone or getattr(times.zone, "key", None):
        return str(name)
    return offset_label(times.offset[times.wall != NO_TIME].min() // (60 * NANOSECONDS))


def offset_label(minutes: int) -> str:
    return f"{'-' if minutes < 0 else '+'}{abs(minutes) // 60:02d}:{abs(minutes) % 60:02d}"


def may_be_clock_change(wall: int) -> bool:
    """Clocks change in the small hours of a Sunday, in spring and autumn."""
    moment = pd.Timestamp(wall)
    return moment.weekday() == 6 and moment.hour < 4 and moment.month in (3, 4, 9, 10, 11)
