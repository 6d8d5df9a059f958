from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from simulated_kinds import (
    ROWS,
    SIGNALS,
    heading,
    rain,
    series_of,
    since_midnight,
    sunshine,
    traffic,
)

from bridgefill.channels.kinds import Kinds
from bridgefill.record import Declared, Gaps, bridge

CASES = [(kind, name) for kind, signals in SIGNALS.items() for name in signals]
NAN = np.nan


def rng(seed=0):
    return np.random.default_rng(seed)


def straight_fill(kinds, series, gaps, forward=False, half_width=1.0):
    """A line across the encoded gaps, or the last value; decoded with its interval."""
    encoded = kinds.encode(series).values
    if forward:
        value = np.array([bridge(encoded[:a, c])[-1] for c, a, _ in gaps])[gaps.owner]
    else:
        value = bridge(encoded)[gaps.cells]
    return kinds.interval(series, gaps, value, value - half_width, value + half_width, forward)


def why_left(series, start, stop, forward=False):
    gaps = Gaps.of([(0, start, stop)])
    masked = series.without(gaps)
    reasons = Kinds.recognise(masked).left(masked, gaps, forward)
    return " ".join(reason for reason, which in reasons.items() if which.any())


@pytest.mark.parametrize(("kind", "name"), CASES)
def test_kinds_are_recognised_and_their_lookalikes_are_not(kind, name):
    for seed in range(3):
        series = series_of(SIGNALS[kind][name](rng(seed)))
        series = series.without(Gaps.of([(0, 100, 124), (0, 700, 701), (0, 1500, 1560)]))
        assert Kinds.recognise(series).names == [kind]


@pytest.mark.parametrize(
    ("before", "after", "middle", "low", "turn"),
    [(350, 20, 5, 0, 360), (-170, 160, 175, -180, 360), (6, 0.5, 3.25 - np.pi, 0, 2 * np.pi)],
)
def test_an_angle_goes_the_short_way_round(before, after, middle, low, turn):
    signal = (heading(rng()) * turn / 360) % turn + low
    signal[490:511] = [before] * 10 + [NAN] + [after] * 10
    series, gaps = series_of(signal), Gaps.of([(0, 500, 501)])
    kinds = Kinds.recognise(series)
    narrow = straight_fill(kinds, series, gaps, half_width=turn / 360)[:, 0]
    assert narrow == pytest.approx([middle, middle - turn / 360, middle + turn / 360])
    through_the_end = straight_fill(kinds, series, gaps, half_width=turn / 10)[:, 0]
    assert through_the_end == pytest.approx([middle, low, low + turn])


def test_a_gust_that_swings_the_vane_round_adds_no_turn():
    signal = np.r_[[100.0] * 20, 230, 350, [100.0] * 20]
    series = series_of(signal, c0=Declared("angle"))
    assert Kinds.recognise(series).encode(series).values[-1, 0] == 100


def test_a_declared_range_gives_an_angle_its_circle():
    signal = np.array([396, 398, NAN, 6, 8])
    series = series_of(signal, c0=Declared("angle", 0, 400))
    assert straight_fill(Kinds.recognise(series), series, Gaps.of([(0, 2, 3)]))[0] == 2


@given(st.integers(0, 99), st.integers(1, ROWS - 70), st.integers(1, 60), st.booleans())
def test_any_course_of_a_total_rises_between_its_edges(seed, start, length, forward):
    truth = 100.0 + np.cumsum(traffic(rng(seed)))
    gaps = Gaps.of([(0, start, start + length)])
    series = series_of(truth).without(gaps)
    kinds = Kinds.recognise(series)
    wild = kinds.encode(series).values[start - 1] + rng(seed).normal(0, 200, (3, length))
    courses = kinds.decode(series, gaps, wild, forward)
    ceiling = np.full(3, np.inf if forward else truth[start + length])
    assert (np.diff(np.c_[np.full(3, truth[start - 1]), courses, ceiling]) >= 0).all()
    value, lower, upper = kinds.interval(series, gaps, wild[0], wild[0] - 5, wild[0] + 5, forward)
    assert (lower <= value).all() and (value <= upper).all() and (lower < upper).all()


