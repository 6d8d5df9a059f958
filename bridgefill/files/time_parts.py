"""A time that is spread over several columns, such as year, day of year and hhmm."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator
from functools import cache
from itertools import repeat
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from bridgefill.files.arrow_table import is_text
from bridgefill.files.table import Table
from bridgefill.files.times import DAY_NS, NO_TIME, Times, irregularity
from bridgefill.record import NANOSECONDS, Array, Floats, Ints

HOUR_NS = 3600 * NANOSECONDS


class Field(NamedTuple):
    name: str
    """What its column may be called."""
    lowest: int
    highest: int
    nanoseconds: int = 0
    """The unit of a time of day."""


_FIELDS = {
    "%Y": Field("y|yy|yyyy|yr|year|jahr|ann[eé]e|an+o|año|rok|год|年|년|연도", 1800, 2199),
    "%y": Field("yy|yr|year", 0, 99),
    "%m": Field("m|mm|mo|mon|month|monat|mois|mes|месяц|月|월", 1, 12),
    "%d": Field("d|dd|da|dy|day|tag|jour|d[ií]a|день|日|일", 1, 31),
    "%j": Field(r"doy|ddd|j|jd|j\w*day|yday|julian|day", 1, 366),
    "%H": Field("h|hh|hr|hour|he|time|stunde|heure|hora|час|时|時|시", 0, 24, HOUR_NS),
    "%H%M": Field("hh?mm?|hrmi?n|hour|time|zeit", 0, 2400, 60 * NANOSECONDS),
    "%H%M%S": Field("hhmmss|hms|time|zeit", 0, 240_000, NANOSECONDS),
    "%M": Field("m|mm|mi|mn|min|minut[eo]|分|분", 0, 59, 60 * NANOSECONDS),
    "%S": Field("s|ss|sc|sec|second|sekunde|秒|초", 0, 60, NANOSECONDS),
    "%L": Field(r"ms|msec|millis\w*", 0, 999, 10**6),
}
# The orders in which a date's fields may stand, and whether their columns must be named.
_DATES = [
    *(("%Y %m %d", True), ("%d %m %Y", True), ("%m %d %Y", True), ("%y %m %d", True)),
    *(("%d %m %y", True), ("%m %d %y", True), ("%Y %j", True), ("%j %Y", True), ("%y %j", True)),
    *(("%Y %m %d", False), ("%Y %j", False), ("%Y %m", True), ("%m %Y", True), ("%Y", True)),
]
# What can refine a clock that ticks in a given unit.
_FINER = {
    DAY_NS: ("%H", "%H%M", "%H%M%S"),
    HOUR_NS: ("%M",),
    60 * NANOSECONDS: ("%S",),
    NANOSECONDS: ("%L",),
}
_SEARCHED_COLUMNS = 12


class Part(NamedTuple):
    column: int
    code: str
    values: Floats


def _is_named(table: Table, index: int, code: str) -> bool:
    first_word = rf"\W*(?:{_FIELDS[code].name})s?(?:[\W_].*)?"
    return bool(re.fullmatch(first_word, table.names[index], re.IGNORECASE))


def _part(table: Table, index: int, code: str, values: Floats) -> Part | None:
    """The column as that field, if its numbers allow. Only hours and seconds have decimals."""
    field, known = _FIELDS[code], values[~np.isnan(values)]
    if 2 * len(known) < len(values) or known.min() < field.lowest or known.max() > field.highest:
        return None
    if (known % 1).any() and not (code in ("%H", "%S") and _is_named(table, index, code)):
        return None
    if code.startswith("%H%M") and (known % 100 > 59).any():
        return None
    return Part(index, code, values)


def _days(parts: list[Part]) -> Ints:
    fields = {part.code: part.values for part in parts}
    year = fields["%Y"] if "%Y" in fields else (fields["%y"] + 30) % 100 + 1970
    month, day = (year - 1970) * 12 + fields.get("%m", 1) - 1, fields.get("%d", fields.get("%j", 1))
    known = ~np.isnan(month + day)
    starts = (
        np.where(known, month, 0).astype(np.int64).astype("datetime64[M]").astype("datetime64[ns]")
    )
    return np.where(
        known,
        starts.view(np.int64) + np.where(known, day - 1, 0).astype(np.int64) * DAY_NS,
        NO_TIME,
    )


def _later_by(wall: Ints, part: Part) -> Ints:
    count = np.nan_to_num(part.values)
    if part.code == "%H%M":
        count = count // 100 * 60 + count % 100
    elif part.code == "%H%M%S":
        count = count // 10_000 * 3600 + count // 100 % 100 * 60 + count % 100
    grain = NANOSECONDS if part.code == "%H" else 1000
    ahead = np.round(count * (_FIELDS[part.code].nanoseconds / grain)).astype(np.int64) * grain
    return np.where((wall == NO_TIME) | np.isnan(part.values), NO_TIME, wall + ahead)


def field_of(wall: Ints, code: str) -> Floats:
    """What a column of that field would hold at these times."""
    moment, clock = wall.view("datetime64[ns]"), wall % DAY_NS / NANOSECONDS
    year, month, day = (moment.astype(f"datetime64[{unit}]") for unit in "YMD")
    hour, minute, second = clock // 3600, clock // 60 % 60, clock % 60
    values = {
        "%Y": year.view(np.int64) + 1970,
        "%y": (year.view(np.int64) + 1970) % 100,
        "%m": month.view(np.int64) % 12 + 1,
        "%d": (day - month).view(np.int64) + 1,
        "%j": (day - year).view(np.int64) + 1,
        "%H": hour,
        "%H%M": 100 * hour + minute,
        "%H%M%S": 10_000 * hour + 100 * minute + second,
        "%M": minute,
        "%S": second,
        "%L": wall // 10**6 % 1000,
    }
    return values[code].astype(float)


def repeats_the_time(table: Table, index: int, values: Floats, wall: Ints) -> bool:
    """Whether a column only says again the year, the hour or another field of each row's time."""
    varies = len(np.unique(values)) > 2
    return any(
        (varies or _is_named(table, index, code))
        and field.lowest <= values.min() <= values.max() <= field.highest
        and np.array_equal(values, field_of(wall, code))
        for code, field in _FIELDS.items()
    )


