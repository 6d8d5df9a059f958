"""A bundle holds the predictor, so that nothing but its own contents decides its fills."""

import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import bridgefill
from bridgefill import Bundle, InputError, ReadOptions
from bridgefill.bundle import container

STORED = Path(__file__).parents[1] / "stored"
BOUNDED = ["value", "lower", "upper"]
FITTING = ("decompose.structural.", "autoregression.fitting", "statespace.score", "recovery.unrest")


@pytest.fixture(scope="module")
def record():
    return pd.read_csv(STORED / "v1/record.csv", index_col="time", parse_dates=True)


@pytest.mark.parametrize("version", [1, 2, 3])
def test_retuning_the_fit_moves_no_stored_fill(record, version, monkeypatch):
    path = STORED / f"v{version}/auto.bundle"
    before = bridgefill.recover(record, model=path).ledger
    modules = [m for name, m in sys.modules.items() if name.partition(".")[2].startswith(FITTING)]
    tuned = [(m, name) for m in modules for name in vars(m) if name.lstrip("_").isupper()]
    for module, name in tuned:
        monkeypatch.setattr(module, name, None)
    monkeypatch.setattr("bridgefill.recovery.intervals.LEVELS", np.linspace(0, 0.99, 11))
    monkeypatch.setattr("bridgefill.forecast.structural._CONTEXT_PER_SLOT", 0)
    assert len(tuned) > 20
    pd.testing.assert_frame_equal(bridgefill.recover(record, model=path).ledger, before)


def rewritten(tmp_path, change):
    about, arrays = container.unpack(STORED / "v3/auto.bundle")
    change(about)
    (tmp_path / "changed.bundle").write_bytes(container.pack(about, arrays))
    return tmp_path / "changed.bundle"


def test_a_renamed_network_setting_is_nothing_to_the_default(tmp_path):
    path = rewritten(tmp_path, lambda about: about["settings"]["network"].update(renamed=1))
    assert Bundle.load(path).method == "auto"


@pytest.mark.parametrize("change", [{"version": 99}, {"kind": "os"}])
def test_a_part_from_a_later_release_is_refused(tmp_path, change):
    path = rewritten(tmp_path, lambda about: about["ensembles"][0]["candidate2"].update(change))
    with pytest.raises(InputError, match="upgrade"):
        Bundle.load(path)


@pytest.mark.parametrize("zones", [("Asia/Tokyo", None), (None, "Asia/Tokyo")])
def test_noon_stays_noon_if_only_one_of_train_and_recover_is_told_the_zone(gappy, tmp_path, zones):
    training, using = (ReadOptions(timezone=zone) for zone in zones)
    bridgefill.train(gappy[["air"]], method="structural", read=training).save(tmp_path / "b")
    same, other = (
        bridgefill.recover(gappy[["air"]], model=tmp_path / "b", read=read).ledger[BOUNDED]
        for read in (training, using)
    )
    pd.testing.assert_frame_equal(same, other)
