"""Which channels are modelled together. Small groups keep the cost in step with the channels."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from bridgefill.record import Floats

_READINGS_PER_MEMBER = 12
_SAMPLED_SLOTS = 20_000


class Group(NamedTuple):
    owned: list[int]
    """The channels that this group fills."""
    members: list[int]
    """Those, and the helpers that they draw on."""


def likeness(values: Floats) -> Floats:
    """Squared correlation of changes, over a short and a longer lag."""
    stride = 1 + len(values) // _SAMPLED_SLOTS
    alike = np.zeros((values.shape[1],) * 2)
    for lag in (min(3, len(values) - 1), min(36, len(values) // 4 + 1)):
        change = values[lag::stride] - values[:-lag:stride]
        known = (~np.isnan(change)).astype(float)
        change = np.nan_to_num(change)
        power = (change**2).T @ known
        shared = known.T @ known
        alike += (change.T @ change) ** 2 / (power * power.T + 1e-300) * shared / (shared + 30)
    return alike.round(6)  # twins tie; rounding error must not choose between them


def form_groups(values: Floats, channels: list[int], most: int) -> list[Group]:
    """Groups of alike channels with up to `most` members, of which a quarter are helpers."""
    room = min(most, max(2, len(values) // _READINGS_PER_MEMBER))
    if len(channels) <= room:
        return [Group(channels, channels)] if channels else []
    alike = likeness(values)
    helpers = max(1, room // 4)
    size = -(-len(channels) // -(-len(channels) // (room - helpers)))
    groups, free = [], list(channels)
    while free:
        owned = [free.pop(0)]
        while free and len(owned) < size:
            owned.append(free.pop(int(alike[np.ix_(free, owned)].max(axis=1).argmax())))
        members = list(owned)
        for _ in range(min(room, len(channels)) - len(owned)):
            # The outsider that most improves on what the owned channels have already.
            inside = alike[np.ix_(members, owned)] * ~np.equal.outer(members, owned)
            outside = [channel for channel in channels if channel not in members]
            offered = alike[np.ix_(outside, owned)]
            gain = np.maximum(offered - inside.max(axis=0), 0.01 * offered).sum(axis=1)
            members.append(outside[int(gain.argmax())])
        groups.append(Group(sorted(owned), sorted(members)))
    return groups
