"""Whether fills keep what engineers compute from a record: range, roughness and fatigue damage."""

from __future__ import annotations

import numpy as np
import rainflow

from bridgefill.record import Floats, Ints

# The slope of the S-N curve for welded steel details (EN 1993-1-9).
_SLOPE = 3
RATIOS = ("range_ratio", "roughness_ratio", "damage_ratio")


def _figures(course: Floats) -> tuple[float, float, float]:
    """Highest less lowest, the sum of absolute changes, and Miner's sum of the rainflow cycles."""
    cycles = rainflow.extract_cycles(course.tolist())
    damage = sum(count * size**_SLOPE for size, _, count, _, _ in cycles)
    return np.ptp(course), np.abs(np.diff(course)).sum(), damage


def fatigue_ratios(
    truth: Floats, value: Floats, draws: Floats, gap: Ints
) -> dict[str, float | None]:
    """Each figure, summed over the gaps, as a multiple of the truth's; None where that is zero.

    `gap` numbers each cell's gap. With (draws, cells) `draws`, the median draw's ratios follow.
    """
    ratios = _ratios(truth, value[None], gap)
    if len(draws):
        ratios |= {f"draws_{name}": ratio for name, ratio in _ratios(truth, draws, gap).items()}
    return ratios


def _ratios(truth: Floats, courses: Floats, gap: Ints) -> dict[str, float | None]:
    cells = np.flatnonzero(~np.isnan(truth + courses.sum(axis=0)))
    totals = np.zeros((1 + len(courses), len(RATIOS)))
    for own in np.split(cells, np.flatnonzero(np.diff(gap[cells])) + 1):
        if len(own) > 1:
            totals += [_figures(course) for course in (truth[own], *courses[:, own])]
    true, filled = totals[0], np.median(totals[1:], axis=0)
    return {name: float(f / t) if t else None for name, f, t in zip(RATIOS, filled, true)}
