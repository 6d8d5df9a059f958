import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from scipy.signal import lfilter

from bridgefill.autoregression.fitting import fit_through_gaps


def whitening_matrix(model, slots):
    """The whole filter, written out, with the first slot held before the start."""
    channels = model.whitener.shape[1]
    matrix = np.zeros((slots, channels, slots, channels))
    for t in range(slots):
        for lag, weights in enumerate(model.whitener):
            matrix[t, :, max(t - lag, 0)] += weights
    return matrix.reshape(slots * channels, -1)


@given(st.integers(30, 150), st.integers(1, 4), st.integers(1, 25), st.floats(0, 0.7))
def test_interpolation_equals_dense_least_squares(slots, channels, order, share):
    random = np.random.default_rng(slots)
    record = lfilter([1], [1, -1.2, 0.5], random.normal(size=(2000, channels)), axis=0)
    record = record @ random.normal(size=(channels, channels))
    model = fit_through_gaps(record, order, 0)
    missing = random.random((slots, channels)) < share
    missing[slots // 3 : slots // 2] = missing[-3:] = True
    missing[0] = False
    values = np.where(missing, np.nan, record[:slots])
    matrix = whitening_matrix(model, slots)
    free, fixed = matrix[:, missing.ravel()], matrix[:, ~missing.ravel()]
    ours = model.interpolate(values)
    expected = np.linalg.lstsq(free, -fixed @ values[~missing])[0]
    np.testing.assert_allclose(ours.mean[missing], expected, atol=1e-4)
    np.testing.assert_allclose(
        ours.variance[missing], np.linalg.inv(free.T @ free).diagonal(), rtol=1e-4
    )


def test_a_fit_through_gaps_finds_the_known_coefficients():
    values = lfilter([1], [1, -1.2, 0.5], np.random.default_rng(0).normal(size=(9000, 1)), axis=0)
    values[np.arange(9000) % 500 > 450] = np.nan
    whitener = fit_through_gaps(values, 3, 2).whitener.ravel()
    np.testing.assert_allclose(whitener / whitener[0], [1, -1.2, 0.5, 0], atol=0.04)
    assert 0.9 < 1 / whitener[0] < 1.05  # the innovations' deviation
