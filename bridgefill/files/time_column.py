"""Find the column or columns that hold a table's times."""

from __future__ import annotations

import re
from collections.abc import Callable
from dataclasses import replace

import numpy as np
import pyarrow as pa

from bridgefill.errors import InputError
from bridgefill.files.arrow_table import is_text
from bridgefill.files.options import ReadOptions
from bridgefill.files.table import Table
from bridgefill.files.time_formats import TIME_NAME, formats_for, looks_like_time
from bridgefill.files.time_parts import date_in_parts, refined, with_clock
from bridgefill.files.times import (
    DAY_NS,
    NO_TIME,
    Times,
    digits_format,
    from_numbers,
    from_text,
    from_typed,
    past_midnight,
)
from bridgefill.lengths import seconds
from bridgefill.record import NANOSECONDS

_SEARCHED_FOR_DIGITS = 6
_AM_OR_PM = re.compile("[AaPp][Mm]")


def _is_typed(column: pa.Array) -> bool:
    return pa.types.is_temporal(column.type) and not pa.types.is_interval(column.type)


def _examples(table: Table, index: int) -> list[str]:
    head = table.head(index)
    return [text for text in head.to_pylist() if text] if is_text(head.type) else []


def _mostly(texts: list[str], test: Callable[[str], object]) -> bool:
    return 2 * sum(bool(test(text)) for text in texts) > len(texts)


def _is_time_of_day(table: Table, index: int) -> bool:
    kind = table.head(index).type
    typed = pa.types.is_time(kind) or pa.types.is_duration(kind)
    return typed or _mostly(_examples(table, index), re.compile(r"\d\d?:\d").match)


def _clock_beside(table: Table, index: int) -> int | None:
    """The column with the time of day, if this one holds only the date."""
    head = table.head(index)
    if pa.types.is_date(head.type) or pa.types.is_timestamp(head.type):
        dates = not (from_typed(head.drop_null(), index).wall % DAY_NS).any()
    else:
        texts = (
            head.cast(pa.string()).drop_null().to_pylist()
            if pa.types.is_integer(head.type)
            else _examples(table, index)
        )
        dates = _mostly(
            texts, lambda text: (f := formats_for(text)) and "%H" not in f[0] and "%I" not in f[0]
        )
    beside = (other for other in (index + 1, index - 1, index + 2) if 0 <= other < len(table.names))
    return next((i for i in beside if dates and _is_time_of_day(table, i)), None)


def _stamped_column(table: Table) -> tuple[int | None, bool]:
    """The first column of dates or times, and whether it ticks: a start time that every row
    repeats, or only the first holds, is no clock."""
    still = None
    for index in range(len(table.names)):
        if _is_typed(table.head(index)) or _mostly(_examples(table, index), looks_like_time):
            if _is_time_of_day(table, index):  # its date may stand beside it, as bare digits too
                near = (i for i in (index - 1, index + 1, index - 2) if 0 <= i < len(table.names))
                index = next((i for i in near if _clock_beside(table, i) == index), index)
            if len(table.head(index).unique()) > 2 or _clock_beside(table, index) is not None:
                return index, True
            still = index if still is None else still
    return still, False


def _numeric_column(table: Table, still: int | None) -> int | None:
    last = len(table.names) - 1
    named = [i for i, name in enumerate(table.names) if TIME_NAME.search(name) and i != still]
    for index in [*named, 0, last]:
        values, unread = table.numbers(index)
        if index in named and unread.mean() > 0.5 and len(table.head(index).unique()) > 2:
            return index
        steps = np.diff(values[~np.isnan(values)])
        steps = steps[steps != 0]
        rising = len(steps) and max(np.mean(steps > 0), np.mean(steps < 0)) > 0.9
        even = rising and np.mean(np.isclose(steps, np.median(steps), rtol=0.05, atol=0)) > 0.6
        if rising and (index in named or (even and (index == 0 or "index" in table.names[index]))):
            return index
    near = [*named, *range(min(last, _SEARCHED_FOR_DIGITS))]
    return next((index for index in near if digits_format(table, index)), None)


def _samples(table: Table, interval: str | None) -> Times:
    """Rows without a time, one interval apart."""
    if not interval:
        raise InputError(
            "no time column found; name it with --time-column, or if the rows are evenly spaced "
            "samples, give --interval"
        )
    parsed = [table.numbers(index) for index in range(len(table.names))]
    numbered = np.any([~np.isnan(values) for values, _ in parsed], axis=0)
    worded = np.any([unread & (unread.mean() < 0.5) for _, unread in parsed], axis=0)
    sample = ~table.blank_lines() & (numbered | ~worded)
    sample[[row for row in np.flatnonzero(sample & worded) if table.is_aside(row)]] = False
    wall = (np.cumsum(sample) - 1) * round(seconds(interval) * NANOSECONDS)
    return Times(
        [], np.where(sample, wall, NO_TIME), None, "row number", lambda *_: [], NANOSECONDS
    )


def _from_column(table: Table, index: int, options: ReadOptions) -> Times:
    if _is_typed(table.head(index)):
        return from_typed(table.column(index), index)
    if options.time_format:
        textual = "%" in options.time_format
    elif (
        _mostly(_examples(table, index), looks_like_time)
        or table.numbers(index).unread.mean() > 0.5
    ):
        textual = True
    elif textual := bool(format := digits_format(table, index)):
        options = replace(options, time_format=format)
    return from_text(table, [index], options) if textual else from_numbers(table, index, options)


def _with_time_of_day(table: Table, date: Times, clock: int, options: ReadOptions) -> Times:
    own = _from_column(table, clock, replace(options, time_format=None))
    return with_clock(date, clock, own.wall, own.spell, own.format)


def _from_stamps(table: Table, index: int, options: ReadOptions) -> Times:
    """The times in one column, with whatever the columns beside it add to them."""
    clock = _clock_beside(table, index)
    if clock is None:
        times = _from_column(table, index, options)
        is_duration = pa.types.is_duration(table.head(index).type)
        goes_round = _is_time_of_day(table, index) and not is_duration
        return past_midnight(times) if goes_round else refined(table, times)
    if _is_typed(table.head(index)) or _is_typed(table.head(clock)):
        return _with_time_of_day(table, _from_column(table, index, options), clock, options)
    columns = [index, clock]
    if clock + 1 < len(table.names) and _mostly(_examples(table, clock + 1), _AM_OR_PM.fullmatch):
        columns.append(clock + 1)
    return refined(table, from_text(table, columns, options))


def read_times(table: Table, options: ReadOptions) -> Times:
    if options.time_column == "none" and "none" not in table.names:
        return _samples(table, options.interval)
    asked = table.index_of(options.time_column) if options.time_column else None
    index, ticks = (asked, True) if asked is not None else _stamped_column(table)
    if not ticks and (numeric := _numeric_column(table, index)) is not None:
        index = numeric
    lone_clock = index is not None and _is_time_of_day(table, index)
    in_parts = not options.time_format and (not ticks or lone_clock or asked is not None)
    if parts := in_parts and date_in_parts(table, None if lone_clock else asked):
        if index is not None and lone_clock:
            return _with_time_of_day(table, parts, index, options)
        # A year or a month may only stand beside a finer time, such as epoch seconds.
        if index is None or len(np.unique(parts.wall)) >= len(table.column(index).unique()):
            return parts
    return (
        _samples(table, options.interval) if index is None else _from_stamps(table, index, options)
    )
