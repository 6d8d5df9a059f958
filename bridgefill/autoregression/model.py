"""A fitted autoregression, and the distribution of the missing cells under it."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property, partial
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from scipy.linalg import blas, lapack

from bridgefill.record import Array, Bools, Floats, Ints, bridge
from bridgefill.threads import blocks

# Smaller blocks cost more in calls than they save in arithmetic.
_SMALLEST_BLOCK = 48
# Keeps the precision of a long gap, where the model is nearly unstable, from being singular.
_JITTER = 1e-10


def lagged(values: Floats, order: int) -> Floats:
    """A view whose row r is x[r], ..., x[r + order] side by side: the lags, then their target."""
    flat = np.ascontiguousarray(values).ravel()
    return sliding_window_view(flat, (order + 1) * values.shape[1])[:: values.shape[1]]


class Interpolated(NamedTuple):
    """Shaped like the record. A cell that was read keeps its value, and has no variance."""

    mean: Floats
    variance: Floats


class _Block(NamedTuple):
    """One block row of the Cholesky factor of the missing cells' precision."""

    cells: slice
    diagonal: Floats
    coupling: Floats | None
    """The block to its right; None where the next cells are out of reach."""


@dataclass(frozen=True)
class Autoregression:
    """Works on channels of zero mean and about unit variance."""

    whitener: Floats
    """W: (order + 1, innovations, channels), by lag."""

    @property
    def order(self) -> int:
        return len(self.whitener) - 1

    def innovations(self, values: Floats) -> Floats:
        """The whitened innovations of a complete record, which is held level before its start."""
        padded = np.pad(values, ((self.order, 0), (0, 0)), mode="edge")
        return _convolve(padded, self.whitener[::-1].mT)

    def score(self, innovations: Floats, slots: Ints | None = None) -> Floats:
        """W' e: for each cell of the slots, the slope of half the innovations' sum of squares."""
        return _convolve(np.pad(innovations, ((0, self.order), (0, 0))), self.whitener, slots)

    @cached_property
    def _partial_precision(self) -> Floats:
        """[m, d, i, j] links channel i at one slot with channel j, d slots later, where the record
        ends m slots after that.

        One more value of d holds zeros, for cells that are out of each other's reach.
        """
        size, _, channels = self.whitener.shape
        terms = np.zeros((size, size + 1, channels, channels))
        for lag, weights in enumerate(self.whitener):
            terms[lag, : size - lag] = self.whitener[lag:].mT @ weights
        return np.cumsum(terms, axis=0)

    def interpolate(
        self, values: Floats, variances: bool = True, random: np.random.Generator | None = None
    ) -> Interpolated:
        """Every missing cell, given all readings. The first slot's are taken from the nearest.

        With `random`, a draw from their distribution takes the place of their mean.
        """
        mean, variance = bridge(values), np.zeros(values.shape)
        slot, channel = np.nonzero(np.isnan(values[1:]))
        slot += 1
        rows, row = np.unique(slot, return_inverse=True)
        slope = self.score(self.innovations(mean), rows)[row, channel]
        for chain in self._factorise(slot, channel, len(values)):
            cells = slice(chain[0].cells.start, chain[-1].cells.stop)
            mean[slot[cells], channel[cells]] -= _solve(chain, slope[:, None], random)[:, 0]
            if variances:
                variance[slot[cells], channel[cells]] = _inverse_diagonal(chain)
        return Interpolated(mean, variance)

    def factorise(self, missing: Bools, keep: bool = True) -> MissingCells:
        """For many interpolations of the same cells. To `keep` the factor saves time for memory."""
        slot, channel = np.nonzero(missing)
        chains = partial(self._factorise, slot, channel, len(missing))
        return MissingCells(self, slot, channel, list(chains()).copy if keep else chains)

    def forecast_errors(self, innovations: Floats) -> Floats:
        """The truth less its forecast, given the (records, slots, channels) innovations since."""
        records, slots, channels = innovations.shape
        unwhiten = np.linalg.inv(self.whitener[0]).T
        feedback = self.whitener[:0:-1].mT.reshape(-1, channels) @ unwhiten
        errors = np.pad(innovations @ unwhiten, ((0, 0), (self.order, 0), (0, 0)))
        for slot in range(slots):
            lags = errors[:, slot : slot + self.order].reshape(records, -1)
            errors[:, slot + self.order] -= lags @ feedback
        return errors[:, self.order :]

    def _links(self, slot: Ints, channel: Ints, slots: int, rows: slice, columns: slice) -> Floats:
        """A block of the precision of the listed cells. Only its upper triangle is right."""
        size, _, channels = self.whitener.shape
        square = channels**2
        earlier = slot[rows] * square - channel[rows] * channels
        at = (slot[columns] * square + channel[columns]) - earlier[:, None]
        # Clipping takes the pairs that are out of reach to the table's last number, a zero.
        if slots - slot[columns.stop - 1] >= size:
            return self._partial_precision[-1].take(at, mode="clip")
        ending = np.minimum(slots - 1 - slot[columns], size - 1) * (size + 1) * square
        return self._partial_precision.take(np.clip(at, 0, size * square) + ending)

    def _factorise(self, slot: Ints, channel: Ints, slots: int) -> Iterator[list[_Block]]:
        """Independent chains of blocks, in which each block reaches only the next."""
        reach = slot.searchsorted(slot + self.order, side="right")
        edges = [0]
        while (first := edges[-1]) < len(slot):
            needed = reach[first - 1] if first else 0
            edges.append(min(len(slot), max(needed, first + _SMALLEST_BLOCK)))
        parts = [slice(*edge) for edge in pairwise(edges)]
        chain: list[_Block] = []
        for own, later in zip(parts, [*parts[1:], None]):
            block = self._links(slot, channel, slots, own, own)
            jitter = _JITTER * block.diagonal()
            if chain:
                block = blas.dsyrk(-1.0, chain[-1].coupling, 1.0, block, trans=1)
            factor = _cholesky(block, jitter)
            if later and reach[own.stop - 1] > own.stop:
                links = self._links(slot, channel, slots, own, later)
                chain.append(_Block(own, factor, blas.dtrsm(1.0, factor, links, trans_a=1)))
            else:
                yield [*chain, _Block(own, factor, None)]
                chain = []


