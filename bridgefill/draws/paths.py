"""Error paths: what an autoregression would get wrong in the gaps, with donors' innovations."""

from __future__ import annotations

from collections.abc import Iterator
from itertools import pairwise

import numpy as np

from bridgefill.draws.donors import Donors
from bridgefill.draws.textures import Texture, reached
from bridgefill.record import Floats, Gaps, Ints, runs

# A longer gap is pieced together from several donors. Longer ones would keep more of the record's
# slow moods, but few of them would be complete, and the draws would repeat each other.
_LONGEST_DONOR = 400
_FEWEST_DISJOINT_DONORS = 8
# Other missing cells have a say in the choice of a donor only where no gap is being drawn.
_BYSTANDER_WEIGHT = 0.01


def interpolation_paths(
    textures: list[Texture], donors: Donors, gaps: Gaps, count: int, random: np.random.Generator
) -> Floats:
    """(count, cells), given all readings. NaN in the channels that have no texture."""
    missing = np.isnan(donors.series.values)
    asked, reach = gaps.mask(missing.shape), max(each.missing.model.order for each in textures)
    bystanders = _BYSTANDER_WEIGHT * missing
    rows = reached(missing[:, [member for each in textures for member in each.members]], reach)
    # A long gap begins a donor of its own, even among many short ones.
    seams = np.r_[*runs(rows), *runs(reached(asked, reach)), gaps.start[gaps.length > reach]]
    source = np.zeros((count, len(missing)), np.int64)
    for start, stop in _pieces(np.unique(seams), donors.pool):
        if rows[start]:
            out = (asked[start:stop] + bystanders[start:stop]).sum(axis=0)
            source[:, start:stop] = donors.choose(start, stop, out, len(missing), count, random)
    paths = np.full((count, len(gaps.owner)), np.nan)
    for texture in textures:
        errors = texture.missing.errors(texture.innovations[slots] for slots in source)
        number = np.zeros(texture.innovations.shape, np.int64)
        number[texture.missing.slot, texture.missing.channel] = np.arange(errors.shape[1])
        own, member = texture.cells_in(gaps)
        paths[:, own] = errors[:, number[gaps.cells[0][own], member]] * texture.scale[member]
    return paths


def forecast_paths(
    textures: list[Texture], donors: Donors, gaps: Gaps, count: int, random: np.random.Generator
) -> Floats:
    """The same for gaps with one start, given only the readings before it."""
    known = int(gaps.start[0])
    out = np.bincount(gaps.channel, gaps.length, donors.series.values.shape[1])
    pieces = _pieces(np.array([known, gaps.stop.max()]), donors.pool)
    source = np.hstack([donors.choose(*piece, out, known, count, random) for piece in pieces])
    paths = np.full((count, len(gaps.owner)), np.nan)
    for texture in textures:
        own, member = texture.cells_in(gaps)
        if own.any():
            errors = texture.missing.model.forecast_errors(texture.innovations[source])
            paths[:, own] = errors[:, gaps.depth[own], member] * texture.scale[member]
    return paths


def _pieces(seams: Ints, pool: int) -> Iterator[tuple[int, int]]:
    """From seam to seam, in even pieces that one donor can serve."""
    longest = min(pool // _FEWEST_DISJOINT_DONORS, _LONGEST_DONOR)
    for start, stop in pairwise(seams.tolist()):
        count = -(-(stop - start) // longest)
        yield from pairwise((start + np.arange(count + 1) * (stop - start) // count).tolist())
