import errno
import os
import signal
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import bridgefill
from bridgefill.evaluation.metrics import metrics

QUICK = ("--method", "linear")


def process(*arguments, **keywords):
    command = [sys.executable, "-m", "bridgefill", *map(str, arguments)]
    return subprocess.run(command, capture_output=True, **keywords)


def listing():
    return sorted(str(path) for path in Path().rglob("*"))


def test_replacing_the_hidden_truth_changes_no_fill(cli, truth):
    altered = truth.copy()
    altered.loc["2025-04-06 06:00":"2025-04-06 17:50"] = 123.45
    for name, frame in (("a", truth), ("b", altered)):
        frame.to_csv(f"{name}.csv", float_format="%.2f")
        cli(
            "mask",
            f"{name}.csv",
            "-o",
            f"{name}m.csv",
            "--at",
            "2025-04-06T06:00",
            "--length",
            "12h",
        )
        cli("recover", f"{name}m.csv", "-o", f"{name}f.csv")
    assert len(pd.read_csv("af.fills.csv")) == 3 * 72
    assert Path("af.fills.csv").read_bytes() == Path("bf.fills.csv").read_bytes()


@pytest.mark.parametrize(
    ("kind", "cells", "rows"), [("outage", 72, 24), ("sensor", 24, 24), ("live", 18, 6)]
)
def test_mask_hides_what_it_is_asked_to(cli, truth, kind, cells, rows):
    truth.to_csv("truth.csv")
    for name in ("a.csv", "b.csv"):
        cli(
            "mask",
            "truth.csv",
            "-o",
            name,
            "--kind",
            kind,
            "--length",
            "1h",
            "--count",
            4,
            "--seed",
            3,
        )
    hidden = pd.read_csv("a.csv").isna()
    assert (hidden.sum().sum(), hidden.any(axis=1).sum()) == (cells, rows)
    assert Path("a.csv").read_bytes() == Path("b.csv").read_bytes()


def test_evaluate_scores_the_hidden_cells_only(cli, truth):
    truth.to_csv("truth.csv")
    cli("mask", "truth.csv", "-o", "masked.csv", "--kind", "scatter", "--count", 90)
    cli("recover", "masked.csv", "-o", "filled.csv", "--method", "seasonal")
    rows = cli("evaluate", "truth.csv", "filled.csv", "--masked", "masked.csv", "--json").rows
    totals = {row["channel"]: row for row in rows if row["length"] == "all"}
    masked, filled = (pd.read_csv(name)["air"] for name in ("masked.csv", "filled.csv"))
    for key, values in (("rmse", filled), ("linear_rmse", masked.interpolate())):
        error = (values - truth["air"].to_numpy())[masked.isna()]
        assert totals["air"][key] == pytest.approx(np.sqrt((error**2).mean()))
    assert sum(row["cells"] for row in totals.values()) == 90
    assert 0.6 < totals["air"]["coverage"] <= 1
    assert totals["bearing"]["mape"] is None


def test_the_metrics_match_values_worked_by_hand():
    scores = metrics(np.array([2.0, 4, 6, np.nan]), np.array([3.0, 4, 3, 9]))
    expected = {"mse": 10 / 3, "rmse": (10 / 3) ** 0.5, "mae": 4 / 3, "mape": 100 / 3, "r2": -0.25}
    assert scores == pytest.approx(expected)


def test_inspect_counts_gaps_and_finds_faults(cli, gappy):
    faulty = gappy.assign(flat=1.5)
    faulty.iloc[300, 0], faulty.iloc[700:760, 2] = 500, 9.99
    faulty.iloc[1400:, 1] += 900
    faulty.to_csv("in.csv")
    [about] = cli("inspect", "in.csv", "--json", "--plot", "in.svg").rows
    assert (about["rows"], about["time_column"], about["step_seconds"]) == (1728, "time", 600)
    bearing, strain, air, flat = about["channels"]
    assert [strain[key] for key in ("observed", "missing", "gaps", "longest_gap")] == [
        1608,
        120,
        3,
        72,
    ]
    assert (bearing["spikes"], air["stuck_runs"][0]["length"], flat["stuck"]) == (1, 60, True)
    assert strain["steps"][0]["size"] == pytest.approx(900, abs=5)
    assert "step of" in cli("inspect", "in.csv").out


