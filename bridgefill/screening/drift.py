"""Drifts: a level that leaves what its witnesses imply, with no one jump to give it away.

A drift is judged by its legs (`legs.py`). One may cross a gap, so this also finds the sensor that
fades before it dies, or warms up afterwards.
"""

from __future__ import annotations

import numpy as np

from bridgefill.record import Bools, Floats, Gaps, Ints, runs
from bridgefill.screening.findings import Doubt, Fault, Findings
from bridgefill.screening.legs import Legs, Peaks, find_legs
from bridgefill.screening.model import FEWEST_READINGS, Alone, Track
from bridgefill.screening.sudden import LONGEST_PATCH, OPEN_T, USUAL_PATCH
from bridgefill.screening.witnesses import CONFIRMING_T, Witnesses

# The mean t of both legs. It is lower in or beside a gap, where hiding sound readings costs a
# fill a little and trusting false ones ruins it.
_DRIFT_T, _LIKELY_T = 10.0, 4.0
# In daily swings: weather seldom takes a channel this far from its witnesses.
_LARGE = 1.25
# A drift is this many standard deviations of the readings around it. A sine's swing is under 3.
_STANDS_OUT = 4.0
# The share of a tapering fault that may remain in the readings that are kept.
_UNSEEN_TAIL = 0.01


def excursions(track: Track, hidden: Bools, witnesses: Witnesses, day: int) -> list[Fault]:
    """Drifts that come back. `hidden` marks the slots of the faults that are known so far."""
    if len(track.slots) < FEWEST_READINGS:
        return []
    peaks, legs = find_legs(track, hidden, witnesses)
    corners = track.slots[np.c_[legs.ends[:, 0], peaks.reading, legs.ends[:, 1]]]
    moved = [witnesses.largest_move(*corners[:, leg : leg + 2].T) for leg in (0, 1)]
    confirmed = np.transpose(moved) > CONFIRMING_T
    guilty = _is_proven(track, peaks, legs, witnesses)
    guilty &= ~confirmed.any(axis=1) & ~_is_routine(track, corners, day)

    faults, taken, departure = [], np.zeros(len(track.slots), bool), legs.size.mean(axis=1)
    for index in np.flatnonzero(guilty)[np.argsort(-departure[guilty].round(6), kind="stable")]:
        first, stop = legs.ends[index, 0] + 1, legs.ends[index, 1]
        size = peaks.sign[index] * departure[index]
        if not (taken[first - 1 : stop + 1].any() or _is_vibration(track, first, stop, size)):
            taken[first:stop] = True
            faults.append(track.fault(first, stop, "drift" if stop - first > 3 else "spike", size))
    return faults + _at_both_edges(track, peaks, legs, confirmed)


def _is_proven(track: Track, peaks: Peaks, legs: Legs, witnesses: Witnesses) -> Bools:
    (before, after), gaps = track.slots[legs.ends].T, track.gaps_up_to
    one_change = np.abs(legs.ends - peaks.reading[:, None]) == 1
    crossing = track.across_a_gap[peaks.reading[:, None] + np.arange(2)]
    at_a_gap = (one_change & crossing).any(axis=1)
    relied_on = witnesses.down(before, after)
    # Any other drift misleads no fill, so it must not cost a gap the readings beside it.
    clear = gaps.take(after + USUAL_PATCH, mode="clip") == gaps.take(
        before - USUAL_PATCH, mode="clip"
    )
    clear &= legs.ends[:, 1] < len(track.slots) - USUAL_PATCH
    large = legs.size.min(axis=1) > _LARGE * track.model.swing
    # While its only witness is down, a channel's own vehicles and storms go unconfirmed.
    watched = witnesses.throughout(before, after)
    likely = at_a_gap | relied_on & large & watched
    possible = relied_on & (large | watched) | large & clear
    bar = np.select([likely, possible], [_LIKELY_T, _DRIFT_T], np.inf)
    proven = (legs.t.mean(axis=1) > bar) & (legs.t.min(axis=1) > 0.6 * bar)
    proven |= peaks.suspect & at_a_gap & (legs.t.max(axis=1) > OPEN_T) & (legs.t.min(axis=1) > 1)
    # With one leg much the larger, it would be a step with some weather beside it.
    return proven & (legs.size.min(axis=1) > np.maximum(peaks.smallest, legs.size.max(axis=1) / 2))


def _at_both_edges(track: Track, peaks: Peaks, legs: Legs, confirmed: Bools) -> list[Fault]:
    """A sensor that fades into a gap and warms up out of it shows only its two outer legs."""
    proven = (legs.t > _DRIFT_T) & (legs.size > track.model.swing) & ~confirmed
    warming = {peaks.reading[i]: i for i in np.flatnonzero(proven[:, 1] & peaks.edge)}
    faults = []
    for fading in np.flatnonzero(proven[:, 0] & peaks.edge):
        edge = peaks.reading[fading] + 1
        if edge not in warming or not track.across_a_gap[edge]:
            continue
        outer = [fading, warming[edge]], [0, 1]
        (first, stop), sizes = legs.ends[outer], peaks.sign[outer[0]] * legs.size[outer]
        # The sound readings must agree, or this is one long rise or fall with a gap in it.
        if abs(track.readings[stop] - track.readings[first]) < np.abs(sizes).min() / 2:
            faults.append(track.fault(first + 1, edge, "drift", sizes[0]))
            faults.append(track.fault(edge, stop, "drift", sizes[1]))
    return faults


def _is_vibration(track: Track, first: int, stop: int, size: float) -> bool:
    """Whether the readings swing about as far beside a departure of this `size`, or within it."""
    count = min(stop - first, 3 * USUAL_PATCH)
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


def widened(drift: Fault, gaps: Gaps) -> Fault:
    """A drift begins too gently to be timed. So where it begins or ends within one of the `gaps`
    of its witnesses, more of that gap is given up: by half the drift's length at most."""
    more = (drift.stop - drift.start) // 2 if drift.kind == "drift" else 0
    around_start = (gaps.start < drift.start) & (gaps.stop > drift.start)
    around_stop = (gaps.start < drift.stop) & (gaps.stop > drift.stop)
    start = max(gaps.start[around_start].min(initial=drift.start), drift.start - more)
    stop = min(gaps.stop[around_stop].max(initial=drift.stop), drift.stop + more)
    return drift._replace(start=int(start), stop=int(stop))


def tails(channel: int, signal: Floats, hidden: Bools) -> Findings:
    """A fault at the edge of a gap that tapers off goes on beyond where it can be proven. So half
    as many readings again are hidden, and the gap allows for what may be left."""
    found, missing = Findings(), np.r_[np.isnan(signal), True]
    gap_starts = np.r_[0, runs(missing)[0]]
    for start, stop in np.transpose(runs(hidden)).tolist():
        if not 3 <= stop - start <= LONGEST_PATCH or missing[start - 1] == missing[stop]:
            continue
        more = (stop - start) // 2 + 1
        if missing[stop]:
            course, tail, gap = signal[start - 1 : stop], (max(start - more, 0), start), stop
        else:
            course, tail = signal[start : stop + 1][::-1], (stop, min(stop + more, len(signal)))
            gap = int(gap_starts[gap_starts.searchsorted(start, "right") - 1])
        departure = course[1:] - course[0]
        size = float(departure[np.abs(departure).argmax()])
        if abs(departure[0]) < abs(size) / 3:
            found.faults.append(Fault(channel, *tail, "drift", size))
            found.doubts.append(Doubt(channel, gap, gap + 1, _UNSEEN_TAIL * size))
    return found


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
