"""The papers' protocol: decompose first, hide afterwards.

THIS LEAKS. A mode's value at one time depends on the readings after it, so the histories cut from
such a decomposition already hold the answer. Only `benchmark --protocol published` may use it.

The filter does not leak: as in the first paper (2.2), it sees each history only up to its end.
"""

from __future__ import annotations

from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from bridgefill.record import Floats, Ints, bridge
from bridgefill.regroup.rules import RULES, Rule
from bridgefill.regroup.splitter import Splitter, windows


@dataclass
class _Alike(Splitter):
    """Groups every signal's modes as it grouped the first's.

    The first paper groups its two parts separately, and finds the same boundaries (Table 4). On
    another record they can differ, and a network would then be given another's component.
    """

    first_labels: dict[str, Ints] = field(default_factory=dict)

    def _rule(self, method: str, name: str) -> Rule:
        def labels(modes: Floats) -> Ints:
            first = self.first_labels.setdefault(method, RULES[name](modes))
            # The residue holds the level, so it stays in its group however many modes precede it.
            return np.append(first[np.arange(len(modes) - 1).clip(max=len(first) - 1)], first[-1])

        return labels


@dataclass
class LeakingSplitter(Splitter):
    signal: Floats
    """NaN where there is no reading."""
    cut: int | None
    """Where the training part and the test part are decomposed apart; None for one piece."""

    @cached_property
    def hindsight(self) -> Floats:
        pieces = [slice(None)]
        if self.cut:
            # An outage across the cut is left out of both: a straight line would skew the modes.
            read = np.flatnonzero(~np.isnan(self.signal))
            stop = read[read < self.cut].max(initial=0) + 1
            pieces = [
                slice(stop),
                slice(read[read >= self.cut].min(initial=len(self.signal) - 1), None),
            ]
        alike = _Alike(self.decompose, self.regroup, self.decomposition, self.seed, False)
        components = np.full((self.count, len(self.signal)), np.nan)
        for piece in pieces:
            components[:, piece] = alike.whole(bridge(self.signal[piece]))
        return bridge(components.T).T

    def whole(self, signal: Floats) -> Floats:
        return self._filtered(self.hindsight[:, : len(signal)])

    def beside(self, signal: Floats, origins: Ints, length: int) -> Floats:
        if len(signal) != len(self.signal):  # a forecast's own continuation
            return super().beside(signal, origins, length)
        histories = np.stack([windows(part, origins, length) for part in self.hindsight], axis=1)
        return self._filtered(histories)
