"""Rules that put modes, given fastest first, into a high, a middle and a low group."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from bridgefill.record import Floats, Ints
from bridgefill.regroup.entropy import permutation_entropy, sample_entropy

GROUPS = ("high", "middle", "low")
Rule = Callable[[Floats], Ints]
"""From modes to the group of each."""


def cut_at_largest_jumps(entropies: Floats) -> Ints:
    """Group labels, changing at the two largest differences between neighbouring modes."""
    cuts = np.sort(np.argsort(-np.abs(np.diff(entropies)), kind="stable")[:2])
    return np.searchsorted(cuts, np.arange(len(entropies)))


def three_means(entropies: Floats) -> Ints:
    """Group labels by k-means, highest entropy first.

    On a line, clusters are intervals, so trying every pair of cuts finds the exact optimum.
    """
    order = np.argsort(-entropies, kind="stable")
    count = len(order)
    running = np.r_[0, np.cumsum(entropies[order])]
    first, second = np.add(np.triu_indices(count - 1, 1), 1)
    explained = (
        running[first] ** 2 / first
        + (running[second] - running[first]) ** 2 / (second - first)
        + (running[-1] - running[second]) ** 2 / (count - second)
    )
    best = explained.argmax()
    labels = np.empty(count, np.int64)
    labels[order] = np.searchsorted([first[best], second[best]], np.arange(count), side="right")
    return labels


RULES: dict[str, Rule] = {
    "pe": lambda modes: cut_at_largest_jumps(np.array([permutation_entropy(m) for m in modes])),
    "sampen": lambda modes: three_means(np.array([sample_entropy(mode) for mode in modes])),
    "thirds": lambda modes: np.arange(len(modes)) * 3 // len(modes),
}


def regroup(modes: Floats, rule: Rule) -> Floats:
    """Three groups with the same sum as the modes. With under three modes, the last is low."""
    modes = modes[np.r_[modes[:-1].any(axis=1), True]]
    labels = rule(modes) if len(modes) >= 3 else np.array([0, 2])[-len(modes) :]
    return (labels == np.arange(3)[:, None]) @ modes
