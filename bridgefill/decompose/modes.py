"""One entry to the decompositions that need no fitted model."""

from __future__ import annotations

from itertools import islice

import numpy as np

from bridgefill.decompose.emd import VARIANTS
from bridgefill.decompose.emd_signal import library_modes
from bridgefill.record import Floats
from bridgefill.settings import Decomposition


def decompose(
    signals: Floats, method: str, settings: Decomposition, seed: int = 0, most: int | None = None
) -> Floats:
    """Split each row into modes that sum to it: (rows, modes, samples), fastest first.

    The last is the residue, and rows with fewer modes than others have zeros before it. VMD has no
    residue: its first row is the remainder that its modes leave. `most` caps the EMD modes.
    """
    centre, scale = signals.mean(axis=1, keepdims=True), signals.std(axis=1, keepdims=True)
    flat = np.ptp(signals, axis=1, keepdims=True) == 0
    standard = np.where(flat, 0, (signals - centre) / np.where(flat, 1, scale))
    if method == "vmd":
        from bridgefill.decompose.vmd import vmd

        modes = vmd(standard, settings) * scale[:, None]
        modes[:, -1] += centre
        return np.concatenate([(signals - modes.sum(axis=1))[:, None], modes], axis=1)
    if settings.engine == "emd-signal":
        found = library_modes(standard, method, settings, seed)
    else:
        found = VARIANTS[method](standard, settings, seed)
    # A dyadic filter bank has log2(n) bands; the margin only stops a runaway.
    most = 2 * signals.shape[1].bit_length() if most is None else most
    scaled = [mode * scale for mode in islice(found, most)]
    return np.stack([*scaled, signals - sum(scaled)], axis=1)
