"""A file of a site, and the outline by which a night's work is planned without reading it."""

from __future__ import annotations

import zlib
from collections.abc import Callable
from dataclasses import dataclass
from itertools import pairwise
from typing import Literal, NamedTuple

import numpy as np

from bridgefill.record import DAY, NANOSECONDS
from bridgefill.site.source import Source

Role = Literal["input", "history", "neighbour"]
"""Inputs are filled. History is of the same sensors, and neighbours (`--with`) are of others."""


def period(step: float) -> int:
    """How far to either side of a gap new readings still matter to its fill, in nanoseconds: a
    day, unless that is very few samples or very many. More would rewrite more outputs."""
    return (
        int(np.clip(DAY, 12 * step, 2000 * step) * NANOSECONDS) if step else int(DAY) * NANOSECONDS
    )


class Outline(NamedTuple):
    """Plain numbers and text, so that it can be kept as JSON. Times are in nanoseconds."""

    start: int
    end: int
    slots: int
    step: float
    """In seconds; 0 if the rows have no regular interval."""
    dated: bool
    long_form: bool
    offset: int | None
    """How far its clock is ahead of UTC at its end, where that is known."""
    channels: list[str]
    counts: list[int]
    """How many readings each channel has; `first` and `last` are the times of the outer ones."""
    first: list[int]
    last: list[int]
    longest: int
    """The longest time between two readings of a channel."""
    columns: list[str]
    passed_over: dict[str, str]
    blocks: list[tuple[int, int, int]]
    """Start, end and checksum of each period's readings. A file that grows keeps the early ones."""

    @classmethod
    def of(cls, source: Source) -> Outline:
        record, reading = source.measured, source.reading
        times, step = record.times, float(np.nan_to_num(record.step))
        read = [times[~np.isnan(signal)] for signal in record.values.T]
        edges = [0, *(np.flatnonzero(np.diff(times // period(step))) + 1).tolist(), len(times)]
        seed = zlib.crc32(repr(record.channels).encode())
        blocks = [
            (
                int(times[start]),
                int(times[stop - 1]),
                zlib.crc32(times[start:stop].tobytes() + record.values[start:stop].tobytes(), seed),
            )
            for start, stop in pairwise(edges)
        ]
        return cls(
            start=int(times[0]),
            end=int(times[-1]),
            slots=len(times),
            step=step,
            dated=record.dated,
            long_form=bool(reading.sensors.columns),
            offset=None if reading.times.offset is None else int(reading.offsets(times[-1:])[0]),
            channels=list(record.channels),
            counts=[len(own) for own in read],
            first=[int(own[0]) if len(own) else 0 for own in read],
            last=[int(own[-1]) if len(own) else 0 for own in read],
            longest=max(int(np.diff(own).max(initial=0)) for own in read),
            columns=list(reading.table.names),
            passed_over=reading.passed_over,
            blocks=blocks,
        )


@dataclass(frozen=True, eq=False)
class Member:
    name: str
    """Its path, with forward slashes. A sensor may be named from it."""
    role: Role
    outline: Outline
    load: Callable[[], Source]
    version: str = ""
    """Changes whenever its contents do."""

    @classmethod
    def holding(cls, source: Source, name: str, role: Role) -> Member:
        return cls(name, role, Outline.of(source), lambda: source)

    @property
    def span(self) -> tuple[int, int]:
        return self.outline.start, self.outline.end
