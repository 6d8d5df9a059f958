import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import bridgefill
from bridgefill import recover
from bridgefill.evaluation.simulate import slow_record

ROWS = np.arange(12 * 144)
HOURLY = ROWS % 6 == 0
NIGHT = (ROWS % 144 < 42) | (ROWS % 144 >= 114)
BOUNDED = ["value", "lower", "upper"]


def without(frame, rows, *columns):
    frame = frame.copy()
    frame.loc[rows, list(columns) or slice(None)] = np.nan
    return frame


def between(start, stop):
    return np.isin(ROWS, range(start, stop))


def against(truth, ledger):
    """The RMSE and the coverage of some fills."""
    exact = truth.stack()[list(zip(pd.to_datetime(ledger["time"]), ledger["channel"]))].to_numpy()
    held = (ledger["lower"] <= exact) & (exact <= ledger["upper"])
    return np.sqrt(np.mean((ledger["value"] - exact) ** 2)), held.mean()


def test_a_slow_channel_is_filled_on_its_own_rows_from_its_neighbours(truth):
    lost = between(600, 700) | between(1200, 1206)
    gappy = without(truth, ~HOURLY | lost, "bearing")
    result, line = recover(gappy), recover(gappy, method="linear")
    assert result.filled["bearing"].notna().tolist() == HOURLY.tolist()
    assert result.summary["complete"]
    assert set(result.ledger["gap_length"]) == {1, 17}
    assert "air" in result.ledger["neighbours"].iloc[0]
    assert against(truth, result.ledger)[0] < 0.4 * against(truth, line.ledger)[0]
    assert (line.ledger["upper"] > line.ledger["lower"]).all()


@pytest.mark.parametrize(("max_gap", "fills"), [(17, 17), (16, 0), ("17h", 17), ("16h", 0)])
def test_max_gap_counts_a_slow_channels_own_samples(truth, max_gap, fills):
    gappy = without(truth, ~HOURLY | between(600, 700), "bearing")
    result = recover(gappy, method="linear", max_gap=max_gap)
    assert len(result.ledger) == fills
    assert [gap["length"] for gap in result.summary["left"]] == ([] if fills else [17])


def test_a_schedule_that_changes_is_followed(truth):
    due = (ROWS < 864) | HOURLY
    gappy = without(truth, ~due | between(400, 430) | between(1300, 1330), "strain")
    assert recover(gappy, method="linear").filled["strain"].notna().tolist() == due.tolist()


def test_a_sleeping_loggers_outage_is_filled_by_day_only(cli, truth):
    truth[~NIGHT & ~between(800, 950)].to_csv("export.csv")
    cli("recover", "export.csv", "-o", "out.csv", "--method", "seasonal", "--strict")
    filled = pd.read_csv("out.csv", index_col=0, parse_dates=True)
    assert filled.index.equals(truth.index[~NIGHT])
    assert filled.notna().all().all()


def test_a_channel_that_is_written_now_and_then_is_left_with_the_reason(truth):
    wet = np.convolve(np.random.default_rng(0).random(len(ROWS)) < 0.02, np.ones(4), "same") > 0
    result = recover(without(truth, ~wet, "air"))
    assert result.ledger.empty
    assert "mostly blank" in result.summary["left"][-1]["reason"]


@pytest.mark.parametrize("method", ["linear", "structural"])
@pytest.mark.parametrize(
    ("lost", "every_row"),
    [((ROWS % 2 == 1) & (ROWS > 60), False), (~HOURLY, True)],
    ids=["alternating", "rows between"],
)
def test_intervals_hold_among_readings_that_stand_alone(truth, method, lost, every_row):
    result = recover(without(truth, lost, "strain"), method=method, every_row=every_row)
    assert len(result.ledger) == lost.sum()
    assert 0.86 < against(truth, result.ledger)[1] < 0.99


def test_nights_that_are_asked_for_get_intervals_that_admit_the_doubt(truth):
    result = recover(without(truth, NIGHT), method="linear", every_row=True)
    assert len(result.ledger) == 3 * NIGHT[42:].sum()
    assert against(truth, result.ledger)[1] > 0.8


