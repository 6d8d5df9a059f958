import numpy as np
import pandas as pd
import pytest

import bridgefill
from bridgefill import masking, recover
from bridgefill.evaluation.simulate import fast_record, slow_record


def rmse(filled, truth, where):
    return np.sqrt(np.mean((filled.to_numpy() - truth.to_numpy())[np.asarray(where)] ** 2))


def straight(frame):
    return frame.interpolate().ffill()


def reasons(result):
    return [gap["reason"] for gap in result.summary["left"]]


def test_linear_is_pandas_interpolation(gappy):
    pd.testing.assert_frame_equal(
        recover(gappy, method="linear").filled, straight(gappy), check_freq=False
    )


def test_seasonal_restores_an_exact_daily_cycle(truth):
    exact = truth.assign(air=np.tile(truth["air"].iloc[:144], 12))[["air"]]
    gappy = exact.copy()
    gappy.iloc[900:1100] = np.nan
    np.testing.assert_allclose(recover(gappy, method="seasonal").filled, exact, atol=1e-9)


@pytest.mark.parametrize("method", ["structural", "var"])
def test_each_model_halves_the_error_of_a_straight_line_over_several_records(gappy, method):
    errors = []
    for seed in range(6):
        truth = slow_record(12, seed=seed).iloc[:, [0, 2, 4]].set_axis(gappy.columns, axis=1)
        masked = truth.mask(hidden := gappy.isna())
        fills = recover(masked, method=method).filled, straight(masked)
        errors.append([rmse(filled, truth, hidden) for filled in fills])
    ours, line = np.sum(errors, axis=0)
    assert ours < 0.5 * line


def test_only_the_gaps_change_and_the_ledger_says_what_each_fill_rested_on(gappy):
    before = gappy.copy()
    filled, ledger = recover(gappy)
    pd.testing.assert_frame_equal(gappy, before)
    pd.testing.assert_frame_equal(filled.mask(gappy.isna()), gappy, check_freq=False)
    assert len(ledger) == gappy.isna().sum().sum()
    kinds = ledger.groupby("kind")[["gap_length", "sides", "neighbours"]].first()
    assert kinds.loc["sensor"].tolist() == [72, "both", "bearing; air"]
    assert kinds.loc["outage"].tolist() == [36, "both", ""]
    assert kinds.loc["live"].tolist() == [12, "before", ""]


def test_one_channel_riddled_with_small_gaps(truth):
    gappy = truth[["air"]].mask(np.random.default_rng(0).random((len(truth), 1)) < 0.4)
    gappy.iloc[0], gappy.iloc[800:872] = truth["air"].iloc[0], np.nan
    filled, exact = recover(gappy).filled, truth[["air"]]
    assert rmse(filled, exact, gappy.isna()) < 0.6 * rmse(straight(gappy), exact, gappy.isna())


def test_at_one_hertz_a_neighbour_brings_back_the_vehicles():
    truth = fast_record(1500, seed=1)
    gappy = truth.copy()
    gappy.iloc[700:800, 1] = np.nan
    filled = recover(gappy).filled
    assert rmse(filled, truth, gappy.isna()) < 0.2 * rmse(straight(gappy), truth, gappy.isna())


def test_a_vibration_is_carried_across_a_gap():
    truth = pd.DataFrame({"t": np.arange(1500.0), "a": np.sin(np.arange(1500) / 2.7)})
    truth["a"] += 0.05 * np.random.default_rng(0).normal(size=1500)
    gappy = truth.copy()
    gappy.iloc[700:760, 1] = np.nan
    assert rmse(recover(gappy).filled, truth, gappy.isna()) < 0.12


@pytest.mark.parametrize(("scale", "shift"), [(1e-6, 0), (1, 1e6), (40, -7)])
def test_scaling_or_shifting_a_record_does_only_that_to_the_fills(gappy, scale, shift):
    plain, moved = (recover(x).ledger for x in (gappy, gappy * scale + shift))
    np.testing.assert_allclose((moved["value"] - shift) / scale, plain["value"], atol=1e-5)
    np.testing.assert_allclose((moved["upper"] - shift) / scale, plain["upper"], atol=0.02)
    same = ["time", "channel", "method", "gap_length", "kind", "sides", "neighbours"]
    pd.testing.assert_frame_equal(moved[same], plain[same])


def test_the_thread_count_changes_no_fill(gappy, monkeypatch):
    ledgers = []
    for threads in ("1", "3"):
        monkeypatch.setenv("OMP_NUM_THREADS", threads)
        ledgers.append(recover(gappy).ledger)
    pd.testing.assert_frame_equal(*ledgers, check_exact=True)


