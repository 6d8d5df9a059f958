"""What repeats with the time of day: tables with one row for each phase of the day."""

from __future__ import annotations

import numpy as np
from numpy import fft

from bridgefill.record import DAY, Array, Floats, Ints, bridge

# Finer tables would follow sunrise more closely, with fewer readings behind each row.
_MOST_PHASES = 144
_MOST_HARMONICS = 24
# More samples than this sharpen no row of the mean day, since its scatter is the weather's.
_MOST_SAMPLES_A_DAY = 10_000
FEWEST_DAYS = 3


def phase_count(slots: int, day: float) -> int:
    """One phase means no daily cycle: the record is too short or too coarse to show one."""
    return min(round(day), _MOST_PHASES) if day >= 2 and slots >= FEWEST_DAYS * day else 1


def look_up(table: Floats, seconds: Floats, columns: Ints | None = None) -> Floats:
    """A row for each time, read between the table's rows; or one of the `columns` for each."""
    position = seconds % DAY * (len(table) / DAY)
    below = position.astype(int)
    share = position - below if columns is not None else (position - below)[..., None]
    column = slice(None) if columns is None else columns
    earlier, later = (table[row % len(table), column] for row in (below, below + 1))
    return earlier * (1 - share) + later * share


def moving_mean(values: Floats, width: int) -> Floats:
    """Centred, down the rows, with the ends mirrored."""
    padded = np.pad(values, ((width // 2 + 1, (width - 1) // 2), (0, 0)), mode="symmetric")
    running = np.cumsum(padded, axis=0)
    return (running[width:] - running[:-width]) / width


def _sums(bins: Ints, values: Floats, count: int) -> tuple[Array, Array]:
    known = ~np.isnan(values)
    totals = [np.bincount(bins, column, count) for column in np.where(known, values, 0).T]
    return np.array(totals).T, np.array([np.bincount(bins, k, count) for k in known.T]).T


def mean_profile(values: Floats, seconds: Floats, day: float) -> Floats:
    """The mean day, each harmonic shrunk by how much it varies from one day to the next."""
    phases = phase_count(len(values), day)
    if phases == 1:
        return np.zeros((1, values.shape[1]))
    stride = int(1 + day // _MOST_SAMPLES_A_DAY)
    values, seconds, day = values[::stride], seconds[::stride], day / stride
    bins = np.round(seconds * (phases / DAY)).astype(int)
    bins -= bins.min() // phases * phases
    swings = values - moving_mean(bridge(values), round(day))
    totals, counts = _sums(bins, swings, (bins.max() // phases + 1) * phases)
    seen = (counts > 0).reshape(-1, phases, values.shape[1])
    by_day = (totals / np.maximum(counts, 1)).reshape(seen.shape)
    mean = by_day.sum(axis=0) / np.maximum(seen.sum(axis=0), 1)
    harmonics = fft.rfft(mean, axis=0)
    scatter = (np.abs(fft.rfft((by_day - mean) * seen, axis=1)) ** 2).sum(axis=0)
    days = seen.sum(axis=0).mean(axis=0)
    noise = scatter / np.maximum(days * (days - 1), 1e-9)
    trust = np.clip(1 - 2 * noise / (np.abs(harmonics) ** 2 + 1e-30), 0, 1) * (days >= 2)
    # The same filter for every channel keeps the links between them, which a fill lives on.
    trust = trust.mean(axis=1, keepdims=True)
    trust[0] = trust[_MOST_HARMONICS:] = 0
    return fft.irfft(harmonics * trust, phases, axis=0)


def blur_over_day(table: Array, hours: float) -> Floats:
    """Add to each row its neighbours around the clock, weighted by a bell `hours` wide."""
    phases = len(table)
    apart = np.abs(np.arange(phases)[:, None] - np.arange(phases)) * (24 / phases)
    return np.tensordot(np.exp(-0.5 * (np.minimum(apart, 24 - apart) / hours) ** 2), table, 1)


def relative_deviation(shocks: Floats, seconds: Floats, phases: int, hours: float = 1) -> Floats:
    """The size of the shocks at each phase, smoothed over `hours`, relative to the whole day's."""
    squares = shocks**2
    count = np.maximum((~np.isnan(squares)).sum(axis=0), 1)
    squares = np.minimum(squares / (np.nansum(squares, axis=0) / count + 1e-300), 20)
    totals, counts = _sums(np.round(seconds * (phases / DAY)).astype(int) % phases, squares, phases)
    variance = (blur_over_day(totals, hours) + 3) / (blur_over_day(counts, hours) + 3)
    return np.sqrt(variance / variance.mean(axis=0))
