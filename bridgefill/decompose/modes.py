"""One entry to the decompositions that need no fitted model."""

from __future__ import annotations

from collections.abc import Iterator
from itertools import islice

import numpy as np

from bridgefill.decompose.emd import VARIANTS, eemd, noisy_copies
from bridgefill.decompose.emd_signal import library_modes
from bridgefill.record import Floats
from bridgefill.settings import Decomposition


def decompose(
    signals: Floats, method: str, settings: Decomposition, seed: int = 0, most: int | None = None
) -> Floats:
    """Split each row into modes that sum to it: (rows, modes, samples), fastest first.

    The last is the residue, and rows with fewer modes than others have zeros before it. VMD has no
    residue: its first row is the remainder that its modes leave. `most` caps the EMD modes.
    Without `exact_sum`, EEMD keeps its own residue, and with it an error in the sum.
    """
    centre, scale = signals.mean(axis=1, keepdims=True), signals.std(axis=1, keepdims=True)
    flat = np.ptp(signals, axis=1, keepdims=True) == 0
    unit = np.where(flat, 1, scale)
    standard = np.where(flat, 0, (signals - centre) / unit)
    if method == "vmd":
        from bridgefill.decompose.vmd import vmd

        modes = vmd(standard, settings) * scale[:, None]
        modes[:, -1] += centre
        return np.concatenate([(signals - modes.sum(axis=1))[:, None], modes], axis=1)
    # A dyadic filter bank has log2(n) bands; the margin only stops a runaway.
    most = 2 * signals.shape[1].bit_length() if most is None else most
    total = signals
    if method == "eemd" and not settings.exact_sum:
        found, standard_total = _inexact_eemd(standard, centre / unit, settings, seed)
        total = standard_total * unit
    elif settings.engine == "emd-signal":
        found = library_modes(standard, method, settings, seed)
    else:
        found = VARIANTS[method](standard, settings, seed)
    scaled = [mode * scale for mode in islice(found, most)]
    return np.stack([*scaled, total - sum(scaled)], axis=1)


def _inexact_eemd(
    standard: Floats, level: Floats, settings: Decomposition, seed: int
) -> tuple[Iterator[Floats], Floats]:
    """EEMD's modes, and what they really add up to with its own residue."""
    if settings.engine == "emd-signal":
        # The library averages each mode over the trials that have it. Trials differ in their number
        # of modes, so the trend is counted several times over, and the signal's level with it.
        modes = list(library_modes(standard + level, "eemd", settings, seed, residue=True))
        return iter(modes[:-1]), np.sum(modes, axis=0)
    return eemd(standard, settings, seed), level + noisy_copies(standard, settings, seed).mean(
        axis=1
    )
