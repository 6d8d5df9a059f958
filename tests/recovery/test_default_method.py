"""The default on each kind of simulated record that one of its candidates is there for."""

import numpy as np
import pandas as pd
import pytest
from scipy.signal import lfilter

from bridgefill import Settings, masking, recover, train
from bridgefill.evaluation.simulate import slow_record, vibration_record
from bridgefill.forecast import structural
from bridgefill.inspection.breakdown import break_down
from bridgefill.record import Gaps, Series
from bridgefill.recovery.ensemble import Ensemble


def error(gappy, truth, method="auto"):
    squares = (recover(gappy, method=method).filled - truth) ** 2
    return np.sqrt(np.mean(squares.to_numpy()[gappy.isna()]))


def test_over_several_records_it_beats_a_line_and_its_intervals_hold():
    ratios, held = [], []
    for seed in range(4):
        truth = slow_record(16, seed=seed)
        known = truth.notna().to_numpy()
        down = masking.blocks(known, range(5), True, [24] * 8, seed).mask(known.shape)
        hidden = masking.blocks(known & ~down, range(5), False, [24] * 25, seed).mask(known.shape)
        gappy = truth.mask(down | hidden)
        filled, ledger = recover(gappy)
        ratios.append((filled - truth).std() / (gappy.interpolate() - truth).std())
        exact = truth.stack()[list(zip(pd.to_datetime(ledger["time"]), ledger["channel"]))].values
        held.append(ledger.assign(held=(ledger["lower"] <= exact) & (exact <= ledger["upper"])))
    assert np.max(ratios) < 0.9
    assert np.mean(ratios) < 0.6
    assert pd.concat(held).groupby("kind")["held"].mean().between(0.86, 0.95).all()


def test_a_dozen_modes_are_carried_across_an_outage_and_read_from_the_neighbours():
    truth = vibration_record(5000, seed=1, channels=16)
    outages, failures = truth.copy(), truth.copy()
    for start in range(500, 4800, 600):
        outages.iloc[start : start + 12] = failures.iloc[start : start + 72, 5] = np.nan
    assert error(outages, truth) < 0.5 * truth.std().mean()
    assert error(failures, truth) < 0.2  # twice the sensor's own noise


def test_a_link_that_changes_slowly_is_followed():
    random, slots = np.random.default_rng(0), np.arange(6000)
    load = lfilter([1], [1, -0.9], random.normal(size=6000))
    strain = load * np.cos(slots / 1500) + 0.05 * random.normal(size=6000)
    truth = pd.DataFrame({"t": slots, "load": load, "strain": strain})
    gappy = truth.copy()
    gappy.loc[(slots % 700 < 50) & (slots > 500), "strain"] = np.nan
    assert error(gappy, truth) < 0.25 * error(gappy, truth, "var")


def test_a_daily_record_of_some_years_gets_its_summer_back():
    days = pd.date_range("2015-01-01", periods=2200)
    weather = lfilter([1], [1, -0.7], np.random.default_rng(0).normal(size=2200))
    summer = 20 * np.maximum(-np.cos(2 * np.pi * days.day_of_year / 365.25), 0) ** 3
    truth = pd.DataFrame({"ground": summer + weather}, days)
    gappy = truth.copy()
    gappy.loc["2018-04-15":"2018-09-15"] = np.nan
    assert error(gappy, truth) < 1.5 * weather.std()


def test_each_season_has_a_model_of_its_own(monkeypatch):
    monkeypatch.setattr(structural, "_SEASON_SLOTS", (1500, 1500))
    cause, noise = np.random.default_rng(0).normal(size=(2, 4500))
    values = np.c_[cause, cause * np.repeat([1, -1, 2], 1500) + 0.1 * noise]
    gaps = Gaps.of([(1, start, start + 40) for start in (700, 2200, 3800)])
    series = Series(values, 1.0, np.arange(4500.0)).without(gaps)
    ensemble = Ensemble.fit(series, [1], "structural", Settings(), gaps)
    filled = ensemble.fill(ensemble.preparation.apply(series), gaps, False)
    assert len(ensemble.candidates["structural"].seasons) == 3
    assert gaps.mean((filled.value - values[gaps.cells]) ** 2).max() < 0.04


def test_the_structural_fill_is_the_sum_of_the_components_that_decompose_shows(truth):
    gaps = Gaps.of([(0, 700, 820)])
    series = Series(truth[["air"]].to_numpy(), 600.0, 600.0 * np.arange(len(truth))).without(gaps)
    shown = break_down(series, "structural", None, Settings())
    ensemble = Ensemble.fit(series, [0], "structural", Settings(), gaps[:0])
    carried = ensemble.candidates["structural"].forecast(series, gaps, False).components
    assert list(carried) == list(shown) == ["noise", "short_memory", "daily", "trend"]
    assert carried["daily"] == pytest.approx(shown["daily"][700:820], abs=0.1)
    filled = ensemble.fill(ensemble.preparation.apply(series), gaps, False)
    assert filled.value == pytest.approx(sum(shown.values())[700:820], abs=0.1)


def test_a_neighbour_that_does_what_it_never_did_gives_no_confident_absurdity():
    load, noise = np.random.default_rng(0).normal(size=(2, 1500))
    calm = pd.DataFrame({"t": np.arange(1500), "load": load, "strain": load + 0.3 * noise})
    storm = calm.copy()
    storm.loc[700:719, ["load", "strain"]] = 400, np.nan
    trusting = Settings(trust=("spikes", "steps", "stuck"))
    ledger = recover(storm, model=train(calm, settings=trusting), settings=trusting).ledger
    assert ledger["value"].between(-12, 12).all()
    assert (ledger["lower"] < 0).all()


def test_where_the_favoured_candidate_is_silent_the_others_fill_and_not_a_line(truth):
    gaps = Gaps.of([(0, 1000, 1100)])
    series = Series(truth[["air"]].to_numpy(), 600.0, 600.0 * np.arange(len(truth))).without(gaps)
    ensemble = Ensemble.fit(series, [0], "regression,structural", Settings(), gaps)
    ensemble.weights[:] = 1, 0  # the regression has no neighbour to draw on
    filled = ensemble.fill(ensemble.preparation.apply(series), gaps, False)
    assert filled.weights.tolist() == [[0, 1, 0]]
