"""Boosted regression trees that are plain arrays, so that a bundle stores them without pickle.

Each tree is oblivious (one question for each level) and extremely randomised (the best of a few
random questions). On noisy residuals that generalises better than a search of all splits.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from bridgefill.compiled import kernel
from bridgefill.record import Array, Floats, Ints
from bridgefill.threads import blocks

_TREES = 400
_DEPTH = 6
_TRIES = 2
_RATE = 0.05
_ROWS_PER_TREE = 8192
_IMAGINED_ZEROS = 60.0


class Forest(NamedTuple):
    features: Ints
    thresholds: Array
    leaves: Array


@kernel
def _boost(
    columns: Array,
    residuals: Floats,
    features: Ints,
    thresholds: Array,
    rows: int,
    rate: float,
    zeros: float,
) -> tuple[Ints, Floats]:
    trees, depth, tries = features.shape
    total = len(residuals)
    chosen, leaves = np.zeros((trees, depth), np.int64), np.zeros((trees, 2**depth))
    leaf = np.empty(total, np.uint8)
    sums, counts = np.empty(2**depth), np.empty(2**depth)
    for tree in range(trees):
        first = tree * rows % (total - rows + 1)
        sample, sample_leaf = residuals[first : first + rows], leaf[first : first + rows]
        leaf[:] = 0
        for level in range(depth):
            best = -1.0
            for attempt in range(tries):
                column = columns[features[tree, level, attempt], first : first + rows]
                threshold = thresholds[tree, level, attempt]
                sums[:] = 0
                counts[:] = zeros
                for i in range(rows):
                    at = np.uint64(2 * sample_leaf[i] + (column[i] > threshold))
                    sums[at] += sample[i]
                    counts[at] += 1
                gain = 0.0
                for k in range(2 << level):
                    gain += sums[k] ** 2 / counts[k]
                if gain > best * (1 + 1e-6):
                    best, chosen[tree, level] = gain, attempt
                    for k in range(2 << level):
                        leaves[tree, k] = rate * sums[k] / counts[k]
            column = columns[features[tree, level, chosen[tree, level]]]
            threshold = thresholds[tree, level, chosen[tree, level]]
            for i in range(total):
                leaf[i] = 2 * leaf[i] + (column[i] > threshold)
        for i in range(total):
            residuals[i] -= leaves[tree, leaf[i]]
    return chosen, leaves


def grow(columns: Array, targets: Floats, random: np.random.Generator) -> Forest:
    """Fit `targets` from (features, rows) of float32. The rows must come shuffled."""
    shape = (_TREES, _DEPTH, _TRIES)
    features = random.integers(len(columns), size=shape)
    # The nudge keeps a threshold off a quantised feature's values, where rounding would decide.
    thresholds = columns[features, random.integers(len(targets), size=shape)]
    thresholds += 1e-3 * columns[:, :2000].std(axis=1)[features] + 1e-6
    rows = min(len(targets), _ROWS_PER_TREE)
    chosen, leaves = _boost(
        columns, targets.copy(), features, thresholds, rows, _RATE, _IMAGINED_ZEROS
    )
    pick = (*np.indices(chosen.shape), chosen)
    return Forest(features[pick].astype(np.int16), thresholds[pick], leaves.astype(np.float16))


def predict(forest: Forest, columns: Array) -> Floats:
    total = np.zeros(columns.shape[1])
    leaves = forest.leaves.astype(float)
    first_leaf = np.arange(0, leaves.size, leaves.shape[1])[:, None]
    for block in blocks(len(total), 1024):
        leaf = np.zeros((len(forest.leaves), block.stop - block.start), np.uint8)
        for features, thresholds in zip(forest.features.T, forest.thresholds.T):
            leaf = 2 * leaf + (columns[features, block] > thresholds[:, None])
        total[block] = leaves.take(leaf + first_leaf).sum(axis=0)
    return total
