"""On/off signals and mode numbers. Nothing tells when they switched, so they are never filled."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Self

import numpy as np

from bridgefill.channels.level import Channel, ChannelGaps, Level
from bridgefill.record import Bools

A_STATE = 'the channel is a state, such as on or off; kind = "level" in the config overrides'

_MOST_STATES = 6
# A state lasts: it changes at no more than this share of the readings at which it is on.
_SWITCHING = 0.25
# A coarse measurement moves a notch at a time; a mode skips some at this share of its changes.
_SKIPPING = 0.2


@dataclass(frozen=True)
class State(Level):
    name = "state"

    @classmethod
    def describes(cls, channel: Channel) -> bool:
        readings = channel.readings
        if len(np.unique(readings[:: 1 + len(readings) // 100])) > _MOST_STATES:
            return False
        states, numbered = np.unique(readings, return_inverse=True)
        if states.tolist() in ([0, 1], [-1, 0], [-1, 1], [1, 2]):
            return True
        if len(states) == 2 and states[0] == 0 and states[1] > 1:  # such as 0 and 24 volts
            return bool(np.mean(readings == 0) > 0.05)  # but not a constant with one dropout
        moves = np.abs(np.diff(numbered))
        moves = moves[moves > 0]
        brief = len(moves) > _SWITCHING * np.sum(readings != 0)
        if brief or not 2 <= len(states) <= _MOST_STATES:
            return False
        whole = not (states % 1).any() and states[0] in (-1, 0, 1)
        return bool(whole and np.mean(moves > 1) > _SKIPPING)

    @classmethod
    def fit(cls, channel: Channel) -> Self:
        return cls()

    def left(self, asked: ChannelGaps) -> dict[str, Bools]:
        return {A_STATE: np.ones(len(asked.gaps), bool)}
