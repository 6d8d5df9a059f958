"""Long form: the columns that say which sensor a row belongs to."""

from __future__ import annotations

import re
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from bridgefill.files.arrow_table import is_text
from bridgefill.files.limits import within_limit
from bridgefill.files.options import ReadOptions
from bridgefill.files.table import Table
from bridgefill.record import Bools, Ints

_SENSOR_NAME = re.compile(
    r"sensor|channel|tag|variable|gauge|point|name|field|param|^id$|测点|传感器", re.I
)
_MOST_LOGGERS = 20
_FEWEST_ROWS = 10


class Sensors(NamedTuple):
    """Wide form has no column, and one sensor unless it joins loggers that are out of phase."""

    columns: list[int]
    names: list[str]
    of_row: Ints

    @property
    def column(self) -> int | None:
        return self.columns[0] if self.columns else None


def codes_of(table: Table, index: int, rows: Ints) -> pa.DictionaryArray:
    return table.column(index, rows).cast(pa.string()).fill_null("").dictionary_encode()


def _split(table: Table, sensors: Sensors, index: int, timed: Bools) -> Sensors:
    """The sensors, told further apart by one more column."""
    coded = codes_of(table, index, np.flatnonzero(timed))
    words = coded.dictionary.to_pylist()
    pairs = pa.array(
        sensors.of_row[timed] * len(words) + coded.indices.to_numpy()
    ).dictionary_encode()
    of_row = np.zeros(table.rows, np.int64)
    of_row[timed] = pairs.indices
    names = [
        "/".join(filter(None, (sensors.names[pair // len(words)], words[pair % len(words)])))
        for pair in pairs.dictionary.to_pylist()
    ]
    return Sensors([*sensors.columns, index], names, of_row)


def find_sensors(
    table: Table, wall: Ints, timed: Bools, skip: list[int], options: ReadOptions
) -> Sensors:
    """Columns are taken, names before numbers, for as long as they tell rows at one time apart."""
    found = Sensors([], [""], np.zeros(table.rows, np.int64))
    if options.sensor_column == "none":
        return found
    if options.sensor_column:
        found = _split(table, found, table.index_of(options.sensor_column), timed)
    moments, moment = np.unique(wall[timed], return_inverse=True)

    def told_apart(sensors: Sensors) -> int:
        return len(np.unique(moment * len(sensors.names) + sensors.of_row[timed]))

    apart, every = told_apart(found) if found.columns else len(moments), range(len(table.names))
    named = [i for i in every if _SENSOR_NAME.search(table.names[i]) and len(table.names) < 12]
    repeated = apart < 0.99 * len(moment)
    worded = {
        index: table.numbers(index).unread[timed].mean() > 0.9
        for index in dict.fromkeys([*named, *(every if repeated else ())])
        if index not in (*skip, *found.columns) and _can_name(table.head(index).type)
    }
    for index in sorted(worded, key=lambda index: not worded[index]):
        if found.columns and apart >= 0.8 * len(moment):
            break
        sensors = _split(table, found, index, timed)
        if not len(found.names) < len(sensors.names) <= len(moment) / 2:
            continue
        pairs = told_apart(sensors)
        # Numbers may just be readings, so each must come back at most of the times.
        telling = pairs > 1.25 * apart and (
            worded[index]
            or pairs > (0.1 if index in named else 0.6) * len(moments) * len(sensors.names)
        )
        # A slow sensor among a fast one's rows adds few pairs, but its rows are scattered.
        slower = len(moment) - np.bincount(sensors.of_row[timed]).max()
        likely = (
            worded[index] and not found.columns and (index in named or pairs - apart > slower / 2)
        )
        if telling or (likely and _take_turns(wall, timed, sensors)):
            found, apart = sensors, pairs
    within_limit("columns", len(found.names), "each sensor in long form is one; split the file")
    return found


def _can_name(kind: pa.DataType) -> bool:
    return is_text(kind) or pa.types.is_integer(kind) or pa.types.is_floating(kind)


def _take_turns(wall: Ints, timed: Bools, sensors: Sensors) -> bool:
    """Whether the sensors' rows are mixed in time, rather than one taking over from another."""
    turns = sensors.of_row[timed][np.argsort(wall[timed], kind="stable")]
    slower = len(turns) - np.bincount(turns).max()
    return bool(np.count_nonzero(np.diff(turns)) > 0.7 * min(len(turns) - 1, 2 * slower))


def out_of_phase(instants: Ints, timed: Bools, read: Bools) -> tuple[Sensors, Ints] | None:
    """In a wide table joined from loggers that never read at the same time, each logger is like a
    sensor in long form. `read` is (columns, rows); returns the loggers, and each column's."""
    read, of_row, of_column = read & timed, np.full(len(timed), -1), np.zeros(len(read), np.int64)
    count, free = 0, read.sum(axis=1)
    while free.any():
        group = np.arange(len(read)) == free.argmax()
        while (linked := (read & (rows := read[group].any(axis=0))).any(axis=1))[~group].any():
            group = linked
        of_row[rows], of_column[group], free[group], count = count, count, 0, count + 1
        if count > _MOST_LOGGERS:
            return None
    loggers = Sensors([], [""] * count, of_row)
    if count < 2 or np.bincount(of_row[of_row >= 0]).min() < _FEWEST_ROWS:
        return None
    # Evenly spaced rows, written even with nothing to read, are one logger's with slow channels.
    steps = np.diff(np.unique(instants[timed]))
    if np.mean(steps == np.median(steps)) > 0.95 and np.mean(of_row[timed] < 0) > 0.1:
        return None
    lead = np.unique(instants[of_row == 0])
    if len(lead) < 2 or not _take_turns(instants, of_row >= 0, loggers):
        return None
    step = int(np.median(np.diff(lead)))
    phase = (
        instants[timed] - lead[np.maximum(lead.searchsorted(instants[timed], "right") - 1, 0)]
    ) % step
    usual = np.array([np.median(phase[of_row[timed] == logger]) for logger in range(count)])
    off = np.abs((phase[:, None] - usual + step / 2) % step - step / 2)
    own = of_row[timed] >= 0
    steady = np.mean(off[own, of_row[timed][own]] < step / 8) > 0.9
    if not steady or not usual[1:].all():
        return None
    of_row[timed] = np.where(own, of_row[timed], off.argmin(axis=1))  # empty rows go by their phase
    return loggers._replace(of_row=of_row.clip(0)), of_column


def align_sensors(instants: Ints, timed: Bools, sensors: Sensors) -> tuple[Ints, Ints]:
    """One time for each round of readings, and how long after it each sensor is read."""
    delays = np.zeros(len(sensors.names), np.int64)
    if len(delays) == 1:
        return instants, delays
    own = [np.unique(instants[timed & (sensors.of_row == k)]) for k in range(len(delays))]
    lead = max(own, key=len)
    if len(lead) < 2:
        return instants, delays
    step = int(np.median(np.diff(lead)))
    for sensor, times in enumerate(own):
        behind = times - lead[np.maximum(lead.searchsorted(times, side="right") - 1, 0)]
        behind = (behind + step // 2) % step - step // 2
        delays[sensor] = np.quantile(behind, 0.5, method="lower")
    distinct, which = np.unique((instants - delays[sensors.of_row])[timed], return_inverse=True)
    finest = min(step, np.quantile(np.diff(lead), 0.02))
    opens = np.r_[True, np.diff(distinct) > finest / 4]
    aligned = instants.copy()
    aligned[timed] = distinct[opens][np.cumsum(opens) - 1][which]
    return aligned, delays
