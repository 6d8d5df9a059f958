from dataclasses import replace
from types import SimpleNamespace

import naive
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from bridgefill.decompose.structural.fitting import fit_model
from bridgefill.forecast.neighbours import form_groups
from bridgefill.record import Series
from bridgefill.statespace import inference, score
from bridgefill.statespace.inference import forecast


def smooth(model, values, clock):
    return inference.smooth(model, values, clock, np.ones(len(values), bool))


@pytest.fixture
def fitted(truth):
    values = ((truth - truth.mean()) / truth.std()).to_numpy()
    clock = 600.0 * np.arange(len(values))
    window = values[700:780].copy()
    window[20:35] = window[50:60, 1] = window[75:] = window[3, 0] = np.nan
    return fit_model(Series(values, 600, clock), values), window, clock[700:780]


@pytest.mark.parametrize("stored", [10**7, 4000])
def test_the_smoother_equals_kriging_with_the_full_covariance(fitted, stored, monkeypatch):
    monkeypatch.setattr(inference, "_STORED_NUMBERS", stored)
    model, values, clock = fitted
    mean, variance = naive.kriging(model, values, clock)
    smoothed = smooth(model, values, clock)
    np.testing.assert_allclose(smoothed.mean, mean, atol=1e-6)
    np.testing.assert_allclose(smoothed.variance, variance, atol=1e-6)


def test_a_variance_that_is_cut_short_is_that_of_the_record_up_to_there(fitted):
    model, values, clock = fitted
    wanted = np.isin(np.arange(80), np.r_[20:40, 50:64])
    variance = inference.smooth(model, values, clock, wanted).variance
    for start, stop in ((20, 40), (50, 64)):
        _, exact = naive.kriging(model, values[:stop], clock[:stop])
        np.testing.assert_allclose(variance[start:stop], exact[start:], atol=1e-6)


def test_forecasts_equal_kriging_from_the_past_alone(fitted):
    model, values, clock = fitted
    past = np.where(np.arange(80)[:, None] < 62, values, np.nan)
    mean, variance = naive.kriging(model, past, clock)
    [_, ours] = forecast(model, values, clock, np.array([10, 62]), np.array([5, 18]))
    np.testing.assert_allclose(ours.mean, mean[62:], atol=1e-6)
    np.testing.assert_allclose(ours.variance, variance[62:], atol=1e-6)


def test_a_fit_comes_near_the_known_error_of_an_autoregression():
    shocks = np.random.default_rng(0).normal(size=6000)
    values = np.convolve(shocks, 0.8 ** np.arange(80))[:6000, None]
    clock = np.arange(6000.0)
    model = fit_model(Series(values, 1, clock), values)
    [(_, variance)] = forecast(model, values, clock, np.array([3000]), np.array([4]))
    np.testing.assert_allclose(variance[:, 0], np.cumsum(0.64 ** np.arange(4)), rtol=0.1)


def test_the_scores_give_the_gradient_of_the_likelihood(fitted):
    model, values, clock = fitted
    seen, expected = score.score_parts(model, Series(values, 600, clock), values)
    nudge = (
        1e-4 * model.covariances * np.random.default_rng(0).normal(size=(24, len(seen[0]), 1, 1))
    )
    heights = []
    for sign in (1, -1):
        moved = replace(model, covariances=model.covariances + sign * nudge)
        moved.__dict__["initial_covariance"] = model.initial_covariance  # the gradient holds it
        heights.append(naive.log_likelihood(moved, values, clock))
    assert heights[0] - heights[1] == pytest.approx(np.sum((seen - expected) * nudge), rel=1e-3)


def test_a_link_that_reverses_at_night_is_learnt():
    clock = 600.0 * np.arange(4320)
    cause, noise = np.random.default_rng(0).normal(size=(2, len(clock)))
    values = np.c_[cause, np.where(clock % 86400 < 43200, cause, -cause) + 0.3 * noise]
    model = fit_model(Series(values[:3600], 600, clock[:3600]), values[:3600])
    masked = values.copy()
    masked[3700:, 1] = np.nan
    error = smooth(model, masked, clock).mean[3700:, 1] - values[3700:, 1]
    assert error.std() < 0.65 * values[:, 1].std()  # one link for the whole day gains nothing


@given(st.integers(432, 13_000), st.integers(1, 11), st.sampled_from([60, 600, 601.3, 3600]))
def test_folds_cover_every_slot_and_begin_at_one_time_of_day(slots, channels, step):
    model = SimpleNamespace(channels=channels, covariances=range(24))
    series = Series(np.zeros((slots, 0)), step, step * np.arange(slots))
    covered, folds = np.zeros(slots, bool), score.fold_slots(model, series)
    for fold in folds:
        covered[fold] = True
        assert abs((fold.start + 1.5) % series.day - 1.5) <= 1.5
    assert covered.all()
    assert len({len(covered[fold]) for fold in folds}) == 1


def test_the_components_find_a_known_cycle_and_trend():
    clock = 600.0 * np.arange(3000)
    cycle, trend = np.sin(2 * np.pi * clock / 86400), np.sin(clock / 4e5)
    noise = 0.1 * np.random.default_rng(0).normal(size=3000)
    values = (cycle + trend + noise)[:, None]
    parts = smooth(fit_model(Series(values, 600, clock), values), values, clock).components[..., 0]
    for part, known in zip(parts[[0, 2, 3]], (noise, cycle, trend)):
        assert np.std(part - known) < 0.3 * known.std()


def test_many_channels_form_small_groups_of_their_own_kind():
    random = np.random.default_rng(0)
    family = np.arange(40) % 10
    values = random.normal(size=(2000, 10))[:, family] + 0.2 * random.normal(size=(2000, 40))
    groups = form_groups(values, list(range(40)), 10)
    assert sorted(c for group in groups for c in group.owned) == list(range(40))
    for owned, members in groups:
        assert len(members) <= 10
        assert all(np.sum(family[members] == family[channel]) > 1 for channel in owned)
