"""Errors are larger where the record is restless: in a storm, in traffic, under a test load."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from bridgefill.record import Bools, Floats, Gaps, Ints

# Slots on each side: of a gap, in its own channel, near and wide; of a cell, in all the channels.
_SPANS = (12, 144, 6)
# The power of each of the three that an error grows with, for each band of length. They are
# rounded from those that maximise the likelihood of the errors on eleven real records.
_POWERS = ((0.42, 0.25, 0.1), (0.33, 0.2, 0.15), (0.18, 0.25, 0.2), (0.12, 0.25, 0.4))
# Imagined changes of the usual size. They steady the mean where few readings are near.
_PRIOR_CHANGES = 4.0


class Unrest(NamedTuple):
    usual: Floats
    """(channels): the mean absolute change from one slot to the next."""
    spans: Ints
    powers: Floats
    prior_changes: Floats

    @classmethod
    def measure(cls, values: Floats) -> Unrest:
        changes = np.abs(np.diff(values, axis=0))
        usual = np.nansum(changes, axis=0) / np.maximum(np.sum(~np.isnan(changes), axis=0), 1)
        return cls(usual, np.array(_SPANS), np.array(_POWERS), np.array([_PRIOR_CHANGES]))

    def factor(self, values: Floats, gaps: Gaps, band: Ints, forward: Bools) -> Floats:
        """For each cell, how many times the usual error to expect."""
        near, wide, around = self.spans
        # The change into a slot is counted at that slot, so a gap's start sees nothing later.
        ends = [np.where(forward, gaps.start, gaps.stop + span) for span in (near, wide)]
        own, everyone = np.ones((2, len(gaps))), np.zeros((2, len(values) + 1))
        for channel in np.flatnonzero(self.usual):
            changes = np.abs(np.diff(values[:, channel], prepend=np.nan)) / self.usual[channel]
            sums = np.pad(
                np.cumsum([np.nan_to_num(changes), changes >= 0], axis=1), ((0, 0), (1, 0))
            )
            everyone += sums
            here = gaps.channel == channel
            for row, span, end in zip(own, (near, wide), ends):
                row[here] = self._mean(sums, gaps.start[here] - span, end[here])
        slots, powers = gaps.cells[0], self.powers[band]
        alive = np.where(
            forward[gaps.owner], 1, self._mean(everyone, slots - around, slots + around + 1)
        )
        return np.prod(own.T ** powers[:, :2], axis=1)[gaps.owner] * alive ** powers[gaps.owner, 2]

    def _mean(self, sums: Floats, start: Ints, stop: Ints) -> Floats:
        total, count = sums.take(stop, axis=1, mode="clip") - sums.take(start, axis=1, mode="clip")
        return (total + self.prior_changes) / (count + self.prior_changes)
