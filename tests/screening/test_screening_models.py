"""The screen's statistics against slow and obvious references."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from bridgefill.record import Series
from bridgefill.screening import Screen
from bridgefill.screening.level import FREE, Shocks
from bridgefill.screening.witnesses import Witnesses


def least_squares(readings, moves, noise, signature):
    """Generalised least squares on the readings themselves, with an unknown zero."""
    wandered = np.r_[0, np.cumsum(moves)]
    covariance = np.minimum.outer(wandered, wandered) + noise * np.eye(len(readings))
    design = np.c_[signature, np.ones(len(readings))]
    weighted = np.linalg.solve(covariance, design).T
    variance = np.linalg.inv(weighted @ design)
    size = (variance @ weighted @ readings)[0]
    return size, size / np.sqrt(variance[0, 0])


@given(st.integers(3, 40), st.floats(0.01, 0.49), st.integers(0, 1000), st.data())
def test_steps_and_patches_match_generalised_least_squares(count, noise, seed, data):
    random = np.random.default_rng(seed)
    readings, moves = random.normal(0, 3, count), random.choice([0.05, 1, 70], count - 1)
    shocks = Shocks(np.r_[0, np.diff(readings), 0], np.r_[FREE, moves, FREE], noise)
    first = data.draw(st.integers(1, count - 1))
    stop, at = data.draw(st.integers(first + 1, count)), np.arange(count)
    _, step_t = least_squares(readings, moves, noise, at >= first)
    assert shocks.step_t[first] == pytest.approx(step_t, abs=1e-6)
    patch = least_squares(readings, moves, noise, (at >= first) & (at < stop))
    assert shocks.patch(np.array(first), np.array(stop)) == pytest.approx(patch, abs=1e-6)


def series_of(values):
    return Series(values, 1.0, np.arange(len(values), dtype=float))


def test_a_local_level_is_recovered_in_spite_of_spikes():
    random = np.random.default_rng(0)
    signal = np.cumsum(random.normal(0, 1, 20_000)) + random.normal(0, 2, 20_000)
    signal[::400] += 1e4
    [model] = Screen.fit(series_of(signal[:, None])).alone
    assert model.scale**2 * model.noise_variance == pytest.approx(4, rel=0.15)
    assert model.scale**2 * model.move_variance == pytest.approx(1, rel=0.15)


def test_witnesses_explain_the_move_that_they_share_while_they_read():
    common, own = np.cumsum(np.random.default_rng(0).normal(size=(2, 30_000)), axis=1)
    values = np.c_[2 * common + own, common]
    screen = Screen.fit(series_of(values))
    scale = np.array([model.scale for model in screen.alone])
    levels = np.zeros((80, 2))
    levels[36], levels[72] = [0, 5 / scale[1]], np.nan
    witnesses = Witnesses(0, screen.alone, screen.together[0], levels, levels)
    expected, variance = witnesses.explain(np.array([0, 36]), np.array([36, 72]))
    assert expected * scale[0] == pytest.approx([10, 0], rel=0.1)
    assert variance * scale[0] ** 2 == pytest.approx([36, 5 * 36], rel=0.25)
