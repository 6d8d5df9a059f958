"""Choose readings to hide."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import cycle

import numpy as np

from bridgefill.record import Array, Bools, Gaps

_MOSTLY_READ = 0.8
_MARGIN = 12


def scatter(known: Bools, channels: Sequence[int], count: int, seed: int) -> Gaps:
    """Single readings, never a channel's first."""
    eligible = known & (np.cumsum(known, axis=0) > 1) & np.isin(np.arange(known.shape[1]), channels)
    slots, columns = np.nonzero(eligible)
    chosen = np.random.default_rng(seed).permutation(len(slots))[:count]
    return Gaps(columns[chosen], slots[chosen], slots[chosen] + 1)


def blocks(
    known: Bools, channels: Sequence[int], together: bool, lengths: Sequence[int], seed: int
) -> Gaps:
    """A gap of each length, as far as there is room: in all the channels, or in one after another.

    Each has readings on both sides, and keeps clear of the others in its channel. Gaps in
    different channels keep clear of one another while they can.
    """
    random, slots = np.random.default_rng(seed), len(known)
    hidden = np.zeros((slots, len(channels)), bool)
    present = [index for index, channel in enumerate(channels) if known[:, channel].any()]
    turns, placed = cycle(random.permutation(present).tolist()), []

    def within(flags: Array, before: int, after: int) -> Array:
        seen = np.r_[0, np.cumsum(flags)]
        at = np.arange(slots)
        return seen[np.minimum(at + after, slots)] - seen[np.maximum(at - before, 0)]

    for length in lengths if present else ():
        own = present if together else [next(turns)]
        read = known[:, np.array(channels)[own]].mean(axis=1)
        margin = min(length, _MARGIN)
        starts = np.arange(1, slots - length)
        edges = (read[starts - 1] > 0.5) & (read[starts + length] > 0.5)
        good = edges & (within(read, 0, length)[starts] >= _MOSTLY_READ * length)
        for rivals in (slice(None), own):
            free = starts[
                good & (within(hidden[:, rivals].sum(axis=1), margin, length + margin)[starts] == 0)
            ]
            if len(free):
                start = int(random.choice(free))
                hidden[start : start + length, own] = True
                placed += [(channels[index], start, start + length) for index in own]
                break
    return Gaps.of(placed)
