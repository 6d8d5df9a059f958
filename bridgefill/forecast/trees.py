"""Boosted trees that correct the structural model's fills in bundles of formats 1 and 2.

Each tree is oblivious: it asks one question at each level. No trees are grown any more, since they
cost a third of the time for a gain of a few percent at most; those that users have stored still
act.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from bridgefill.forecast import tree_features
from bridgefill.forecast.tree_features import Features, Window
from bridgefill.parts import Arrays, unnest
from bridgefill.record import Array, Floats, Ints
from bridgefill.threads import blocks


@dataclass(frozen=True)
class Forests:
    """A forest for each channel and way of looking: `across` a gap, or `ahead` into one."""

    arrays: Arrays
    features: dict[str, list[str]]
    """For each way, the names of the features in the order by which the trees count them."""
    day: int
    """Slots in the daily cycle, or 0 if the model has none."""
    horizon: int
    """Beyond twice this many slots ahead, the correction fades."""

    def across(self, window: Window, completed: Floats, slots: Ints, columns: Ints) -> Floats:
        """For cells of a window, in whose gaps `completed` holds the model's fill."""
        features = tree_features.across(window, self.day, completed, slots, columns)
        correction = self._predict("across", features, window.members[columns])
        end = np.nonzero(~np.isnan(window.values))[0].max(initial=-1) + 1
        if (live := slots >= end).any():
            starts, slots = np.full(live.sum(), end), slots[live]
            correction[live] = self.ahead(window, completed[slots], starts, slots, columns[live])
        return correction

    def ahead(
        self, window: Window, forecast: Floats, starts: Ints, slots: Ints, columns: Ints
    ) -> Floats:
        """For cells forecast from `starts`. `forecast` has all the window's channels at each."""
        features = tree_features.ahead(window, self.day, forecast, starts, slots, columns)
        fade = np.minimum(1, 2 * self.horizon / (slots - starts + 1))
        return fade * self._predict("ahead", features, window.members[columns])

    def _predict(self, way: str, features: Features, channels: Ints) -> Floats:
        table = np.vstack([features.by_name[name] for name in self.features[way]], dtype=np.float32)
        correction = np.zeros(len(channels))
        for channel in np.unique(channels):
            if forest := unnest(f"{way}{channel}", self.arrays):
                own = np.flatnonzero(channels == channel)
                size = forest["size"][features.reach[own]]
                correction[own] = size * _sum_of_leaves(forest, table.take(own, 1))
        return correction


def _sum_of_leaves(forest: Arrays, table: Array) -> Floats:
    total, leaves = np.zeros(table.shape[1]), forest["leaves"].astype(float)
    first_leaf = np.arange(0, leaves.size, leaves.shape[1])[:, None]
    for block in blocks(len(total), 1024):
        leaf = np.zeros((len(leaves), block.stop - block.start), np.uint8)
        for features, thresholds in zip(forest["features"].T, forest["thresholds"].T):
            leaf = 2 * leaf + (table[features, block] > thresholds[:, None])
        total[block] = leaves.take(leaf + first_leaf).sum(axis=0)
    return total
