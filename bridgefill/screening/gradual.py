"""Faults with no one jump to give them away: drifts, spells of noise, and other units."""

from __future__ import annotations

from itertools import pairwise

import numpy as np

from bridgefill.record import Floats, runs
from bridgefill.screening.findings import Doubt, Fault, Findings
from bridgefill.screening.model import Track, Witnesses
from bridgefill.screening.robust import MEDIAN_SIZE, quantile
from bridgefill.screening.sudden import CONFIRMING_T

# A drift leaves and returns within twice one of these numbers of readings.
_HALF_WIDTHS = (6, 12, 24, 48, 96)
# The t of its leaving and of its return, on average, given the witnesses. The lower one is for a
# drift while a witness is down, when hiding it costs one neighbour and trusting it costs the fill.
_DRIFT_T, _DRIFT_T_IN_A_GAP = 10.0, 3.5
# Its t alone, which keeps the blame off a steady channel whose witness is the one that drifts.
_DRIFT_T_ALONE = 2.0
_SMALLEST_DRIFT = 0.75  # daily swings
# A spell of noise is at least so many changes above this t, each within a few of the last.
_LOUD_T, _LOUD_CHANGES, _LOUD_WITHIN = 5.0, 5, 3
# Changes this many times larger or smaller than usual, behind a step, are in other units.
_OTHER_UNITS = 6.0
_FEWEST_IN_OTHER_UNITS = 8


def drifts(channel: int, track: Track, levels: Floats, witnesses: Witnesses) -> Findings:
    """Stretches in which the level leaves what the witnesses imply, and comes back."""
    slots, model = track.slots, track.model
    drifting, departure = np.zeros(len(levels), bool), np.zeros(len(levels))
    for half in _HALF_WIDTHS if len(witnesses.channels) else ():
        reach, beside = int(half * model.spacing), half // 6
        middle = np.arange(beside, len(slots) - beside, beside)
        peak = slots[middle]
        # A median, since a spike is no drift.
        a, b, c = (levels[slots[middle + offset]] for offset in (-beside, 0, beside))
        height = np.clip(b, np.minimum(a, c), np.maximum(a, c))
        before, after = slots.searchsorted([peak - reach + 1, peak + reach]) - [[1], [0]]
        inside = (before >= 0) & (after < len(slots))
        before, peak, after = slots[before[inside]], peak[inside], slots[after[inside]]
        out, back = height[inside] - levels[before], height[inside] - levels[after]
        size = np.minimum(np.abs(out), np.abs(back))
        usual = model.variance_over(np.array([reach]))[0] ** 0.5
        odd = (out * back > 0) & (size > max(_DRIFT_T_ALONE * usual, _SMALLEST_DRIFT * model.swing))
        odd[odd] = witnesses.reading(peak[odd])
        if not odd.any():
            continue
        before, peak, after, out, back = (x[odd] for x in (before, peak, after, out, back))
        legs = np.r_[before, peak], np.r_[peak, after]
        expected, variance = witnesses.explain(*legs)
        unexplained = (np.r_[out, -back] - expected).reshape(2, -1) * np.sign(out) * [[1], [-1]]
        t = unexplained / np.sqrt(variance + model.move_variance).reshape(2, -1)
        bar = np.where(witnesses.down(before, peak, after), _DRIFT_T_IN_A_GAP, _DRIFT_T)
        guilty = (t.min(axis=0) > bar / 2) & (t.mean(axis=0) > bar)
        guilty &= unexplained.min(axis=0) > _SMALLEST_DRIFT * model.swing
        guilty &= witnesses.largest_move(*legs).reshape(2, -1).max(axis=0) < CONFIRMING_T
        for index in np.flatnonzero(guilty)[np.argsort(-unexplained.min(axis=0)[guilty])]:
            size, stretch = unexplained[:, index].min(), slice(before[index] + 1, after[index])
            # A wider look that finds no more would only add sound readings.
            if size > 1.2 * np.abs(departure[stretch]).max():
                drifting[stretch] = True
                departure[peak[index]] = np.sign(out[index]) * size
    found = Findings()
    for start, stop in zip(*runs(drifting)):
        inside = slots[slice(*slots.searchsorted([start, stop]))]
        size = departure[start + np.abs(departure[start:stop]).argmax()] * model.scale
        found.faults.append(Fault(channel, int(inside[0]), int(inside[-1]) + 1, "drift", size))
    return found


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
