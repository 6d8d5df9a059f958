"""Spikes, patches and jumps: the shocks that best explain a channel's implausible changes.

The search is greedy. Each round takes the shocks with the largest t (`level.py`), hides the
patches, sets the jumps free, and looks again. `steps.py` then judges the jumps.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from bridgefill.record import Bools, Floats, Ints
from bridgefill.screening.changes import SMALLEST_JUMP, Changes
from bridgefill.screening.findings import Fault, Findings
from bridgefill.screening.model import ABSURD, Track
from bridgefill.screening.witnesses import Witnesses

# The t that makes a fault. Real changes have heavy tails, so it is far above the usual 3.
FAULT_T = 8.0
# Sensors misbehave as they die and return, and a few readings hidden there cost a fill little.
NEAR_A_GAP_T = 5.0
# With a t below this, the readings do not rule a hypothesis out.
OPEN_T = 3.0
# In readings.
_SPIKE, LONGEST_PATCH = 2, 48
# Readings that stay displaced for longer than this more likely follow a step.
USUAL_PATCH = 12
# In daily swings. Sun and shade displace a run of readings by less, so it needs firmer proof.
_CLEAR_PATCH, _CLEAR_AT_THE_END = 0.5, 0.75
# Loads are at least so many, with at least this mean sign, and none so many times their median.
_MANY_LOADS, _ONE_WAY, _HEAVIEST_LOAD = 8, 0.7, 6.0
# Each round takes many shocks, so only faults heaped on one another need more than three.
_ROUNDS = 12


class _Shock(NamedTuple):
    t: float
    first: int
    """The change at which it begins."""
    stop: int
    """The change at which a patch ends; for a jump, the same as `first`."""
    size: float


class Searched(NamedTuple):
    patches: Findings
    changes: Changes
    """With the patches hidden and every jump free."""
    jumps: list[int]
    """The slots after the jumps that nothing excused."""


def search(track: Track, witnesses: Witnesses, rezeros: Ints, hide_patches: bool) -> Searched:
    found, jumps, events = Findings(), [], rezeros.tolist()
    changes = Changes(track, witnesses, events)
    for _ in range(_ROUNDS):
        shocks = _without_echoes(_candidates(changes), track)
        if not shocks:
            break
        kept = np.ones(len(track.slots), bool)
        for shock in shocks:
            ends = np.array([end for end in {shock.first, shock.stop} if not changes.free[end]])
            is_patch = shock.first < shock.stop
            if _is_confirmed(shock, ends, changes, witnesses) or (is_patch and not hide_patches):
                events += track.slots[ends].tolist()
            elif is_patch:
                kept[shock.first : shock.stop] = False
                _hide(shock, changes, found)
            else:
                jumps.append(int(track.slots[shock.first]))
        if kept.sum() < 2:
            break
        track = track.only(kept)
        changes = Changes(track, witnesses, events + jumps)
    loads = _loads(found.faults, track)
    found.faults = [fault for fault in found.faults if fault not in loads]
    return Searched(found, changes, jumps)


def _loads(patches: list[Fault], track: Track) -> set[Fault]:
    """Spikes that are many, go one way, and shade into the ordinary changes are the channel's own
    tail: lorries that one reading happened to catch. Beside a gap they are no use all the same."""
    gaps, spacing = track.gaps_up_to, int(track.model.spacing)
    next_read = np.r_[track.slots, -1]
    spikes = [
        fault
        for fault in patches
        if fault.stop - fault.start <= _SPIKE * spacing
        and gaps[fault.start - 1] == gaps[next_read[track.slots.searchsorted(fault.stop)]]
    ]
    sizes = np.array([fault.size for fault in spikes]) / track.model.scale
    if len(spikes) < _MANY_LOADS or abs(np.sign(sizes).mean()) < _ONE_WAY:
        return set()
    usual = np.median(np.abs(sizes))
    if usual > 2 * FAULT_T:
        return set()
    way = np.sign(np.median(sizes))
    return {fault for fault, size in zip(spikes, sizes) if 0 < way * size < _HEAVIEST_LOAD * usual}


def _candidates(changes: Changes) -> list[_Shock]:
    """For each implausible change, the jump or patch that explains it best, if it is proven."""
    shocks, last = changes.shocks, len(changes.free) - 1
    step_t = np.abs(shocks.step_t)
    # A patch's t is at most the root of the sum of the squares of its two ends'.
    least = NEAR_A_GAP_T / 2**0.5
    at = np.flatnonzero(step_t > np.maximum(least, np.roll(step_t, 1)))
    at = at[step_t[at] >= step_t.take(at + 1, mode="clip")]
    unrest = changes.unrest(at)
    sudden = changes.apart[at] | (np.abs(changes.unexplained[at]) > SMALLEST_JUMP * unrest)
    odd = sudden & (step_t[at] > least * unrest)
    at, unrest = at[odd, None], unrest[odd, None]

    # A column for each place where a patch might have its other end. The middle one is a jump.
    other = np.clip(at + np.arange(-LONGEST_PATCH, LONGEST_PATCH + 1), 0, last)
    first, stop, is_jump = np.minimum(at, other), np.maximum(at, other), other == at
    size, t = shocks.patch(first, stop)
    size = np.where(is_jump, shocks.score[at] / shocks.information[at], size)
    t = np.where(is_jump, step_t[at], np.abs(t))
    at_a_gap = changes.across_a_gap[first] | changes.across_a_gap[stop]
    odds = _patch_odds(stop - first, np.abs(size) / changes.track.model.swing, at_a_gap)
    possible = _may_end(changes, at, other, size, unrest) & (2 * (stop - first) <= last)
    # With nothing after them, the last readings may be the start of an event.
    possible &= (stop < last) | (np.abs(size) > _CLEAR_AT_THE_END * changes.track.model.swing)
    odds = np.where(is_jump, 0, np.where(possible, odds, -np.inf))
    best = np.arange(len(at)), ((t / unrest) ** 2 + odds).argmax(axis=1)

    gaps_up_to = np.cumsum(changes.across_a_gap)
    near_a_gap = np.diff(gaps_up_to[other[:, [0, -1]]]) > 0
    likelier = np.where(
        is_jump, near_a_gap & ~changes.apart[at], at_a_gap & (stop - first <= USUAL_PATCH)
    )
    proven = (t / unrest > np.where(likelier, NEAR_A_GAP_T, FAULT_T))[best]
    columns = (column[best][proven].tolist() for column in (t.round(6), first, stop, size))
    return [_Shock(*row) for row in zip(*columns)]


def _patch_odds(length: Ints, swings: Floats, at_a_gap: Bools) -> Floats:
    """Twice the log of a patch's prior odds against a jump. They settle what readings cannot."""
    return np.select(
        [length <= _SPIKE, swings < _CLEAR_PATCH, length > USUAL_PATCH, at_a_gap],
        [2, np.where(length > USUAL_PATCH, -np.inf, -(OPEN_T**2)), -4, 2],
        -2,
    )


