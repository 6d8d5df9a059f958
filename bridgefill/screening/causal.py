"""Screening without hindsight: each reading is judged on those before it alone.

A reading that jumps away from the last trusted one is hidden, as are the next, until the
readings return or have stayed away for so long that the jump was a step. A gap that begins in
the meantime might lie at either level, and its interval says so.
"""

from __future__ import annotations

import numpy as np

from bridgefill.record import Floats, Ints
from bridgefill.screening.changes import NEARBY, restlessness
from bridgefill.screening.findings import Doubt, Fault, Findings, Shift
from bridgefill.screening.model import ABSURD, Track
from bridgefill.screening.steps import SMALLEST_STEP
from bridgefill.screening.sudden import FAULT_T, USUAL_PATCH
from bridgefill.screening.witnesses import Witnesses


def jump_t(track: Track) -> Floats:
    """For each reading, the size of the t of its change from the one before."""
    changes, variance = track.changes()
    return np.abs(changes / np.sqrt(variance + 2 * track.model.noise_variance))[:-1]


def follow(
    track: Track, witnesses: Witnesses, rezeros: Ints, spikes: bool, steps: bool
) -> Findings:
    """`spikes` and `steps` say whether to look for each."""
    channel, slots, model = track.channel, track.slots, track.model
    found, t, changes = Findings(), jump_t(track), track.changes()[0]
    declared = np.setdiff1d(slots.searchsorted(rezeros), [0, len(slots)])
    for first in declared.tolist():
        found.shifts.append(Shift(channel, int(slots[first]), changes[first] * model.scale))
    t[declared] = 0

    jumps = np.flatnonzero(t > FAULT_T)
    unrest = restlessness(changes.take(jumps[:, None] - np.arange(1, NEARBY + 1), mode="clip"))
    swings = np.abs(changes[jumps]) / model.swing
    confirmed = witnesses.confirm(slots[jumps], t[jumps], (-1, 0)) & (swings < ABSURD)
    trusted = 0
    for first in jumps[(t[jumps] > FAULT_T * unrest) & ~confirmed & (swings > SMALLEST_STEP)]:
        if first <= trusted:
            continue
        ends = np.r_[declared[declared > first], len(slots)][0]
        latest = min(first + (USUAL_PATCH if steps else 2), ends)
        trusted = next((r for r in range(first, latest) if _has_returned(track, first, r)), latest)
        patch = track.fault(first, trusted, "spike", changes[first])
        settled = int(slots[trusted]) if trusted < len(slots) else len(track.gaps_up_to)
        if spikes:
            found.faults.append(patch)
            # One reading astray is surely a spike. A second makes a step possible.
            if trusted > first + 1:
                found.doubts.append(Doubt(channel, slots[first + 1] + 1, settled + 1, patch.size))
        if steps and trusted < ends and not _has_returned(track, first, trusted):
            found.faults.append(Fault(channel, patch.start, settled + 1, "step", patch.size))
            found.shifts.append(Shift(channel, settled, patch.size))
    return found


def _has_returned(track: Track, first: int, reading: int) -> bool:
    """Whether a reading is nearer to the level before the jump than to the one after it."""
    before, after, now = track.readings[[first - 1, first, reading]]
    return bool(abs(now - before) < abs(now - after))
