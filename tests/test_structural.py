import naive
import numpy as np
import pytest

from bridgefill.decompose.structural import model as model_module
from bridgefill.decompose.structural.fitting import fit_model
from bridgefill.forecast.neighbours import form_groups
from bridgefill.forecast.trees import grow, predict
from bridgefill.record import Series


@pytest.fixture
def fitted(truth):
    values = ((truth - truth.mean()) / truth.std()).to_numpy()
    clock = 600.0 * np.arange(len(values))
    window = values[700:780].copy()
    window[20:35] = window[50:60, 1] = window[75:] = window[3, 0] = np.nan
    return fit_model(Series(values, 600, clock), 0), window, clock[700:780]


@pytest.mark.parametrize("stored", [10**7, 4000])
def test_the_smoother_equals_kriging_with_the_full_covariance(fitted, stored, monkeypatch):
    monkeypatch.setattr(model_module, "_STORED_NUMBERS", stored)
    model, values, clock = fitted
    mean, variance = naive.kriging(model, values, clock)
    smoothed = model.smooth(values, clock)
    np.testing.assert_allclose(smoothed.mean, mean, atol=1e-6)
    np.testing.assert_allclose(smoothed.variance, variance, atol=1e-6)


def test_forecasts_equal_kriging_from_the_past_alone(fitted):
    model, values, clock = fitted
    past = np.where(np.arange(80)[:, None] < 62, values, np.nan)
    mean, variance = naive.kriging(model, past, clock)
    [_, (ours, spread)] = model.forecast(values, clock, np.array([10, 62]), np.array([5, 18]))
    np.testing.assert_allclose(ours, mean[62:], atol=1e-6)
    np.testing.assert_allclose(spread, variance[62:], atol=1e-6)
    np.testing.assert_allclose(model.paths(values, clock, np.array([62]), 18)[0], ours, atol=1e-9)


def test_a_fit_comes_near_the_known_error_of_an_autoregression():
    shocks = np.random.default_rng(0).normal(size=6000)
    values = np.convolve(shocks, 0.8 ** np.arange(80))[:6000, None]
    clock = np.arange(6000.0)
    model = fit_model(Series(values, 1, clock), 0)
    [(_, variance)] = model.forecast(values, clock, np.array([3000]), np.array([4]))
    np.testing.assert_allclose(variance[:, 0], np.cumsum(0.64 ** np.arange(4)), rtol=0.1)


def test_many_channels_form_small_groups_of_their_own_kind():
    random = np.random.default_rng(0)
    family = np.arange(40) % 10
    values = random.normal(size=(2000, 10))[:, family] + 0.2 * random.normal(size=(2000, 40))
    groups = form_groups(values, list(range(40)))
    assert sorted(c for group in groups for c in group.owned) == list(range(40))
    for owned, members in groups:
        assert len(members) <= 10
        assert all(np.sum(family[members] == family[channel]) > 1 for channel in owned)


def test_trees_learn_an_interaction():
    columns = np.random.default_rng(0).normal(size=(4, 6000)).astype(np.float32)
    target = np.sign(columns[0] * columns[1]).astype(float)
    forest = grow(columns[:, :5000].copy(), target[:5000], np.random.default_rng(1))
    assert np.mean((predict(forest, columns[:, 5000:]) - target[5000:]) ** 2) < 0.3
