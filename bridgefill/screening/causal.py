"""Screening without hindsight: each reading is judged on those before it alone.

A reading that jumps away from the last trusted one is hidden, as are the next, until the
readings return or have stayed away for so long that the jump was a step. A gap that begins in
the meantime might lie at either level, and its interval says so.
"""

from __future__ import annotations

import numpy as np

from bridgefill.record import Floats, Ints
from bridgefill.screening.findings import Doubt, Fault, Findings, Shift
from bridgefill.screening.model import ABSURD, Track
from bridgefill.screening.witnesses import Witnesses
from bridgefill.screening.sudden import (
    FAULT_T,
    NEARBY,
    SMALLEST_STEP,
    USUAL_PATCH,
    restlessness,
)


def jump_t(track: Track) -> Floats:
    """For each reading, the t of its change from the one before."""
    changes, variance = track.changes()
    return (changes / np.sqrt(variance + 2 * track.model.noise_variance))[:-1]


def follow(
    channel: int, track: Track, witnesses: Witnesses, rezeros: Ints, spikes: bool, steps: bool
) -> Findings:
    slots, model = track.slots, track.model
    found, t, changes = Findings(), np.abs(jump_t(track)), track.changes()[0]
    declared = np.setdiff1d(slots.searchsorted(rezeros), [0, len(slots)])
    for first in declared.tolist():
        found.shifts.append(Shift(channel, int(slots[first]), changes[first] * model.scale))
    t[declared] = 0

    jumps = np.flatnonzero(t > FAULT_T)
    unrest = restlessness(changes[np.maximum(jumps[:, None] - np.arange(1, NEARBY + 1), 0)])
    swings = np.abs(changes[jumps]) / model.swing
    confirmed = witnesses.confirm(slots[jumps], t[jumps], (-1, 0)) & (swings < ABSURD)
    resume = 0
    for first in jumps[(t[jumps] > FAULT_T * unrest) & ~confirmed & (swings > SMALLEST_STEP)]:
        if first <= resume:
            continue
        ends = np.r_[declared[declared > first], len(slots)][0]
        resume = _follow_jump(track, first, min(ends, first + (USUAL_PATCH if steps else 2)))
        size = changes[first] * model.scale
        start, stop = int(slots[first]), int(slots[resume - 1]) + 1
        settled = int(slots[resume]) if resume < len(slots) else np.iinfo(np.int32).max
        if spikes:
            found.faults.append(Fault(channel, start, stop, "spike", size))
            found.doubts.append(Doubt(channel, start + 2, settled + 1, size))
        if steps and resume < ends and not _has_returned(track, first, resume):
            found.faults.append(Fault(channel, stop, settled + 1, "step", size))
            found.shifts.append(Shift(channel, settled, size))
    return found


def _has_returned(track: Track, first: int, reading: int) -> bool:
    """Whether a reading is nearer to the level before the jump than to the one after it."""
    before, after, now = track.readings[[first - 1, first, reading]]
    return bool(abs(now - before) < abs(now - after))


def _follow_jump(track: Track, first: int, latest: int) -> int:
    """The first reading after a jump that can be trusted."""
    return next((r for r in range(first + 1, latest) if _has_returned(track, first, r)), latest)
