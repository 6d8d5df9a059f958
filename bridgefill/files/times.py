"""Read a column of times, whether it holds text, numbers or timestamps."""

from __future__ import annotations

import re
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from bridgefill.errors import InputError
from bridgefill.files.arrow_table import is_text
from bridgefill.files.numbers import flags, sample
from bridgefill.files.options import ReadOptions
from bridgefill.files.table import Table
from bridgefill.files.time_formats import (
    TIME_NAME,
    ZONE,
    TimeStyle,
    formats_for,
    without_zone,
)
from bridgefill.lengths import seconds
from bridgefill.record import NANOSECONDS, Array, Floats, Ints

NO_TIME = np.iinfo(np.int64).min
DAY_NS = 86_400 * NANOSECONDS
_UNITS = {"ns": 1, "us": 10**3, "ms": 10**6, "s": 10**9, "min": 60 * 10**9, "h": 3600 * 10**9}
_UNITS |= {"d": DAY_NS}
_UNIT_WORDS = {"ms": "ms|millis\\w*", "min": "min(ute)?s?", "h": "h|hrs?|hours?", "d": "d|days?"}
_YEAR_1900 = -25_567 * DAY_NS
_EXCEL_EPOCH = -25_569 * DAY_NS
_JOIN = "\x1f"
_HOUR_24 = r"(^|[ T\x1f])24(:00(?::00(?:[.,]0+)?)?)$|^((?:19|20)\d{6}[ T]?)24((?:00){0,2})$"
_MOST_SPELLINGS = 6
_DIGITS = {
    6: ("%Y%m", "%y%m%d"),
    7: ("%Y%j",),
    8: ("%y%m%d%H",),
    10: ("%y%m%d%H%M",),
    12: ("%y%m%d%H%M%S",),
}


@dataclass(frozen=True)
class Times:
    columns: list[int]
    wall: Ints
    """Nanoseconds on the file's own clock; NO_TIME where a row has none."""
    offset: Ints | None
    """Ahead of UTC, where that is known."""
    format: str
    spell: Callable[[Ints, Ints, Ints], list[Array]]
    """Cells for new rows, from their wall clocks, their offsets, and an earlier row for each."""
    unit: int | None = None
    """Nanoseconds in one unit of elapsed time; None for dates."""
    zone: Any = None
    local_zone: str | None = None
    """The zone that the user gave for times that have offsets of their own."""
    within: Ints | None = None
    """Where several readings share a stamp, how far after it each was taken to lie."""

    @property
    def instants(self) -> Ints:
        if self.offset is None:
            return self.wall
        return np.where(self.wall == NO_TIME, NO_TIME, self.wall - self.offset)


def _nanoseconds(moments: pd.DatetimeIndex) -> Ints:
    usable = (moments.year > 1700) & (moments.year < 2200)
    return moments.where(usable).as_unit("ns").asi8.copy()


def zone_offsets(instants: Ints, zone: Any) -> Ints:
    local = pd.DatetimeIndex(instants, tz="UTC").tz_convert(zone).tz_localize(None)
    return np.where(instants == NO_TIME, 0, local.asi8 - instants)


def _strptime(strings: pa.Array, format: str) -> Ints:
    try:
        moments = pd.to_datetime(
            pd.Index(strings.to_pandas()), format=format, errors="coerce", utc=True
        )
    except (ValueError, re.error) as error:
        raise InputError(f"--time-format {format!r} is not usable: {error}") from error
    return _nanoseconds(moments)


def irregularity(times: Ints) -> float:
    """The share of a clock's ticks that the usual one would put between its distinct times."""
    steps = np.diff(np.unique(times[times != NO_TIME]))
    if not len(steps):
        return 1.0
    return float(np.mean(np.abs(steps / np.quantile(steps, 0.5, method="lower") - 1) > 0.11))


def _misfit(times: Ints) -> tuple[int, int]:
    """How many times a format cannot read, and how many rows its long gaps leave absent."""
    steps = np.diff(np.unique(times[times != NO_TIME]))
    usual = np.median(steps) if len(steps) else 1
    beyond_a_day = steps[steps > max(DAY_NS, 1.5 * usual)]
    return int(np.sum(times == NO_TIME)), int(np.round(beyond_a_day / usual).sum())


