"""Which columns are channels, and what the others are."""

from __future__ import annotations

import re
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from bridgefill.errors import InputError
from bridgefill.files.numbers import Parsed
from bridgefill.files.options import ReadOptions
from bridgefill.files.sensors import Sensors, codes_of
from bridgefill.files.table import Table
from bridgefill.files.time_parts import repeats_the_time
from bridgefill.files.times import Times, digits_format
from bridgefill.record import NANOSECONDS, Bools, Floats, Ints

ANNOTATIONS = ("_filled", "_lower", "_upper")
_TAG = "a tag of each sensor"
_COUNTER_NAME = re.compile(
    r"^(#|n|nr|no|id|row|seq\w*|rn|scan|sample|序号)\W*$|record|index|^unnamed|^column \d", re.I
)
_STATUS_NAME = re.compile(
    r"status|flag|quality|valid|approv|(?<![a-z])(qc|qn|code|state|error|alarm|reset)(?![a-z])",
    re.I,
)
_IDENTIFIER_NAME = re.compile(r"serial|(?<![a-z])id(?![a-z])", re.I)
# These may also begin a channel's name, as in station_pressure, so the number must never change.
_PLACE_NAME = re.compile(r"station|(?<![a-z])(site|stn|table|logger|no|nr)(?![a-z])", re.I)
_EVENT_NAME = re.compile(
    r"(?<![a-z])(events?|button|comments?|remarks?|notes?|result|annotations?|messages?|info|marker|host|"
    r"coupler|(dis)?connected|(at|de)tached|stopped|started|eof|end.of.file|(bad|good|low).battery|"
    r"trigger(ed)?|alerts?|warnings?|x_value|bemerkung(en)?|kommentar|备注)(?![a-z])",
    re.I,
)
# A lone compass letter marks a position, which is no reading.
_DRESSED_NUMBER = re.compile(r"\(?[-+]?\d*[.,]\d+(\)|-|(?! ?[NSEW]$) ?[^\d\s.,:]{1,6})")
_SECONDS_PER_UNIT = np.array([1e-9, 1e-6, 1e-3, 1, 60, 3600, 86_400])


class Columns(NamedTuple):
    channels: dict[int, Parsed]
    passed_over: dict[str, str]
    """By name, the reason."""
    tags: list[int]
    """Those that hold one value for each sensor, and say nothing of a reading's quality."""


def _words(name: str) -> str:
    return re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name)


def _bookkeeping(name: str, values: Floats, seconds: Floats) -> str | None:
    """Why a column of numbers, in time order, is no measurement."""
    known = ~np.isnan(values)
    if known.sum() == 1 and known[[0, -1]].any() and len(values) > 2:
        return "filled on its first row only"
    readings = values[known]
    whole = bool(len(readings)) and not (readings % 1).any()
    if whole and (_STATUS_NAME.search(_words(name)) or _IDENTIFIER_NAME.search(_words(name))):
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


def _is_fixed(table: Table, index: int, rows: Ints, sensors: Sensors) -> bool:
    """Whether each sensor has one value in this column throughout."""
    kind = table.head(index).type
    if (
        pa.types.is_nested(kind)
        or "binary" in str(kind)
        or len(table.head(index).unique()) > 3 * len(sensors.names)
    ):
        return False
    coded = codes_of(table, index, rows)
    pairs = np.unique(sensors.of_row[rows] * len(coded.dictionary) + coded.indices.to_numpy())
    return len(pairs) == len(sensors.names) and coded.dictionary.to_pylist() != [""]


def _says_no_measurement(
    table: Table, index: int, parsed: Parsed, times: Times, rows: Ints
) -> str | None:
    """Why a column of whole numbers is a time or an identifier."""
    rows = rows[~np.isnan(parsed.values[rows])]  # inserted rows leave such a column empty
    values = parsed.values[rows]
    if len(values) < 2 or (values % 1).any():
        return None
    some = rows[:: 1 + len(rows) // 500]
    if times.unit is None and repeats_the_time(table, index, parsed.values[some], times.wall[some]):
        return "a second time column"
    if values.min() > 1e5 and np.ptp(values) and digits_format(table, index):
        return "a second time column"
    zero_led = values[0] and re.match(r"0\d", str(table.column(index, rows[:1])[0]))
    names_a_place = zero_led or _PLACE_NAME.search(_words(table.names[index]))
    return "a status or identifier" if names_a_place and not np.ptp(values) else None


def _holds_no_readings(table: Table, index: int, rows: Ints, sensors: Sensors) -> bool:
    """Whether a column is blank because it is for events or remarks. Any other blank column of a
    wide table is a sensor that did not report, which the user must hear of."""
    name, column = _words(table.names[index]), table.column(index, rows)
    blank = column.null_count == len(column) or column.unique().to_pylist() == [""]
    return blank and bool(sensors.columns or _EVENT_NAME.search(name) or _STATUS_NAME.search(name))


def sort_columns(
    table: Table, times: Times, instants: Ints, timed: Bools, sensors: Sensors, options: ReadOptions
) -> Columns:
    skip = [*times.columns, *sensors.columns]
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
        elif not numbers and (
            (among_text and channels)
            or re.fullmatch(r"column \d+", name)
            or _holds_no_readings(table, index, order, sensors)
        ):
            reason = "empty"
        elif sensors.columns and words <= numbers and _is_fixed(table, index, order, sensors):
            reason, doubted[index] = _TAG, parsed
        elif words <= numbers and (
            reason := _bookkeeping(name, parsed.values[order], seconds)
            or _says_no_measurement(table, index, parsed, times, order)
        ):
            doubted[index] = parsed
        among_text = reason in ("text", "empty") and (among_text or reason == "text")
        if reason:
            passed[name] = reason
        else:
            channels[index] = parsed
    if not channels and len(doubted) == len(passed) == 1:  # the only column must be the reading
        return Columns(doubted, {}, sensors.columns)
    if not channels and (
        steady := {i: p for i, p in doubted.items() if passed[table.names[i]] == _TAG}
    ):
        channels = steady  # every sensor is stuck
        passed = {name: why for name, why in passed.items() if why != _TAG}
    if not channels:
        found = "; ".join(f"{name!r} is {reason}" for name, reason in list(passed.items())[:3])
        raise InputError(f"no numeric column to fill{found and ': ' + found}")
    # A column such as stage_cd qualifies the reading in stage, and would vouch for a fill.
    read = tuple(table.names[index] + mark for index in channels for mark in "_ .-")
    tags = [
        index
        for index, name in enumerate(table.names)
        if name in passed and index not in ignored and passed[name] != "an annotation of fills"
        if not _STATUS_NAME.search(_words(name)) and not name.startswith(read)
        if passed[name] != "a second time column" and _is_fixed(table, index, order, sensors)
    ]
    return Columns(channels, passed, [*sensors.columns, *tags])
