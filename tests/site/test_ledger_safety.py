"""No way of running a command loses track of a fill, or destroys a user's file."""

import errno
import os
import shutil
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from bridgefill.batch.paths import files_in
from bridgefill.files import atomic, audit
from bridgefill.files.options import ReadOptions
from bridgefill.site.source import Source

QUICK = ("--method", "linear")


def frame(holes=(20, 21, 22), start="2025-05-01", shift=0.0):
    times = pd.date_range(start, periods=120, freq="10min", name="time")
    wave = np.sin(np.arange(120) / 9)
    table = pd.DataFrame({"a": 5 * wave + shift, "b": 20 - 3 * wave}, times).round(3)
    table.iloc[list(holes)] = np.nan
    return table


def known_fills(path, **options):
    """The cells that a later command will not take for measurements."""
    source = Source.open(Path(path), ReadOptions(**options))
    return int((np.isnan(source.measured.values) & ~source.empty).sum())


def everything():
    return {path: path.read_bytes() for path in Path().rglob("*") if path.is_file()}


@pytest.fixture
def filled(cli):
    frame().to_csv("in.csv")
    cli("recover", "in.csv", "-o", "out.csv", *QUICK)


@pytest.mark.parametrize("flags", [("--ignore", "a"), ("--interval", "5min", "--max-gap", "1")])
def test_other_reading_flags_keep_every_entry(cli, filled, flags):
    cli("recover", "out.csv", "-o", "again.csv", *QUICK, *flags)
    assert known_fills("again.csv") >= 6
    before, after = (pd.read_csv(f"{name}.fills.csv") for name in ("out", "again"))
    pd.testing.assert_frame_equal(after[:6], before, check_dtype=False)


def test_an_ignored_column_of_a_long_table_keeps_its_entries(cli):
    parts = [frame(shift=k).assign(sensor=name) for k, name in enumerate(("north", "south"))]
    pd.concat(parts).to_csv("in.csv")
    cli("recover", "in.csv", "-o", "out.csv", *QUICK)
    cli("recover", "out.csv", "-o", "again.csv", *QUICK, "--ignore", "a")
    assert known_fills("again.csv") == 12


@pytest.mark.parametrize("first", [(), ("--timezone", "Europe/Berlin")])
@pytest.mark.parametrize("second", [(), ("--timezone", "UTC"), ("--timezone", "Asia/Tokyo")])
def test_another_zone_keeps_every_entry(cli, first, second):
    frame().to_csv("in.csv")
    cli("recover", "in.csv", "-o", "out.csv", *QUICK, *first)
    cli("recover", "out.csv", "-o", "again.csv", *QUICK, *second)
    assert known_fills("again.csv") == known_fills("again.csv", timezone="America/Denver") == 6


def test_both_passes_of_a_repeated_hour_stay_listed_without_their_zone(cli):
    times = pd.date_range("2025-10-25 22:00", periods=120, freq="10min", tz="Europe/Berlin")
    frame((25, 26, 31, 33)).set_axis(times.tz_localize(None).rename("time")).to_csv("in.csv")
    cli("recover", "in.csv", "-o", "out.csv", *QUICK, "--timezone", "Europe/Berlin")
    cli("recover", "out.csv", "-o", "again.csv", *QUICK)
    assert known_fills("again.csv", timezone="Europe/Berlin") == 8


def test_swapping_day_and_month_keeps_every_entry(cli):
    frame(start="2025-05-03").to_csv("in.csv", date_format="%d/%m/%Y %H:%M")
    cli("recover", "in.csv", "-o", "out.csv", *QUICK, "--dayfirst")
    cli("recover", "out.csv", "-o", "again.csv", *QUICK, "--monthfirst")
    assert known_fills("again.csv", dayfirst=True) == 6


def test_another_time_column_keeps_every_entry(cli):
    table = frame()
    table.assign(local=table.index + pd.Timedelta("2h")).to_csv("in.csv")
    cli("recover", "in.csv", "-o", "out.csv", *QUICK, "--time-column", "time")
    cli("recover", "out.csv", "-o", "again.csv", *QUICK, "--time-column", "local")
    assert known_fills("again.csv", time_column="time") == 6


def test_an_input_is_not_given_the_fills_of_an_output_with_its_stem(cli):
    frame(start="2025-05-20").to_csv("in.dat")
    for _ in range(2):
        cli("recover", "in.dat", "-o", "in.csv", *QUICK)
    assert (known_fills("in.dat"), len(pd.read_csv("in.fills.csv"))) == (0, 6)


