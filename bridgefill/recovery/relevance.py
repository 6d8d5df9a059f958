"""Set aside the neighbours that have nothing to say about the channels to be filled.

A useless neighbour costs time and a little accuracy, and the ledger would name it as a source.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from bridgefill.record import DAY, Floats, Series

# In a shorter record even a good neighbour may not stand out from chance, so all are kept.
_FEWEST_SLOTS = 3000
_LATEST_SLOTS = 20_000
# Changes over these many slots are compared, up to two such steps apart.
_SPANS = (1, 6, 36)
_OFFSETS = range(-2, 3)
# Standard errors. Less keeps more of the useless, and more drops weak but real neighbours.
_BEYOND_CHANCE = 3.75


def _unusual_changes(series: Series, span: int) -> Floats:
    """Changes less those usual at that time of day, which any two outdoor sensors share."""
    changes = series.values[span:] - series.values[:-span]
    half_hour = (series.clock[span:] % DAY // 1800).astype(np.int64)
    for change in changes.T:
        known = ~np.isnan(change)
        if known.any():
            # Clipped, so that one spike cannot drown the rest.
            seen, when = (
                np.clip(change[known], *np.quantile(change[known], [0.005, 0.995])),
                half_hour[known],
            )
            change[known] = seen - (np.bincount(when, seen) / np.bincount(when).clip(1))[when]
    return np.nan_to_num(changes)


def without_useless(series: Series, targets: Sequence[int]) -> Series:
    """With every reading hidden of each neighbour whose changes are unrelated to all targets'."""
    others = [column for column in range(series.values.shape[1]) if column not in targets]
    if not (others and targets) or len(series) < _FEWEST_SLOTS:
        return series
    useful = np.zeros(len(others), bool)
    for span in _SPANS:
        changes = _unusual_changes(series[-_LATEST_SLOTS:], span)
        own, theirs = changes[:, targets], changes[:, others]
        # Bartlett's formula for the variance of a sum of products of unrelated series.
        power = np.abs(np.fft.rfft(changes, axis=0)) ** 2
        chance = np.sqrt(2 * power[:, others].T @ power[:, targets]) / len(changes)
        for offset in _OFFSETS:
            products = np.roll(theirs, offset * span, axis=0).T @ own
            useful |= (np.abs(products) > _BEYOND_CHANCE * chance).any(axis=1)
    values = series.values.copy()
    values[:, np.array(others)[~useful]] = np.nan
    return replace(series, values=values)
