"""Planting, weights and calibration, each on inputs whose right answer is known."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from bridgefill import masking
from bridgefill.forecast.methods import parse_methods
from bridgefill.record import Gaps, Series
from bridgefill.recovery import backtest
from bridgefill.recovery.blend import Answers, learn_weights, prior_weights
from bridgefill.recovery.gap_classes import CLASSES, OUTAGE, SENSOR, class_of, classify
from bridgefill.recovery.intervals import calibrate
from bridgefill.recovery.unrest import Unrest

SHORT = int(class_of(SENSOR, 12))


def series_of(values):
    return Series(values, 1.0, np.arange(len(values), dtype=float))


@pytest.fixture
def trial():
    """Three hundred gaps of 12 in each of two channels, whose truth is zero."""
    gaps = Gaps.of([(c, start, start + 12) for c in (0, 1) for start in range(10, 6010, 20)])
    values = np.random.default_rng(0).normal(size=(6020, 2))
    classes = np.full(len(gaps), SHORT)
    return backtest.Trial(series_of(values).without(gaps), gaps, classes, np.zeros(7200))


@given(st.integers(40, 900), st.integers(1, 5), st.integers(1, 60), st.booleans())
def test_masked_blocks_lie_apart_between_readings(slots, channels, length, together):
    known = np.random.default_rng(slots).random((slots, channels)) > 0.03
    gaps = masking.blocks(known, range(channels), together, [length] * 12, seed=length)
    assert set(gaps.length) <= {length}
    assert len(Gaps.find(gaps.mask(known.shape))) == len(gaps)
    assert len(gaps) or slots < 2 * length
    if not together:
        assert known[gaps.start - 1, gaps.channel].all()
        assert known[gaps.stop, gaps.channel].all()


@given(st.integers(200, 9000), st.integers(2, 6))
def test_a_trial_imitates_the_real_gaps_and_hides_what_it_scores(slots, channels):
    values = np.random.default_rng(slots).normal(size=(slots, channels + 1))
    values[100:106] = values[150:152, :2] = np.nan  # an outage, and twins that fail together
    series, real = series_of(values), Gaps.find(np.isnan(values))
    planted = backtest.design(series, series, range(channels + 1), real, False, 0, 20)
    gaps, hidden = planted.gaps, np.isnan(planted.series.values)
    assert hidden[gaps.cells].all()
    np.testing.assert_array_equal(planted.truth, values[gaps.cells])
    np.testing.assert_array_equal(planted.series.values[~hidden], values[~hidden])
    assert set(planted.classes) == set(classify(values, real, False))
    assert hidden[gaps[planted.classes == class_of(OUTAGE, 6)].cells[0]].all()
    assert hidden[gaps[planted.classes == class_of(SENSOR, 2)].cells[0], :2].all()
    assert (hidden & ~np.isnan(values)).mean() < 0.2


def test_each_channel_follows_its_own_best_candidate(trial):
    first = trial.gaps.cells[1] == 0
    errors = np.random.default_rng(1).normal(size=(2, 7200)) * np.where([first, ~first], 1, 3)
    weights = learn_weights(trial, errors, np.ones((CLASSES, 2)))
    np.testing.assert_allclose(weights[:, SHORT], [[1, 0], [0, 1]], atol=0.02)
    np.testing.assert_allclose(weights[:, class_of(OUTAGE, 12)], 0.5)  # no evidence


def test_equal_candidates_keep_their_prior_and_a_wild_one_changes_nothing(trial):
    errors = np.random.default_rng(1).normal(size=(3, 7200)) * [[1], [1], [1e4]]
    weights = learn_weights(trial, errors, np.tile([3.0, 1, 1], (CLASSES, 1)))
    np.testing.assert_allclose(weights[:, SHORT], [[0.75, 0.25, 0]] * 2, atol=0.04)


def test_a_slow_method_leaves_the_shortest_gaps_unless_it_is_alone():
    blend, alone = (prior_weights(parse_methods(m)) for m in ("linear,chronos2", "chronos2"))
    assert blend[class_of(SENSOR, 4), 1] == 0 < blend[class_of(SENSOR, 5), 1]
    assert alone.all()


def test_a_mix_is_the_inverse_variance_mean_of_those_that_answer():
    gaps, nan = Gaps.of([(0, 0, 1), (0, 5, 6), (0, 9, 10)]), np.nan
    values = np.array([[0, 0, nan], [10, nan, nan], [nan, nan, 7]])
    deviations = np.array([[1, 1, nan], [2, nan, nan], [nan, nan, 3]])
    mix = Answers(values, deviations).mix(gaps, np.ones((3, 2)), by_variance=True)
    np.testing.assert_allclose(mix.value, [2, 0, 7])
    np.testing.assert_allclose(mix.disagreement, [4, 0, 0])
    np.testing.assert_allclose(mix.weights, [[0.8, 0.2, 0], [1, 0, 0], [0, 0, 1]])


@pytest.mark.parametrize("errors", [stats.norm(0, 1), stats.laplace(0, 3), stats.t(4, 0, 0.2)])
@pytest.mark.parametrize("level", [0.5, 0.9, 0.98])
def test_calibration_finds_the_quantile_of_the_errors(trial, errors, level):
    deviation = np.random.default_rng(2).uniform(1, 4, 7200)
    calibration = calibrate(trial, deviation * errors.rvs(7200, random_state=3), deviation)
    half_width = calibration.half_width(calibration.scale[:, SHORT], level)
    np.testing.assert_allclose(half_width, errors.ppf(0.5 + level / 2), rtol=0.1)


def test_one_freak_gap_does_not_widen_every_interval(trial):
    errors = np.random.default_rng(3).normal(size=7200)
    plain = calibrate(trial, errors, np.ones(7200)).scale
    errors[:12] = 1e4
    np.testing.assert_allclose(calibrate(trial, errors, np.ones(7200)).scale, plain, rtol=0.1)


def test_unrest_widens_a_gap_in_a_storm_and_looks_forward_at_nothing_later():
    values = np.random.default_rng(0).normal(size=(4000, 2))
    values[2000:2400] *= 8
    gaps, band = Gaps.of([(0, 900, 912), (0, 2200, 2212), (0, 2000, 2012)]), np.ones(3, int)
    unrest, values = Unrest.measure(values), series_of(values).without(gaps).values
    calm, storm, onset = gaps.mean(unrest.factor(values, gaps, band, np.zeros(3, bool)))
    assert 2 * calm < onset < storm
    calm, storm, onset = gaps.mean(unrest.factor(values, gaps, band, np.ones(3, bool)))
    assert onset == pytest.approx(calm, rel=0.2)
