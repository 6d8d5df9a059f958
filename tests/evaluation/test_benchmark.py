import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from bridgefill.evaluation import runs
from bridgefill.evaluation.benchmark import live_blocks
from bridgefill.evaluation.metrics import rmse_difference
from bridgefill.evaluation.simulate import fast_record
from bridgefill.evaluation.studies import STUDIES
from bridgefill.forecast import device
from bridgefill.record import Series

TINY = """
epochs = 1
trials = 2
max_windows = 40
[network]
lstm_sizes = [4]
gru_sizes = [4]
d_model = 8
d_ff = 8
n_heads = 2
"""


@pytest.fixture
def record(cli):
    fast_record(700, channels=1).to_csv("fast.csv")
    Path("tiny.toml").write_text(TINY)
    return "fast.csv", "--config", "tiny.toml", "--json"


def test_the_blocks_are_as_many_as_in_the_paper():
    series, study = Series(np.ones((8929, 1)), 600, np.zeros(8929)), STUDIES["lstm-informer"]
    counts = [len(live_blocks(series, [0], study, length)[0]) for length in study.lengths]
    assert counts == [2649, 220, 110, 73, 55, 36]


def test_the_bootstrap_tells_a_tie_from_a_difference():
    first, second = np.random.default_rng(0).chisquare(3, (2, 200))
    low, high = rmse_difference(first, second, np.ones(200), 0)
    assert low < 0 < high
    assert rmse_difference(2 * first, second, np.ones(200), 0)[0] > 0


def test_the_fast_methods_are_ranked_on_identical_gaps(cli, export):
    flags = "--length 6h --channel air --runs 2 -o results.csv --report page.html --json"
    rows = pd.DataFrame(cli("benchmark", export, *flags.split()).rows)
    assert set(rows["kind"]) == {"outage", "sensor", "live"}
    for _, alike in rows.groupby("kind"):
        assert alike["gaps"].nunique() == 1
        assert alike["rmse"].is_monotonic_increasing
        assert alike.set_index("method").loc["linear", ["skill", "verdict"]].tolist() == [
            0,
            "worse",
        ]
    assert rows.groupby("method")["rmse"].mean().idxmin() in ("auto", "structural")
    assert pd.read_csv("results.csv")["rmse"].tolist() == pytest.approx(rows["rmse"].tolist())
    page = Path("page.html").read_text()
    assert 'class="line truth"' in page
    assert not re.search(r"https?:|src=|href=|nan", page)


@pytest.mark.parametrize("study", STUDIES)
def test_every_study_runs_beside_linear_and_auto(cli, record, study):
    narrowed = ["--method", "lstm", "--runs", 1] if study == "cost" else []
    with device.watch("auto") as usage:
        rows = cli("benchmark", *record, "--study", study, "--length", 12, *narrowed).rows
    assert usage.devices  # also where the networks ran in a process of their own
    expected = ["lstm"] if narrowed else [entry.method for entry in STUDIES[study].entries]
    assert sorted(row["method"] for row in rows) == sorted([*expected, "linear", "auto"])
    assert not any(row["leaking"] for row in rows)
    by_method = {row["method"]: row for row in rows}
    if study == "vmd-gru":
        assert len(by_method["ceemdan-vmd-gru"]["components"]) == 5
    if study == "cost":
        assert by_method["lstm"]["parameters"] == 4 * 4 * (6 + 4 + 2) + 5 * 12


def test_the_published_protocol_leaks_and_says_so(cli):
    noise = np.random.default_rng(0).normal(size=900)
    pd.DataFrame({"t": range(900), "x": noise}).to_csv("noise.csv", index=False)
    flags = (
        "--study vmd-gru --method vmd-dnn --method dnn --epochs 12 --vmd-modes 6 --protocol both"
    )
    ran = cli("benchmark", "noise.csv", *flags.split(), "--json", "--report", "page.html")
    rows = {row["protocol"]: row for row in ran.rows if row["method"] == "vmd-dnn"}
    # Nothing can forecast white noise, except by having seen it.
    assert rows["honest"]["r2"] < 0.1 < 0.3 < rows["published"]["r2"]
    assert rows["published"]["leakage"] > 0.15
    assert "LEAKING" in ran.err
    assert "LEAKING" in Path("page.html").read_text()


def test_an_interrupted_run_resumes_without_retraining(cli, record, monkeypatch):
    execute, executed = runs.execute, []

    def counting(run):
        executed.append(run.method)
        if executed == ["dnn", "gru"]:
            raise KeyboardInterrupt
        return execute(run)

    monkeypatch.setattr(runs, "execute", counting)
    flags = (*record, "--method", "dnn", "--method", "gru", "--kind", "live", "--length", 3)
    cli("benchmark", *flags, status=130)
    assert len(cli("benchmark", *flags).rows) == 3
    assert executed == ["dnn", "gru", "gru", "linear"]
    assert not Path(".bridgefill-benchmark").exists()


def test_a_file_given_with_with_helps_in_outages_and_is_not_scored(cli, truth):
    truth[["air"]].to_csv("site.csv")
    truth[["air"]].set_axis(["station"], axis=1).mul(2).to_csv("weather.csv")
    flags = (
        "benchmark site.csv --method structural --kind outage --length 36 --json --report r.html"
    )
    alone, helped = (cli(*flags.split(), *more).rows for more in ((), ("--with", "weather.csv")))
    assert {row["channel"] for row in helped} == {"air"}
    assert helped[0]["rmse"] < 0.5 * alone[0]["rmse"]
