"""Which columns are channels, and whether one of the others names the sensor of each row."""

from __future__ import annotations

import re
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from bridgefill.errors import InputError
from bridgefill.files.arrow_table import is_text
from bridgefill.files.numbers import Parsed
from bridgefill.files.options import ReadOptions
from bridgefill.files.table import Table
from bridgefill.record import NANOSECONDS, Bools, Floats, Ints

ANNOTATIONS = ("_filled", "_lower", "_upper")
_SENSOR_NAME = re.compile(r"sensor|channel|tag|variable|gauge|point|name|^id$|测点|传感器", re.I)
_COUNTER_NAME = re.compile(
    r"^(#|n|nr|no|id|row|seq\w*|rn|scan|sample|序号)\W*$|record|index|^unnamed|^column \d", re.I
)
_STATUS_NAME = re.compile(
    r"status|flag|quality|serial|(?<![a-z])(id|qc|code|state|error|alarm|reset)(?![a-z])", re.I
)
# A lone compass letter marks a position, which is no reading.
_DRESSED_NUMBER = re.compile(r"\(?[-+]?\d*[.,]\d+(\)|-|(?! ?[NSEW]$) ?[^\d\s.,:]{1,6})")
_SECONDS_PER_UNIT = np.array([1e-9, 1e-6, 1e-3, 1, 60, 3600, 86_400])
_MOST_SENSORS = 2000


class Sensors(NamedTuple):
    """Wide form is the case of one sensor, with no column."""

    column: int | None
    names: list[str]
    of_row: Ints


def find_sensors(
    table: Table, wall: Ints, timed: Bools, skip: list[int], options: ReadOptions
) -> Sensors:
    def by(index: int) -> Sensors:
        coded = (
            table.column(index, np.flatnonzero(timed))
            .cast(pa.string())
            .fill_null("")
            .dictionary_encode()
        )
        of_row = np.zeros(table.rows, np.int64)
        of_row[timed] = coded.indices
        return Sensors(index, coded.dictionary.to_pylist(), of_row)

    wide = Sensors(None, [""], np.zeros(table.rows, np.int64))
    if options.sensor_column:
        return (
            wide if options.sensor_column == "none" else by(table.index_of(options.sensor_column))
        )
    _, moment = np.unique(wall[timed], return_inverse=True)
    repeated = moment.max() + 1 < 0.8 * len(moment)
    named = [
        i
        for i, name in enumerate(table.names)
        if _SENSOR_NAME.search(name) and len(table.names) < 8
    ]
    for index in [*named, *(range(len(table.names)) if repeated else ())]:
        kind = table.head(index).type
        if index in skip or not (is_text(kind) or pa.types.is_integer(kind)):
            continue
        values, words = table.numbers(index)
        worded = words[timed].mean() > 0.9
        if not (worded or (repeated and (values[timed] % 1 == 0).all())):
            continue
        sensors = by(index)
        if not 2 <= len(sensors.names) <= min(_MOST_SENSORS, len(moment) / 3):
            continue
        pairs = len(np.unique(moment * len(sensors.names) + sensors.of_row[timed]))
        # Whole numbers may just be readings, so they must tell nearly all rows apart.
        if pairs > max(1.25 * (moment.max() + 1), 0.9 * len(moment) * (not worded)) or (
            worded and index in named and _overlap(wall, timed, sensors)
        ):
            return sensors
    return wide


def _overlap(wall: Ints, timed: Bools, sensors: Sensors) -> bool:
    """Whether the sensors take turns, each with a stamp of its own."""
    turns = sensors.of_row[timed][np.argsort(wall[timed], kind="stable")]
    return bool(np.mean(np.diff(turns) != 0) > 0.7)


def align_sensors(instants: Ints, timed: Bools, sensors: Sensors) -> tuple[Ints, Ints]:
    """One time for each round of readings, and how long after it each sensor is read."""
    delays = np.zeros(len(sensors.names), np.int64)
    if sensors.column is None:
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


