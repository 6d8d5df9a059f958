import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import bridgefill
from bridgefill.bundle import container

STORED = Path(__file__).parents[1] / "stored"


@pytest.mark.parametrize(
    "model", sorted(STORED.glob("v*/*.bundle")), ids=lambda p: p.parts[-2] + p.stem
)
def test_every_released_format_still_gives_its_fills_and_intervals(cli, model):
    record = STORED / ("v2/seasons.csv" if model.stem == "seasons" else "v1/record.csv")
    then = pd.read_csv(model.with_suffix(".fills.csv"))
    channels = [word for name in set(then["channel"]) for word in ("--channel", name)]
    bridgefill.Bundle.load(model).save("converted.bundle")
    for bundle in (model, "converted.bundle"):
        cli("recover", record, "-o", "out.csv", "--model", bundle, *channels)
        now = pd.read_csv("out.fills.csv")
        numbers, words = ["value", "lower", "upper"], ["time", "channel", "kind", "neighbours"]
        np.testing.assert_allclose(now[numbers], then[numbers], rtol=0, atol=0.011)
        pd.testing.assert_frame_equal(now[words], then[words])
    assert f"v{cli('inspect', model, '--json').rows[0]['format_version']}" == model.parent.name


def test_a_released_ledger_is_still_honoured(cli):
    [about] = cli("inspect", STORED / "v1" / "auto.csv", "--json").rows
    stored = pd.read_csv(STORED / "v1" / "auto.fills.csv")
    assert sum(channel["filled_earlier"] for channel in about["channels"]) == len(stored) > 0


def test_a_bundle_from_several_files_describes_itself_and_fills_reordered_columns(
    cli, truth, gappy
):
    truth[:900].to_csv("a.csv")
    truth[900:].to_parquet("b.parquet")
    cli("train", "a.csv", "b.parquet", "-o", "site.bundle", "--window", "10d")
    [about] = cli("inspect", "site.bundle", "--json").rows
    assert (about["method"], about["step_seconds"], about["channels"]) == ("auto", 600, list(truth))
    assert (about["start"], about["end"]) == ("2025-04-03T00:00:00", "2025-04-12T23:50:00")
    assert {row["kind"] for row in about["backtest"]} == {"outage", "sensor", "live"}
    assert "backtest RMSE" in cli("inspect", "site.bundle").out
    plain = bridgefill.recover(gappy, model="site.bundle")
    other = bridgefill.recover(gappy.assign(new=gappy["air"]).iloc[:, ::-1], model="site.bundle")
    np.testing.assert_allclose(other.filled[list(gappy)], plain.filled)
    assert other.filled["new"].notna().all()
    assert not plain.summary["misfit"]


@pytest.fixture
def bundle(cli, export):
    cli("train", export, "-o", "site.bundle", "--method", "linear")
    return Path("site.bundle")


def refusal(cli, source="export.csv"):
    ran = cli("recover", source, "-o", "out.csv", "--model", "site.bundle", status=2)
    assert not Path("out.csv").exists()
    return ran.err


@pytest.mark.parametrize(
    "damage",
    [
        lambda raw: raw[:-9],
        lambda raw: raw[:-3] + bytes([raw[-3] ^ 1]) + raw[-2:],
        lambda raw: raw.replace(b"600.0", b"601.0"),
        lambda raw: b"",
    ],
)
def test_a_corrupt_bundle_is_refused(cli, bundle, damage):
    bundle.write_bytes(damage(bundle.read_bytes()))
    assert "corrupt" in refusal(cli)


def test_a_newer_bundle_is_refused(cli, bundle, monkeypatch):
    monkeypatch.setattr(container, "FORMAT_VERSION", 0)
    assert "upgrade" in refusal(cli)


def test_a_bundle_for_other_channels_or_another_interval_is_refused(cli, bundle, gappy):
    gappy.add_prefix("other_").to_csv("renamed.csv")
    gappy[::3].to_csv("slower.csv")
    assert "lacks bearing" in refusal(cli, "renamed.csv")
    assert "30 min" in refusal(cli, "slower.csv")


def test_a_bundle_that_no_longer_fits_says_so_and_keeps_its_intervals_honest(truth):
    bundle = bridgefill.train(truth[:1000], method="structural")
    changed = truth[1000:].copy()
    changed["air"] += np.random.default_rng(0).normal(0, 0.7, len(changed))
    gappy = changed.copy()
    gappy.iloc[500:560, 2] = np.nan
    result = bridgefill.recover(gappy, model=bundle)
    assert "no longer fits air" in result.summary["notes"][0]
    held = result.ledger.assign(x=changed["air"].to_numpy()[500:560]).eval("lower <= x <= upper")
    assert held.mean() > 0.75


def test_retraining_replaces_a_bundle_only_with_one_that_is_not_worse(cli, truth):
    def retrain(days, method, *flags):
        truth[: days * 144].to_csv("record.csv")
        ran = cli("train", "record.csv", "-o", "site.bundle", "--method", method, "--json", *flags)
        return ran.rows[0]["action"], cli("inspect", "site.bundle", "--json").rows[0]["method"]

    assert retrain(6, "linear") == ("created", "linear")
    first = Path("site.bundle").read_bytes()
    assert retrain(6, "structural") == ("kept", "linear")  # nothing new to compare on
    assert retrain(9, "structural") == ("replaced", "structural")
    assert Path("site.bundle.previous").read_bytes() == first
    assert retrain(12, "linear") == ("kept", "structural")
    assert retrain(12, "linear", "--force") == ("replaced", "linear")


def test_overlapping_retrainings_never_show_a_torn_bundle(cli, bundle):
    command = [sys.executable, "-m", "bridgefill", "train", "export.csv", "-o", bundle, "--force"]
    trainers = [subprocess.Popen([*command, "--method", "seasonal", "--seed", s]) for s in "123"]
    seen = set()
    while any(trainer.poll() is None for trainer in trainers):
        seen.add(bridgefill.Bundle.describe_file(bundle)["method"])
    assert [trainer.returncode for trainer in trainers] == [0, 0, 0]
    assert seen == {"linear", "seasonal"}
    kept = [bridgefill.Bundle.load(name).ensembles[0] for name in (bundle, "site.bundle.previous")]
    assert len({ensemble.seed for ensemble in kept} - {0}) == 2