def test_a_total_is_filled_on_its_own_count_after_resets():
    truth = since_midnight(np.full(ROWS, 2.0))
    gaps = Gaps.of([(0, 48 * 9 + 10, 48 * 9 + 20)])
    series = series_of(truth).without(gaps)
    assert straight_fill(Kinds.recognise(series), series, gaps)[0] == pytest.approx(
        truth[gaps.cells[0]]
    )


def test_a_total_stays_within_what_a_bundle_was_trained_on():
    series = series_of(np.cumsum(traffic(rng())))
    kinds = Kinds.recognise(series[:1000])
    trained, later = (kinds.encode(part).values for part in (series[:1000], series[-200:]))
    assert np.abs(later - trained.mean()).max() < 5 * trained.std()
    assert trained.std() < 0.05 * series[:1000].values.std()


def test_a_total_is_left_where_it_may_have_been_reset():
    daily = series_of(since_midnight(np.full(ROWS, 2.0)))
    assert not why_left(daily, 490, 500) and not why_left(daily, 490, 500, forward=True)
    assert "reset" in why_left(daily, 470, 490)
    assert "reset" in why_left(daily, 470, 490, forward=True)
    assert "reset" in why_left(daily, 440, 500)  # it is higher afterwards all the same
    dying = 500.0 + np.cumsum(traffic(rng()))
    assert not why_left(series_of(dying), 300, 400)
    assert "reset" in why_left(series_of(dying, c0=Declared(rezeros=(350 * 1800,))), 300, 400)
    dying[299] = 1e6
    assert "reset" in why_left(series_of(dying[:400]), 300, 400)
    dying[297:300] = 0
    assert "reset" in why_left(series_of(dying), 300, 400)


def test_rain_is_filled_only_where_it_was_very_probably_dry():
    signal = rain(rng())
    signal[590:700], signal[620], signal[660] = 0, 3, 2
    series = series_of(signal)
    assert "rain" in why_left(series, 621, 623) and "rain" in why_left(series, 658, 660)
    assert "rain" in why_left(series, 625, 655)
    assert not why_left(series, 640, 642) and not why_left(series, 658, 660, forward=True)
    other_gauge = np.where(np.arange(ROWS) == 641, 4, signal)
    assert "rain" in why_left(series_of(signal, other_gauge), 640, 642)
    gaps, guess = Gaps.of([(0, 640, 641)]), np.array([0.3])
    filled = Kinds.recognise(series).interval(series, gaps, guess, guess - 1, guess + 1, False)
    assert filled.ravel() == pytest.approx([0, 0, 1])


def test_intervals_keep_to_a_floor_and_to_a_declared_range_and_keep_some_width():
    gaps = Gaps.of([(0, 100, 103)])
    series = series_of(sunshine(rng()), c0=Declared(high=800)).without(gaps)
    guess = np.array([-50.0, 5, 900])
    filled = Kinds.recognise(series).interval(series, gaps, guess, guess - 10, guess + 10, False)
    assert filled.tolist() == [[0, 5, 800], [0, 0, 799], [1, 15, 800]]


def test_a_stored_floor_lapses_once_the_readings_pass_it():
    kinds = Kinds.restore({"bounds": np.array([[0, np.inf]])})
    series, gaps = series_of([1, NAN, 1, -2, NAN, 1]), Gaps.of([(0, 1, 2), (0, 4, 5)])
    guess = np.array([[-1.0, -1.0]])
    assert kinds.decode(series, gaps, guess, forward=True).tolist() == [[0, -1]]
    assert kinds.decode(series, gaps, guess, forward=False).tolist() == [[-1, -1]]


