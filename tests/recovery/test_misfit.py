import numpy as np
import pandas as pd
import pytest

import bridgefill
from bridgefill import recover
from bridgefill.evaluation.simulate import slow_record

RECORD = slow_record(20, seed=3)[["bearing_a_mm", "strain_top_ue", "air_temp_c"]].set_axis(
    ["bearing", "strain", "air"], axis=1
)
LATER = RECORD[1700:]
BOUNDED = ["value", "lower", "upper"]


@pytest.fixture(scope="module")
def bundle():
    return bridgefill.train(RECORD[:1700], method="linear,structural")


def holed(frame, name="bearing"):
    frame = frame.copy()
    frame.loc[frame.index[-100:-76], name] = np.nan
    return frame


def error(result, truth, name="bearing"):
    return np.sqrt(np.mean((result.filled[name] - truth[name]).iloc[-100:-76] ** 2))


@pytest.mark.parametrize("rows", [144, len(LATER)])
def test_a_bundle_that_fits_is_used(bundle, rows):
    for direction in ("both", "forward"):
        summary = recover(holed(LATER[-rows:]), model=bundle, direction=direction).summary
        assert (summary["misfit"], summary["notes"]) == ({}, [])


@pytest.mark.parametrize("rows", [144, len(LATER)])
@pytest.mark.parametrize(
    ("name", "factor"),
    [("bearing", 1e-3), ("bearing", 0.04), ("bearing", 1e3), ("air", 1e-3), ("air", 1e3)],
)
def test_a_channel_in_other_units_is_filled_as_if_there_were_no_bundle(bundle, rows, name, factor):
    gappy = holed(LATER[-rows:].assign(**{name: LATER[name] * factor}))
    result = recover(gappy, model=bundle)
    assert list(result.summary["misfit"]) == ["bearing"]
    assert "no longer fits bearing" in result.summary["notes"][0]
    pd.testing.assert_frame_equal(result.ledger, recover(gappy, method=bundle.method).ledger)


def test_a_bundle_in_other_units_replaces_no_sound_reading(bundle):
    result = recover(LATER.assign(bearing=LATER["bearing"] * 1e3), model=bundle, replace="spikes")
    assert result.ledger.empty


@pytest.mark.parametrize("name", ["bearing", "new"])
def test_a_fit_on_the_spot_leaks_nothing_forward(bundle, name):
    truth = LATER.drop(columns="bearing").assign(**{name: LATER["bearing"] / 1000})
    gappy = holed(truth, name)
    altered = gappy.copy()
    altered.iloc[-100:] *= -3
    altered.iloc[-40:-30] = np.nan
    first, second = (recover(x, model=bundle, direction="forward") for x in (gappy, altered))
    np.testing.assert_allclose(first.ledger[BOUNDED], second.ledger[BOUNDED][:24], rtol=1e-9)
    assert "on the spot" in first.summary["notes"][0]
    assert error(first, truth, name) < truth[name].std()


def test_a_bundle_does_without_neighbours_that_are_gone(bundle):
    gappy = LATER[["bearing"]].mask((np.arange(len(LATER)) % 70 > 57)[:, None])
    result = recover(gappy, model=bundle)
    exact = LATER["bearing"][gappy["bearing"].isna()].to_numpy()
    assert result.ledger.assign(x=exact).eval("lower <= x <= upper").mean() > 0.8
    assert set(result.ledger["neighbours"]) == {""}
    assert not result.summary["misfit"]


def test_a_new_channel_is_fitted_on_the_spot_and_the_others_keep_the_bundle(bundle):
    truth = LATER.assign(new=2 * LATER["strain"] + LATER["air"])
    result = recover(holed(holed(truth), "new"), model=bundle)
    assert error(result, truth, "new") < 0.2 * truth["new"].std()
    plain = recover(holed(LATER), model=bundle)
    pd.testing.assert_series_equal(result.filled["bearing"], plain.filled["bearing"])


def test_a_channel_that_training_left_out_stays_a_neighbour():
    bundle = bridgefill.train(RECORD[:600], method="linear", channels="strain")
    [gap] = recover(holed(LATER), model=bundle).summary["left"]
    assert "not to fill it" in gap["reason"]


@pytest.mark.parametrize(
    ("start", "length", "fills"), [(1, 1, 0), (5, 1, 1), (14, 3, 0), (15, 3, 3)]
)
def test_a_new_channel_needs_some_past_to_be_filled_forward(bundle, start, length, fills):
    gappy = LATER[:200].assign(new=LATER["air"])
    gappy.iloc[start : start + length, 3] = np.nan
    result = recover(gappy, model=bundle, direction="forward")
    assert (len(result.ledger), result.summary["complete"]) == (fills, bool(fills))


def test_a_neighbour_that_is_re_zeroed_is_not_taken_for_other_units(bundle):
    moved = LATER.assign(air=LATER["air"] + 1000 * (np.arange(len(LATER)) > len(LATER) - 350))
    assert not recover(holed(moved), model=bundle).summary["misfit"]


@pytest.mark.parametrize("direction", ["both", "forward"])
@pytest.mark.parametrize(("name", "factor"), [("bearing", 1e-3), ("air", 1e3)])
def test_units_that_change_after_a_long_history_are_kept_apart(bundle, name, factor, direction):
    truth = LATER.copy()
    truth.loc[truth.index[-300:], name] *= factor
    gappy = holed(truth)
    gappy.iloc[400:424, 0] = np.nan
    result = recover(gappy, model=bundle, direction=direction)
    assert list(result.summary["misfit"]) == ["bearing"]
    assert error(result, truth) < 0.5 * truth["bearing"][-300:].std()
    before = recover(gappy[:-300], model=bundle, direction=direction).ledger
    np.testing.assert_allclose(result.ledger["value"][:24], before["value"], atol=0.05)


def test_a_gap_in_which_the_units_change_is_left(bundle):
    gappy = holed(LATER)
    gappy.iloc[-90:, 0] /= 1000
    [gap] = recover(gappy, model=bundle).summary["left"]
    assert "other units" in gap["reason"]
