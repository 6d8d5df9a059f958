"""Drifts: a level that leaves what its witnesses imply, with no one jump to give it away.

A drift is judged by its legs, the moves to its furthest point from sound readings on either side.
Each leg has the t-statistic (move - expected move) / deviation, from `Witnesses.explain`. A leg
may cross a gap, so this also finds the sensor that fades before it dies or warms up afterwards.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from bridgefill.record import Bools, Floats, Gaps, Ints
from bridgefill.screening.findings import Fault
from bridgefill.screening.model import DROPOUT, Alone, Track
from bridgefill.screening.sudden import LONGEST_PATCH, OPEN_T
from bridgefill.screening.witnesses import CONFIRMING_T, Witnesses

# The lengths of leg that are tried, in readings.
_LEGS = np.array([1, 2, 3, 4, 6, 9, 13, 18, 25, 35, 48, 68, 96, 136])
# The mean t of both legs. It is lower in or beside a gap, where hiding sound readings costs a
# fill a little and trusting false ones ruins it.
_DRIFT_T, _LIKELY_T = 10.0, 4.0
# A leg's t without witnesses. It keeps the blame off a steady channel whose witness drifts.
_ALONE_T = 2.0
# In daily swings. Smaller departures are weather.
_LARGE, _SMALLEST_DRIFT, _SMALLEST_AT_AN_EDGE = 1.25, 0.6, 0.3
# A drift is this many standard deviations of the readings around it. A sine's swing is under 3.
_STANDS_OUT = 4.0
# A peak is the furthest point of this many readings on either side.
_PEAK_OF = 6


class _Peaks(NamedTuple):
    """Readings that may be the furthest point of a drift."""

    reading: Ints
    sign: Floats
    smallest: Floats
    """The least departure that would matter."""
    edge: Bools
    """Whether it is the last reading before a gap, or the first after one."""
    suspect: Bools
    """At the edge of a gap where faulty readings were hidden already, so less proof is needed."""
    ends: Ints
    """(peaks, 2, legs): the readings at which each leg before it and after it is anchored."""
    moves: Floats
    """(peaks, 2, legs): how far the peak lies beyond those."""


def excursions(track: Track, hidden: Bools, witnesses: Witnesses, day: int) -> list[Fault]:
    """Drifts that come back. `hidden` marks the slots of the faults that are known so far."""
    slots = track.slots
    if len(slots) < 4 * _PEAK_OF or not len((peaks := _peaks(track, hidden, witnesses)).reading):
        return []
    ends, size, t = _best_legs(track, peaks, witnesses)
    before, peak, after = slots[ends[:, 0]], slots[peaks.reading], slots[ends[:, 1]]
    at_a_gap = peaks.edge & (track.gaps_up_to[after] > track.gaps_up_to[before])
    # Beside a gap, during a witness's gap, and being large: each makes a fault likelier.
    relied_on, large = witnesses.down(before, after), size.min(axis=1) > _LARGE * track.model.swing
    bar = np.select(
        [at_a_gap | relied_on & large, relied_on | large], [_LIKELY_T, _DRIFT_T], np.inf
    )
    guilty = (t.mean(axis=1) > bar) & (t.min(axis=1) > 0.6 * bar)
    guilty |= peaks.suspect & (t.max(axis=1) > OPEN_T) & (t.min(axis=1) > 1)
    # With one leg much the longer, it would be a step with some weather beside it.
    guilty &= size.min(axis=1) > np.maximum(peaks.smallest, size.max(axis=1) / 2)
    guilty &= ~_is_routine(track, slots[np.c_[ends[:, 0], peaks.reading, ends[:, 1]]], day)
    for leg in (before, peak), (peak, after):
        guilty &= witnesses.largest_move(*leg) < CONFIRMING_T

    faults, taken, departure = [], np.zeros(len(slots), bool), size.mean(axis=1)
    for index in np.flatnonzero(guilty)[np.argsort(-departure[guilty].round(6), kind="stable")]:
        first, stop = ends[index, 0] + 1, ends[index, 1]
        size = peaks.sign[index] * departure[index]
        if not (taken[first - 1 : stop + 1].any() or _is_vibration(track, first, stop, size)):
            taken[first:stop] = True
            faults.append(track.fault(first, stop, "drift" if stop - first > 3 else "spike", size))
    return faults


def _is_vibration(track: Track, first: int, stop: int, size: float) -> bool:
    """Whether the readings swing about as far beside a departure of this `size`, or within it."""
    count = min(stop - first, _LEGS[-1] // 4)
    sides = track.readings[max(first - count, 0) : first], track.readings[stop : stop + count]
    course = np.sign(size) * track.readings[first:stop]
    outline = np.minimum(np.maximum.accumulate(course), np.maximum.accumulate(course[::-1])[::-1])
    scatter = max(*(np.std(side) for side in sides), np.sqrt(np.mean((outline - course) ** 2)))
    return bool(scatter > abs(size) / _STANDS_OUT)


def _is_routine(track: Track, corners: Ints, day: int) -> Bools:
    """Whether both legs were there a day before or after too, as when the sun finds a sensor.
    `corners` are the slots of each drift's start, peak and end."""
    legs, before, after = (
        np.diff(np.interp(corners + offset, track.slots, track.readings))
        for offset in (0, -day, day)
    )
    again = (np.abs(np.array([before, after]) - legs) < np.abs(legs) / 2).all(axis=2).any(axis=0)
    return again & (np.ptp(corners, axis=1) < day)


def _highest_nearby(level: Floats) -> Bools:
    padded = np.pad(level, _PEAK_OF, constant_values=-np.inf)
    highest = np.ones(len(level), bool)
    for offset in range(2 * _PEAK_OF + 1):
        highest &= level >= padded[offset : offset + len(level)]
    return highest