def _finer_parts(table: Table, wall: Ints, unit: int, taken: list[int]) -> Iterator[Part]:
    """The columns that give the hour, then the minute, and so on. One counts if it is named so, or
    if it comes next and leaves a clock that runs evenly from one day or hour into the next."""
    while unit in _FINER and (wall != NO_TIME).any():
        ticks = wall[wall != NO_TIME]
        repeated = np.count_nonzero(np.diff(np.sort(ticks))) + 1 < 0.8 * len(ticks)
        choices = []
        for index in range(max(min(taken) - 3, 0), min(max(taken) + 4, len(table.names))):
            for code in _FINER[unit] if index not in taken else ():
                named = _is_named(table, index, code)
                if not (named or (repeated and index == max(taken) + 1)):
                    continue
                if part := _part(table, index, code, table.numbers(index).values):
                    share = irregularity(_later_by(wall, part))
                    even = share < 0.1 and np.ptp(ticks) > 0 and _goes_round(part, unit)
                    # A short name such as H or min may as well be a reading's.
                    spelled_out = len(re.findall(r"\w", table.names[index])) > 3
                    refines = repeated and (share < 0.3 or spelled_out)
                    steady = len(taken) > 1 and np.nanstd(part.values) == 0
                    if even or (named and (refines or steady)):
                        choices.append((round(share, 2), not named, abs(index - taken[-1]), part))
        if not choices:
            return
        part = min(choices, key=lambda choice: choice[:3])[3]
        yield part
        wall, unit, taken = (
            _later_by(wall, part),
            _FIELDS[part.code].nanoseconds,
            [*taken, part.column],
        )


def _goes_round(part: Part, cycle: int) -> bool:
    """Whether the values are spread evenly over their cycle, as sensors' numbers are not."""
    phases = np.unique(
        _later_by(np.zeros(len(part.values), np.int64), part)[~np.isnan(part.values)]
    )
    steps = np.diff(phases, append=phases[0] + cycle)
    return len(phases) > 1 and bool(steps[steps > 1.5 * np.median(steps)].sum() < 0.1 * cycle)


