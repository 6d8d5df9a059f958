"""Variational mode decomposition (Dragomiretskiy and Zosso, 2014).

The method mirrors the signal and filters its spectrum with real gains. A mirrored signal's spectrum
is its cosine transform times a fixed phase, so the whole iteration runs on real numbers.
"""

from __future__ import annotations

import numpy as np
from scipy import fft

from bridgefill.compiled import kernel
from bridgefill.record import Floats
from bridgefill.settings import Decomposition
from bridgefill.threads import parallel_map


@kernel
def _iterate(
    spectrum: Floats, count: int, alpha: float, tau: float, tolerance: float, iterations: int
) -> Floats:
    n = len(spectrum)
    frequency = np.arange(n) / (2 * n)
    centre = np.arange(count) * (0.5 / count)
    modes = np.zeros((count, n))
    unexplained = spectrum.copy()  # the spectrum, less the modes and half the multiplier
    multiplier = np.zeros(n)
    for _ in range(iterations):
        change = 0.0
        for k in range(count):
            mode, omega = modes[k], centre[k]
            power = moment = 0.0
            for i in range(n):
                target = unexplained[i] + mode[i]
                updated = target / (1 + alpha * (frequency[i] - omega) ** 2)
                change += (updated - mode[i]) ** 2
                power += updated * updated
                moment += updated * updated * frequency[i]
                mode[i], unexplained[i] = updated, target - updated
            if power > 0:
                centre[k] = moment / power
        if tau:
            for i in range(n):
                ascent = -tau * (unexplained[i] + multiplier[i] / 2)
                multiplier[i] += ascent
                unexplained[i] -= ascent / 2
        if change / (2 * n) <= tolerance:
            break
    return modes[np.argsort(-centre)]


def vmd(signals: Floats, settings: Decomposition) -> Floats:
    """Modes of each row, fastest first: (rows, modes, samples). They leave a remainder."""

    def solve(spectrum: Floats) -> Floats:
        return _iterate(
            spectrum,
            settings.vmd_modes,
            float(settings.vmd_alpha),
            float(settings.vmd_tau),
            float(settings.vmd_tolerance),
            settings.vmd_iterations,
        )

    return fft.idct(np.array(parallel_map(solve, fft.dct(signals))), overwrite_x=True)
