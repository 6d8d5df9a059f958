"""Where a drift might peak, and its legs: the moves to the peak from sound readings on each side.

A leg has the t-statistic (move - expected move) / deviation, from `Witnesses.explain`.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from bridgefill.record import Bools, Floats, Ints
from bridgefill.screening.findings import DROPOUT
from bridgefill.screening.model import Track
from bridgefill.screening.sudden import LONGEST_PATCH
from bridgefill.screening.witnesses import Witnesses

# The lengths of leg that are tried, in readings.
_LENGTHS = np.array([1, 2, 3, 4, 6, 9, 13, 18, 25, 35, 48, 68, 96, 136])
# A leg's t without witnesses. It keeps the blame off a steady channel whose witness drifts.
_ALONE_T = 2.0
# In daily swings. Smaller departures are weather, but less is let pass at the edge of a gap, and
# less again where a fault is known there.
_SMALLEST_DRIFT, _SMALLEST_AT_AN_EDGE, _SMALLEST_REMNANT = 0.6, 0.3, 0.08
# A peak is the furthest point of this many readings on either side.
_PEAK_OF = 6


class Peaks(NamedTuple):
    """Readings that may be the furthest point of a drift."""

    reading: Ints
    sign: Floats
    smallest: Floats
    """The least departure that would matter."""
    edge: Bools
    """Whether it is the last reading before a gap, or the first after one."""
    suspect: Bools
    """At an edge where faulty readings were hidden already, so that less proof is needed."""

    def only(self, kept: Bools) -> Peaks:
        return Peaks._make(each[kept] for each in self)


class Legs(NamedTuple):
    """(peaks, 2): the leg before each peak, and the leg after it."""

    ends: Ints
    """The sound readings at which they are anchored."""
    size: Floats
    """How far the peak lies beyond what those and the witnesses imply."""
    t: Floats


def find_legs(track: Track, hidden: Bools, witnesses: Witnesses) -> tuple[Peaks, Legs]:
    """Of the peaks that are unusual for the channel alone. `hidden` marks the slots of the faults
    that are known so far."""
    slots, model, level = track.slots, track.model, track.readings - track.shocks().noise
    peaks = _peaks(track, level, hidden)
    ends = _ends(track, peaks)
    # Smoothing would blunt a short fade at an edge.
    height = np.where(peaks.edge, track.readings[peaks.reading], level[peaks.reading])
    moves = peaks.sign[:, None, None] * (height[:, None, None] - level[ends])
    furthest = moves.max(axis=2)
    large = furthest.min(axis=1) > peaks.smallest
    large |= peaks.edge & (furthest.max(axis=1) > model.swing)
    peaks, ends, moves = peaks.only(large), ends[large], moves[large]

    slot = slots[peaks.reading]
    usual = np.sqrt(model.variance_over(np.abs(slots[ends] - slot[:, None, None])))
    odd = (moves > np.maximum(peaks.smallest[:, None, None], _ALONE_T * usual)).any(axis=2)
    # Away from a gap, only a witness can tell a drift from an event.
    kept = np.where(peaks.edge, odd.any(axis=1), odd.all(axis=1) & witnesses.reading(slot))
    peaks = peaks.only(kept)
    return peaks, _best(track, peaks, ends[kept], moves[kept], witnesses)


def _highest_nearby(level: Floats) -> Bools:
    padded = np.pad(level, _PEAK_OF, constant_values=-np.inf)
    highest = np.ones(len(level), bool)
    for offset in range(2 * _PEAK_OF + 1):
        highest &= level >= padded[offset : offset + len(level)]
    return highest


def _peaks(track: Track, level: Floats, hidden: Bools) -> Peaks:
    """The highs, the lows and the edges of gaps."""
    after_a_gap = track.across_a_gap[:-1]
    edge = after_a_gap | np.roll(after_a_gap, -1)
    high, low = (np.flatnonzero((_highest_nearby(s * level) | edge)[1:-1]) + 1 for s in (1, -1))
    reading, sign = np.r_[high, low], np.repeat([1.0, -1.0], [len(high), len(low)])
    edge, slot = edge[reading], track.slots[reading]
    suspect = edge & (hidden[slot - 1] | hidden[slot + 1])
    swings = np.select([suspect, edge], [_SMALLEST_REMNANT, _SMALLEST_AT_AN_EDGE], _SMALLEST_DRIFT)
    return Peaks(reading, sign, swings * track.model.swing, edge, suspect)


def _ends(track: Track, peaks: Peaks) -> Ints:
    """(peaks, 2, lengths). Only a leg from an edge crosses a gap, and it ends there: readings that
    agree across a gap are what it must be filled from. The other leg from an edge is short, lest
    the weather should excuse a step in the gap."""
    slots, reading = track.slots, peaks.reading
    apart = np.diff(slots, prepend=slots[0]) > (DROPOUT + 1) * track.model.spacing
    firsts = np.r_[1, np.flatnonzero(track.across_a_gap[:-1] & apart), len(slots) - 1]
    stretch = firsts[1:-1].searchsorted(reading, "right")
    longest = np.where(peaks.edge, LONGEST_PATCH, _LENGTHS[-1])
    earliest = np.maximum(firsts[stretch] - peaks.edge, reading - longest)[:, None, None]
    latest = np.minimum(firsts[stretch + 1] - ~peaks.edge, reading + longest)[:, None, None]
    return np.clip(reading[:, None, None] + np.array([-_LENGTHS, _LENGTHS]), earliest, latest)


def _best(track: Track, peaks: Peaks, ends: Ints, moves: Floats, witnesses: Witnesses) -> Legs:
    """The legs beyond which the departure grows by no more than chance would have it."""
    end, peak = track.slots[ends], track.slots[peaks.reading, None, None]
    explained = witnesses.explain(np.minimum(end, peak).ravel(), np.maximum(end, peak).ravel())
    expected, variance = (each.reshape(ends.shape) for each in explained)
    size = moves - peaks.sign[:, None, None] * np.array([[1], [-1]]) * expected
    deviation = np.sqrt(variance + 1 - track.model.noise_variance)
    # Length has a price, or a leg would run on for the sake of a little noise.
    best = (size - 1.5 * deviation - (0.25 + 0.02 * size) * np.log(_LENGTHS)).argmax(axis=2)
    chosen = np.arange(len(best))[:, None], [0, 1], best
    return Legs(ends[chosen], size[chosen], (size / deviation)[chosen])