def _bookkeeping(name: str, values: Floats, seconds: Floats) -> str | None:
    """Why a column of numbers, in time order, is no measurement."""
    known = ~np.isnan(values)
    if known.sum() == 1 and known[[0, -1]].any() and len(values) > 2:
        return "filled on its first row only"
    readings = values[known]
    whole = bool(len(readings)) and not (readings % 1).any()
    if whole and _STATUS_NAME.search(re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name)):
        return "a status or identifier"
    if len(readings) < 3:
        return None
    rise, elapsed = np.diff(readings), np.diff(seconds[known])
    rise, elapsed = rise[elapsed > 0], elapsed[elapsed > 0]
    if not len(rise) or not (rise[:50] != 0).any():
        return None
    if whole and np.mean(np.abs(rise) == 1) > 0.9 and abs(np.mean(np.sign(rise))) > 0.9:
        return (
            "a record counter" if _COUNTER_NAME.search(name) or (np.abs(rise) == 1).all() else None
        )
    unit = _SECONDS_PER_UNIT[
        np.abs(_SECONDS_PER_UNIT * np.median(rise) - np.median(elapsed)).argmin()
    ]
    return (
        "a second time column" if np.mean(np.abs(rise * unit / elapsed - 1) < 0.01) > 0.95 else None
    )


def _is_misspelt(table: Table, index: int, unread: Bools, numbers: int) -> bool:
    """Whether a column's text is readings all the same, such as (8.5) or 8.5 mm. It is then taken
    for a channel, so that its first such cell is refused by name rather than passed over."""
    cells = table.column(index, np.flatnonzero(unread)[:20]).to_pylist()
    return all(_DRESSED_NUMBER.fullmatch(str(cell)) for cell in cells) and (
        numbers > 0 or len(set(cells)) > 1
    )


def sort_columns(
    table: Table, instants: Ints, timed: Bools, skip: list[int], options: ReadOptions
) -> tuple[dict[int, Parsed], dict[str, str]]:
    """The channels' columns with their numbers, and why each other column is passed over."""
    ignored, included = (
        {table.index_of(name) for name in names} for names in (options.ignore, options.include)
    )
    order = np.flatnonzero(timed)[np.argsort(instants[timed], kind="stable")]
    seconds = (instants[order] - instants[order[0]]) / NANOSECONDS
    channels: dict[int, Parsed] = {}
    passed, doubted = {}, {}
    among_text = False
    for index, name in enumerate(table.names):
        if index in skip:
            continue
        parsed = table.numbers(index)
        numbers, words = (
            np.count_nonzero(~np.isnan(parsed.values[timed])),
            parsed.unread[timed].sum(),
        )
        stem, _, suffix = name.rpartition("_")
        reason = None
        if index in ignored:
            reason = "ignored on request"
        elif index in included:
            pass
        elif f"_{suffix}" in ANNOTATIONS and all(
            stem + s in table.names for s in ("", *ANNOTATIONS)
        ):
            reason = "an annotation of fills"
        elif words > numbers and not _is_misspelt(
            table, index, parsed.unread & timed, int(numbers)
        ):
            reason = "text"
        elif not numbers and ((among_text and channels) or re.fullmatch(r"column \d+", name)):
            reason = "empty"
        elif words <= numbers and (reason := _bookkeeping(name, parsed.values[order], seconds)):
            doubted[index] = parsed
        among_text = reason in ("text", "empty") and (among_text or reason == "text")
        if reason:
            passed[name] = reason
        else:
            channels[index] = parsed
    if not channels and len(doubted) == len(passed) == 1:  # the only column must be the reading
        return doubted, {}
    if not channels:
        found = "; ".join(f"{name!r} is {reason}" for name, reason in list(passed.items())[:3])
        raise InputError(f"no numeric column to fill{found and ': ' + found}")
    return channels, passed