def _may_end(changes: Changes, at: Ints, other: Ints, size: Floats, unrest: Floats) -> Bools:
    """A patch ends as suddenly as it began, or unseen; and at the first chance that it has."""
    # The edge of a lone spike cannot end a longer patch.
    steady = np.diff(changes.track.despiked(), prepend=0, append=0) - changes.measured
    returns = changes.unexplained[other] + np.where(
        np.abs(other - at) > USUAL_PATCH, steady[other], 0
    )
    back = -np.sign(changes.shocks.score[at]) * returns
    sudden = back > SMALLEST_JUMP * unrest
    ends = (sudden & (back > np.abs(size) / 2)) | changes.apart[other] | changes.free[other]
    undone = sudden & (back > np.abs(changes.unexplained[at]) / 2) & ~changes.apart[other]
    # Only a short one may lie on both sides of a gap.
    short = np.abs(other - at) <= 2 * USUAL_PATCH
    ends &= short | ~_lies_between(changes.across_a_gap[other] & changes.apart[other])
    return ends & ~_lies_between(undone | changes.free[other])


def _lies_between(flags: Bools) -> Bools:
    """For each column, whether one is flagged between it and the middle one."""
    flags = flags & (np.arange(flags.shape[1]) != LONGEST_PATCH)
    passed = np.cumsum(flags, axis=1)
    passed -= passed[:, [LONGEST_PATCH]]
    passed[:, LONGEST_PATCH:] -= flags[:, LONGEST_PATCH:]
    return passed != 0


def _without_echoes(shocks: list[_Shock], track: Track) -> list[_Shock]:
    """The smoother spreads a shock over the readings around it. Weaker ones there must wait."""
    noise_ratio = track.model.noise_variance / track.model.move_variance
    fading = 1 - 2 / (1 + np.sqrt(1 + 4 * noise_ratio))  # one less the steady Kalman gain
    taken, echo = [], np.zeros(len(track.slots) + 1, bool)
    for shock in sorted(shocks, reverse=True):
        if not echo[shock.first : shock.stop + 1].any():
            reach = 1 + int(np.log(shock.t) / -np.log(fading))
            echo[max(shock.first - reach, 0) : shock.stop + reach + 1] = True
            taken.append(shock)
    return taken


def _is_confirmed(shock: _Shock, ends: Ints, changes: Changes, witnesses: Witnesses) -> bool:
    if abs(shock.size) > ABSURD * changes.track.model.swing:
        return False
    spike = 0 < shock.stop - shock.first <= _SPIKE
    if spike and len(ends) == 2 and changes.across_a_gap[ends].any() and shock.t > FAULT_T:
        return False  # real or not, it passed, and is nothing to anchor a fill on
    seen = ends if changes.apart[ends].all() else ends[~changes.apart[ends]]
    # An event may reach one sensor a little later than another; an instant's cannot.
    reach = (0,) if spike else (-1, 0, 1)
    return bool(witnesses.confirm(changes.track.slots[seen], np.array(shock.t), reach).all())


def _hide(patch: _Shock, changes: Changes, found: Findings) -> None:
    track = changes.track
    found.faults.append(track.fault(patch.first, patch.stop, "spike", patch.size))
    # Where a patch ends in a gap, the far side may be too far to say that it was no step.
    information = changes.shocks.information[[patch.first, patch.stop]].min()
    gaps = patch.first + np.flatnonzero(changes.across_a_gap[patch.first : patch.stop + 1])
    if patch.stop - patch.first <= _SPIKE or abs(patch.size) * np.sqrt(information) > OPEN_T:
        # A gap amid the patch is in doubt all the same: the patch might have been real.
        gaps = gaps[(gaps > patch.first) & (gaps < patch.stop)]
    found.doubts += [track.doubt(gap, patch.size) for gap in gaps.tolist()]