@pytest.mark.parametrize("method", ["auto", "emd-pe-dnn"])
def test_forward_fills_ignore_everything_after_the_gaps_start(truth, method):
    settings = bridgefill.Settings(training=bridgefill.Training(epochs=1, horizon="12"))
    bundle = bridgefill.train(truth[:900], method=method, channels="strain", settings=settings)
    gappy = truth.copy()
    gappy.iloc[1200:1230, 1] = np.nan
    gappy.iloc[1198, 0] += 50  # a spike that only later readings would explain
    altered = gappy.copy()
    altered.iloc[1200:] = altered.iloc[1200:] * -3 + 500
    altered.iloc[1500:1510, 1] = np.nan
    first, second, both = (
        recover(frame, model=bundle, direction=direction).ledger.iloc[:30]
        for frame, direction in ((gappy, "forward"), (altered, "forward"), (gappy, "both"))
    )
    bounded = ["value", "lower", "upper"]
    np.testing.assert_allclose(first[bounded], second[bounded], rtol=1e-6)
    assert not np.allclose(first["value"], both["value"], rtol=1e-4)


def test_intervals_hold_widen_into_a_gap_and_narrow_beside_neighbours():
    truth = slow_record(40, seed=2)
    known = truth.notna().to_numpy()
    down = masking.blocks(known, range(5), True, [24] * 25, seed=0).mask(known.shape)
    hidden = masking.blocks(known & ~down, range(5), False, [24] * 60, seed=1).mask(known.shape)
    ledger = recover(truth.mask(down | hidden), method="structural").ledger
    exact = truth.stack()[list(zip(pd.to_datetime(ledger["time"]), ledger["channel"]))].to_numpy()
    ledger["held"] = (ledger["lower"] <= exact) & (exact <= ledger["upper"])
    assert ledger.groupby("kind")["held"].mean().between(0.84, 0.96).all()
    air = ledger.query("channel == 'bearing_a_mm' and gap_length == 24")
    width = {
        k: (g["upper"] - g["lower"]).to_numpy().reshape(-1, 24) for k, g in air.groupby("kind")
    }
    assert width["outage"][:, 12].mean() > 1.15 * width["outage"][:, 0].mean()
    assert width["sensor"].mean() < 0.85 * width["outage"].mean()


def test_a_higher_level_gives_wider_intervals(gappy):
    low, high = (recover(gappy, method="linear", level=level).ledger for level in (0.5, 0.99))
    assert (high["upper"] - high["lower"] > 2 * (low["upper"] - low["lower"])).all()


def test_a_blend_follows_the_candidate_that_backtests_best(truth):
    exact = truth.assign(air=np.tile(truth["air"].iloc[:144], 12))[["air"]]
    gappy = exact.copy()
    gappy.iloc[800:840] = np.nan
    filled = recover(gappy, method="linear,seasonal").filled
    assert rmse(filled, exact, gappy.isna()) < 0.1 * rmse(straight(gappy), exact, gappy.isna())


def test_gaps_that_cannot_be_filled_are_left_whole_with_a_reason(truth):
    frame = truth.assign(dead=np.nan, flat=2.5)
    frame.iloc[:100, 0] = frame.iloc[300:700, 1] = frame.iloc[50:60, [2, 4]] = np.nan
    result = recover(frame)
    assert result.filled.isna().sum().tolist() == [100, 400, 0, len(frame), 0]
    assert (result.filled["flat"] == 2.5).all()
    for reason, word in zip(reasons(result), ["first reading", "a fifth", "no readings"]):
        assert word in reason
    longer = recover(frame, method="linear", max_gap="3d").filled
    assert longer["strain"].notna().all()
    assert recover(frame, method="linear", max_gap=9).ledger.empty


def test_a_step_inside_a_gap_is_not_ramped_and_one_in_the_history_harms_nothing(gappy, truth):
    stepped = gappy.copy()
    stepped.iloc[530:, 1] += 400
    stepped.iloc[300:, 0] -= 90
    result = recover(stepped)
    assert result.filled["strain"].iloc[500:572].isna().all()
    assert ["re-zeroed" in reason for reason in reasons(result)] == [True]
    later = gappy.isna() & (np.arange(len(gappy)) > 600)[:, None]
    plain = rmse(recover(gappy).filled, truth, later)
    assert rmse(result.filled + np.array([90, -400, 0]), truth, later) < 1.5 * plain


