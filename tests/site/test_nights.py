"""A site that grows night by night."""

import os
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from bridgefill.evaluation.simulate import slow_record
from bridgefill.site import recovery
from bridgefill.site.source import Source

QUICK = ("--method", "linear")


@pytest.fixture
def days(cli):
    """Thirty hourly days."""
    Path("exports").mkdir()
    record = slow_record(30, seed=5)[::6].set_axis(list("abcde"), axis=1)
    return [rows.copy() for _, rows in record.groupby(record.index.date)]


def deliver(rows):
    rows.to_csv(f"exports/{rows.index[0].date()}.csv", float_format="%.2f")


def night(cli, *flags, output="filled"):
    """The rows of the summary, by the day's number."""
    rows = cli("recover", "exports", "-o", output, "--json", *flags).rows
    return {int(row["file"][-6:-4]) - 1: row for row in rows}


def written(rows):
    return [day for day, row in rows.items() if row["status"] == "done"]


def contents(folder):
    return {path.name: path.read_bytes() for path in Path(folder).glob("*.csv")}


def ledger(day):
    return pd.read_csv(f"filled/2025-04-{day + 1:02}.fills.csv")


def test_thirty_nights(cli, days):
    """Day 7 comes two nights late, day 13 never; `d` is added on day 16, and `e` replaces `c` on
    day 22. A bundle is trained on night 9, and again after the changes."""
    days[4].iloc[20:, 0] = days[5].iloc[:3, 0] = days[18].iloc[5:9, 3] = np.nan
    days[25].iloc[8:12, 4] = np.nan
    flags, before = QUICK, {}
    for day, rows in enumerate(days):
        rows = rows[["a", "b", "c" if day < 22 else "e", *["d"] * (day >= 16)]]
        if day not in (7, 13):
            deliver(rows)
        if day == 9:
            deliver(days[7][["a", "b", "c"]])
        if day in (10, 27):
            cli("train", "exports", "-o", "site.bundle", *QUICK, "--force")
            flags = ("--model", "site.bundle")
        rows = night(cli, *flags)
        now = contents("filled")
        changed = {int(name[8:10]) - 1 for name in now if now[name] != before.get(name)}
        assert set(written(rows)) == changed
        if day in (2, 3, 20, 21, 23, 24, 29):
            assert changed == {day}
        before = now
        if day == 4:
            assert set(ledger(4)["kind"]) == {"live"}
        if day == 5:
            both = pd.concat([ledger(4), ledger(5)])
            assert both[["sides", "gap_length"]].values.tolist() == [["both", 7]] * 7
        if day in (8, 9):  # the late day's rows stand in the next file until it comes
            assert len(ledger(8)) == 3 * 24 * (day == 8)
        assert [each["channel"] for each in rows[0]["vanished"]] == ["c"] * (day >= 22)
    assert [len(ledger(day)) for day in (14, 18, 25)] == [3 * 24, 4, 4]
    assert all(row["complete"] for row in rows.values())
    night(cli, *flags, output="afresh")
    assert contents("afresh").keys() == before.keys()
    for name in (name for name in before if ".fills" not in name):
        assert contents("afresh")[name] == before[name]


def test_a_live_gap_that_outgrows_the_limit_is_taken_back(cli, days):
    for rows in days[10:14]:
        rows["a"] = np.nan
    for rows in days[:12]:
        deliver(rows)
    flags = (*QUICK, "--max-gap", "60h")
    assert [row["filled"] for row in night(cli, *flags).values()][9:] == [0, 24, 24]
    deliver(days[12])
    rows = night(cli, *flags)
    assert (written(rows), sum(row["filled"] for row in rows.values())) == ([10, 11, 12], 0)


def test_a_gap_is_filled_once_the_record_is_long_enough_for_it(cli, days):
    for rows in (*days[:2], *days[3:5]):
        deliver(rows)
    assert not night(cli, *QUICK)[3]["complete"]
    for rows in days[5:7]:
        deliver(rows)
    assert night(cli, *QUICK)[3]["filled"] == 5 * 24


def test_a_night_reads_only_a_window_and_a_quiet_one_nothing(cli, days, monkeypatch):
    monkeypatch.setattr(recovery, "CONTEXT", 100)
    monkeypatch.setattr("bridgefill.site.windows._FEWEST_SLOW_READINGS", 1)
    for day, rows in enumerate(days):
        rows.iloc[10:12, 0] = np.nan
        rows["b"] = np.where(day < 3, rows["b"], np.nan)  # dead since long before the window
    weather = pd.concat(days)[["e"]].set_axis(["wind"], axis=1)
    for rows in days[:29]:
        deliver(rows)
    weather[: 29 * 24].to_csv("weather.csv")
    flags = (*QUICK, "--with", "weather.csv")
    night(cli, *flags)

    read, opened = Source.read, []
    monkeypatch.setattr(Source, "read", lambda path, *a: opened.append(path) or read(path, *a))
    os.utime("exports/2025-04-03.csv")
    Path("exports/2025-04-01.csv").unlink()  # the archive is pruned
    assert (written(night(cli, *flags)), opened) == ([], [])
    deliver(days[29])
    weather.to_csv("weather.csv")
    rows = night(cli, *flags)
    assert 29 in written(rows)
    assert min(written(rows)) >= 28
    assert len(opened) <= 4
    assert [gap["reason"][:19] for gap in rows[29]["left"]] == ["longer than a fifth"]
    assert written(night(cli, *flags, "--force")) == list(range(1, 30))


def test_stored_readings_give_the_fills_of_the_files_themselves(cli, days):
    Path("site.toml").write_text(
        '[channels.a]\nrange = [-4, 90]\n[[events]]\ntype = "rezero"\nchannels = ["b"]\n'
        'at = "2025-04-03T10:20"\n'
    )
    flags = ("--method", "seasonal", "--config", "site.toml", "--timezone", "Europe/Berlin")
    days[8].iloc[3:14, :2] = np.nan
    for rows in days[:8]:
        deliver(rows)
    night(cli, *flags)
    deliver(days[8])
    assert written(night(cli, *flags)) == [8]
    night(cli, *flags, output="afresh")
    assert contents("afresh") == contents("filled")


def test_a_bad_file_or_a_damaged_memory_spoils_nothing(cli, days):
    for rows in days[:9]:
        deliver(rows)
    Path("exports/2025-04-05.csv").write_text("time,a,b\n")
    ran = cli("recover", "exports", "-o", "filled", *QUICK, "--json", status=1)
    assert [row["status"] for row in ran.rows].count("done") == 8
    assert len(ledger(5)) == 5 * 24
    assert "LEFT OUT" in cli("train", "exports", "-o", "site.bundle", *QUICK, status=1).err
    assert Path("site.bundle").exists()
    deliver(days[4])
    for path in Path("filled/.bridgefill").iterdir():
        path.write_text('{"reading": ')
    assert written(night(cli, *QUICK)) == [4, 5]