class MissingCells(NamedTuple):
    """In the order of their slots, with the Cholesky factor of their precision."""

    model: Autoregression
    slot: Ints
    channel: Ints
    chains: Callable[[], Iterable[list[_Block]]]

    def errors(self, innovations: Iterable[Floats]) -> Floats:
        """(records, cells): the truth less its interpolation, in records with these innovations.

        It depends on nothing else (Durbin and Koopman, 2002).
        """
        rows, row = np.unique(self.slot, return_inverse=True)
        slopes = np.array([self.model.score(each, rows)[row, self.channel] for each in innovations])
        solved = [_solve(chain, slopes.T, None).T for chain in self.chains()]
        return np.hstack(solved) if solved else slopes

    def complete(self, values: Floats, random: np.random.Generator) -> tuple[Floats, Floats]:
        """A record that lacks just these cells: with their mean in them, and with a normal draw."""
        mean = bridge(values)
        off, noise = self.errors([self.model.innovations(mean), random.standard_normal(mean.shape)])
        mean[self.slot, self.channel] -= off
        drawn = mean.copy()
        drawn[self.slot, self.channel] += noise
        return mean, drawn


def _convolve(padded: Floats, taps: Floats, slots: Ints | None = None) -> Floats:
    """The sum over j of padded[t + j] @ taps[j], for each t among the slots or for all."""
    rows, matrix = lagged(padded, len(taps) - 1), taps.reshape(-1, taps.shape[2])
    slots = np.arange(len(rows)) if slots is None else slots
    sums = np.empty((len(slots), taps.shape[2]))
    for block in blocks(len(slots), 256):
        sums[block] = rows[slots[block]] @ matrix
    return sums


def _cholesky(block: Floats, jitter: Floats) -> Floats:
    """The upper factor, with the least multiple of `jitter` on the diagonal that allows one."""
    for times in 100.0 ** np.arange(7):
        block.flat[:: len(block) + 1] += times * jitter
        factor, failed = lapack.dpotrf(block)
        if not failed:
            return factor
    raise np.linalg.LinAlgError("the autoregression is singular")


def _solve(chain: list[_Block], right: Floats, random: np.random.Generator | None) -> Floats:
    """Forward, then backward substitution, for each column of `right`. White noise added between
    the two makes a draw."""
    halfway, carried = [], 0.0
    for cells, diagonal, coupling in chain:
        halfway.append(blas.dtrsm(1.0, diagonal, right[cells] - carried, trans_a=1))
        carried = 0.0 if coupling is None else coupling.T @ halfway[-1]
    if random:
        halfway = [own + random.standard_normal(own.shape) for own in halfway]
    solved: list[Array] = []
    for (_, diagonal, coupling), own in zip(chain[::-1], halfway[::-1]):
        rest = own if coupling is None else own - coupling @ solved[-1]
        solved.append(blas.dtrsm(1.0, diagonal, rest))
    return np.concatenate(solved[::-1])


def _inverse_diagonal(chain: list[_Block]) -> Floats:
    """Takahashi's recursion: each block of the covariance follows from the one after it."""
    variances, later = [], np.zeros((0, 0))
    for _, diagonal, coupling in chain[::-1]:
        inverse = lapack.dtrtri(diagonal)[0]
        covariance = inverse @ inverse.T
        if coupling is not None:
            gain = blas.dtrmm(1.0, inverse, coupling)
            covariance += gain @ later @ gain.T
        later = covariance
        variances.append(covariance.diagonal())
    return np.concatenate(variances[::-1])
