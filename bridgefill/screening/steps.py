"""Which jumps are steps of the sensor's zero, and which gaps might hide one."""

from __future__ import annotations

import numpy as np

from bridgefill.record import Ints
from bridgefill.screening.changes import Changes
from bridgefill.screening.findings import DROPOUT, Fault, Findings, Shift
from bridgefill.screening.robust import quantile
from bridgefill.screening.sudden import FAULT_T, OPEN_T, USUAL_PATCH
from bridgefill.screening.witnesses import CONFIRMING_T, Witnesses

# In daily swings. Smaller jumps are weather. One that is few usual changes must be larger, and a
# gap is only given up for a larger one still.
SMALLEST_STEP, _SMALLEST_BLUNT_STEP, _SMALLEST_STEP_IN_A_GAP = 0.25, 0.7, 1.0
# A step is still there this many readings later. Over more, the weather would undo real ones.
_LASTING = 24


def declared_steps(changes: Changes, rezeros: Ints) -> Findings:
    """The user gave their times, so only their sizes are in doubt."""
    found, track = Findings(), changes.track
    for change, slot in dict(zip(changes.at(rezeros).tolist(), rezeros.tolist())).items():
        if 0 < change < len(track.slots):
            size = changes.jump(change) * track.model.scale
            found.shifts.append(Shift(track.channel, slot, size))
            error = float(changes.variance[change] + track.model.noise_variance) ** 0.5
            found.doubts.append(track.doubt(change, error))
    return found


def found_steps(changes: Changes, jumps: list[int], rezeros: Ints, day: int) -> Findings:
    """`day` is in slots."""
    found, track = Findings(), changes.track
    ignored = [0, len(track.slots), *changes.at(rezeros)]
    for change in np.setdiff1d(changes.at(jumps), ignored).tolist():
        size = changes.jump(change)
        if not _is_large(changes, change, size) or _is_routine(changes, change, day):
            continue
        found.doubts += [track.doubt(gap, size / 2) for gap in _rival_gaps(changes, change, size)]
        if change < len(track.slots) - DROPOUT and not _fades(changes, change, size):
            before, slot = track.slots[change - 1 : change + 1].tolist()
            step = size * track.model.scale
            found.shifts.append(Shift(track.channel, slot, step))
            found.faults.append(Fault(track.channel, before + 1, slot + 1, "step", step))
    return found


def _is_large(changes: Changes, change: int, size: float) -> bool:
    slots, model = changes.track.slots, changes.track.model
    if not changes.apart[change]:
        sharp = abs(size) > 2 * FAULT_T
        return abs(size) > (SMALLEST_STEP if sharp else _SMALLEST_BLUNT_STEP) * model.swing
    if changes.across_a_gap[change] and abs(size) < _SMALLEST_STEP_IN_A_GAP * model.swing:
        return False
    # Unseen, it may have been gradual: it must exceed the channel's storms of the same length.
    lag = int(np.clip((slots[change] - slots[change - 1]) / model.spacing, 1, len(slots) // 8 + 1))
    moved = np.cumsum(np.where(changes.free | changes.apart, 0, changes.measured))
    return abs(size) > quantile(np.abs(moved[lag:] - moved[:-lag]), 0.995)


def _fades(changes: Changes, change: int, size: float) -> bool:
    """Whether the readings before or after a jump undo it, as after a blow or a flood."""
    model = changes.track.model
    usual = np.sqrt(model.variance_over(np.array([_LASTING * model.spacing]))[0] + 1)
    for side in slice(max(change - _LASTING, 0), change), slice(change, change + _LASTING + 1):
        moved = changes.unexplained[side][~(changes.free[side] | changes.apart[side])].sum()
        if -np.sign(size) * moved > max(0.75 * abs(size), OPEN_T * usual):
            return True
    return False


def _is_routine(changes: Changes, change: int, day: int) -> bool:
    """Whether the channel made the same jump a day before or after, as when a shadow falls."""
    if day < 2 or changes.apart[change]:
        return False
    slot, jump = changes.track.slots[change], changes.measured[change]
    others = changes.at([slot - day, slot + day])
    alike = np.abs(changes.measured[others] - jump) < abs(jump) / 2
    return bool(np.any(alike & ~changes.apart[others]))


def _rival_gaps(changes: Changes, change: int, size: float) -> list[int]:
    """The gaps near a step in which it might have been undone, or have happened instead."""
    near = np.arange(max(change - USUAL_PATCH, 0), min(change + USUAL_PATCH + 1, len(changes.free)))
    gaps = near[changes.across_a_gap[near]]
    may_be_undone = abs(size) * np.sqrt(changes.shocks.information[gaps]) < OPEN_T
    may_be_there = abs(size) * np.sqrt(np.abs(gaps - change)) < FAULT_T
    return gaps[may_be_undone | may_be_there].tolist()


def doubtful_gaps(changes: Changes, rezeros: Ints, witnesses: Witnesses) -> Findings:
    """A move across a gap that is unlikely, though no proven step, may still have been sudden."""
    track, shocks = changes.track, changes.shocks
    gaps = np.setdiff1d(np.flatnonzero(changes.across_a_gap[:-1]), changes.at(rezeros))
    t, size = np.abs(shocks.step_t[gaps]), (shocks.score / shocks.information)[gaps]
    # Witnesses that were down too may show that the level moved, but not when.
    unseen = ~witnesses.reading((track.slots[gaps - 1] + track.slots[gaps]) // 2)
    if unseen.any():
        alone = changes.shocks_alone()
        unseen &= np.abs(alone.step_t[gaps]) > t
        t = np.where(unseen, np.abs(alone.step_t[gaps]), t)
        size = np.where(unseen, (alone.score / alone.information)[gaps], size)
    jumped = changes.free[gaps]
    t[jumped], size[jumped] = np.inf, [changes.jump(gap) for gap in gaps[jumped]]
    gaps, t, size = gaps[t > OPEN_T], t[t > OPEN_T], size[t > OPEN_T]
    belief = np.interp(t / changes.unrest(gaps), (OPEN_T, CONFIRMING_T), (0, 1))
    # A straight line misses a step by up to its whole size, and by about half of it in RMS.
    errors = (belief * size / 2).tolist()
    return Findings(doubts=[track.doubt(gap, e) for gap, e in zip(gaps.tolist(), errors) if e])
