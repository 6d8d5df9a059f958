"""Spikes, patches and steps: the shocks that best explain a channel's implausible changes.

The search is greedy, as in Chen and Liu's outlier detection (JASA, 1993). Each round takes the
shocks with the largest t, hides the patches, frees the steps, and looks again.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from bridgefill.record import Bools, Floats, Ints
from bridgefill.screening.findings import Doubt, Fault, Findings, Shift
from bridgefill.screening.level import FREE, Shocks
from bridgefill.screening.model import ABSURD, Track
from bridgefill.screening.witnesses import Witnesses
from bridgefill.screening.robust import quantile

# The t that makes a fault. Real changes have heavy tails, so it is far above the usual 3.
FAULT_T = 8.0
# Sensors misbehave as they die and return, and a few readings hidden there cost a fill little.
_BESIDE_A_GAP_T = 5.0
# A move across a gap widens its interval: not at all at the first t, and fully at the second.
_DOUBTFUL_T = (3.0, 5.0)
# In daily swings. Smaller jumps are weather, and a gap is only given up for a larger one.
SMALLEST_STEP, _SMALLEST_STEP_IN_A_GAP = 0.25, 1.0
# In usual changes: less than this is no jump, however far the readings go on to move.
_SMALLEST_JUMP = 2.5
LONGEST_PATCH = 48
# Readings that are displaced for longer than this are more likely a step than a patch.
USUAL_PATCH = 12
_ROUNDS = 12
NEARBY = 10


class _Shock(NamedTuple):
    first: int
    """The change at which it begins."""
    stop: int
    """The change at which a patch ends; for a step, the same as `first`."""
    size: float
    t: float


def restlessness(changes: Floats) -> Floats:
    """How many times the usual size each row of changes is, where that is above 1."""
    rank = int(0.7 * changes.shape[-1])
    return np.maximum(np.partition(np.abs(changes), rank)[..., rank] / 1.3, 1)


class Search:
    """One channel's search. `across_gaps` also weighs the moves across its gaps, for which the
    witnesses' levels must be free of their own faults."""

    def __init__(
        self, channel: int, track: Track, witnesses: Witnesses, gap_before: Bools, rezeros: Ints, day: int
    ) -> None:
        self.channel, self.track, self.witnesses = channel, track, witnesses
        self._gaps_up_to = np.cumsum(gap_before)
        self._rezeros, self._day = rezeros, day
        self._jumps = rezeros.tolist()
        """Slots before which the level may have moved by any amount."""
        self._steps: list[int] = []
        self._events: list[int] = []
        self.found = Findings()

    def run(self, spikes: bool, steps: bool) -> Findings:
        for round_ in range(_ROUNDS + 1):
            if len(self.track.slots) < 2:
                return self.found
            self._smooth()
            if round_ == _ROUNDS or not self._take(self._strongest(), spikes, steps):
                break
        self._measure_steps()
        if steps:
            self._doubt_gaps()
        return self.found

    def _change_at(self, slots: list[int] | Ints) -> Ints:
        return self.track.slots.searchsorted(slots)

    def _smooth(self) -> None:
        slots, model = self.track.slots, self.track.model
        self.changes, variance = self.track.changes()
        gaps = np.diff(self._gaps_up_to[slots], prepend=0, append=self._gaps_up_to[-1])
        self.across_a_gap = gaps > 0
        self.across_a_gap[0] = False
        self.apart = np.r_[False, np.diff(slots) > 3 * model.spacing, False]
        self.alone = self.changes.copy(), variance.copy()
        far = np.flatnonzero(self.apart | (np.abs(self.changes) > _SMALLEST_JUMP))
        if len(far):
            expected, variance[far] = self.witnesses.explain(slots[far - 1], slots[far])
            variance[far] = np.maximum(variance[far], model.move_variance)
            self.changes[far] -= expected
        self.variance = variance
        self.free = np.zeros(len(variance), bool)
        self.free[self._change_at(self._jumps)] = self.free[[0, -1]] = True
        self.shocks = Shocks(
            np.where(self.free, 0, self.changes),
            np.where(self.free, FREE, variance),
            model.noise_variance,
        )

    def _unrest(self, changes: Ints) -> Floats:
        """A jump must stand out from the changes around it, which in a storm are larger."""
        near = changes[:, None, None] + np.arange(1, NEARBY + 1) * [[-1], [1]]
        inside = (near > 0) & (near < len(self.changes))
        sides = restlessness(np.where(inside, self.changes[np.where(inside, near, 0)], 0))
        return np.where(self.apart[changes], np.sqrt(sides.prod(axis=1)), sides.max(axis=1))

    def _strongest(self) -> list[_Shock]:
        """For each implausible change, the step or patch that explains it best; the best first."""
        shocks, last = self.shocks, len(self.changes) - 1
        size_of_t = np.abs(shocks.step_t)
        peak = size_of_t >= np.maximum(np.roll(size_of_t, 1), np.roll(size_of_t, -1))
        at = np.flatnonzero(peak & (size_of_t > _BESIDE_A_GAP_T / 2**0.5))
        unrest = self._unrest(at)
        calm = size_of_t[at] / unrest > _BESIDE_A_GAP_T / 2**0.5
        calm &= self.apart[at] | (np.abs(self.changes[at]) > _SMALLEST_JUMP * unrest)
        at, unrest = at[calm], unrest[calm]
        other = np.clip(at[:, None] + np.arange(-LONGEST_PATCH, LONGEST_PATCH + 1), 0, last)
        first, stop = np.minimum(at[:, None], other), np.maximum(at[:, None], other)
        size, t = shocks.patch(first, stop)
        is_step = first == stop
        size = np.where(is_step, (shocks.score[at] / shocks.information[at])[:, None], size)
        t = np.abs(np.where(is_step, shocks.step_t[at, None], t)) / unrest[:, None]
        # Twice the log of the prior odds against a step, which settle what the readings cannot.
        at_a_gap = self.across_a_gap[first] | self.across_a_gap[stop]
        odds = np.where(stop - first > USUAL_PATCH, -4, np.where(at_a_gap, 2, -2)) * ~is_step
        odds = np.where((stop - first <= 2) & ~is_step, 2, odds)
        # A patch must end as suddenly as it began, unless it ends unseen.
        ending = self.changes[other] * np.sign(-shocks.step_t[at, None]) / unrest[:, None]
        ended = (ending > np.maximum(_SMALLEST_JUMP, np.abs(size) / 2 / unrest[:, None])) | (
            self.apart | self.free
        )[other]
        # Nor does it last beyond a jump back, or beyond a jump that is already explained.
        back = (ending > np.maximum(_SMALLEST_JUMP, np.abs(self.changes[at, None]) / 2 / unrest[:, None])) & ~self.apart[other]
        passed = np.cumsum((back | self.free[other]) & ~is_step, axis=1)
        middle = passed[:, [LONGEST_PATCH]]
        between = np.where(other > at[:, None], np.roll(passed, 1, axis=1) - middle, middle - passed)
        ended &= (between == 0) & (2 * (stop - first) <= last)
        ended &= (stop - first <= USUAL_PATCH) | (np.abs(size) > 2 * SMALLEST_STEP * self.track.model.swing)
        odds = np.where(is_step | ended, odds, -np.inf)
        best = np.arange(len(at)), (t**2 + odds).argmax(axis=1)
        short = ~is_step & (stop - first <= USUAL_PATCH)
        gaps_up_to = np.cumsum(self.across_a_gap)
        near = (
            gaps_up_to[np.minimum(at + LONGEST_PATCH, last)]
            > gaps_up_to[np.maximum(at - LONGEST_PATCH, 0)]
        )
        near = (near & ~self.apart[at])[:, None] & is_step
        bar = np.where(at_a_gap & short | near, _BESIDE_A_GAP_T, FAULT_T)[best]
        chosen = np.flatnonzero(t[best] > bar)
        chosen = chosen[np.argsort(-(t[best] * unrest)[chosen].round(6), kind="stable")]
        columns = (first[best], stop[best], size[best], t[best] * unrest)
        return [_Shock(*row) for row in zip(*(column[chosen].tolist() for column in columns))]

    def _take(self, shocks: list[_Shock], spikes: bool, steps: bool) -> bool:
        """Act on the shocks that are not echoes of a stronger one."""
        slots, model = self.track.slots, self.track.model
        kept, echo = np.ones(len(slots), bool), np.zeros(len(slots) + 1)
        # The smoother spreads a shock over the readings around it, fading by this for each.
        fading = 1 - 2 / (1 + np.sqrt(1 + 4 * model.noise_variance / model.move_variance))
        taken = False
        for first, stop, size, t in shocks:
            if echo[first : stop + 1].max() > 1:
                continue
            taken = True
            reach = 1 + int(np.log(t) / -np.log(fading))
            echo[max(first - reach, 0) : stop + reach + 1] = 2
            ends = [change for change in {first, stop} if not self.free[change]]
            swings = abs(size) / model.swing
            if (first < stop and not spikes) or (swings < ABSURD and self._confirmed(first, stop, t)):
                self._jumps += slots[ends].tolist()
                self._events += slots[ends].tolist()
            elif first < stop:
                kept[first:stop] = False
                self._hide(first, stop, size)
            else:
                self._jumps.append(int(slots[first]))
                smallest = _SMALLEST_STEP_IN_A_GAP if self.across_a_gap[first] else SMALLEST_STEP
                if self.apart[first]:
                    smallest = max(smallest, self._furthest_move(first) / model.swing)
                (self._steps if steps and swings > smallest and not self._routine(first) else self._events).append(slots[first])
        self.track = self.track.only(kept)
        return taken

    def _furthest_move(self, change: int) -> float:
        """How far the channel moves, at the very most, in as long a time as a change spans."""
        slots, model = self.track.slots, self.track.model
        lag = min(int((slots[change] - slots[change - 1]) / model.spacing), len(slots) // 8) or 1
        moved = np.cumsum(np.where(self.free | self.apart, 0, self.alone[0]))
        return quantile(np.abs(moved[lag:] - moved[:-lag]), 0.995)

    def _routine(self, change: int) -> bool:
        """Whether the channel jumps so every day, as when a shadow falls on it."""
        slot, jump = self.track.slots[change], self.alone[0][change]
        others = self.alone[0][self._change_at([slot - self._day, slot + self._day])]
        return self._day > 1 and not self.apart[change] and bool(np.any(abs(others / jump - 1) < 0.5))

    def _confirmed(self, first: int, stop: int, t: float) -> bool:
        ends = [c for c in {first, stop} if not self.free[c]]
        ends = [c for c in ends if not self.apart[c]] or ends
        return bool(self.witnesses.confirm(self.track.slots[ends], np.array(t)).all())

    def _hide(self, first: int, stop: int, size: float) -> None:
        slots, scale = self.track.slots, self.track.model.scale
        start, end = int(slots[first]), int(slots[stop - 1]) + 1
        self.found.faults.append(Fault(self.channel, start, end, "spike", size * scale))
        # Had the level stepped, the move at the far end would be short by this many deviations.
        for end_change in (first, stop) if stop - first > 2 else ():
            against = abs(size) * np.sqrt(self.shocks.information[end_change])
            if self.across_a_gap[end_change] and against < _DOUBTFUL_T[0]:
                self._doubt(end_change, size)

    def _doubt(self, change: int, size: float) -> None:
        slots = np.r_[-1, self.track.slots, len(self._gaps_up_to)][change : change + 2].tolist()
        scale = self.track.model.scale
        self.found.doubts.append(Doubt(self.channel, slots[0] + 1, slots[1], size * scale))

    def _jump_sizes(self) -> Floats:
        """At each freed change, the jump: what the readings on both sides leave unexplained."""
        return self.changes + FREE * self.shocks.score

    def _measure_steps(self) -> None:
        slots, model = self.track.slots, self.track.model
        sizes, last = self._jump_sizes(), len(slots)
        declared = dict(zip(self._change_at(self._rezeros).tolist(), self._rezeros.tolist()))
        for change in sorted({*self._change_at(self._steps).tolist(), *declared} - {0, last}):
            size = sizes[change]
            if not self.apart[change]:  # a smooth channel went on moving as it did either side
                around = np.where(self.free | self.apart, 0, self.changes)[[change - 1, change + 1]]
                size -= model.move_variance * around.mean()
            start, slot = int(slots[change - 1]) + 1, int(slots[change])
            self.found.shifts.append(
                Shift(self.channel, declared.get(change, slot), size * model.scale)
            )
            if change in declared:
                self._doubt(change, np.sqrt(self.variance[change] + model.noise_variance))
                continue
            self.found.faults.append(
                Fault(self.channel, start, slot + 1, "step", size * model.scale)
            )
            self._doubt(change, size)
            for gap in np.flatnonzero(self.across_a_gap[max(change - USUAL_PATCH, 0) : change + USUAL_PATCH + 1]) + max(change - USUAL_PATCH, 0):
                if abs(size) * np.sqrt(self.shocks.information[gap]) < _DOUBTFUL_T[0] or abs(gap - change) * size**2 < FAULT_T**2:
                    self._doubt(gap, size / 2)

    def _doubt_gaps(self) -> None:
        """A move across a gap that is unlikely, but no proven fault, may still have been sudden."""
        slots = self.track.slots
        gaps = np.flatnonzero(self.across_a_gap & ~self.free)
        t, sizes = self.shocks.step_t[gaps], (self.shocks.score / self.shocks.information)[gaps]
        # Witnesses that were down too may show that the level moved, but not when.
        unseen = ~self.witnesses.reading((slots[gaps - 1] + slots[gaps]) // 2)
        if unseen.any():
            changes, variance = self.alone
            changes, variance = np.where(self.free, 0, changes), np.where(self.free, FREE, variance)
            alone = Shocks(changes, variance, self.track.model.noise_variance)
            unseen &= np.abs(alone.step_t[gaps]) > np.abs(t)
            t = np.where(unseen, alone.step_t[gaps], t)
            sizes = np.where(unseen, (alone.score / alone.information)[gaps], sizes)
        odd = np.abs(t) > _DOUBTFUL_T[0]
        gaps, sizes = gaps[odd], sizes[odd]
        t = np.abs(t[odd]) / self._unrest(gaps)
        events = np.setdiff1d(self._change_at(self._events), [0, len(self.track.slots)])
        events = events[self.across_a_gap[events]]
        weights = np.r_[np.interp(t, _DOUBTFUL_T, (0, 1)), np.ones(len(events))]
        sizes = np.r_[sizes, self._jump_sizes()[events]]
        for change, size in zip(np.r_[gaps, events].tolist(), (weights * sizes).tolist()):
            if size:
                # A straight line misses a step at an unknown time by this share of it, in RMS.
                self._doubt(change, size / 6**0.5)
