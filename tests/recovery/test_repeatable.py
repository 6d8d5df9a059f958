"""No fill depends on what memory held before, and none is absurd."""

import ctypes
import sys
from contextlib import contextmanager
from unittest import mock

import numpy as np
import pandas as pd
from hypothesis import example, given, settings
from hypothesis import strategies as st

from bridgefill import recover
from bridgefill.evaluation.simulate import slow_record

M_PERTURB = -6


@contextmanager
def poisoned_memory(byte):
    """Fresh arrays hold this byte: NumPy's everywhere, and Numba's too where malloc is glibc's."""

    def poisoning(make):
        def made(*arguments, **keywords):
            array = make(*arguments, **keywords)
            if array.dtype.kind in "fiu" and array.flags.c_contiguous:
                array.reshape(-1).view(np.uint8)[:] = byte
            return array

        return made

    mallopt = getattr(ctypes.CDLL(None), "mallopt", None) if sys.platform == "linux" else None
    with mock.patch.multiple(np, empty=poisoning(np.empty), empty_like=poisoning(np.empty_like)):
        if mallopt:
            mallopt(M_PERTURB, byte)
        try:
            yield
        finally:
            if mallopt:
                mallopt(M_PERTURB, 0)


@settings(max_examples=10)
@given(
    rows=st.integers(30, 1500),
    channels=st.integers(1, 12),
    interval=st.sampled_from(["1s", "1min", "7min", "10min", "1h", "8h", "1D"]),
    scattered=st.sampled_from([0, 0.02, 0.3]),
    longest=st.integers(1, 200),
)
@example(rows=3290, channels=10, interval="10min", scattered=0, longest=72)
def test_the_default_gives_the_same_sound_fills_twice(rows, channels, interval, scattered, longest):
    random = np.random.default_rng([rows, channels])
    truth = slow_record(24, seed=rows, spans=3).iloc[:rows, :channels]
    truth.index = pd.date_range("2025-05-05", periods=rows, freq=interval)
    hidden = random.random(truth.shape) < scattered
    for number in range(6):
        start, length = random.integers(1, rows), random.integers(1, min(longest, rows // 25) + 1)
        hidden[start : start + length, random.integers(channels) if number % 3 else slice(None)] = 1
    hidden[0] = False
    ledgers = []
    for byte in (1, 190):
        with poisoned_memory(byte):
            filled, ledger = recover(truth.mask(hidden))
        ledgers.append(ledger)
    pd.testing.assert_frame_equal(*ledgers, check_exact=True)
    assert len(ledger) >= 0.8 * hidden.sum()
    assert np.isfinite(ledger[["value", "lower", "upper"]]).all(axis=None)
    span = truth.max() - truth.min()
    assert ((filled - truth).abs().max() <= span).all()
    assert (ledger["upper"] - ledger["lower"] <= 4 * span[ledger["channel"]].to_numpy()).all()
