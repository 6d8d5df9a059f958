"""Choose readings to hide, for `mask`, for `benchmark` and for the backtest."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import cycle

import numpy as np

from bridgefill.record import Bools, Gaps, Ints

# A good place has this share of the readings that its channels usually have.
_MOSTLY_READ = 0.8
# Readings kept between two gaps in a channel, so that each has edges of its own.
_MARGIN = 12
# Places compared at once. More find an emptier one, and take longer.
_PLACES = 32


class Planter:
    """Hides stretches one after another, at random, and keeps them apart."""

    def __init__(self, known: Bools, random: np.random.Generator) -> None:
        self.random = random
        self.known = np.ascontiguousarray(known.T)
        self.seen = np.pad(np.cumsum(self.known, axis=1, dtype=np.int32), ((0, 0), (1, 0)))
        self.first_reading = self.known.argmax(axis=1)
        self.hidden = np.zeros(self.known.shape, bool)
        """(channels, slots)."""
        self.crowd = np.zeros(len(known), np.int64)
        """How many channels are hidden in each slot."""

    def place(
        self, scored: Ints, together: Ints, length: int, first: int = 1, strict: bool = True
    ) -> int | None:
        """Hide `length` slots of the channels `together`, from `first` on. Returns their start.

        A good place has readings of the `scored` channels on both sides and mostly within. If
        `strict`, all places are searched for one; otherwise the best of a few will do.
        """
        slots, margin = len(self.crowd), min(length, _MARGIN)
        if slots - length <= first:
            return None
        starts = self.random.integers(first, slots - length, _PLACES)
        for tried in range(1 + strict):
            if tried:
                starts = self.random.permutation(np.arange(first, slots - length))
            good, share = self._quality(scored, starts, length)
            usable = good if strict else share > 0
            starts, good = starts[usable], good[usable]
            for at in range(0, len(starts), _PLACES):
                some = slice(at, at + _PLACES)
                near = np.clip(
                    starts[some, None] + np.arange(-margin, length + margin), 0, slots - 1
                )
                crowd = self.crowd[near].max(axis=1)
                for best in np.lexsort((crowd, ~good[some])):
                    if not (crowd[best] and self.hidden[together[:, None], near[best]].any()):
                        start = int(starts[some][best])
                        self.hidden[together, start : start + length] = True
                        self.crowd[start : start + length] += len(together)
                        return start
        return None

    def _quality(self, scored: Ints, starts: Ints, length: int) -> tuple[Bools, Ints]:
        """Whether each place is good, and how many readings it would hide."""
        rows = scored[:, None]
        inside = (self.seen[rows, starts + length] - self.seen[rows, starts]).sum(axis=0)
        usual = np.sum(self.seen[scored, -1] / (len(self.crowd) - self.first_reading[scored]))
        edges = np.minimum(
            *(self.known[rows, at].sum(axis=0) for at in (starts - 1, starts + length))
        )
        return (2 * edges > len(scored)) & (inside >= _MOSTLY_READ * usual * length), inside


def scatter(known: Bools, channels: Sequence[int], count: int, seed: int) -> Gaps:
    """Single readings, never a channel's first."""
    eligible = known & (np.cumsum(known, axis=0) > 1) & np.isin(np.arange(known.shape[1]), channels)
    slots, columns = np.nonzero(eligible)
    chosen = np.random.default_rng(seed).permutation(len(slots))[:count]
    return Gaps(columns[chosen], slots[chosen], slots[chosen] + 1)


def blocks(
    known: Bools, channels: Sequence[int], together: bool, lengths: Sequence[int], seed: int
) -> Gaps:
    """A gap of each length, as far as there is room: in all the channels, or in each in turn."""
    planter = Planter(known, np.random.default_rng(seed))
    present = np.array([channel for channel in channels if known[:, channel].any()], np.int64)
    turns, placed, full = cycle(planter.random.permutation(present)), [], set()
    for length in lengths if len(present) else ():
        own = present if together else np.array([next(turns)])
        if (length, own[0]) in full:
            continue
        if (start := planter.place(own, own, length)) is None:
            full.add((length, own[0]))
        else:
            placed += [(int(channel), start, start + length) for channel in own]
    return Gaps.of(placed)
