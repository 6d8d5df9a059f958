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
from bridgefill.screening.model import Track
from bridgefill.screening.witnesses import CONFIRMING_T, Witnesses

# The lengths of leg that are tried, in readings.
_LEGS = np.array([1, 2, 3, 4, 6, 9, 13, 18, 25, 35, 48, 68, 96, 136])
# A fading or warming sensor is given this many readings. More would let weather excuse a step.
_LONGEST_LEG_AT_AN_EDGE = 48
# The mean t of both legs. It is lower in or beside a gap, where hiding sound readings costs a
# fill a little and trusting false ones ruins it.
_DRIFT_T, _DRIFT_T_AT_A_GAP = 10.0, 4.0
# A leg's t without witnesses. It keeps the blame off a steady channel whose witness drifts.
_ALONE_T = 2.0
# In daily swings. Smaller departures are weather.
_SMALLEST_DRIFT, _SMALLEST_AT_AN_EDGE = 0.75, 0.3
# A peak is the furthest point of this many readings on either side.
_PEAK_OF = 6


class _Legs(NamedTuple):
    """(2, peaks): the leg before each peak, and the leg after it."""

    end: Ints
    """The sound reading at which it is anchored."""
    size: Floats
    t: Floats


def _peaks(level: Floats) -> Bools:
    padded = np.pad(level, _PEAK_OF, constant_values=-np.inf)
    highest = np.max([padded[at : at + len(level)] for at in range(2 * _PEAK_OF + 1)], axis=0)
    return level == highest


def _ends(peaks: Ints, after_a_gap: Bools) -> Ints:
    """(2, peaks, legs). No leg goes on beyond a gap of the channel's own: readings that agree
    across a gap are what it should be filled from."""
    firsts = np.r_[1, np.flatnonzero(after_a_gap), len(after_a_gap) - 1]
    stretch = firsts[1:-1].searchsorted(peaks, "right")
    ends = peaks[:, None] + np.array([-_LEGS, _LEGS])[:, None, :]
    return np.clip(ends, firsts[stretch, None] - 1, firsts[stretch + 1, None])


def _best_legs(
    track: Track, peaks: Ints, ends: Ints, move: Floats, sign: Floats, witnesses: Witnesses
) -> _Legs:
    """On each side, the leg beyond which the departure grows no more than chance would have it."""
    slots = np.sort([track.slots[ends], np.broadcast_to(track.slots[peaks, None], ends.shape)], 0)
    expected, variance = witnesses.explain(slots[0].ravel(), slots[1].ravel())
    expected = expected.reshape(ends.shape) * [[[1]], [[-1]]]
    size = move - sign[:, None] * expected
    deviation = np.sqrt(variance.reshape(ends.shape) + 1 - track.model.noise_variance)
    best = (size - 1.5 * deviation - 0.25 * np.log(_LEGS)).argmax(axis=2, keepdims=True)
    return _Legs(*(np.take_along_axis(x, best, 2)[..., 0] for x in (ends, size, size / deviation)))


