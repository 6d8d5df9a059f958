"""Simulated channels of every kind, and ordinary ones that resemble them."""

import numpy as np
from scipy.signal import lfilter

from bridgefill.record import Series

STEP = 1800
ROWS = 48 * 40
CLOCK = STEP * np.arange(ROWS, dtype=float)
DAYS = CLOCK / 86_400


def series_of(*signals, **declared):
    by_column = {int(key.removeprefix("c")): value for key, value in declared.items()}
    return Series(np.column_stack(signals).astype(float), STEP, CLOCK[: len(signals[0])], by_column)


def wander(rng, memory=0.95):
    """Unit variance."""
    return lfilter([np.sqrt(1 - memory**2)], [1, -memory], rng.normal(size=ROWS))


def heading(rng):
    return np.cumsum(rng.normal(0, 9, ROWS)) + rng.normal(0, 6, ROWS)


def rain(rng):
    return np.round(np.maximum(wander(rng, 0.85) - 1.4, 0) * rng.exponential(4, ROWS), 1)


def traffic(rng):
    return rng.poisson(20 * np.maximum(np.sin(2 * np.pi * DAYS) + 0.6, 0))


def since_midnight(gains):
    return gains.reshape(-1, 48).cumsum(axis=1).ravel()


def with_zeros(signal, rng):
    return np.where(wander(rng) > 1.5, 0, signal)


def sunshine(rng):
    return np.maximum(np.sin(2 * np.pi * DAYS) - 0.2, 0) * rng.uniform(100, 900, ROWS)


SIGNALS = {
    "angle": {
        "degrees": lambda r: np.round(heading(r) % 360),
        "signed degrees": lambda r: (heading(r) + 170) % 360 - 180,
        "radians": lambda r: np.round(np.radians(heading(r)) % (2 * np.pi), 2),
        "signed radians": lambda r: np.angle(np.exp(1j * np.radians(heading(r) + 170))),
        "compass points": lambda r: np.round(heading(r) / 22.5) % 16 * 22.5,
        "hovering at north": lambda r: (12 * wander(r, 0.5)) % 360,
        "gusty": lambda r: (heading(r) + r.normal(0, 45, ROWS)) % 360,
        "forgetful": lambda r: r.uniform(0, 360, ROWS),
        "with error codes": lambda r: np.where(r.random(ROWS) < 0.003, 999, heading(r) % 360),
    },
    "total": {
        "steady": lambda r: 5000 + np.cumsum(r.normal(1, 0.1, ROWS)),
        "still at night": lambda r: np.cumsum(traffic(r)),
        "rain so far": lambda r: np.cumsum(rain(r)),
        "traffic today": lambda r: since_midnight(traffic(r)),
        "rain today": lambda r: since_midnight(rain(r)),
        "rolling over": lambda r: np.cumsum(traffic(r)) % 10_000,
        "with a wild reading": lambda r: np.cumsum(traffic(r)) + 1e5 * (np.arange(ROWS) == 900),
    },
    "amount": {
        "rain": rain,
        "tips": lambda r: 0.2 * r.poisson(rain(r)),
        "whole tips": lambda r: r.poisson(rain(r) / 3),
        "daily rain": lambda r: np.round(r.exponential(5, ROWS) * (r.random(ROWS) < 0.5), 1),
    },
    "state": {
        "on or off": lambda r: wander(r) > 0,
        "volts": lambda r: 24 * (wander(r, 0.99) > 0),
        "mode": lambda r: np.repeat(r.integers(0, 4, ROWS // 48), 48),
    },
    "level": {
        "creeping crack": lambda r: np.round(2 + 0.02 * DAYS + r.normal(0, 0.002, ROWS), 3),
        "coarse crack": lambda r: np.round(2 + 0.01 * DAYS, 2),
        "coarse temperature": lambda r: np.round(20 + 0.6 * wander(r, 0.99)),
        "coarse temperature near zero": lambda r: np.round(1 + np.sin(2 * np.pi * DAYS)),
        "sunshine": sunshine,
        "snow depth": lambda r: np.maximum(40 * np.sin(DAYS / 6) + wander(r), 0),
        "wind speed": lambda r: np.maximum(2 + 3 * wander(r), 0),
        "standard noise": lambda r: r.normal(0, 0.9, ROWS),
        "strain over 0 to 360": lambda r: 180 + 170 * np.sin(2 * np.pi * DAYS) + wander(r),
        "fast vibration": lambda r: 3 * np.sin(2.8 * np.arange(ROWS)) + r.normal(0, 0.02, ROWS),
        "load test": lambda r: 3 + 340 * (wander(r, 0.99) > 0) + r.normal(0, 0.5, ROWS),
        "lorries": lambda r: 20 + r.normal(0, 4, ROWS) + 300 * (r.random(ROWS) < 0.02),
        "dropouts": lambda r: with_zeros(345 + 3 * wander(r), r),
        "long dropouts": lambda r: np.where(wander(r) > 0, 0, 15 + wander(r)),
        "re-zeroed": lambda r: np.where(DAYS < 20, 5.8, 0.2) + 0.04 * wander(r),
        "constant": lambda r: np.zeros(ROWS),
        "empty": lambda r: np.full(ROWS, np.nan),
    },
}
