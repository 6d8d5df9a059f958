"""Bring error paths to the interval of the method that fills, and leave their texture alone.

An interval mostly measures how far a gap's level is in doubt, which is a path's slow part. So
that part is centred and scaled, and the fast part, which carries the fatigue damage, is kept.
"""

from __future__ import annotations

import numpy as np
from scipy.linalg import solveh_banded

from bridgefill.record import Bools, Floats, Gaps, Ints

LEVEL = 0.9
# Paths are left alone if their share inside the interval lies between these. An interval holds on
# average, whereas donors know a calm gap from a busy one; so a single gap has much more leeway.
_SHARES_IN_A_GAP = (0.87, 0.99)
_SHARES_IN_A_POOL = (0.88, 0.93)
# What is slow has fewer cycles than this in its gap. More would let the scaling alter roughness;
# fewer would leave it only one great arc to scale.
_SLOW_CYCLES = 2
# Where the paths are too wide, the fast part shrinks too, by this power of the slow part's factor.
_FAST_POWER = 0.25
_WIDEST_FACTOR = 1000
_BISECTIONS = 10


def slow_part(paths: Floats, gaps: Gaps, open_ended: Bools) -> Floats:
    """Whittaker's smoother in each gap, tied to zero at its edges, except after an open end."""
    stiffness = ((gaps.length / (2 * np.pi * _SLOW_CYCLES)) ** 2)[gaps.owner]
    bands = np.array([np.where(gaps.depth > 0, -stiffness, 0), 1 + 2 * stiffness])
    ends = (gaps.first_cell + gaps.length - 1)[open_ended]
    bands[1, ends] -= stiffness[ends]
    return solveh_banded(bands[-len(gaps.owner) :], paths.T, check_finite=False).T


def to_interval(
    paths: Floats, gaps: Gaps, half_width: Floats, open_ended: Bools, kept: Bools, pool: Ints
) -> Floats:
    """About `LEVEL` of the (draws, cells) paths comes to lie within the half-width: roughly in each
    gap, and closely over the gaps of each `pool`.

    The gaps that are `kept` have no slow part to scale, so theirs are only centred.
    """
    # An unstable model's paths grow without bound, and no one factor would tame them.
    typical = np.median(np.abs(paths), axis=0)
    paths = paths * np.minimum(1, 2 * half_width / (typical + 1e-300))
    slow = slow_part(paths, gaps, open_ended)
    fast = paths - slow
    slow -= slow.mean(axis=0)

    def scaled(log_factor: Floats) -> Floats:
        factor = np.exp(np.where(kept, 0, log_factor))
        return slow * factor[gaps.owner] + fast * (np.minimum(factor, 1) ** _FAST_POWER)[gaps.owner]

    def share_inside(log_factor: Floats, group: Ints) -> Floats:
        """A value on the very edge counts by half, or a short gap would always have one there."""
        reach = np.abs(scaled(log_factor)) / (half_width + 1e-300)
        inside = gaps.total(np.clip(0.5 + 5 * (1 - reach), 0, 1).mean(axis=0))
        return np.bincount(group, inside)[group] / np.bincount(group, gaps.length)[group]

    log_factor = np.zeros(len(gaps))
    for group, shares in ((np.arange(len(gaps)), _SHARES_IN_A_GAP), (pool, _SHARES_IN_A_POOL)):
        share, stride = share_inside(log_factor, group), np.log(_WIDEST_FACTOR)
        aim = np.clip(share, *shares)
        for _ in range(_BISECTIONS):
            stride /= 2
            log_factor += stride * np.sign(share - aim)
            share = share_inside(log_factor, group)
    return scaled(log_factor)
