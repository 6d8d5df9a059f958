"""The fixed dynamics that all channels share: a few decays and damped oscillations.

What is learnt is how strongly, and how jointly, random shocks drive them. Shocks come in pairs, so
that two channels can answer the same shock with a lag between them.
"""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy import fft

from bridgefill.record import Array, Floats

# The decays' time constants, in slots, rise by this ratio. A smaller one fits a spectrum more
# closely, and the filter's cost grows as the square of the states.
_SHORTEST_MEMORY = 1.3
_MEMORY_RATIO = 5.5
# The mean profile has the finer shape. Two more drifting harmonics cost half as much again, and
# gained nothing.
_HARMONICS = 3
# How long a change in the daily cycle lasts. Longer is steadier, and slower to follow the weather.
_CYCLE_MEMORY_DAYS = 3
# With no daily cycle, broad oscillators an octave apart let the spectrum have humps.
_BROAD_PERIODS = (6, 12, 24, 48, 96)
_BROAD_MEMORY = 0.5
# A spectral peak this far above its surroundings gets an oscillator. Lower would fit chance.
_PEAK_OVER_FLOOR = 40
# With no daily cycle, what lasts this many slots is called the trend. It changes no fill.
_TREND_MEMORY = 100


@dataclass(frozen=True)
class Basis:
    """States are ordered: the oscillators' cosines, their sines, then the decays."""

    memories: Floats
    """Time constants of the decays, in slots, rising to infinity: a level that stays."""
    oscillators: Floats
    """Rows of (period, time constant), in slots."""

    @classmethod
    def suited_to(cls, changes: Floats, day: float | None) -> Basis:
        """For a record's first differences, with `day` slots in its daily cycle if it has one."""
        slots = len(changes)
        memories = _SHORTEST_MEMORY * _MEMORY_RATIO ** np.arange(6)
        memories = memories[: max(1, np.count_nonzero(memories <= slots / 8))]
        if day:
            harmonics = [k for k in range(1, _HARMONICS + 1) if day / k > 2]
            oscillators = [(day / k, _CYCLE_MEMORY_DAYS * day) for k in harmonics]
            # Each day's own weather also swings with the sun, and is gone by the next.
            oscillators += [(day, _BROAD_MEMORY * day)] * bool(harmonics)
        else:
            oscillators = [
                (period, _BROAD_MEMORY * period) for period in _BROAD_PERIODS if 8 * period < slots
            ]
        oscillators += _resonance(changes, day)
        return cls(np.r_[memories, np.inf], np.array(oscillators, float).reshape(-1, 2))

    @cached_property
    def turn(self) -> Array:
        """Each oscillator's step, as a complex factor."""
        return np.exp(2j * np.pi / self.oscillators[:, 0] - 1 / self.oscillators[:, 1])

    @cached_property
    def decay(self) -> Floats:
        return np.exp(-1 / self.memories)

    @cached_property
    def design(self) -> Floats:
        count = len(self.oscillators)
        return np.r_[np.ones(count), np.zeros(count), np.ones(len(self.memories))]

    @cached_property
    def selection(self) -> Floats:
        """(pairs, 2, states + 1): where each shock enters. The last place is measurement noise."""
        count = len(self.oscillators)
        into = np.eye(len(self.design) + 1)
        pairs = [(into[k], into[count + k]) for k in range(count)]
        # The difference of two decays under one shock is smooth, like a temperature behind a wall.
        pairs += [(into[k + 1] - into[k], into[k]) for k in range(2 * count, len(into) - 2)]
        return np.array([*pairs, (into[-1], 0 * into[-1])])

    def pair_components(self, day: float | None) -> list[str]:
        """The component that each pair of shocks belongs to."""
        cycles = [
            "daily" if day and np.isclose(day / period, round(day / period)) else "short_memory"
            for period in self.oscillators[:, 0]
        ]
        slow = min(day / 2 if day else _TREND_MEMORY, self.memories[-2])
        decays = ["trend" if memory >= slow else "short_memory" for memory in self.memories[:-1]]
        return [*cycles, *decays, "noise"]

    def state_components(self, day: float | None) -> list[str]:
        *pairs, _ = self.pair_components(day)
        return [*pairs[: len(self.oscillators)], *pairs, "trend"]

    def response(self, frequency: Floats) -> Array:
        """(frequencies, pairs, 2): how the first difference of the output answers each shock."""
        lag = np.exp(-2j * np.pi * frequency)[:, None]
        keep, swap = 1 - self.turn.real * lag, self.turn.imag * lag
        both = keep**2 + swap**2
        by_state = np.c_[keep / both, swap / both, 1 / (1 - self.decay * lag), np.ones_like(lag)]
        return np.einsum("fs,qas->fqa", by_state * (1 - lag), self.selection)


def _resonance(changes: Floats, day: float | None) -> list[tuple[float, float]]:
    """An oscillator for the sharpest spectral peak that is no daily harmonic, if one stands out."""
    slots = len(changes)
    power = np.abs(fft.rfft(changes * np.hanning(slots)[:, None], axis=0)) ** 2
    edges = np.unique(np.geomspace(8, max(8, len(power) - 1), 14).astype(int))
    best, found = float(_PEAK_OVER_FLOOR), []
    for low, high in zip(edges, edges[2:]):
        band, bins = power[low:high], np.arange(low, high)
        floor = np.median(band, axis=0) + 1e-12 * power.max(axis=0) + 1e-300
        excess = band / floor
        if day:
            cycles = bins * day / slots
            excess[np.abs(cycles - np.maximum(cycles.round(), 1)) < 0.3] = 0
        peak, channel = np.unravel_index(excess.argmax(), excess.shape)
        if excess[peak, channel] > best:
            best = excess[peak, channel]
            shape = np.where(excess[:, channel] > best / 10, excess[:, channel], 0)
            width = shape.sum() / best
            found = [(slots * shape.sum() / (shape @ bins), slots / width)]
    return found
