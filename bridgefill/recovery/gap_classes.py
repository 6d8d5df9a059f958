"""Kinds of gap, and the classes of kind and length for which errors are learnt."""

from __future__ import annotations

import numpy as np

from bridgefill.record import Array, Floats, Gaps, Ints

KINDS = ("outage", "sensor", "live")
OUTAGE, SENSOR, LIVE = range(3)
LENGTH_EDGES = (5, 25, 121)
BANDS = len(LENGTH_EDGES) + 1
CLASSES = len(KINDS) * BANDS
# A few stray readings from other channels do not make an outage a sensor gap.
ALIVE = 0.25


def read_shares(values: Floats, gaps: Gaps) -> Array:
    """(gaps, channels): the share of each gap during which each channel was read."""
    shares = np.zeros((values.shape[1], len(gaps)), np.float32)
    for channel, signal in enumerate(values.T):
        seen = np.r_[0, np.cumsum(~np.isnan(signal))]
        shares[channel] = (seen[gaps.stop] - seen[gaps.start]) / gaps.length
    return shares.T


def kind_of(values: Floats, gaps: Gaps, forward: bool) -> Ints:
    """Kind of each gap, by what a fill can draw on. With a neighbour alive it is a sensor gap."""
    kind = np.full(len(gaps), LIVE)
    if not forward:
        seen = np.r_[0, np.cumsum(np.count_nonzero(~np.isnan(values), axis=1))]
        helped = seen[gaps.stop] - seen[gaps.start] > ALIVE * gaps.length
        kind = np.where(helped, SENSOR, np.where(gaps.stop == len(values), LIVE, OUTAGE))
    return kind


def classify(values: Floats, gaps: Gaps, forward: bool) -> Ints:
    return class_of(kind_of(values, gaps, forward), gaps.length)


def class_of(kind: Ints | int, length: Ints | int) -> Ints:
    return kind * BANDS + band_of(length)


def band_of(length: Ints | int) -> Ints:
    return np.asarray(np.searchsorted(LENGTH_EDGES, length, side="right"))


def length_label(band: int) -> str:
    edges = (1, *LENGTH_EDGES)
    return f"{edges[band]}-{edges[band + 1] - 1}" if band + 1 < BANDS else f"{edges[band]}+"
