"""EMD and its noise-assisted variants, on rows of standardised signals.

Each function yields the modes of all rows, fastest first. A row that has run out yields zeros.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from functools import lru_cache
from itertools import chain, islice, repeat

import numpy as np

from bridgefill.decompose.sifting import mean_first_modes
from bridgefill.record import Bools, Floats
from bridgefill.settings import Decomposition
from bridgefill.threads import blocks, parallel_map

# A residue with a smaller range, in standard deviations of the signal, is flat.
_FLAT = 1e-3
_TRIALS_PER_JOB = 10
_SAMPLES_PER_JOB = 200_000
_CACHED_NOISE_SAMPLES = 200_000


def _first_modes(signals: Floats, noises: Floats, amplitudes: Floats, sifts: int) -> Floats:
    # Jobs are cut by size, never by thread count, so that sums round the same way everywhere.
    work_per_row = signals.shape[1] * min(len(noises), _TRIALS_PER_JOB)
    rows = blocks(len(signals), max(1, _SAMPLES_PER_JOB // 4 // work_per_row))
    jobs = [(row, trial) for row in rows for trial in blocks(len(noises), _TRIALS_PER_JOB)]

    def sift(job: tuple[slice, slice]) -> Floats:
        row, trial = job
        return mean_first_modes(signals[row], noises[trial], amplitudes[row], sifts, len(noises))

    total = np.zeros(signals.shape)
    for (row, _), part in zip(jobs, parallel_map(sift, jobs)):
        total[row] += part
    return total


def _has_modes(residues: Floats) -> Bools:
    rising = residues[:, 1:] > residues[:, :-1]
    turns = np.count_nonzero(rising[:, 1:] != rising[:, :-1], axis=1)
    return (turns >= 3) & (np.ptp(residues, axis=1) > _FLAT)


def _peel(signals: Floats, sifts: int) -> Iterator[Floats]:
    residues = signals.copy()
    silence, no_amplitudes = np.zeros((1, signals.shape[1])), np.zeros(len(signals))
    while True:
        residues[np.ptp(residues, axis=1) <= _FLAT] = 0
        modes = _first_modes(residues, silence, no_amplitudes, sifts)
        if not modes.any():
            return
        residues -= modes
        yield modes


def _white_noise(length: int, settings: Decomposition, seed: int) -> Floats:
    return np.random.default_rng(seed).standard_normal((settings.trials, length))


@lru_cache(maxsize=2)
def _stored_noise_modes(length: int, settings: Decomposition, seed: int) -> list[Floats]:
    return list(islice(_peel(_white_noise(length, settings, seed), settings.sifts), 32))


def _noise_modes(length: int, settings: Decomposition, seed: int) -> Iterator[Floats]:
    """The noises' modes, then zeros. Short ones are kept: every window of a record needs them."""
    modes = (
        _stored_noise_modes(length, settings, seed)
        if length * settings.trials <= _CACHED_NOISE_SAMPLES
        else _peel(_white_noise(length, settings, seed), settings.sifts)
    )
    return chain(modes, repeat(np.zeros((1, length))))


def _unit(noises: Floats) -> Floats:
    spread_of = noises.std(axis=1, keepdims=True)
    return noises / np.where(spread_of > 0, spread_of, 1)


def _stages(
    signals: Floats, noises: Iterator[Floats], settings: Decomposition, *, local_means: bool
) -> Iterator[Floats]:
    residues = signals.copy()
    active = _has_modes(residues)
    while active.any():
        noise = next(noises)
        amplitudes = settings.noise * residues[active].std(axis=1)
        modes = np.zeros(signals.shape)
        modes[active] = _first_modes(residues[active], noise, amplitudes, settings.sifts)
        if local_means:
            # residue - mean(local mean of noisy copy) = mean(first mode) - mean(added noise)
            modes[active] -= amplitudes[:, None] * noise.mean(axis=0)
        residues -= modes
        active &= modes.any(axis=1) & _has_modes(residues)
        yield modes


def emd(signals: Floats, settings: Decomposition, seed: int) -> Iterator[Floats]:
    """Huang et al. (1998)."""
    return _peel(signals, settings.sifts)


def noisy_copies(signals: Floats, settings: Decomposition, seed: int) -> Floats:
    """What EEMD decomposes: (rows, trials, samples)."""
    noise = settings.noise * _white_noise(signals.shape[1], settings, seed)
    return signals[:, None] + signals.std(axis=1)[:, None, None] * noise


def eemd(signals: Floats, settings: Decomposition, seed: int) -> Iterator[Floats]:
    """Wu and Huang (2009): the mean of the EMDs of noisy copies."""
    copies = noisy_copies(signals, settings, seed)
    for modes in _peel(copies.reshape(-1, signals.shape[1]), settings.sifts):
        yield modes.reshape(copies.shape).mean(axis=1)


def ceemdan(signals: Floats, settings: Decomposition, seed: int) -> Iterator[Floats]:
    """Torres et al. (2011): stage 1 adds white noise, stage k + 1 the noise's k-th mode."""
    length = signals.shape[1]
    noises = chain([_white_noise(length, settings, seed)], _noise_modes(length, settings, seed))
    return _stages(signals, map(_unit, noises), settings, local_means=False)


def iceemdan(signals: Floats, settings: Decomposition, seed: int) -> Iterator[Floats]:
    """Colominas et al. (2014): stage k adds the noise's k-th mode, and averages local means."""
    noises = _noise_modes(signals.shape[1], settings, seed)
    return _stages(signals, chain([_unit(next(noises))], noises), settings, local_means=True)


VARIANTS: dict[str, Callable[[Floats, Decomposition, int], Iterator[Floats]]] = {
    "emd": emd,
    "eemd": eemd,
    "ceemdan": ceemdan,
    "iceemdan": iceemdan,
}
