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
_LOUD_T, _LOUD_CHANGES, _LOUD_WITHIN = 5.0, 5, 3
# Changes this many times larger or smaller than usual, behind a step, are in other units.
_OTHER_UNITS = 6.0
_FEWEST_IN_OTHER_UNITS = 8


def noisy_spells(channel: int, track: Track, witnesses: Witnesses) -> Findings:
    """Stretches in which the readings leap up and down, while the witnesses are calm."""
    found, slots, changes = Findings(), track.slots, np.diff(track.readings)
    loud = np.flatnonzero(np.abs(changes) > _LOUD_T * max(quantile(np.abs(changes), 0.95) / 2, 1))
    first, stop = runs(np.diff(loud) <= _LOUD_WITHIN)
    enough = stop - first >= _LOUD_CHANGES - 1
    for begin, end in zip(first[enough], stop[enough]):
        leaps = loud[begin : end + 1]
        if np.mean(np.diff(np.sign(changes[leaps])) != 0) < 0.5:
            continue
        at = slots[leaps + 1]
        if witnesses.unrest(at).mean() > _LOUD_T / 2 or not witnesses.reading(at).any():
            continue
        size = float(np.std(track.readings[leaps[0] + 1 : leaps[-1] + 1])) * track.model.scale
        start, last = int(at[0]), int(slots[leaps[-1]])
        found.faults.append(Fault(channel, start, last + 1, "noise", size))
        found.doubts.append(Doubt(channel, start, last, size))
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
