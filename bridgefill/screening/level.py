"""The local level model, and the statistics of shocks to it.

    reading[t] = level[t] + noise[t],    level[t] = level[t - 1] + move[t]

The changes z between consecutive readings, however far apart, have a tridiagonal covariance C:
Var(move) + 2 Var(noise) on the diagonal, and -Var(noise) beside it. With N = C⁻¹ and r = N z, a
fault that adds `size * d` to the changes has the least-squares estimate and t-statistic

    size = d'r / d'Nd,    t = d'r / sqrt(d'Nd).

These are the r and N of the Kalman smoother, as in de Jong and Penzer, "Diagnosing shocks in
time series" (JASA, 1998). A step has one 1 in d. A patch of displaced readings has a 1 where it
begins and a -1 where it ends. Missing cells are free, since no change refers to them.
"""

from __future__ import annotations

from functools import cached_property

import numpy as np

from bridgefill.record import Floats, Ints

# The variance of a move that may be anything, in units of the usual change.
FREE = 1e12


class Shocks:
    """For m readings there are m + 1 changes: change i leads to reading i, and the first and
    the last, which lead from and to nothing, are free."""

    def __init__(self, changes: Floats, move_variance: Floats, noise_variance: float) -> None:
        from scipy.linalg.lapack import dpttrf, dpttrs

        self.noise_variance = noise_variance
        self._diagonal = move_variance + 2 * noise_variance
        self._beside = np.full(len(changes) - 1, -noise_variance)
        self._pivots, multipliers, _ = dpttrf(self._diagonal, self._beside)
        self.score: Floats = dpttrs(self._pivots, multipliers, changes)[0]
        """r."""

    @cached_property
    def information(self) -> Floats:
        """The diagonal of N, from the pivots of eliminating C forwards and backwards."""
        from scipy.linalg.lapack import dpttrf

        backwards = dpttrf(self._diagonal[::-1], self._beside)[0][::-1]
        return 1 / (self._pivots + backwards - self._diagonal)

    @cached_property
    def step_t(self) -> Floats:
        return self.score / np.sqrt(self.information)

    @property
    def noise(self) -> Floats:
        """Each reading less its smoothed level."""
        return -self.noise_variance * np.diff(self.score)

    @cached_property
    def _log_decay(self) -> Floats:
        """N[i, j] = N[j, j] exp(decay[j] - decay[i]) for i < j."""
        return np.r_[0, np.cumsum(np.log(self.noise_variance / self._pivots))]

    def patch(self, first: Ints, stop: Ints) -> tuple[Floats, Floats]:
        """Size and t of a common displacement of the readings from `first` up to `stop`."""
        shared = self.information[stop] * np.exp(self._log_decay[stop] - self._log_decay[first])
        information = self.information[first] + self.information[stop] - 2 * shared
        information = np.maximum(information, 1 / FREE)
        score = self.score[first] - self.score[stop]
        return score / information, score / np.sqrt(information)