def test_annotations_flag_every_fill_old_and_new(cli, export, gappy):
    cli("recover", export, "-o", "first.csv", *QUICK, "--channel", "air")
    cli("recover", "first.csv", "-o", "second.csv", *QUICK, "--annotate")
    cli("recover", "second.csv", "-o", "third.csv", *QUICK, "--annotate")
    filled = pd.read_csv("second.csv")
    for name in gappy:
        assert filled[f"{name}_filled"].tolist() == gappy[name].isna().astype(int).tolist()
        assert filled[f"{name}_lower"].le(filled[name]).tolist() == gappy[name].isna().tolist()
    assert Path("third.csv").read_bytes() == Path("second.csv").read_bytes()


def test_strict_exits_3_and_still_writes(cli, export):
    ran = cli("recover", export, "-o", "out.csv", *QUICK, "--max-gap", "6h", "--strict", status=3)
    assert "longer than --max-gap" in ran.err
    assert pd.read_csv("out.csv")["strain"].isna().sum() == 72


@pytest.mark.parametrize(
    "arguments",
    [
        "recover export.csv -o export.csv",
        "recover export.csv -o link.csv",
        "recover export.csv -o out.csv --report export.csv",
        "recover export.csv -o out.csv --method magic",
        "recover export.csv -o out.csv --channel nope",
        "recover export.csv -o out.csv --max-gap soon",
        "recover export.csv -o out.csv --level 90",
        "recover export.csv -o out.csv --until tomorrow",
        "recover export.csv -o out.csv --until 2200-01-01",
        "recover export.csv -o out.csv --timezone Mars/Olympus",
        "recover export.csv -o out.csv --encoding klingon",
        "recover export.csv -o out.csv --model export.csv",
        "recover export.csv -o out.csv --config export.csv",
        "recover export.csv -o out.csv --frobnicate",
        "recover export.csv",
        "recover nothing.csv -o out.csv",
        "mask export.csv -o out.csv --length 30d",
        "mask export.csv -o out.csv --count 9000",
        "decompose export.csv -o out.csv",
        "decompose export.csv -o out.csv --channel air --engine emd-signal",
        "train export.csv -o export.csv --force",
        "evaluate export.csv export.csv --masked export.csv",
        "benchmark export.csv --protocol leaky",
    ],
)
def test_a_mistake_gets_one_line_and_changes_nothing(cli, export, arguments):
    Path("link.csv").symlink_to(export)
    before = export.read_bytes()
    assert len(cli(*arguments.split(), status=2).err.splitlines()) == 1
    assert (listing(), export.read_bytes()) == (["export.csv", "link.csv"], before)


def test_a_config_file_sets_flags_and_flags_win(cli, export):
    Path("site.toml").write_text(
        'method = "dnn"\nchannel = "strain"\nmax-gap = 40\nmissing = [-1]\n'
        "[training]\nepochs = 1\nhorizon = 6\n[network]\ngru_sizes = [4]\n"
    )
    assert (
        cli("recover", export, "-o", "a.csv", "--config", "site.toml", "--json").rows[0]["filled"]
        == 48
    )
    cli("train", export, "-o", "site.bundle", "--config", "site.toml", "--horizon", "2h")
    settings = cli("inspect", "site.bundle", "--json").rows[0]["settings"]
    assert (settings["network"]["gru_sizes"], settings["training"]["horizon"]) == ([4], "2h")
    for mistake, named in (("levl = 0.5", "levl"), ('level = "high"', "level")):
        Path("site.toml").write_text(mistake)
        assert named in cli("recover", export, "-o", "b.csv", "--config", "site.toml", status=2).err


