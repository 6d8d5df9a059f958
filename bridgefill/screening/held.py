"""Runs of equal readings that are too long to be chance.

If a reading is repeated with probability p, a run of n has probability p ** (n - 1). Runs are
counted, not readings, so a sensor that sticks every day still has a small p.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from bridgefill.record import Floats, Ints
from bridgefill.screening.findings import Fault
from bridgefill.screening.model import gaps_up_to, usual_spacing
from bridgefill.screening.robust import quantile, spread

# Runs rarer than this are stuck. It is tiny since calm hours repeat far more than p implies.
_RARE = 1e-7
# Sensors stick as they die and return, and a few readings hidden there cost a fill little.
_RARE_BESIDE_A_GAP = 1e-3
# Chances of a repeat. Above the first a sensor is coarse; above the second, slow (`_dwell`).
_OFTEN, _LIKELIEST = 0.15, 0.75
# In usual changes: a larger jump into a run shows that its first reading is false too.
_ORDINARY_JUMP = 4.0
# A smaller one, like one of a single digit, is creep, as in ground that stays at freezing point.
_CREEP = 0.1
# A stuck run is so many times as long as the runs on either side, bar the longest: beside a gap,
# and elsewhere.
_RUNS_AROUND, _OVER_RUNS_AROUND = 6, (1.4, 2.5)


class Repeats(NamedTuple):
    """How a sound sensor of one channel repeats itself."""

    longest: float
    """The longest plausible run."""
    longest_beside_a_gap: float
    floor: float
    ceiling: float
    """Values at which it may rest for any time, as sunshine does at night; or NaN."""
    usual_jump: float
    """The standard deviation of the changes between runs."""


def _equal_runs(readings: Floats) -> tuple[Ints, Ints]:
    first = np.flatnonzero(np.r_[True, readings[1:] != readings[:-1]])
    return first, np.r_[first[1:], len(readings)]


def _dwell(readings: Floats) -> int:
    """After how many readings a coarse or slow sensor has usually changed, to a power of two."""
    lag = 1
    while lag < len(readings) / 8 and np.mean(readings[lag:] == readings[:-lag]) > 1 / 3:
        lag *= 2
    return lag


def learn_repeats(signal: Floats) -> Repeats:
    readings = signal[~np.isnan(signal)]
    if len(readings) < 2 or len((runs := _equal_runs(readings))[0]) < 8:
        return Repeats(np.inf, np.inf, np.nan, np.nan, np.inf)
    length, value = runs[1] - runs[0], readings[runs[0]]
    jumps = np.abs(np.diff(value))
    usual = spread(jumps)
    larger_jump = np.maximum(np.r_[0, jumps], np.r_[jumps, 0])
    chance = int(np.count_nonzero(length > 1) + 1) / (len(length) + 2)
    if chance > _OFTEN:  # one repeat makes another likelier, and faults are too few to matter
        chance = max(chance, float(np.sum(length > 2) / (np.sum(length > 1) + 1)))
    chance = min(chance, _LIKELIEST)
    dwell = _dwell(readings)
    rests = []
    for sign in (-1, 1):
        end = sign * quantile(sign * readings, 0.99)
        visits = (value == end) & (length > 2)
        gentle = visits.sum() > 1 and quantile(larger_jump[visits], 0.5) <= _ORDINARY_JUMP * usual
        rests.append(end if gentle else np.nan)
    return Repeats(
        max(1 + np.log(_RARE) / np.log(chance), 4 * dwell),
        max(1 + np.log(_RARE_BESIDE_A_GAP) / np.log(chance), 2 * dwell),
        rests[0],
        rests[1],
        usual,
    )


def stuck_runs(channel: int, signal: Floats, repeats: Repeats, hindsight: bool) -> list[Fault]:
    """Without `hindsight`, a run is hidden from where it grows too long."""
    slots = np.flatnonzero(~np.isnan(signal))
    readings = signal[slots]
    first, stop = _equal_runs(readings)
    length = stop - first
    suspects = np.flatnonzero(length > 2)
    suspects = suspects[~np.isin(readings[first[suspects]], [repeats.floor, repeats.ceiling])]
    first, stop = first[suspects], stop[suspects]
    if not len(first):
        return []
    if hindsight:
        gaps = gaps_up_to(signal, usual_spacing(slots))[np.r_[0, slots, len(signal)]]
        after_a_gap = gaps[first + 1] > gaps[first]
        beside = after_a_gap | (gaps[stop + 1] > gaps[stop])
        jumps = np.abs(np.diff(readings, prepend=np.inf, append=np.inf))
        # In a calm spell, such as a held load, the runs around are long too.
        around = np.pad(length, _RUNS_AROUND)[suspects[:, None] + np.arange(2 * _RUNS_AROUND + 1)]
        natural = np.sort(around, axis=1)[:, -3] * np.where(beside, *_OVER_RUNS_AROUND)
        longest = np.where(beside, repeats.longest_beside_a_gap, repeats.longest)
        stuck = stop - first > np.maximum(longest, natural)
        # A run that the channel creeps into and out of hid no movement.
        creep = max(1.5 * jumps[jumps > 0].min(), _CREEP * repeats.usual_jump)
        stuck &= np.maximum(jumps[first], jumps[stop]) > creep
        # A sensor that froze took its first reading soundly. One that wrote a code did not.
        ordinary = jumps[first] <= np.where(beside, 1, _ORDINARY_JUMP) * repeats.usual_jump
        first = first + (ordinary & ~after_a_gap)
    else:
        stuck = stop - first > repeats.longest
        first = first + int(min(repeats.longest, len(slots)))
    return [
        Fault(channel, start, last + 1, "stuck", float(signal[start]))
        for start, last in zip(slots[first[stuck]].tolist(), slots[stop[stuck] - 1].tolist())
    ]