def excursions(channel: int, track: Track, after_a_gap: Bools, hidden: Bools, witnesses: Witnesses) -> list[Fault]:
    """Drifts that come back. `after_a_gap` has a flag for each reading, `hidden` for each slot."""
    slots, model = track.slots, track.model
    if len(slots) < 4 * _PEAK_OF:
        return []
    level = track.readings - track.shocks().noise
    edge = after_a_gap | np.roll(after_a_gap, -1)
    # Where faulty readings were already hidden at an edge, what remains there needs less proof.
    suspect = edge & (hidden[slots - 1] | hidden[(slots + 1) % len(hidden)])
    high, low = (np.flatnonzero((_peaks(s * level) | edge)[1:-1]) + 1 for s in (1, -1))
    peaks, sign = np.r_[high, low], np.repeat([1.0, -1.0], [len(high), len(low)])
    smallest = np.where(edge[peaks], _SMALLEST_AT_AN_EDGE, _SMALLEST_DRIFT) * model.swing

    longest = np.where(edge[peaks], _LONGEST_LEG_AT_AN_EDGE, _LEGS[-1])[:, None]
    ends = np.clip(_ends(peaks, after_a_gap), peaks[:, None] - longest, peaks[:, None] + longest)
    # Smoothing would blunt a short fade at an edge.
    height = np.where(edge, track.readings, level)[peaks, None]
    move = sign[:, None] * (height - level[ends])
    lags = np.abs(slots[ends] - slots[peaks, None])
    odd = (move > smallest[:, None]) & (move**2 > _ALONE_T**2 * model.variance_over(lags))
    odd = odd.any(axis=2).sum(axis=0) >= np.where(suspect[peaks], 1, 2)
    odd &= edge[peaks] | witnesses.reading(slots[peaks])
    if not odd.any():
        return []
    peaks, ends, sign, smallest = peaks[odd], ends[:, odd], sign[odd], smallest[odd]

    (before, after), size, t = _best_legs(track, peaks, ends, move[:, odd], sign, witnesses)
    gaps_up_to = np.cumsum(after_a_gap)
    at_an_edge = gaps_up_to[after] > gaps_up_to[before]
    at_a_gap = at_an_edge | witnesses.down(slots[before], slots[peaks], slots[after])
    bar = np.where(at_a_gap, _DRIFT_T_AT_A_GAP, _DRIFT_T)
    guilty = (t.mean(axis=0) > bar) & (t.min(axis=0) > 0.6 * bar)
    guilty |= suspect[peaks] & (t.max(axis=0) > 0.75 * bar) & (t.min(axis=0) > 1)
    guilty &= size.min(axis=0) > np.maximum(smallest, size.max(axis=0) / 2)
    for first, last in ((before, peaks), (peaks, after)):
        guilty &= witnesses.largest_move(slots[first], slots[last]) < CONFIRMING_T

    faults, taken = [], np.zeros(len(slots), bool)
    for index in np.flatnonzero(guilty)[np.argsort(-size.mean(axis=0)[guilty])]:
        first, stop = before[index] + 1, after[index]
        if not taken[first - 1 : stop + 1].any():
            taken[first:stop] = True
            departure = float(sign[index] * size[:, index].mean() * model.scale)
            kind = "drift" if stop - first > 3 else "spike"
            faults.append(Fault(channel, int(slots[first]), int(slots[stop - 1]) + 1, kind, departure))
    return faults


def departures(channel: int, track: Track, level: Floats, gaps: Gaps, witnesses: Witnesses) -> list[Fault]:
    """Drifts that do not come back, during the `gaps` of witnesses. A witness that returns shows
    whether the channel kept company with it. `level` has one for each slot."""
    model, before, after = track.model, gaps.start - 1, gaps.stop
    move = level[after] - level[before]
    odd = np.abs(move) > np.maximum(
        _SMALLEST_DRIFT * model.swing, _DRIFT_T_AT_A_GAP * np.sqrt(model.variance_over(after - before))
    )
    # The channel must have read throughout: its own gaps are judged as steps.
    unread = np.cumsum(np.isnan(level))
    odd &= unread[after] == unread[before]
    if not odd.any():
        return []
    before, after, move = before[odd], after[odd], move[odd]
    expected, variance = witnesses.explain(before, after)
    size = np.sign(move) * (move - expected)
    guilty = size > np.maximum(_SMALLEST_DRIFT * model.swing, CONFIRMING_T * np.sqrt(variance))
    guilty &= witnesses.largest_move(before, after) < _DRIFT_T_AT_A_GAP
    rows = zip(before[guilty].tolist(), after[guilty].tolist(), (move - expected)[guilty].tolist())
    return [Fault(channel, a + 1, b, "drift", size * model.scale) for a, b, size in set(rows)]