def test_channel_names_stay_text(cli, gappy):
    names = ["=A1", "<script>[red]\x1b[2J", "../$x^{$"]
    gappy.set_axis(names, axis=1).to_csv("in.csv")
    ran = cli("recover", "in.csv", "-o", "out.csv", *QUICK, "--report", "out.html")
    shown = ran.err + cli("inspect", "in.csv", "--plot", "in.png").out
    assert "<script>[red]\\x1b[2J" in shown
    assert "\x1b" not in shown
    assert "<script>" not in Path("out.html").read_text()
    assert set(pd.read_csv("out.fills.csv")["channel"]) == {"'=A1", *names[1:]}
    assert cli("inspect", "out.csv", "--json").rows[0]["channels"][0]["filled_earlier"] == 49


@pytest.mark.parametrize("failing", [1, 2])
@pytest.mark.parametrize(
    ("error", "status"), [(OSError(errno.ENOSPC, "No space left"), 1), (KeyboardInterrupt(), 130)]
)
def test_a_full_disk_or_ctrl_c_leaves_nothing_behind(
    cli, export, monkeypatch, failing, error, status
):
    calls = []

    def fsync(descriptor):
        calls.append(descriptor)
        if len(calls) == failing:
            raise error

    monkeypatch.setattr(os, "fsync", fsync)
    cli("recover", export, "-o", "out.csv", *QUICK, status=status)
    assert listing() == ["export.csv"]


def test_ctrl_c_between_the_renames_waits_for_both(cli, export, monkeypatch):
    rename = Path.replace
    monkeypatch.setattr(
        Path, "replace", lambda *a: (rename(*a), signal.raise_signal(signal.SIGINT))
    )
    cli("recover", export, "-o", "out.csv", *QUICK, status=130)
    assert listing() == ["export.csv", "out.csv", "out.fills.csv"]


def test_an_unwritable_place_is_a_failure(cli, export):
    assert "cannot write" in cli("recover", export, "-o", "export.csv/x.csv", *QUICK, status=1).err


def test_pipes_work_with_no_home_and_a_closed_one_is_quiet(cli, export):
    cli("recover", export, "-o", "out.csv", *QUICK)
    flags = ("recover", "-", "-o", "-", *QUICK, "--ledger", "piped.csv")
    done = process(*flags, input=export.read_bytes(), env={})
    assert done.stdout == Path("out.csv").read_bytes()
    assert b"\x1b" not in done.stderr
    Path("piped.csv").unlink()
    reader, writer = os.pipe()
    os.close(reader)
    command = [sys.executable, "-m", "bridgefill", *flags]
    done = subprocess.run(command, input=export.read_bytes(), stdout=writer, stderr=subprocess.PIPE)
    assert (done.returncode, done.stderr, Path("piped.csv").exists()) == (1, b"", False)


@pytest.mark.parametrize(
    ("arguments", "unwanted"),
    [
        (["--help"], {"numpy", "pandas"}),
        (["inspect", "export.csv"], {"torch", "numba", "matplotlib"}),
        (["recover", "export.csv", "-o", "out.csv"], {"torch", "matplotlib"}),
    ],
)
def test_heavy_libraries_load_only_where_they_are_used(export, arguments, unwanted):
    done = process(*arguments, env=os.environ | {"PYTHONPROFILEIMPORTTIME": "1"}, text=True)
    loaded = {line.split("|")[-1].strip() for line in done.stderr.splitlines()}
    assert (done.returncode, "typer" in loaded, loaded & unwanted) == (0, True, set())


def test_version_and_shell_completion(cli):
    assert cli("--version").out == f"bridgefill {bridgefill.__version__}\n"
    asking = {"_BRIDGEFILL_COMPLETE": "complete_bash", "COMP_WORDS": "bridgefill recover --max"}
    assert process(env=asking | {"COMP_CWORD": "2"}).stdout.split() == [b"--max-gap"]