def test_a_renamed_column_is_known_by_its_fills_and_a_deleted_one_is_forgotten(cli, filled):
    pd.read_csv("out.csv").rename(columns={"a": "c"}).drop(columns="b").to_csv(
        "out.csv", index=False
    )
    cli("recover", "out.csv", "-o", "again.csv", *QUICK)
    assert pd.read_csv("again.fills.csv")["channel"].tolist() == ["c"] * 3


def test_a_symbolic_link_leads_to_the_ledger_both_ways(cli, filled):
    Path("links").mkdir()
    Path("links/latest.csv").symlink_to("../out.csv")
    assert known_fills("links/latest.csv") == 6
    frame((50, 51)).to_csv("in.csv")
    cli("recover", "in.csv", "-o", "links/latest.csv", *QUICK)
    assert known_fills("out.csv") == known_fills("links/latest.csv") == 4


@pytest.mark.parametrize("names", [("s.001", "s.002"), ("s.dat", "s.txt"), ("s.dat", "s.csv")])
def test_outputs_of_one_stem_have_a_ledger_each(cli, names):
    for name, holes in zip(names, ((20, 21, 22), (50,))):
        frame(holes).to_csv("in.csv")
        cli("recover", "in.csv", "-o", name, *QUICK)
    assert [known_fills(name) for name in names] == [6, 2]


def test_a_ledger_under_its_former_name_is_honoured_and_handed_over(cli, filled):
    Path("out.csv").rename("out.dat")
    assert known_fills("out.dat") == 6
    frame((50,)).to_csv("in.csv")
    cli("recover", "in.csv", "-o", "out.csv", *QUICK)
    assert (known_fills("out.dat"), known_fills("out.csv")) == (6, 2)


def test_a_ledger_is_not_left_stale_under_its_former_name(cli, filled):
    Path("out.csv").rename("out.dat")
    frame((50,)).to_csv("in.csv")
    cli("recover", "in.csv", "-o", "out.dat", *QUICK)
    assert (known_fills("out.dat"), Path("out.fills.csv").exists()) == (2, False)


@pytest.mark.parametrize("flags", [("out.csv.gz",), ("out",), ("out.fills.csv",)])
def test_the_ledger_of_another_file_is_not_overwritten(cli, filled, flags):
    frame((50,)).to_csv("in.csv")
    before = everything()
    cli("recover", "in.csv", "-o", *flags, *QUICK, status=2)
    assert everything() == before


def test_a_ledger_sent_elsewhere_leaves_no_stale_one(cli, filled):
    frame((50,)).to_csv("in.csv")
    cli("recover", "in.csv", "-o", "out.csv", "--ledger", "book.csv", *QUICK)
    assert known_fills("out.csv") == len(pd.read_csv("book.csv")) == 2


def test_a_users_file_with_a_ledgers_name_is_a_record(cli):
    Path("exports").mkdir()
    frame().to_csv("exports/x.fills.csv")
    frame().to_csv("in.csv")
    before = everything()
    assert "no ledger" in cli("recover", "in.csv", "-o", "exports/x.csv", *QUICK, status=2).err
    assert everything() == before
    cli("recover", "exports", "-o", "filled", *QUICK)
    assert known_fills("filled/x.fills.csv") == 6
    shutil.copy("in.csv", "exports/x.csv")
    assert "x.fills.csv is no ledger" in cli("recover", "exports/x.csv", "-o", "y.csv", *QUICK).err


def test_redirected_standard_input_is_not_overwritten(cli, filled, monkeypatch):
    before = everything()
    with Path("in.csv").open() as stream:
        monkeypatch.setattr(sys, "stdin", stream)
        assert "overwrite an input" in cli("recover", "-", "-o", "in.csv", status=2).err
    assert everything() == before


def test_rows_that_share_a_stamp_and_differ_are_listed_each(cli):
    table = frame(())
    table.iloc[30, 0] = np.nan
    twice = table.iloc[[30]]
    for extra, entries in ((twice, 1), (twice.assign(b=7.0), 2)):
        pd.concat([table[:31], extra, table[31:]]).to_csv("in.csv")
        cli("recover", "in.csv", "-o", "out.csv", *QUICK)
        assert pd.read_csv("out.csv").notna().all().all()
        assert len(pd.read_csv("out.fills.csv")) == entries


