"""Permutation entropy and sample entropy."""

from __future__ import annotations

import math

import numpy as np

from bridgefill.compiled import kernel
from bridgefill.record import Floats, Ints


@kernel
def _pattern_counts(signal: Floats, order: int, patterns: int) -> Ints:
    counts = np.zeros(patterns, np.int64)
    for start in range(len(signal) - order + 1):
        code = 0
        for i in range(order - 1):
            code *= order - i
            for j in range(i + 1, order):
                code += signal[start + j] < signal[start + i]
        counts[code] += 1
    return counts


def permutation_entropy(signal: Floats, order: int = 4) -> float:
    """-sum(p log p) / log(order!) over the ordinal patterns (Bandt and Pompe, 2002)."""
    patterns = math.factorial(order)
    counts = _pattern_counts(np.ascontiguousarray(signal), order, patterns)
    shares = counts[counts > 0] / max(counts.sum(), 1)
    return abs(float(shares @ np.log(shares))) / math.log(patterns)


@kernel
def _close_pairs(first: Floats, second_rank: Ints, second: Floats, tolerance: float) -> Ints:
    """Pairs of points close in `first`, and in both coordinates. Each coordinate comes sorted.

    A window slides along `first`, while a Fenwick tree counts its points by rank in `second`.
    """
    n = len(first)
    lowest, beyond = np.empty(n, np.int64), np.empty(n, np.int64)
    low = high = 0
    for rank in range(n):
        while second[rank] - second[low] > tolerance:
            low += 1
        while high < n and second[high] - second[rank] <= tolerance:
            high += 1
        lowest[rank], beyond[rank] = low, high
    tree = np.zeros(n + 1, np.int64)
    pairs = np.zeros(2, np.int64)
    tail = 0
    for head in range(n):
        while first[head] - first[tail] > tolerance:
            _add(tree, second_rank[tail], -1)
            tail += 1
        rank = second_rank[head]
        pairs[0] += head - tail
        pairs[1] += _below(tree, beyond[rank]) - _below(tree, lowest[rank])
        _add(tree, rank, 1)
    return pairs


@kernel
def _add(tree: Ints, rank: int, amount: int) -> None:
    node = rank + 1
    while node < len(tree):
        tree[node] += amount
        node += node & -node


@kernel
def _below(tree: Ints, rank: int) -> int:
    total = 0
    while rank:
        total += tree[rank]
        rank &= rank - 1
    return total


def sample_entropy(signal: Floats, tolerance: float = 0.1) -> float:
    """-log(A / B) for m = 1, in n log n time (Richman and Moorman, 2000).

    B counts the pairs of samples within `tolerance` standard deviations of each other, and A those
    of them whose next samples are too. With no such pair, A is taken as 1.
    """
    by_first, by_second = np.argsort(signal[:-1]), np.argsort(signal[1:])
    rank = np.empty_like(by_second)
    rank[by_second] = np.arange(len(rank))
    close, still_close = _close_pairs(
        signal[by_first], rank[by_first], signal[by_second + 1], tolerance * signal.std()
    )
    return math.log(max(close, 1) / max(still_close, 1))
