"""Stretches whose changes are of the wrong size: spells of noise, and other units."""

from __future__ import annotations

from itertools import pairwise

import numpy as np

from bridgefill.record import Floats, runs
from bridgefill.screening.findings import Doubt, Fault, Findings
from bridgefill.screening.model import Alone, Track
from bridgefill.screening.robust import quantile
from bridgefill.screening.sudden import FAULT_T, NEAR_A_GAP_T, OPEN_T
from bridgefill.screening.witnesses import Witnesses

# A spell of noise has so many leaps, each within a few readings of the last. Fewer suffice where
# it runs into a gap. Lone leaps are left to the search for spikes.
_LEAPS, _LEAPS_AT_A_GAP, _LEAPS_WITHIN = 5, 3, 3
# In daily swings: a range of values this wide, in which no reading falls, parts two levels.
_VOID = 1.5
# Changes this many times larger than usual are in other units; so are those this many times
# smaller, which takes more since a calm night comes close.
_LARGER_UNITS, _SMALLER_UNITS = 6.0, 18.0
# The mean sign of the changes, above which they all go one way.
_ONE_WAY = 0.7
# To measure a stretch, and to tell other units from a short spell of noise.
_FEWEST_CHANGES, _FEWEST_READINGS = 8, 36


def noisy_spells(track: Track, witnesses: Witnesses) -> Findings:
    """Stretches in which the readings leap up and down while the witnesses are calm."""
    found, slots, after_a_gap = Findings(), track.slots, track.across_a_gap[:-1]
    adjacent = np.diff(slots, prepend=slots[0]) <= 1.5 * track.model.spacing
    changes = np.where(adjacent, np.diff(track.readings, prepend=track.readings[0]), 0)
    # Some channels, such as sunshine among clouds, are often noisy.
    t = np.abs(changes) / max(quantile(np.abs(changes), 0.95) / 2, 1)
    marks = np.flatnonzero((t > OPEN_T) | after_a_gap)
    first, stop = runs(np.diff(marks) <= _LEAPS_WITHIN)
    leaps_up_to = np.r_[0, np.cumsum(~after_a_gap[marks])]
    enough = leaps_up_to[stop + 1] - leaps_up_to[first] >= _LEAPS_AT_A_GAP
    enough &= (
        _LEAPS_WITHIN * (leaps_up_to[stop + 1] - leaps_up_to[first]) >= marks[stop] - marks[first]
    )
    for begin, end in zip(marks[first[enough]].tolist(), marks[stop[enough]].tolist()):
        leaps = begin + np.flatnonzero(t[begin : end + 1] > OPEN_T)
        if after_a_gap[[begin, end]].any():
            proven = t[leaps].mean() > NEAR_A_GAP_T
        else:
            proven = t[leaps].mean() > FAULT_T and len(leaps) >= _LEAPS
        alternating = np.mean(np.diff(np.sign(changes[leaps])) != 0) >= 0.5
        if not (proven and alternating) or np.median(witnesses.unrest(slots[leaps], (0,))) > OPEN_T:
            continue
        scatter = float(np.std(track.readings[begin:end]))
        fault = track.fault(begin, end, "noise", scatter)
        if witnesses.reading(slots[leaps]).any():
            found.faults.append(fault)
            found.doubts.append(Doubt(track.channel, fault.start, fault.stop, fault.size))
        else:  # with nothing to contradict it, it may be real: it stays, and its gaps say so
            start = int(slots[begin - 1]) + 1
            found.doubts.append(Doubt(track.channel, start, fault.stop + 1, fault.size))
    return found


def other_units(channel: int, signal: Floats, model: Alone) -> Findings:
    """Stretches at a level of their own, whose changes are of another order than the channel's.
    A new zero also gives a level of its own, but leaves the changes as they were."""
    slots = np.flatnonzero(~np.isnan(signal))
    readings = signal[slots] / model.median_change
    ordered = np.sort(readings)
    voids = ordered[1:][np.diff(ordered) > _VOID * model.swing * model.scale / model.median_change]
    if not len(voids):
        return Findings()
    level, changes = voids.searchsorted(readings, "right"), np.abs(np.diff(readings))
    common = np.flatnonzero(np.bincount(level[1:][changes > 0]) >= _FEWEST_CHANGES)
    sound = [each for each in common if not _is_foreign(_ratio(changes[level[1:] == each]))]
    stretches = list(zip(*runs(~np.isin(level, sound)))) if sound else []
    ratios = np.array([_ratio(changes[first : stop - 1]) for first, stop in stretches])
    # A flood recedes quickly too, but all one way.
    proven = [
        (first, stop)
        for (first, stop), ratio in zip(stretches, ratios)
        if _is_foreign(ratio) and abs(np.sign(np.diff(readings[first:stop])).mean()) < _ONE_WAY
    ]
    # Sunshine also leaves a quiet level for a busy one, but no faster than it goes on to change.
    jumps = np.r_[0, changes, 0]
    abrupt = [jumps[[a, b]].max() > OPEN_T * _ratio(changes[a : b - 1]) for a, b in proven]
    if 2 * sum(abrupt) <= len(proven) or sum(b - a for a, b in proven) < _FEWEST_READINGS:
        return Findings()
    # A sensor may switch to and fro, in stretches too short to prove anything by themselves.
    foreign = np.concatenate([readings[first:stop] for first, stop in proven])
    low, high = foreign.min(), foreign.max()
    ratio = float(np.median([ratio for ratio in ratios if _is_foreign(ratio)]))
    return Findings(
        [
            Fault(channel, int(slots[first]), int(slots[stop - 1]) + 1, "units", ratio)
            for first, stop in stretches
            if abs(readings[first] - (low + high) / 2) <= high - low
        ]
    )


def shrunken(channel: int, signal: Floats, model: Alone, faults: list[Fault]) -> Findings:
    """Stretches between steps whose changes are far too small. In a channel that swings about
    zero, smaller units have no level of their own to give them away."""
    steps, found = sorted(f.stop - 1 for f in faults if f.kind == "step"), Findings()
    for start, stop in pairwise([0, *steps, len(signal)] if steps else []):
        slots = start + np.flatnonzero(~np.isnan(signal[start:stop]))
        changes = np.abs(np.diff(signal[slots])) / model.median_change
        if len(slots) >= _FEWEST_READINGS and quantile(changes, 0.9) < 1 / _SMALLER_UNITS:
            ratio = quantile(changes, 0.5)
            found.faults.append(Fault(channel, start, int(slots[-1]) + 1, "units", ratio))
    return found


def _ratio(changes: Floats) -> float:
    """Their size over the usual; 1 if they are too few to tell."""
    moves = changes[changes > 0]
    return quantile(moves, 0.5) if len(moves) >= _FEWEST_CHANGES else 1.0


def _is_foreign(ratio: float) -> bool:
    return not 1 / _SMALLER_UNITS < ratio < _LARGER_UNITS
