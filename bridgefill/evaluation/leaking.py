"""The papers' protocol: decompose first, hide afterwards.

THIS LEAKS. A mode's value at one time depends on the readings after it, so the histories cut from
such a decomposition already hold the answer. Only `benchmark --protocol published` may use it.

The filter does not leak: as in the first paper (2.2), it sees each history only up to its end.
"""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from bridgefill.record import Floats, Ints
from bridgefill.regroup.splitter import Splitter, windows


@dataclass
class LeakingSplitter(Splitter):
    signal: Floats
    cut: int | None
    """Where the training part and the test part are decomposed apart; None for one piece."""

    @cached_property
    def hindsight(self) -> Floats:
        pieces = np.split(self.signal, [self.cut] if self.cut else [])
        return np.hstack([self._padded(piece[None])[0] for piece in pieces])

    def whole(self, signal: Floats) -> Floats:
        return self._filtered(self.hindsight[:, : len(signal)])

    def beside(self, signal: Floats, origins: Ints, length: int) -> Floats:
        if len(signal) != len(self.signal):  # a forecast's own continuation
            return super().beside(signal, origins, length)
        histories = np.stack([windows(part, origins, length) for part in self.hindsight], axis=1)
        return self._filtered(histories)
