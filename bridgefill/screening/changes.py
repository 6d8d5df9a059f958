"""A channel's changes, less what its witnesses explain, with its known jumps set free."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from bridgefill.record import Floats, Ints
from bridgefill.screening.findings import DROPOUT
from bridgefill.screening.level import FREE, Shocks
from bridgefill.screening.model import Track
from bridgefill.screening.witnesses import Witnesses

# In usual changes: less than this is no jump, however far the readings go on to move.
SMALLEST_JUMP = 2.5
# A jump must stand out from this many changes on either side. More would miss a short event.
NEARBY = 10


def restlessness(changes: Floats) -> Floats:
    """How many times larger than usual each row of changes is; at least 1. Up to three in ten may
    be faults. Chance seldom takes that quantile of usual changes above 1.3."""
    rank = int(0.7 * changes.shape[-1])
    return np.maximum(np.partition(np.abs(changes), rank)[..., rank] / 1.3, 1)


class Changes:
    """Arrays have an entry for each change, numbered as in `Shocks`."""

    def __init__(self, track: Track, witnesses: Witnesses, jumps: Sequence[int]) -> None:
        """Before each slot in `jumps`, the level may have moved by any amount."""
        self.track = track
        slots, model = track.slots, track.model
        self.across_a_gap = track.across_a_gap
        self.apart = np.r_[False, np.diff(slots) > (DROPOUT + 1) * model.spacing, False]
        """Between readings that are not adjacent, whether for a gap or for hidden readings."""
        self.free = np.zeros(len(slots) + 1, bool)
        self.free[self.at(jumps)] = self.free[[0, -1]] = True

        self.measured, self._variance_alone = track.changes()
        self.unexplained, self.variance = self.measured.copy(), self._variance_alone.copy()
        # A small change between adjacent readings needs no explaining.
        large = np.flatnonzero(self.apart | (np.abs(self.measured) > SMALLEST_JUMP))
        expected, variance = witnesses.explain(slots[large - 1], slots[large])
        self.unexplained[large] -= expected
        self.variance[large] = np.maximum(variance, model.move_variance)
        self.shocks = self._shocks(self.unexplained, self.variance)

    def _shocks(self, changes: Floats, variance: Floats) -> Shocks:
        changes, variance = np.where(self.free, 0, changes), np.where(self.free, FREE, variance)
        return Shocks(changes, variance, self.track.model.noise_variance)

    def shocks_alone(self) -> Shocks:
        """As if there were no witnesses."""
        return self._shocks(self.measured, self._variance_alone)

    def at(self, slots: Sequence[int] | Ints) -> Ints:
        """The change that leads to the first reading from each slot on."""
        return self.track.slots.searchsorted(slots)

    def jump(self, change: int) -> float:
        """The size of a freed jump: what the readings on both sides leave unexplained."""
        size = self.unexplained[change] + FREE * self.shocks.score[change]
        if not self.apart[change]:  # a smooth channel went on moving as it did on either side
            beside = [change - 1, change + 1]
            trend = np.where(self.free[beside] | self.apart[beside], 0, self.unexplained[beside])
            size -= self.track.model.move_variance * trend.mean()
        return float(size)

    def unrest(self, changes: Ints) -> Floats:
        """The `restlessness` around each change. One wild side excuses a jump between adjacent
        readings, which may be the onset of an event. It only half excuses one across a gap."""
        near: Ints = changes[:, None, None] + np.outer([-1, 1], np.arange(1, NEARBY + 1))
        sides = restlessness(self.unexplained.take(near, mode="clip"))
        return np.where(self.apart[changes], np.sqrt(sides.prod(axis=1)), sides.max(axis=1))
