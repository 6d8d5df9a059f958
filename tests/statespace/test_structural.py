from dataclasses import replace

import naive
import numpy as np
import pytest

from bridgefill.decompose.structural import folds, likelihood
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
    return fit_model(Series(values, 600, clock), 0).model, window, clock[700:780]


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
    model = fit_model(Series(values, 1, clock), 0).model
    [(_, variance)] = model.forecast(values, clock, np.array([3000]), np.array([4]))
    np.testing.assert_allclose(variance[:, 0], np.cumsum(0.64 ** np.arange(4)), rtol=0.1)


def test_the_pulls_give_the_gradient_of_the_likelihood(fitted):
    model, values, clock = fitted
    seen, expected = likelihood._pulls_by_watch(model, Series(values, 600, clock), values)
    nudge = 1e-4 * model.shocks * np.random.default_rng(0).normal(size=(24, len(seen[0]), 1, 1))
    heights = []
    for sign in (1, -1):
        moved = replace(model, shocks=model.shocks + sign * nudge)
        moved.__dict__["_prior"] = model._prior  # the gradient holds the first state's doubt fixed
        heights.append(naive.log_likelihood(moved, values, clock))
    assert heights[0] - heights[1] == pytest.approx(np.sum((seen - expected) * nudge), rel=1e-3)


def test_a_link_that_reverses_at_night_is_learnt():
    clock = 600.0 * np.arange(4320)
    cause, noise = np.random.default_rng(0).normal(size=(2, len(clock)))
    values = np.c_[cause, np.where(clock % 86400 < 43200, cause, -cause) + 0.3 * noise]
    model = fit_model(Series(values[:3600], 600, clock[:3600]), 0).model
    masked = values.copy()
    masked[3700:, 1] = np.nan
    error = model.smooth(masked, clock).mean[3700:, 1] - values[3700:, 1]
    assert error.std() < 0.65 * values[:, 1].std()  # one link for the whole day gains nothing


def test_folds_equal_their_stretches_smoothed_apart(fitted, truth, monkeypatch):
    monkeypatch.setattr(folds, "_FOLD_COST", 3000)
    model, values = fitted[0], ((truth - truth.mean()) / truth.std()).to_numpy()
    series = Series(values, 600, 600.0 * np.arange(len(values)))
    hidden = np.random.default_rng(0).random(values[folds.fold_slots(model, series)[0]].shape) < 0.3
    covered = np.zeros(len(values), int)
    for fold in folds.Folds(model, series, values, hidden):
        apart = model.smooth(np.where(hidden, np.nan, values[fold.slots]), series.clock[fold.slots])
        np.testing.assert_allclose(fold.mean, apart.mean, atol=1e-8)
        covered[fold.slots] += 1
    assert set(covered) == {1, 2}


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