@pytest.mark.parametrize(
    ("where", "fault"),
    [
        ((499, 1), lambda x: x + 40),
        ((572, 1), lambda x: x - 1e4),
        ((530, 2), lambda x: x + 25),
        ((slice(495, 580), 0), lambda x: x.iloc[0]),
        ((slice(510, 560), 2), lambda x: x + np.random.default_rng(0).normal(0, 3, 50)),
        ((slice(510, 560), 0), lambda x: x + 6),
    ],
    ids=["spike before", "spike after", "spiky neighbour", "stuck", "noisy", "offset"],
)
def test_faults_stay_in_the_record_and_do_not_drag_the_fill(gappy, truth, where, fault):
    faulty = gappy.copy()
    faulty.iloc[where] = fault(faulty.iloc[where])
    filled = recover(faulty, channels="strain").filled
    assert np.array_equal(filled.iloc[where], faulty.iloc[where])
    faulty.iloc[where] = np.nan
    without = recover(faulty, channels="strain").filled
    assert (filled - without)["strain"].iloc[500:572].pow(2).mean() < 1.6


def test_replace_fills_faults_and_keeps_the_originals(truth):
    faulty = truth.copy()
    faulty.iloc[400, 2], faulty.iloc[800:850, 0] = 99.0, faulty.iloc[799, 0]
    assert recover(faulty).ledger.empty
    filled, ledger = recover(faulty, replace="stuck,spikes")
    assert ledger["replaced"].value_counts().to_dict() == {"stuck": 50, "spikes": 1}
    assert ledger["original"].iloc[0] == 99
    assert (filled - truth).abs().max().max() < 1


@pytest.mark.parametrize("kind", ["steps", "spikes", "stuck"])
def test_a_trusted_fault_is_taken_for_real(truth, kind):
    frame = truth[["air"]].copy()
    frame.iloc[{"steps": slice(505, None), "spikes": 499, "stuck": slice(0)}[kind]] += 80
    if kind == "stuck":
        frame.iloc[440:560] = 14.0
    frame.iloc[500:510] = np.nan
    wary, trusting = (
        recover(frame, method="linear", settings=bridgefill.Settings(trust=trust)).filled
        for trust in ((), (kind,))
    )
    pd.testing.assert_frame_equal(trusting, frame.interpolate(), check_freq=False)
    assert not np.allclose(wary, trusting)


def test_twins_that_drop_out_together_get_honest_intervals(truth):
    twins = truth.assign(frequency=800 + 0.3 * truth["strain"])
    gappy = twins.copy()
    for start in range(200, 1600, 170):
        gappy.iloc[start : start + 24, [1, 3]] = np.nan
    result = recover(gappy, channels="strain")
    actual = rmse(result.filled[["strain"]], twins[["strain"]], gappy[["strain"]].isna())
    assert 0.5 < result.summary["channels"][0]["expected_rmse"] / actual < 2


def test_earlier_fills_are_not_learnt_from(gappy):
    filled, ledger = recover(gappy, method="linear", channels="strain")
    filled.loc[gappy["strain"].isna(), "strain"] = ledger["value"] = 77.7
    second = recover(filled, ledger=ledger, method="structural", channels="air")
    direct = recover(gappy, method="structural", channels="air")
    np.testing.assert_array_equal(second.filled["air"], direct.filled["air"])
    assert len(second.ledger) == len(ledger) + len(direct.ledger)


def test_history_gives_context_and_owns_up_to_rows_absent_between_files(truth):
    today = truth.iloc[1600:].copy()
    today.iloc[:40, 1] = np.nan
    assert recover(today).ledger.empty
    filled, ledger = recover(today, history=[truth.iloc[:800], truth.iloc[800:1590]])
    assert filled.index.equals(truth.index[1590:])
    assert set(ledger["gap_length"]) == {10, 50}
    assert (filled - truth).abs().max().max() < 4
    # Other readings for the same times are of other sensors, so they are no history of these.
    other = recover(today, history=[truth + 30])
    assert other.ledger.empty
    assert "same columns as another file" in other.summary["notes"][0]


def test_fills_keep_to_a_floor_until_the_readings_pass_it(truth):
    sun = (truth[["air"]] - truth["air"].rolling(144, min_periods=1).mean().to_frame()).clip(
        lower=0
    )
    bundle = bridgefill.train(sun, method="structural")
    sun = sun.mask((np.arange(len(sun)) % 100 > 70)[:, None])
    assert recover(sun, model=bundle).ledger["value"].min() == 0
    assert recover(sun - 20, model=bundle).ledger["value"].max() < -10


def test_until_extends_the_record(truth):
    filled, ledger = recover(truth, method="seasonal", until="2025-04-13 01:00")
    assert len(filled) == len(truth) + 7
    assert set(ledger["kind"]) == {"live"}
    assert len(recover(truth, method="linear", until="2h").filled) == len(truth) + 12


@pytest.mark.parametrize("rows", [6, 9, 17, 40, 130])
def test_tiny_records_are_filled(truth, rows):
    gappy = truth.iloc[:rows].copy()
    gappy.iloc[3, 2] = gappy.iloc[-1, 0] = np.nan
    assert (recover(gappy).filled - truth.iloc[:rows]).abs().max().max() < 1
