"""A table understood: its record, and where each cell of the record stands in the table."""

from __future__ import annotations

import re
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pandas as pd

from bridgefill.errors import InputError
from bridgefill.files.grid import times_beyond
from bridgefill.files.limits import within_limit
from bridgefill.files.sensors import Sensors
from bridgefill.files.table import Table
from bridgefill.files.times import Times, zone_offsets
from bridgefill.files.zones import offset_label
from bridgefill.lengths import seconds
from bridgefill.record import DAY, NANOSECONDS, Array, Bools, Floats, Index, Ints, Record


@dataclass(frozen=True)
class Reading:
    table: Table
    times: Times
    sensors: Sensors
    delays: Ints
    """How long after a slot's time each sensor is read."""
    record: Record
    slot_of_row: Ints
    """-1 for rows that hold no slot: events, strays, and lines without a time."""
    placed: Bools
    """Rows whose times order the table."""
    origins: list[tuple[int, int]]
    """Each channel's column and sensor."""
    passed_over: dict[str, str]
    codes: list[tuple[Ints, Floats]]
    """For each channel, the slots that held a logger code, and the codes."""
    tags: list[int]
    """Columns that say whose readings a row holds, and that a new row therefore repeats."""
    notes: list[str] = field(default_factory=list)

    def cells_of(self, channel: Index) -> tuple[int, Ints | None]:
        """A channel's column, and in long form its rows."""
        column, sensor = self.origins[channel]
        return column, None if self.sensors.column is None else np.flatnonzero(
            self.sensors.of_row == sensor
        )

    def earlier_rows(self, instants: Ints) -> Ints:
        """For each instant, the latest row up to it, or else the first."""
        rows = np.flatnonzero(self.placed)
        rows = rows[np.argsort(self.times.instants[rows], kind="stable")]
        return rows[np.maximum(self.times.instants[rows].searchsorted(instants, "right") - 1, 0)]

    def offsets(self, instants: Ints) -> Ints:
        if self.times.zone is not None:
            return zone_offsets(instants, self.times.zone)
        if self.times.offset is None:
            return np.zeros(len(instants), np.int64)
        return self.times.offset[self.earlier_rows(instants)]

    def local(self, instants: Ints) -> Ints:
        """The times on the site's own clock."""
        zone = self.times.local_zone
        return instants + (zone_offsets(instants, zone) if zone else self.offsets(instants))

    @property
    def time_name(self) -> str:
        """For a single column of the record's times."""
        columns = self.times.columns
        return self.table.names[columns[0]] if 0 < len(columns) < 3 else "time"

    def instants(self, slots: Ints, channels: Ints) -> Ints:
        sensors = np.array([sensor for _, sensor in self.origins])[channels]
        return self.record.times[slots] + self.delays[sensors]

    def labels(self, instants: Ints) -> Array:
        """ISO 8601 text, or the number for elapsed time."""
        if self.times.unit:
            return (
                instants / self.times.unit
                if (instants % self.times.unit).any()
                else instants // self.times.unit
            )
        offsets = self.offsets(instants)
        unit: Any = "s" if not (self.record.times % NANOSECONDS).any() else "us"
        text = np.datetime_as_string((instants + offsets).astype("datetime64[ns]"), unit)
        if self.times.offset is None:
            return text
        distinct, which = np.unique(offsets // (60 * NANOSECONDS), return_inverse=True)
        zones = [offset_label(minutes) for minutes in distinct]
        return np.char.add(text, np.array(zones, str)[which])

    def label(self, slot: int) -> str:
        return str(self.labels(self.record.times[[slot]])[0])

    def instant_of(self, text: str) -> int:
        """A time that the user typed: ISO 8601, or a number for elapsed time."""
        try:
            if self.times.unit:
                return int(np.int64(round(float(text) * self.times.unit)))
            if not re.match(r"\s*\d{4}\D", text):
                raise ValueError(text)
            moment = pd.Timestamp(text).as_unit("ns")
        except (ValueError, OverflowError) as error:
            example = self.label(len(self.record.times) - 1)
            raise InputError(f"cannot read the time {text!r}; write it like {example}") from error
        if moment.tz is None and self.times.local_zone:
            moment = moment.tz_localize(self.times.local_zone, True, "shift_forward")
        if moment.tz is None:
            guess = np.array([moment.value])
            return int((guess - self.offsets(guess - self.offsets(guess)))[0])
        return int((moment.tz_localize(None) if self.times.offset is None else moment).value)

    def until(self, text: str) -> Reading:
        """With empty slots added after the last row, up to a time, or for a duration."""
        record, last = self.record, self.record.stretches[-1]
        if np.isnan(last.step):
            raise InputError("--until needs a record with a regular interval")
        is_duration = re.fullmatch(r"\+?[\d.]+\s*[a-z]+", text)
        ahead = (
            seconds(text.lstrip("+"))
            if is_duration
            else (self.instant_of(text) - int(record.times[-1])) / NANOSECONDS
        )
        # Months are up to a tenth shorter than their mean.
        count = max(0, int(ahead / last.step + (0.1 if last.step > 27 * DAY else 0.01)))
        slots = len(record.times) + count
        within_limit("absent rows", count, "check --until")
        within_limit("cells", slots * len(record.channels), "check --until")
        longer = replace(
            record,
            times=np.r_[
                record.times, times_beyond(record.times, last.step, count, self.times.zone)
            ],
            values=np.pad(record.values, ((0, count), (0, 0)), constant_values=np.nan),
            stretches=(*record.stretches[:-1], last._replace(stop=slots)),
        )
        return replace(self, record=longer)