def _peaks(track: Track, hidden: Bools, witnesses: Witnesses) -> _Peaks:
    """The highs, lows and edges of gaps that are unusual for the channel alone."""
    slots, model, level = track.slots, track.model, track.readings - track.shocks().noise
    after_a_gap = track.across_a_gap[:-1]
    edge = after_a_gap | np.roll(after_a_gap, -1)
    high, low = (np.flatnonzero((_highest_nearby(s * level) | edge)[1:-1]) + 1 for s in (1, -1))
    reading, sign = np.r_[high, low], np.repeat([1.0, -1.0], [len(high), len(low)])
    edge, slot = edge[reading], slots[reading]
    # Smoothing would blunt a short fade at an edge.
    height = np.where(edge, track.readings[reading], level[reading])

    # No leg goes on beyond a gap: readings that agree across it are what it must be filled from.
    # And a leg from an edge is short, lest the weather should excuse a step in the gap.
    apart = np.diff(slots, prepend=slots[0]) > (DROPOUT + 1) * model.spacing
    firsts = np.r_[1, np.flatnonzero(after_a_gap & apart), len(slots) - 1]
    stretch = firsts[1:-1].searchsorted(reading, "right")
    longest = np.where(edge, LONGEST_PATCH, _LEGS[-1])
    earliest = np.maximum(firsts[stretch] - 1, reading - longest)[:, None, None]
    latest = np.minimum(firsts[stretch + 1], reading + longest)[:, None, None]
    ends = np.clip(reading[:, None, None] + np.array([-_LEGS, _LEGS]), earliest, latest)
    moves = sign[:, None, None] * (height[:, None, None] - level[ends])

    smallest = np.where(edge, _SMALLEST_AT_AN_EDGE, _SMALLEST_DRIFT) * model.swing
    suspect = edge & (hidden[slot - 1] | hidden[slot + 1])
    peaks = _Peaks(reading, sign, smallest, edge, suspect, ends, moves)
    peaks = _Peaks(*(each[moves.max(axis=2).min(axis=1) > smallest] for each in peaks))
    slot = slots[peaks.reading]
    usual = np.sqrt(model.variance_over(np.abs(slots[peaks.ends] - slot[:, None, None])))
    odd_legs = peaks.moves > np.maximum(peaks.smallest[:, None, None], _ALONE_T * usual)
    odd = odd_legs.any(axis=2).sum(axis=1) >= np.where(peaks.suspect, 1, 2)
    # Away from a gap, only a witness can tell a drift from an event.
    odd &= peaks.edge | witnesses.reading(slot)
    return _Peaks(*(each[odd] for each in peaks))


def _best_legs(track: Track, peaks: _Peaks, witnesses: Witnesses) -> tuple[Ints, Floats, Floats]:
    """(peaks, 2): the end, the unexplained size and the t of the leg on each side beyond which the
    departure grows by no more than chance would have it."""
    ends, peak = track.slots[peaks.ends], track.slots[peaks.reading, None, None]
    explained = witnesses.explain(np.minimum(ends, peak).ravel(), np.maximum(ends, peak).ravel())
    expected, variance = (each.reshape(ends.shape) for each in explained)
    size = peaks.moves - peaks.sign[:, None, None] * [[1], [-1]] * expected
    deviation = np.sqrt(variance + 1 - track.model.noise_variance)
    # The price of length: without it, a leg would run on for the sake of a little noise.
    best = (size - 1.5 * deviation - (0.25 + 0.02 * size) * np.log(_LEGS)).argmax(axis=2)
    chosen = np.arange(len(best))[:, None], [0, 1], best
    return peaks.ends[chosen], size[chosen], (size / deviation)[chosen]


def widened(drift: Fault, gaps: Gaps) -> Fault:
    """A drift begins too gently to be timed. So where it begins or ends within one of the `gaps`
    of its witnesses, more of that gap is given up: by half the drift's length at most."""
    more = (drift.stop - drift.start) // 2
    start = gaps.start[(gaps.start < drift.start) & (gaps.stop > drift.start)].min(
        initial=drift.start
    )
    stop = gaps.stop[(gaps.start < drift.stop) & (gaps.stop > drift.stop)].max(initial=drift.stop)
    return drift._replace(
        start=int(max(start, drift.start - more)), stop=int(min(stop, drift.stop + more))
    )


def departures(
    channel: int, model: Alone, level: Floats, gaps: Gaps, witnesses: Witnesses
) -> list[Fault]:
    """Drifts that do not come back, during the `gaps` of witnesses. When a witness returns, it
    shows whether the channel kept company with it. There is a `level` for each slot."""
    before, after = gaps.start - 1, gaps.stop
    # The lesser of two moves, since a spike at one end is no drift.
    moves = np.array([level.take(after + k, mode="clip") - level[before - k] for k in (0, 1)])
    move = np.where(np.abs(moves[1]) < np.abs(moves[0]), moves[1], moves[0])
    smallest = _LARGE * model.swing
    usual = np.sqrt(model.variance_over(after - before))
    odd = np.abs(move) > np.maximum(smallest, _LIKELY_T * usual)
    before, after, move = before[odd], after[odd], move[odd]
    expected, variance = witnesses.explain(before, after)
    size = move - expected
    guilty = np.sign(move) * size > np.maximum(smallest, CONFIRMING_T * np.sqrt(variance))
    guilty &= witnesses.largest_move(before, after) < _LIKELY_T
    rows = zip(*(each[guilty].tolist() for each in (before + 1, after, size * model.scale)))
    return [Fault(channel, start, stop, "drift", size) for start, stop, size in sorted(set(rows))]