def test_an_hourly_neighbour_helps_in_an_outage():
    truth = slow_record(20, seed=1)[["bearing_a_mm", "air_temp_c"]]
    rows = np.arange(len(truth))
    gappy = without(truth, rows % 300 > 230, "bearing_a_mm")
    helped = recover(without(gappy, rows % 6 > 0, "air_temp_c"), method="structural").ledger
    alone = recover(gappy[["bearing_a_mm"]], method="structural").ledger
    assert set(helped["neighbours"]) == {"air_temp_c"}
    assert against(truth, helped)[0] < 0.85 * against(truth, alone)[0]


def test_a_bundle_holds_an_ensemble_for_each_interval_and_leaks_nothing_forward(truth):
    slow = without(truth, ~HOURLY, "air")
    bundle = bridgefill.train(slow[:1000], method="structural")
    assert [(each.step, each.targets) for each in bundle.ensembles] == [(600, [0, 1]), (3600, [2])]
    gappy = without(without(slow, between(1203, 1230), "strain"), between(1100, 1130), "air")
    result = recover(gappy, model=bundle)
    assert result.ledger["channel"].value_counts().to_dict() == {"strain": 27, "air": 5}
    assert not result.summary["notes"]
    altered = gappy.copy()
    altered.iloc[1203:] += 5
    first, second = (recover(x, model=bundle, direction="forward").ledger for x in (gappy, altered))
    np.testing.assert_allclose(first[BOUNDED], second[BOUNDED], rtol=1e-9)


def test_retraining_compares_slow_channels_on_their_own_rows(cli, truth):
    def retrain(days, method):
        without(truth, ~HOURLY, "air")[: days * 144].to_csv("record.csv")
        flags = "--channel", "air", "--method", method, "--json"
        return cli("train", "record.csv", "-o", "site.bundle", *flags).rows[0]["action"]

    assert [retrain(6, "linear"), retrain(12, "structural")] == ["created", "replaced"]


def test_the_manuals_example_prints_what_it_shows(monkeypatch, capsys):
    root = Path(__file__).parents[2]
    monkeypatch.chdir(root)
    page = (root / "docs/gaps.md").read_text("utf-8")
    code, shown = re.findall(r"```\w+\n(.*?)```", page, re.DOTALL)
    exec(code, {})
    assert capsys.readouterr().out == shown


def test_a_benchmark_scores_a_slow_channel_at_its_own_interval(cli, truth):
    without(truth, ~HOURLY, "air").to_csv("record.csv")
    flags = "--method", "structural", "--length", "6h", "--kind", "sensor", "--json"
    rows = cli("benchmark", "record.csv", *flags).rows
    best = {row["channel"]: row for row in rows if row["method"] == "structural"}
    assert {name: row["length"] for name, row in best.items()} == {
        "bearing": 36,
        "strain": 36,
        "air": 6,
    }
    assert best["air"]["skill"] > 0


def test_a_useless_neighbour_is_neither_used_nor_named():
    truth = slow_record(24, seed=1)[["bearing_a_mm", "air_temp_c"]].set_axis(
        ["bearing", "air"], axis=1
    )
    rows = np.arange(len(truth))
    elsewhere = slow_record(24, seed=9)["air_temp_c"].where(rows % 6 == 0)
    gappy = without(truth, rows // 100 == 6, "bearing")
    plain, beside = (
        recover(frame, method="structural", channels="bearing").ledger
        for frame in (gappy, gappy.assign(elsewhere=elsewhere))
    )
    assert set(beside["neighbours"]) == {"air"}
    np.testing.assert_allclose(beside[BOUNDED], plain[BOUNDED], atol=0.03)


def test_two_readings_still_give_an_interval_some_width(truth):
    gappy = truth[:30].copy()
    gappy.iloc[1:4, 0] = gappy.iloc[5:, 0] = np.nan
    ledger = recover(gappy, method="linear", max_gap=5).ledger
    assert len(ledger) == 3
    assert (ledger["upper"] - ledger["lower"] > gappy["bearing"].std()).all()


def test_slow_channels_that_take_turns_are_filled_in_the_rows_that_are_there(truth):
    bearing = np.where(ROWS < 1650, ROWS % 2 == 0, ROWS % 6 == 1) & ~between(500, 560)
    gappy = without(without(truth[["bearing", "air"]], ~bearing, "bearing"), ROWS % 6 != 3, "air")
    result = recover(gappy, method="linear")
    assert result.filled.index.equals(truth.index)
    assert len(result.ledger) == 30
