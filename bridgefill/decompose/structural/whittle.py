"""Fit the shocks' covariances to the cross-periodogram, by the Whittle likelihood."""

from __future__ import annotations

from itertools import pairwise

import numpy as np
from numpy import fft

from bridgefill.decompose.structural.basis import Basis
from bridgefill.record import Array, Floats, Ints
from bridgefill.statespace.inference import matrix_power

# The periodogram is pooled in bands of this relative width. Wider is quicker, and blurs peaks.
_BAND_WIDTH = 0.08
# Imagined readings, per channel and e-fold of frequency, that say the channels are unrelated. More
# of them lose weak links; fewer learn links that are chance.
_PRIOR_READINGS = 0.7
NOISE_FLOOR = 1e-8


def _band_edges(basis: Basis, slots: int) -> Ints:
    """Bands widen with frequency, but stay narrow around each oscillator."""
    centres = slots / basis.oscillators[:, 0]
    widths = slots / (2 * np.pi * basis.oscillators[:, 1])
    edges = [1]
    while (low := edges[-1]) <= slots // 2:
        near = np.maximum(np.abs(centres - low) / 3, widths).min(initial=np.inf)
        edges.append(min(slots // 2 + 1, low + max(1, int(min(_BAND_WIDTH * low, near)))))
    return np.array(edges)


def _periodogram(changes: Floats, edges: Ints) -> Array:
    slots = len(changes)
    from_end = np.minimum(np.arange(slots), np.arange(slots)[::-1]) + 0.5
    taper = np.sin(np.pi / 2 * np.minimum(from_end / (0.025 * slots), 1)) ** 2
    spectrum = fft.rfft(changes * taper[:, None], axis=0) / np.linalg.norm(taper)
    return np.array([spectrum[a:b].T @ spectrum[a:b].conj() for a, b in pairwise(edges)])


def balance(covariances: Floats, seen: Floats, expected: Floats) -> Floats:
    """The X that solves X expected X = B seen B, where B are the `covariances`.

    `seen` and `expected` are the two halves of the likelihood's gradient in B. The update keeps B
    positive, needs no step size, and rests where the two are equal.
    """
    symmetric = (expected + expected.mT) / 2 * (1 + 1e-7 * np.eye(expected.shape[-1]))
    factor = np.linalg.cholesky(symmetric)
    whitened, back = factor.mT @ covariances, np.linalg.inv(factor)
    return back.mT @ matrix_power(whitened @ seen @ whitened.mT, 0.5) @ back


def fit_shocks(
    basis: Basis, changes: Floats, iterations: int, start: Floats | None = None
) -> Floats:
    """Covariance of each pair of shocks over the channels: (pairs, 2 channels, 2 channels).

    The spectrum S is linear in these, and they minimise the sum over the frequencies of
    log det S + trace(inv(S) I), where I is the periodogram of the `changes`.
    """
    slots, channels = changes.shape
    edges = _band_edges(basis, slots)
    observed = _periodogram(changes, edges)
    counts = np.diff(edges)[:, None, None]
    imagined = _PRIOR_READINGS * channels * np.diff(np.log(edges - 0.5))[:, None, None]
    frequency = (edges[:-1] + edges[1:] - 1) / (2 * slots)
    response = basis.response(frequency)
    gains = (response[..., None] * response[:, :, None].conj()).reshape(len(frequency), -1)
    pairs, eye = len(basis.selection), np.eye(channels)
    floor = NOISE_FLOOR * (2 * np.sin(np.pi * frequency)[:, None, None]) ** 2 * eye
    used = np.repeat(basis.selection.any(axis=2), channels, axis=1)
    diagonal = np.eye(2 * channels)

    def onto_shocks(by_band: Array) -> Floats:
        summed = (gains.conj().T @ by_band.reshape(len(frequency), -1)).real
        blocks = summed.reshape(pairs, 2, 2, channels, channels).swapaxes(2, 3)
        return blocks.reshape(pairs, 2 * channels, 2 * channels)

    shocks = start
    if shocks is None:  # each shock as strong as the spectrum has room for
        power = np.einsum("fii->fi", observed / counts + floor).real
        padded = np.pad(power, ((3, 3), (0, 0)), mode="edge")
        power = np.mean([padded[k : k + len(power)] for k in range(7)], axis=0)
        room = (power[:, None, None] / (np.abs(response[..., None]) ** 2 + 1e-30)).min(axis=0)
        shocks = (0.3 * room.reshape(pairs, -1) * used)[:, :, None] * diagonal
    for _ in range(iterations):
        blocks = shocks.reshape(pairs, 2, channels, 2, channels).swapaxes(2, 3)
        spectrum = (gains @ blocks.reshape(4 * pairs, -1)).reshape(-1, channels, channels) + floor
        precision = np.linalg.inv(spectrum)
        unrelated = eye / np.einsum("fii->fi", precision).real[:, None]
        expected = onto_shocks(precision * (counts + imagined)) + ~used[:, None] * diagonal
        seen = onto_shocks(precision @ (observed + floor + imagined * unrelated) @ precision)
        shocks = balance(shocks, seen, expected) * used[:, None] * used[:, :, None]
    return shocks
