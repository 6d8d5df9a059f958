"""Find a table's time column."""

from __future__ import annotations

import re
from collections.abc import Callable

import numpy as np
import pyarrow as pa

from bridgefill.errors import InputError
from bridgefill.files.arrow_table import is_text
from bridgefill.files.options import ReadOptions
from bridgefill.files.table import Table
from bridgefill.files.time_formats import (
    TIME_NAME,
    formats_for,
    looks_like_time,
)
from bridgefill.files.times import Times, from_numbers, from_text, from_typed


def _is_typed(column: pa.Array) -> bool:
    kind = column.type
    return pa.types.is_timestamp(kind) or pa.types.is_date(kind) or pa.types.is_duration(kind)


def _examples(table: Table, index: int) -> list[str]:
    head = table.head(index)
    return [text for text in head.to_pylist() if text] if is_text(head.type) else []


def _mostly(texts: list[str], test: Callable[[str], object]) -> bool:
    return 2 * sum(bool(test(text)) for text in texts) > len(texts)


def _find_column(table: Table) -> int:
    indices = range(len(table.names))
    stamped = [
        i
        for i in indices
        if _is_typed(table.head(i)) or _mostly(_examples(table, i), looks_like_time)
    ]
    # A start time that every row repeats, or only the first holds, is no clock.
    ticking = [
        i for i in stamped if len(table.head(i).unique()) > 2 or _clock_beside(table, i) is not None
    ]
    if ticking:
        return next((i for i in ticking if _clock_beside(table, i) is not None), ticking[0])
    named = [i for i in indices if TIME_NAME.search(table.names[i]) and i not in stamped]
    for index in [*named, 0, indices[-1]]:
        values, unread = table.numbers(index)
        if index in named and unread.mean() > 0.5:
            return index
        steps = np.diff(values[~np.isnan(values)])
        steps = steps[steps != 0]
        rising = len(steps) and max(np.mean(steps > 0), np.mean(steps < 0)) > 0.9
        even = rising and np.mean(np.isclose(steps, np.median(steps), rtol=0.05, atol=0)) > 0.6
        if rising and (index in named or (even and (index == 0 or "index" in table.names[index]))):
            return index
    if stamped:
        return stamped[0]
    raise InputError("no time column found; name it with --time-column")


def _clock_beside(table: Table, index: int) -> int | None:
    """The column with the time of day, if this one holds only the date."""
    if not _mostly(_examples(table, index), lambda text: ":" not in text and formats_for(text)):
        return None
    beside = (other for other in (index + 1, index - 1, index + 2) if 0 <= other < len(table.names))
    return next(
        (i for i in beside if _mostly(_examples(table, i), re.compile(r"\d\d?:\d").match)), None
    )


def read_times(table: Table, options: ReadOptions) -> Times:
    index = table.index_of(options.time_column) if options.time_column else _find_column(table)
    if _is_typed(table.head(index)):
        return from_typed(table.column(index), index)
    if options.time_format:
        textual = "%" in options.time_format
    else:
        digits = table.head(index).cast(pa.string()).drop_null().to_pylist()
        textual = table.numbers(index).unread.mean() > 0.5 or _mostly(digits, formats_for)
    if not textual:
        return from_numbers(table, index, options)
    clock = _clock_beside(table, index)
    return from_text(table, [index] if clock is None else [index, clock], options)