def digits_format(table: Table, index: int) -> str | None:
    """The format of times that are written as bare digits, such as 2024051300. With the year cut
    to two digits, they must make a more even clock than the plain numbers do."""
    head = table.head(index)
    if not (is_text(head.type) or pa.types.is_integer(head.type)):
        return None
    texts = [text for text in head.cast(pa.string()).to_pylist() if text and text.isdigit()]
    if 2 * len(texts) <= len(head) or len({len(text) for text in texts}) > 1:
        return None
    if all(map(formats_for, texts)):
        return formats_for(texts[0])[0]
    strings = table.column(index).cast(pa.large_string()).fill_null("")
    numbers = table.numbers(index).values
    known = ~np.isnan(numbers)
    for format in _DIGITS.get(len(texts[0]), ()):
        if (_strptime(pa.array(texts), format) == NO_TIME).any():
            continue
        wall = _strptime(strings, format)[known]
        plain = irregularity(numbers[known].astype(np.int64))
        if (wall != NO_TIME).all() and irregularity(wall) < plain:
            return format
    return None


def _pick_format(strings: pa.Array, examples: list[str], options: ReadOptions) -> tuple[str, Ints]:
    guesses = [
        tuple(formats)
        for text in examples[:: 1 + len(examples) // 60]
        if (formats := formats_for(text))
    ]
    if not guesses:
        raise InputError(f"cannot read times such as {examples[0]!r}; give --time-format")
    formats = list(max(guesses, key=guesses.count))
    if len(formats) > 1 and options.dayfirst is not None:
        formats = [formats[not options.dayfirst]]
    readings = {format: _strptime(strings, format) for format in formats}
    if len(formats) == 1:
        return formats[0], readings[formats[0]]
    scores = {format: _misfit(times) for format, times in readings.items()}
    best, *rivals = (format for format in formats if scores[format] == min(scores.values()))
    # Nobody writes month.day.year with points.
    if not best.startswith("%d.") and any((readings[r] != readings[best]).any() for r in rivals):
        raise InputError(
            f"in times such as {examples[0]!r} the day and month could be swapped; "
            "give --dayfirst, --monthfirst or --time-format"
        )
    return best, readings[best]


def _offset_of(zone: str) -> int:
    match = re.search(r"([-+])(\d\d):?(\d\d)?", zone)
    minutes = int(match[1] + "1") * (60 * int(match[2]) + int(match[3] or 0)) if match else 0
    return minutes * _UNITS["min"]


def from_text(table: Table, columns: list[int], options: ReadOptions) -> Times:
    parts = [table.column(index).cast(pa.large_string()) for index in columns]
    strings = pc.binary_join_element_wise(*parts, pa.scalar(_JOIN, pa.large_string())).fill_null("")
    zones, offset = None, None
    if any(without_zone(text) != text for text in sample(strings)[::20]):
        split = pc.extract_regex(strings, rf"^(?P<time>.*?[:T]\d\d.*?)(?P<zone>{ZONE})$")
        zoned = split.is_valid()
        strings = pc.if_else(zoned, split.field("time"), None).fill_null("")
        zones = pc.if_else(zoned, split.field("zone"), None).fill_null("").dictionary_encode()
        offset = np.array([_offset_of(z) for z in zones.dictionary.to_pylist()])[zones.indices]
    at_24 = flags(pc.match_substring_regex(strings, r"24(:00|(00)*$)"))
    if at_24.any():
        midnight = pc.replace_substring_regex(strings, _HOUR_24, r"\1\300\2\4")
        at_24, strings = flags(pc.not_equal(midnight, strings)), midnight
    examples = [text for text in sample(strings) if text.strip(_JOIN)] or [""]
    if options.time_format:
        format = options.time_format.removesuffix("%z").rstrip()
        format = format.replace(" ", _JOIN, len(columns) - 1)
        wall = _strptime(strings, format)
    else:
        format, wall = _pick_format(strings, examples, options)
        date = re.split(r",? +%[HI]|[-T_\x1f]?%[HI]", format)[0]
        for _ in range(_MOST_SPELLINGS):
            # Exports drop what is zero: a fraction, the seconds, or all of midnight.
            unread = np.flatnonzero(wall == NO_TIME)
            others = (f for text in sample(strings.take(unread)) for f in formats_for(text))
            tried = (
                _strptime(strings.take(unread), f)
                for f in dict.fromkeys(others)
                if f.startswith(date)
            )
            if (
                found := next((times for times in tried if (times != NO_TIME).any()), None)
            ) is None:
                break
            wall[unread] = found
    wall[at_24 & (wall != NO_TIME)] += DAY_NS
    dated = bool(re.search("%[djYy]", format))
    if not dated:  # strptime puts a time of day alone in 1900
        wall[wall != NO_TIME] -= _YEAR_1900
    style = TimeStyle.of(format, examples, bool(at_24.any()))

    def spell(walls: Ints, offsets: Ints, like: Ints) -> list[Array]:
        suffixes = [""] * len(like) if zones is None else zones.take(like).to_pylist()
        texts = [(style.spell(w) + z).split(_JOIN) for w, z in zip(walls.tolist(), suffixes)]
        return list(np.array(texts, object).reshape(len(like), len(columns)).T)

    shown = format.replace(_JOIN, " ") + "%z" * (zones is not None)
    return Times(columns, wall, offset, shown, spell, None if dated else NANOSECONDS)


def past_midnight(times: Times) -> Times:
    """Times of day alone, counted on from one day into the next."""
    if times.unit is None:
        return times
    timed, wall = times.wall != NO_TIME, times.wall.copy()
    clock = wall[timed] % DAY_NS
    days = np.unwrap(clock / NANOSECONDS, period=86_400).astype(np.int64) // 86_400
    wall[timed] = days * DAY_NS + clock
    return replace(times, wall=wall, spell=lambda walls, *rest: times.spell(walls % DAY_NS, *rest))


def _numeric_format(values: Floats, label: str) -> str:
    middle = np.nanmedian(values)
    for unit in ("s", "ms", "us", "ns"):
        if 3e17 < middle * _UNITS[unit] < 5e18:
            return f"epoch-{unit}"
    minutes = np.median(np.diff(np.unique(values[~np.isnan(values)]), prepend=0)) * 1440
    if (
        25_569 < middle < 73_000
        and 0.9 < minutes < 721
        and abs(minutes - round(minutes)) < 0.02
        and round(minutes) % 36
    ):
        return "excel"
    words = (
        u for u, word in _UNIT_WORDS.items() if re.search(rf"(?<![a-z])({word})\W*$", label, re.I)
    )
    return next(words, "s")


def from_numbers(table: Table, index: int, options: ReadOptions) -> Times:
    values = table.numbers(index).values
    if np.isnan(values).all():
        raise InputError(f"column {table.names[index]!r} holds no times; check --time-format")
    format = options.time_format or _numeric_format(
        values, f"{table.names[index]} {table.units[index]}"
    )
    unit = _UNITS.get("d" if format == "excel" else format.removeprefix("epoch-"))
    counts_rows = format == "s" and not options.time_format and not (values % 1 > 0).any()
    if counts_rows and options.interval and not TIME_NAME.search(table.names[index]):
        format, unit = "sample number", round(seconds(options.interval) * NANOSECONDS)
    if unit is None:
        raise InputError(f"--time-format {format!r} is no strptime format, epoch or unit of time")
    origin = _EXCEL_EPOCH * (format == "excel")
    timed = np.abs(values) < 7e18 / unit
    # Round away the noise of binary fractions, and of a day's fraction in a spreadsheet.
    grain = NANOSECONDS if format == "excel" else 1000
    wall = np.where(
        timed,
        np.round(np.where(timed, values, 0) * (unit / grain)).astype(np.int64) * grain + origin,
        NO_TIME,
    )
    epoch = format.startswith("epoch")

    def spell(walls: Ints, offsets: Ints, like: Ints) -> list[Array]:
        numbers = (walls - offsets - origin) / unit if epoch else (walls - origin) / unit
        return [table.rounded(index, numbers)]

    offset = np.zeros(len(wall), np.int64) if epoch else None
    return Times([index], wall, offset, format, spell, None if epoch or origin else unit)


def from_typed(column: pa.Array, index: int) -> Times:
    if pa.types.is_time(column.type):
        clock = column.cast(pa.time64("ns")).view(pa.int64()).fill_null(NO_TIME).to_numpy()
        return Times([index], clock, None, str(column.type), lambda w, *_: [w], NANOSECONDS)
    if pa.types.is_duration(column.type):
        elapsed = pd.TimedeltaIndex(column.to_pandas()).as_unit("ns").asi8
        return Times([index], elapsed, None, "duration", lambda w, *_: [w], NANOSECONDS)
    moments = pd.DatetimeIndex(column.to_pandas(date_as_object=False))
    wall = _nanoseconds(moments)
    offset = None if moments.tz is None else zone_offsets(wall, moments.tz)

    def spell(walls: Ints, offsets: Ints, like: Ints) -> list[Array]:
        return [walls if offset is None else walls - offsets]

    local = wall if offset is None else wall + offset
    return Times([index], local, offset, str(column.type), spell, zone=moments.tz)