@pytest.fixture(scope="module")
def one_of_each():
    return series_of(*(SIGNALS[kind][name](rng()) for kind, name in CASES if name != "empty"))


def test_stored_kinds_act_like_the_originals(one_of_each):
    gaps = Gaps.of([(c, 470, 490) for c in range(one_of_each.values.shape[1])])
    series = one_of_each.without(gaps)
    kinds = Kinds.recognise(series)
    stored = Kinds.restore(kinds.arrays())
    assert np.array_equal(straight_fill(kinds, series, gaps), straight_fill(stored, series, gaps))
    np.testing.assert_equal(kinds.left(series, gaps, False), stored.left(series, gaps, False))


@pytest.mark.parametrize("start", [30, 481, 1000])
def test_nothing_after_a_gap_matters_going_forward(one_of_each, start):
    kinds = Kinds.recognise(one_of_each)
    gaps = Gaps.of([(c, start, start + 4) for c in range(one_of_each.values.shape[1])])
    series = one_of_each.without(gaps)
    other = replace(series, values=series.values.copy())
    other.values[start + 4 :] = rng().normal(0, 100, other.values[start + 4 :].shape)
    first, second = (straight_fill(kinds, each, gaps, forward=True) for each in (series, other))
    assert np.array_equal(first, second)
    np.testing.assert_equal(kinds.left(series, gaps, True), kinds.left(other, gaps, True))


@given(
    st.lists(st.sampled_from([NAN, 0, 0, 1, 2.5, 359, -7, 1e6]), min_size=2, max_size=30),
    st.sampled_from([None, *SIGNALS]),
    st.booleans(),
)
def test_any_readings_can_be_declared_any_kind(signal, kind, forward):
    series = series_of(signal, c0=Declared(kind))
    kinds, gaps = Kinds.recognise(series), Gaps.find(np.isnan(series.values))
    for which in kinds.left(series, gaps, forward).values():
        assert which.shape == (len(gaps),)
    guess = bridge(kinds.encode(series).values)[gaps.cells]
    gone = np.any([np.zeros(len(gaps)), *kinds.left(series, gaps, forward).values()], axis=0)
    filled = kinds.interval(series, gaps, guess, guess - 1, guess + 1, forward)
    value, lower, upper = filled[:, ~gone[gaps.owner]]
    assert not (lower > value).any() and not (value > upper).any()
    assert kinds.names == [kind] or kind is None


@pytest.mark.parametrize("trained", [False, True])
def test_recover_treats_each_kind_as_such_with_no_flags(cli, trained):
    truth = pd.DataFrame(
        {
            "vane": SIGNALS["angle"]["hovering at north"](rng()).round(),
            "axles": np.cumsum(traffic(rng())),
            "rain": np.where(np.arange(ROWS) == 499, 9, rain(rng())),
            "door": SIGNALS["state"]["on or off"](rng()) * 1,
            "sun": sunshine(rng()).round(),
        },
        pd.date_range("2026-05-01", periods=ROWS, freq="30min", name="time"),
    )
    truth.iloc[[499, 512], 0] = 350, 10
    truth.drop(truth.index[500:512]).to_csv("mast.csv")
    if trained:
        cli("train", "mast.csv", "-o", "mast.bundle", "--method", "linear")
    choice = ("--model", "mast.bundle") if trained else ("--method", "linear")
    summary = cli("recover", "mast.csv", "-o", "out.csv", "--json", *choice).rows[0]
    assert [gap["channel"] for gap in summary["left"]] == ["rain", "door"]
    filled, ledger = pd.read_csv("out.csv")[499:513], pd.read_csv("out.fills.csv")
    assert np.unwrap(filled["vane"], period=360) == pytest.approx(
        np.linspace(350, 370, 14), abs=0.5
    )
    assert filled["vane"].between(0, 360).all() and filled["axles"].is_monotonic_increasing
    assert (ledger["lower"] >= 0).all() and (ledger["lower"] < ledger["upper"]).all()