def test_a_change_that_the_ledger_does_not_list_stops_the_write(cli, monkeypatch):
    frame().to_csv("in.csv")
    planned = audit.plan

    def one_row_off(reading, edits):
        changes = planned(reading, edits)
        changes.cells[-1].rows[0] += 40
        return changes

    monkeypatch.setattr(audit, "plan", one_row_off)
    assert "nothing was written" in cli("recover", "in.csv", "-o", "out.csv", *QUICK, status=1).err
    assert list(everything()) == [Path("in.csv")]


@pytest.mark.parametrize("locked", ["out.csv", "out.fills.csv", "out.html"])
def test_a_file_in_use_changes_nothing_and_is_named(cli, filled, monkeypatch, locked):
    Path("out.html").write_text("old")
    frame((50,)).to_csv("in.csv")
    before, rename = everything(), os.replace

    def replace(source, target):
        if Path(target).name == locked:
            raise PermissionError(errno.EACCES, "Access is denied")
        rename(source, target)

    monkeypatch.setattr(os, "replace", replace)
    ran = cli("recover", "in.csv", "-o", "out.csv", "--report", "out.html", *QUICK, status=1)
    assert f"cannot write {locked}" in ran.err
    assert "in use" in ran.err
    assert everything() == before


def test_a_power_cut_between_any_two_renames_loses_no_fill(cli, filled, monkeypatch):
    frame((50,)).to_csv("in.csv")
    seen, rename = [], os.replace
    monkeypatch.setattr(os, "replace", lambda *a: (rename(*a), seen.append(known_fills("out.csv"))))
    cli("recover", "in.csv", "-o", "out.csv", *QUICK)
    assert seen == [6, 2, 2]


def test_a_measurement_beside_a_large_fill_is_a_measurement(cli):
    (frame() / 100 + 5_400_000).to_csv("in.csv", float_format="%.3f")
    cli("recover", "in.csv", "-o", "out.csv", *QUICK)
    table = pd.read_csv("out.csv")
    table.iloc[20, 1:] += np.array([0.2, 0.001])
    table.to_csv("out.csv", index=False, float_format="%.3f")
    assert known_fills("out.csv") == 4


def test_single_precision_fills_stay_listed_as_text(cli):
    (frame() + 10_000).astype("f4").to_parquet("in.parquet")
    cli("recover", "in.parquet", "-o", "out.csv", *QUICK)
    assert known_fills("out.csv") == 6


def test_a_partitioned_data_set_stays_readable(cli):
    table = pd.concat([frame(start=f"2025-05-0{day}").assign(day=day) for day in (1, 2)])
    table.reset_index().to_parquet("set", partition_cols=["day"])
    Path("set/_SUCCESS").touch()
    cli("recover", "set", "-o", "filled", *QUICK, "--jobs", 1, "--max-gap", 3)
    whole = pd.read_parquet("filled")
    assert (whole.shape, whole.isna().sum().sum()) == ((240, 4), 0)
    assert [known_fills(path) for path in files_in(Path("filled"))] == [6, 6]
    assert len(list(Path("filled").rglob("*.parquet"))) == 2


def test_what_a_folder_holds(cli):
    for name in ("site/a.csv", "site/desktop.ini", "site/Thumbs.db", "site/~$a.xlsx", "far/b.csv"):
        Path(name).parent.mkdir(exist_ok=True)
        Path(name).touch()
    Path("site/_SUCCESS").touch()
    Path("site/linked").symlink_to("../far")
    Path("far/round").symlink_to("../site")
    assert files_in(Path("site")) == [Path("site/a.csv"), Path("site/linked/b.csv")]


def test_staging_files_are_cleared_unless_a_run_holds_them(cli):
    frame().to_csv("in.csv")
    Path(".bridgefill-0123456789ab.part").write_text("left by a kill")
    with atomic._Stage() as stage:
        held = stage.add(Path("other.csv"), b"")
        cli("recover", "in.csv", "-o", "out.csv", *QUICK)
        assert list(Path().glob(".bridgefill-*")) == [held]


def test_files_are_told_apart_where_all_have_the_inode_zero(cli, filled, monkeypatch):
    stat = Path.stat
    monkeypatch.setattr(
        Path, "stat", lambda *a, **k: os.stat_result(((s := stat(*a, **k))[0], 0, *s[2:]))
    )
    atomic.protect([Path("in.csv")], [Path("out.csv")])
    with pytest.raises(ValueError, match="overwrite an input"):
        atomic.protect([Path("in.csv")], [Path("in.csv").absolute()])
