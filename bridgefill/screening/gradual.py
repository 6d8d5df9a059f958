"""Stretches whose changes are of the wrong size: spells of noise, and other units."""

from __future__ import annotations

from itertools import pairwise

import numpy as np

from bridgefill.record import Floats, runs
from bridgefill.screening.findings import Doubt, Fault, Findings
from bridgefill.screening.model import Track
from bridgefill.screening.robust import MEDIAN_SIZE, quantile
from bridgefill.screening.witnesses import Witnesses

# A spell of noise is at least so many changes above this t, each within a few of the last.
_LOUD_T, _LOUD_CHANGES, _LOUD_WITHIN = 3.0, 5, 3
# Their mean t. A spell that runs into a gap needs no more than three changes of any mean.
_NOISY_T = 8.0
# Changes this many times larger or smaller than usual, behind a step, are in other units.
_OTHER_UNITS = 6.0
_FEWEST_IN_OTHER_UNITS = 8


def noisy_spells(channel: int, track: Track, after_a_gap: Bools, witnesses: Witnesses) -> Findings:
    """Stretches in which the readings leap up and down, while the witnesses are calm."""
    found, slots = Findings(), track.slots
    changes = np.where(after_a_gap, 0, np.diff(track.readings, prepend=track.readings[:1]))
    # Some channels, such as sunshine among clouds, are often noisy.
    t = np.abs(changes) / max(quantile(np.abs(changes), 0.95) / 2, 1)
    loud = np.flatnonzero((t > _LOUD_T) | after_a_gap)
    first, stop = runs(np.diff(loud) <= _LOUD_WITHIN)
    for begin, end in zip(first[stop - first > 2], stop[stop - first > 2]):
        spell = loud[begin : end + 1]
        leaps = spell[~after_a_gap[spell]]
        at_a_gap = after_a_gap[spell[[0, -1]]].any()
        if len(leaps) < (3 if at_a_gap else _LOUD_CHANGES):
            continue
        if not at_a_gap and t[leaps].mean() < _NOISY_T:
            continue
        if np.mean(np.diff(np.sign(changes[leaps])) != 0) < 0.5:
            continue
        calm = np.median(witnesses.unrest(slots[leaps], (0,))) < _LOUD_T
        start, last = int(slots[spell[0]]), int(slots[spell[-1] - 1])
        size = float(np.std(track.readings[spell[0] : spell[-1]])) * track.model.scale
        if calm and witnesses.reading(slots[leaps]).any():
            found.faults.append(Fault(channel, start, last + 1, "noise", size))
            found.doubts.append(Doubt(channel, start, last, size))
        elif calm:  # with no witness it may be real, so it stays, and the gaps beside it say so
            found.doubts.append(Doubt(channel, int(slots[spell[0] - 1]) + 1, last + 2, size))
    return found


def other_units(channel: int, signal: Floats, scale: float, steps: list[Fault]) -> list[Fault]:
    """The stretches between `steps` whose changes are of another order than the channel's."""
    faults: list[Fault] = []
    edges = [0, *sorted(step.stop - 1 for step in steps), len(signal)] if steps else []
    for start, stop in pairwise(edges):
        slots = start + np.flatnonzero(~np.isnan(signal[start:stop]))
        changes = np.abs(np.diff(signal[slots]))
        changes = changes[changes > 0]
        if len(changes) >= _FEWEST_IN_OTHER_UNITS:
            ratio = quantile(changes, 0.5) / MEDIAN_SIZE / scale
            if ratio > _OTHER_UNITS or 3 * ratio < 1 / _OTHER_UNITS:
                faults.append(Fault(channel, start, int(slots[-1]) + 1, "units", ratio))
    return faults
