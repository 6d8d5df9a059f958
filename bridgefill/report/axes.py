"""Axes with round ticks, for numbers and for times."""

from __future__ import annotations

from datetime import UTC
from typing import Any, NamedTuple

import numpy as np

from bridgefill.files.reading import Reading
from bridgefill.files.times import DAY_NS
from bridgefill.record import Floats, Ints


class Axis(NamedTuple):
    low: float
    high: float
    ticks: list[tuple[float, str]]
    """Each one's value and label."""
    title: str = ""

    def place(self, values: Any) -> Floats:
        """From 0 at the low end to 1 at the high end."""
        return (np.asarray(values, float) - self.low) / (self.high - self.low)


def number_axis(low: float, high: float, title: str = "", ticks: int = 5) -> Axis:
    from matplotlib.ticker import MaxNLocator

    if high - low <= 1e-12 * abs(high):
        low, high = np.array([-1, 1]) * (0.01 * abs(high) or 1) + high
    values = np.array(MaxNLocator(ticks, steps=[1, 2, 5, 10]).tick_values(low, high))
    power = int(np.floor(np.log10(values[1] - values[0]) + 1e-6))
    values = values[(values >= low) & (values <= high)].round(-power) + 0.0
    digits = int(np.log10(max(abs(low), abs(high)) / 10.0**power)) + 1
    format = f",.{max(-power, 0)}f" if -6 < power < 5 else f".{digits}g"
    return Axis(low, high, [(value, f"{value:{format}}") for value in values.tolist()], title)


def positions(reading: Reading, instants: Ints) -> Floats:
    """Where times stand on a time axis: in days on the local clock, or in the file's own unit."""
    return reading.local(instants) / (reading.times.unit or DAY_NS)


def time_axis(reading: Reading, first: int, last: int, ticks: int) -> Axis:
    """From one slot to another, with at most about that many ticks."""
    from matplotlib import dates

    low, high = positions(reading, reading.record.times[[first, last]]).tolist()
    if reading.times.unit:
        return number_axis(low, high, f"elapsed time ({reading.times.format})", ticks)
    high = max(high, low + 1e-8)
    locator = dates.AutoDateLocator(UTC, minticks=max(2, ticks // 3), maxticks=ticks)
    values = np.array(locator.tick_values(*dates.num2date([low, high])))
    values = values[(values >= low) & (values <= high)]
    formats = ["%Y", "%b", "%d %b", "%H:%M", "%H:%M", "%H:%M:%S.%f"]
    starts = ["", "%Y", "%d %b", "%d %b", "%H:%M", "%H:%M:%S.%f"]
    formatter = dates.ConciseDateFormatter(
        locator, UTC, formats, zero_formats=starts, show_offset=False
    )
    labels = formatter.format_ticks(values) if len(values) else []
    return Axis(low, high, list(zip(values.tolist(), labels)))
