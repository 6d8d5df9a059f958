"""What `inspect` says of faults, kinds, schedules and availability."""

import re
import shlex
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

STATES = ("measured", "filled", "faulty", "missing")


@pytest.fixture
def faulty(cli, truth):
    """On 3 April `air` is stuck for 36 readings, and on 5 April it lacks 18."""
    frame = truth.copy()
    frame.loc["2025-04-03 06:00":"2025-04-03 11:50", "air"] = -127.0
    frame.loc["2025-04-05 12:00":"2025-04-05 14:50", "air"] = np.nan
    frame.to_csv("in.csv", float_format="%.2f")
    return frame


def test_each_fault_is_listed_with_its_times(cli, faulty):
    [about] = cli("inspect", "in.csv", "--json").rows
    stuck = {"channel": "air", "kind": "stuck", "samples": 36, "size": -127}
    assert stuck | {"start": "2025-04-03T06:00:00", "end": "2025-04-03T11:50:00"} in about["faults"]
    listed = r"air +stuck +2025-04-03T06:00:00 +2025-04-03T11:50:00 +36 +-127"
    assert re.search(listed, cli("inspect", "in.csv").out)


def test_availability_tells_measured_filled_faulty_and_missing_apart(cli, faulty):
    def days(name):
        air = cli("inspect", name, "--json", "--by", "day").rows[0]["channels"][2]
        return {row["period"]: [row[state] for state in STATES] for row in air["periods"]}, air

    before, air = days("in.csv")
    assert (len(before), air["completeness"]) == (12, 1 - 18 / len(faulty))
    assert before["2025-04-03"] == [0.75, 0, 0.25, 0]
    assert before["2025-04-05"] == [0.875, 0, 0, 0.125]
    cli("recover", "in.csv", "-o", "out.csv", "--method", "linear")
    after, air = days("out.csv")
    assert after["2025-04-05"] == [0.875, 0.125, 0, 0]
    counts = [len(faulty) - 54, 18, 36, 0]
    assert [air["shares"][state] * len(faulty) for state in STATES] == pytest.approx(counts)
    shown = cli("inspect", "out.csv", "--by", "month").out
    assert re.search(r"air +2025-04 +1,728 +96.9% +1.0% +2.1% +0.0%", shown)


def test_days_are_those_of_the_local_clock(cli):
    times = pd.date_range("2025-03-28 23:00", periods=71, freq="h", tz="UTC", name="time")
    pd.DataFrame({"x": np.sin(np.arange(71) / 4)}, times).to_csv("in.csv")
    [about] = cli("inspect", "in.csv", "--json", "--by", "day", "--timezone", "Europe/Berlin").rows
    assert [row["cells"] for row in about["channels"][0]["periods"]] == [24, 23, 24]


def test_elapsed_time_has_no_days(cli):
    Path("in.csv").write_text("t,x\n" + "".join(f"{i},{i % 7}.5\n" for i in range(40)))
    assert "needs dates" in cli("inspect", "in.csv", "--by", "day", status=2).err


def test_cells_off_a_channels_schedule_are_no_gaps(cli, truth):
    frame = truth.assign(vane=(350 + np.cumsum(np.sin(np.arange(len(truth)) / 9))) % 360)
    frame.loc[frame.index.minute > 0, "air"] = frame.loc["2025-04-06 03:00", "air"] = np.nan
    frame.to_csv("in.csv", float_format="%.2f")
    *_, air, vane = cli("inspect", "in.csv", "--json").rows[0]["channels"]
    assert (air["schedule"], air["step_seconds"], air["missing"]) == ("read every 1 h", 3600, 1)
    assert air["completeness"] == air["shares"]["measured"] == pytest.approx(287 / 288)
    assert (air["kind"], vane["kind"]) == ("level", "angle")


def test_the_worked_example_of_the_manual(cli):
    page = (Path(__file__).parents[2] / "docs/inputs.md").read_text("utf-8")
    export, commands, shown, rows = re.findall(r"```\w+\n(.*?)```", page, re.DOTALL)
    Path("pier.csv").write_text(export, "utf-8")
    inspected, _ = (cli(*shlex.split(line)[1:]) for line in commands.splitlines())
    assert inspected.out.startswith(shown)
    assert rows in Path("filled.csv").read_text("utf-8")


def test_a_column_named_for_a_folder_need_not_be_in_every_file(cli, truth):
    Path("site").mkdir()
    truth[:144].to_csv("site/1.csv")
    truth[144:288].drop(columns="air").to_csv("site/2.csv")
    rows = cli("inspect", "site", "--json", "--ignore", "air").rows
    assert [len(row["channels"]) for row in rows] == [2, 2]