def _with_parts(table: Table, date: Times, parts: list[Part]) -> Times:
    """`date`, which may have no column, with the fields that stand in columns of their own."""
    clock = [part for part in parts if _FIELDS[part.code].nanoseconds]
    wall = date.wall
    for part in clock:
        wall = _later_by(wall, part)
    # Hours may run from 1 to 24, so that midnight ends the day before.
    ends_at_24 = bool(clock) and np.nanmax(clock[0].values) == _FIELDS[clock[0].code].highest
    ends_at_24 &= bool(clock) and clock[0].code.startswith("%H")

    def spell(walls: Ints, offsets: Ints, like: Ints) -> list[Array]:
        late = ends_at_24 & (walls % DAY_NS == 0)
        tick = next((unit for unit, codes in _FINER.items() if clock and clock[0].code in codes), 1)
        days = walls - walls % tick - late * DAY_NS
        cells = date.spell(days, offsets, like)
        for part in parts:
            of_clock = _FIELDS[part.code].nanoseconds > 0
            values = field_of(walls if of_clock else days, part.code)
            if part.code == "%H" and part is clock[-1]:
                values = walls % DAY_NS / HOUR_NS
            elif part.code == "%S" and part is not clock[-1]:
                values = np.floor(values)
            if of_clock and part is clock[0]:
                values[late] = _FIELDS[part.code].highest
            cells.append(values)
        return cells

    format = " ".join(filter(None, [date.format, *(part.code for part in parts)]))
    return Times(
        [*date.columns, *(part.column for part in parts)],
        wall,
        date.offset,
        format,
        spell,
        zone=date.zone,
    )


def refined(table: Table, times: Times) -> Times:
    """Dates with the hour, or times with the seconds, that a column nearby holds as a number."""
    ticks = times.wall[times.wall != NO_TIME]
    unit = next((unit for unit in _FINER if not (ticks % unit).any()), 0)
    parts = [] if times.unit else list(_finer_parts(table, times.wall, unit, times.columns))
    return _with_parts(table, times, parts) if parts else times


def with_clock(
    date: Times, column: int, clock: Ints, spell: Callable[..., list[Array]], format: str
) -> Times:
    """Dates with the time of day from another column."""

    def both(walls: Ints, offsets: Ints, like: Ints) -> list[Array]:
        since_midnight = walls % DAY_NS
        return [
            *date.spell(walls - since_midnight, offsets, like),
            *spell(since_midnight, offsets, like),
        ]

    wall = np.where((date.wall == NO_TIME) | (clock == NO_TIME), NO_TIME, date.wall + clock)
    return Times(
        [*date.columns, column], wall, date.offset, f"{date.format} {format}", both, zone=date.zone
    )


def date_in_parts(table: Table, start: int | None = None) -> Times | None:
    """The date in neighbouring columns of whole numbers: known by their names, or else by a
    four-digit year that comes first and days that run on. `start` must be among them."""

    @cache
    def part(index: int, code: str, named: bool) -> Part | None:
        kind = table.head(index).type
        numeric = is_text(kind) or pa.types.is_integer(kind) or pa.types.is_floating(kind)
        if not numeric or (named and not _is_named(table, index, code)):
            return None
        return _part(table, index, code, table.numbers(index).values)

    for order, named in _DATES:
        codes = order.split()
        for first in range(min(len(table.names), _SEARCHED_COLUMNS) - len(codes) + 1):
            taken = list(range(first, first + len(codes)))
            if start not in (None, *taken) or not all(map(part, taken, codes, repeat(named))):
                continue
            parts = list(filter(None, map(part, taken, codes, repeat(named))))
            days = _days(parts)
            steps = np.abs(np.diff(days[days != NO_TIME]))
            if named or (len(steps) and np.mean(steps <= DAY_NS) > 0.95):
                daily = "%d" in codes or "%j" in codes
                finer = _finer_parts(table, days, DAY_NS, taken) if daily else ()
                return _with_parts(
                    table, Times([], days, None, "", lambda *_: []), [*parts, *finer]
                )
    return None
