"""Give the donors back the real peaks that screening took for spikes.

A lone lorry looks like a fault, and a fill is better off without it. But such peaks do most of the
fatigue damage, so a draw needs them.
"""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from bridgefill.record import Bools, Floats, Gaps, Series
from bridgefill.screening import Screened

# Loads recur, act one way, and come in many sizes, whereas a sensor that drops out always falls
# about as far. Stricter limits would lose more traffic; looser ones would draw faults.
_FEWEST_PEAKS = 8
_ONE_WAY = 0.85
_LEAST_RANGE_OF_SIZES = 1.5
_LARGEST_OVER_MEDIAN = 10


def with_habitual_peaks(screened: Screened, known: slice) -> Series:
    """The screened series, with such peaks as the `known` slots hold."""
    spikes = [
        fault
        for fault in screened.findings.faults
        if fault.kind == "spike" and known.start <= fault.start and fault.stop <= known.stop
    ]
    peaks, sizes = Gaps.of([each[:3] for each in spikes]), np.array([each.size for each in spikes])
    real = np.zeros(len(peaks), bool)
    for channel in np.unique(peaks.channel):
        real[peaks.channel == channel] = _loads(sizes[peaks.channel == channel])
    if not len(peaks := peaks[real]):
        return screened.series
    values = screened.series.values.copy()
    values[peaks.cells] = screened.measured.values[peaks.cells] - screened.zero_of(peaks)
    return replace(screened.series, values=values)


def _loads(sizes: Floats) -> Bools:
    """Which of one channel's spikes are loads."""
    sizes = sizes * np.sign(np.median(sizes))
    loads = (sizes > 0) & (sizes < _LARGEST_OVER_MEDIAN * np.median(sizes))
    if loads.sum() < max(_FEWEST_PEAKS, _ONE_WAY * len(sizes)):
        return np.zeros_like(loads)
    small, large = np.quantile(sizes[loads], [0.1, 0.9])
    return loads & (large > _LEAST_RANGE_OF_SIZES * small)
