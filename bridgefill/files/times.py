"""Read a column of times, whether it holds text, numbers or timestamps."""

from __future__ import annotations

import re
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from bridgefill.errors import InputError
from bridgefill.files.numbers import flags, sample
from bridgefill.files.options import ReadOptions
from bridgefill.files.table import Table
from bridgefill.files.time_formats import (
    ZONE,
    TimeStyle,
    formats_for,
    without_zone,
)
from bridgefill.record import NANOSECONDS, Array, Floats, Ints

NO_TIME = np.iinfo(np.int64).min
DAY_NS = 86_400 * NANOSECONDS
_UNITS = {"ns": 1, "us": 10**3, "ms": 10**6, "s": 10**9, "min": 60 * 10**9, "h": 3600 * 10**9}
_UNITS |= {"d": DAY_NS}
_UNIT_WORDS = {"ms": "ms|millis\\w*", "min": "min(ute)?s?", "h": "h|hrs?|hours?", "d": "d|days?"}
_EXCEL_EPOCH = -25_569 * DAY_NS
_JOIN = "\x1f"
_MOST_SPELLINGS = 6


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


def _irregularity(times: Ints) -> tuple[int, int]:
    steps = np.diff(np.unique(times[times != NO_TIME]))
    beyond_a_day = steps[steps > max(DAY_NS, 1.5 * np.median(steps))] if len(steps) else steps
    return int(np.sum(times == NO_TIME)), len(beyond_a_day)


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
    scores = {format: _irregularity(times) for format, times in readings.items()}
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
    at_24 = flags(pc.match_substring(strings, "24:00"))
    if at_24.any():
        midnight = pc.replace_substring_regex(
            strings, r"([ T\x1f])24(:00(:00([.,]0+)?)?)$", r"\100\2"
        )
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
    dated = bool(re.search("%[dj]", format))
    if not dated:  # a time of day alone: count on past midnight
        timed = wall != NO_TIME
        clock = wall[timed] % DAY_NS
        wall[timed] = (
            np.unwrap(clock / NANOSECONDS, period=86_400).astype(np.int64) // 86_400 * DAY_NS
            + clock
        )
    style = TimeStyle.of(format, examples, bool(at_24.any()))

    def spell(walls: Ints, offsets: Ints, like: Ints) -> list[Array]:
        suffixes = [""] * len(like) if zones is None else zones.take(like).to_pylist()
        texts = [(style.spell(w) + z).split(_JOIN) for w, z in zip(walls.tolist(), suffixes)]
        return list(np.array(texts, object).reshape(len(like), len(columns)).T)

    shown = format.replace(_JOIN, " ") + "%z" * (zones is not None)
    return Times(columns, wall, offset, shown, spell, None if dated else NANOSECONDS)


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
