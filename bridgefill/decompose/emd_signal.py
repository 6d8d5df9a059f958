"""EMD, EEMD and CEEMDAN as the EMD-signal library computes them."""

from __future__ import annotations

from collections.abc import Iterator
from itertools import zip_longest

import numpy as np

from bridgefill.errors import InputError
from bridgefill.record import Floats
from bridgefill.settings import Decomposition


def _modes(signal: Floats, variant: str, settings: Decomposition, seed: int) -> Floats:
    """The modes, and last the residue."""
    import PyEMD

    if not np.ptp(signal):
        return signal[None]
    plain = PyEMD.EMD(FIXE=settings.sifts)
    if variant == "emd":
        plain.emd(signal)
        return np.vstack(plain.get_imfs_and_residue())
    # Its parallel mode would not honour the seed. Noise strengths are the library's defaults.
    build = PyEMD.EEMD if variant == "eemd" else PyEMD.CEEMDAN
    ensemble = build(trials=settings.trials, ext_EMD=plain, parallel=False)
    ensemble.noise_seed(seed)
    return ensemble(signal)


def library_modes(
    signals: Floats, variant: str, settings: Decomposition, seed: int, residue: bool = False
) -> Iterator[Floats]:
    if variant == "iceemdan":
        raise InputError("EMD-signal has emd, eemd and ceemdan, but no iceemdan; drop --engine")
    by_signal = [
        _modes(signal, variant, settings, seed)[: None if residue else -1] for signal in signals
    ]
    return map(np.array, zip_longest(*by_signal, fillvalue=np.zeros(signals.shape[1])))
