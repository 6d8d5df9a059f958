"""The Informer's global time encoding: what a network is told of each sample's time."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from bridgefill.record import DAY, Floats

# Days from a Monday to 1 January 1970.
_EPOCH_WEEKDAY = 3


def time_of_day(clock: Floats) -> Floats:
    """Sine and cosine of the time of day, on a new last axis."""
    angle = clock % DAY * (2 * np.pi / DAY)
    return np.stack([np.sin(angle), np.cos(angle)], axis=-1)


def calendar(clock: Floats) -> Floats:
    """Month, day of the week, hour and minute, each from -0.5 to 0.5 (first paper, 1.3.2)."""
    minutes = (clock // 60).astype(np.int64)
    month = minutes.astype("datetime64[m]").astype("datetime64[M]").astype(np.int64) % 12
    weekday = (minutes // (24 * 60) + _EPOCH_WEEKDAY) % 7
    return np.stack([month / 11, weekday / 6, minutes // 60 % 24 / 23, minutes % 60 / 59], -1) - 0.5


ENCODINGS: dict[str, Callable[[Floats], Floats]] = {"day": time_of_day, "calendar": calendar}
