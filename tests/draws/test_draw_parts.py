"""The parts of a draw, each against a naive reference or a known answer."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from bridgefill.autoregression.model import Autoregression
from bridgefill.draws.donors import Donors
from bridgefill.draws.resolution import Resolution
from bridgefill.draws.spread import slow_part, to_interval
from bridgefill.evaluation.fatigue import fatigue_ratios
from bridgefill.record import Gaps, Series

SEEDS = st.integers(0, 10_000)


def any_model(random, order, channels):
    whitener = random.normal(0, 0.3 / (order * channels), (order + 1, channels, channels))
    whitener[0] += np.eye(channels)
    return Autoregression(whitener)


@given(SEEDS, st.integers(1, 5), st.integers(1, 4), st.integers(8, 150), st.booleans())
def test_innovations_alone_give_the_error_of_an_interpolation(seed, order, channels, slots, keep):
    random = np.random.default_rng(seed)
    model, truth = any_model(random, order, channels), random.normal(size=(slots, channels))
    missing = random.random(truth.shape) < random.random()
    missing[0] = False
    filled = model.interpolate(np.where(missing, np.nan, truth)).mean
    [errors] = model.factorise(missing, keep).errors([model.innovations(truth)])
    assert errors == pytest.approx((truth - filled)[missing], abs=1e-6)


@given(SEEDS, st.integers(1, 5), st.integers(1, 4), st.integers(1, 30))
def test_innovations_alone_give_the_error_of_a_forecast(seed, order, channels, length):
    random = np.random.default_rng(seed)
    model, truth = any_model(random, order, channels), random.normal(size=(10 + length, channels))
    forecast = model.interpolate(np.r_[truth[:10], truth[10:] * np.nan]).mean
    [errors] = model.forecast_errors(model.innovations(truth)[None, 10:])
    assert errors == pytest.approx((truth - forecast)[10:], abs=1e-6)


@given(SEEDS, st.lists(st.integers(1, 60), min_size=1, max_size=4))
def test_the_slow_part_is_the_penalised_least_squares_fit_in_each_gap(seed, lengths):
    random = np.random.default_rng(seed)
    gaps = Gaps.of([(channel, 5, 5 + length) for channel, length in enumerate(lengths)])
    paths, open_ended = random.normal(size=(3, sum(lengths))), random.random(len(gaps)) < 0.5
    slow = slow_part(paths, gaps, open_ended)
    for gap, length in enumerate(lengths):
        changes = np.diff(np.eye(length + 2)[:, 1:-1], axis=0)[: length + 1 - open_ended[gap]]
        normal = np.eye(length) + (length / (4 * np.pi)) ** 2 * changes.T @ changes
        own = gaps.owner == gap
        assert slow[:, own] == pytest.approx(np.linalg.solve(normal, paths[:, own].T).T)


@given(SEEDS, st.integers(1, 300), st.floats(0.3, 30))
def test_paths_come_to_fill_their_interval(seed, length, factor):
    paths = np.random.default_rng(seed).normal(size=(20, length)).cumsum(axis=1)
    half_width, yes = factor * np.sqrt(np.arange(1, length + 1)), np.array([True])
    brought = to_interval(
        paths, Gaps.of([(0, 1, 1 + length)]), half_width, yes, ~yes, np.array([0])
    )
    assert 0.8 <= np.mean(np.abs(brought) <= half_width) <= 0.97 + 0.03 * (length < 10)


def test_donors_were_read_at_the_same_hour_and_with_like_unrest():
    random, slots = np.random.default_rng(0), np.arange(144 * 60)
    stormy = slots // (144 * 5) % 2 == 1
    values = (random.normal(size=len(slots)) * np.where(stormy, 10, 1))[:, None]
    start = 144 * 7 + 50
    values[start : start + 30] = values[144 * 15 : 144 * 20] = np.nan
    donors = Donors(Series(values, 600, 600.0 * slots), len(slots))
    chosen = donors.choose(start, start + 30, np.ones(1), len(slots), 20, random)
    assert stormy[chosen].all() and not np.isnan(values[chosen]).any()
    assert np.abs(chosen[:, 0] % 144 - 50).max() <= 18
    assert len(np.unique(chosen[:, 0] // 144)) >= 12


@given(SEEDS, st.sampled_from([0.01, 0.0625, 0.3, 5]), st.floats(-1000, 1000))
def test_a_stepped_channel_is_drawn_in_its_own_steps(seed, step, zero):
    random = np.random.default_rng(seed)
    ladder = (zero + step * np.arange(-99, 100)).round(2)
    readings = random.choice(ladder[90:110], 500)
    values = np.sort(random.uniform(ladder[80], ladder[120], 300))
    drawn = Resolution.of(readings).apply(values)
    assert np.isin(drawn[(values > ladder[90]) & (values < ladder[109])], ladder).all()
    assert np.abs(drawn - values).max() <= step / 2 + 0.011
    assert (np.diff(drawn) >= 0).all()


def test_damage_is_that_of_the_standard_s_worked_example():
    """ASTM E1049 counts these cycles, as (range, count), in its figure of rainflow counting."""
    history = np.array([-2, 1, -3, 5, -1, 3, -4, 4, -2.0])
    damage = sum(n * size**3 for size, n in [(3, 0.5), (4, 1.5), (6, 0.5), (8, 1), (9, 0.5)])
    ramp, gap = np.linspace(0, 1, 9), np.zeros(9, int)
    ratios = fatigue_ratios(ramp, history, np.array([ramp, 2 * ramp, 9 * ramp]), gap)
    assert list(ratios.values()) == pytest.approx([9, 46, damage / 0.5, 2, 2, 8])


def test_no_cycle_is_counted_from_one_gap_into_the_next():
    truth, value = np.array([0, 1, 2, 50, 51, 52.0]), np.array([0, 2, 4, 9, 11, 13.0])
    ratios = fatigue_ratios(truth, value, np.empty((0, 6)), np.repeat([0, 1], 3))
    assert ratios == {"range_ratio": 2, "roughness_ratio": 2, "damage_ratio": 8}
