"""The manual's page on fatigue runs, and what it says of its example is true."""

import io
from pathlib import Path

import pandas as pd
import pytest
from test_docs import ROOT, blocks

PAGE = "docs/fatigue.md"


def test_the_interval_of_a_month_s_damage_holds_the_truth(cli):
    Path("sample_data").symlink_to(ROOT / "sample_data")
    [command], names = blocks(PAGE, "sh"), {}
    cli(*command.split()[1:])
    exec(*blocks(PAGE, "python"), names)
    result = names["result"]
    shown = pd.read_csv(io.StringIO(*blocks(PAGE, "text")), sep=r"\s+")
    assert result.to_numpy() == pytest.approx(shown.to_numpy(), rel=0.1)

    truth = pd.read_csv("sample_data/bridge_truth.csv", index_col="time", parse_dates=True)
    true = names["figures"](truth[names["channel"]])
    assert (result.loc[0.05] <= true).all() and (true <= result.loc[0.95]).all()
    stated = f"damage was {true['damage']:,.0f} and the maximum {true['maximum']:.1f}"
    assert stated in (ROOT / PAGE).read_text("utf-8")
