"""Records with a reading each month, quarter or year, whose interval is no fixed length."""

from __future__ import annotations

import numpy as np

from bridgefill.files.times import DAY_NS
from bridgefill.record import Ints

MONTH_NS = 30.436875 * DAY_NS


def month_of(times: Ints) -> Ints:
    return times.view("datetime64[ns]").astype("datetime64[M]").view(np.int64)


def _start_of(months: Ints) -> Ints:
    return months.view("datetime64[M]").astype("datetime64[ns]").view(np.int64)


def same_day_in(months: Ints, examples: Ints) -> Ints:
    """The examples' usual day and time in other months. The 31st stands for any month's end."""
    own = month_of(examples)
    into, left = examples - _start_of(own), _start_of(own + 1) - examples
    if np.mean(left <= DAY_NS) > 0.5:
        into = 30 * DAY_NS + into % DAY_NS
    usual = int(np.quantile(into, 0.5, method="higher"))
    last_day = _start_of(months + 1) - DAY_NS + usual % DAY_NS
    return np.minimum(_start_of(months) + usual, last_day)


def months_apart(times: Ints) -> int:
    """The interval in months, if nearly all these rising times keep to one day of the month."""
    if np.diff(times).min() < 27 * DAY_NS:
        return 0
    months = month_of(times)
    steps = np.diff(months)
    on_the_day = np.abs(times - same_day_in(months, times)) < DAY_NS
    return int(np.gcd.reduce(steps)) if steps.min() > 0 and on_the_day.mean() > 0.8 else 0
