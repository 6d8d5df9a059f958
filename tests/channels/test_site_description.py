import io
import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import bridgefill
from bridgefill.config import configured, load
from bridgefill.description import Description, matching
from bridgefill.settings import Settings, Training

MANUAL = (Path(__file__).parents[2] / "docs/channels.md").read_text("utf-8")
INVALID = '[[events]]\ntype = "invalid"\nchannels = ["strain*"]\nfrom = {}\nto = {}\n'


def blocks(language):
    return re.findall(rf"```{language}\n(.*?)```", MANUAL, re.DOTALL)


def recover(cli, config, *flags, source="export.csv", status=0):
    Path("site.toml").write_text(config, "utf-8")
    arguments = "-o", "out.csv", "--config", "site.toml", "--method", "linear"
    ran = cli("recover", source, *arguments, *flags, status=status)
    return ran.err if status else pd.read_csv("out.fills.csv", converters={"replaced": str})


@pytest.fixture
def hours(cli):
    """Three days of hourly readings from 2026-07-01."""
    time = pd.date_range("2026-07-01", periods=72, freq="h", name="time")
    wave = np.sin(np.arange(72) / 4)
    frame = pd.DataFrame({"temp": 15 + 5 * wave, "strain [µε]": 30 * wave}, time).round(1)
    frame.to_csv("export.csv")
    return frame


def test_the_manuals_example(cli):
    export, shown = blocks("csv")
    Path("pier.csv").write_text(export)
    Path("site.toml").write_text(*blocks("toml"))
    cli(*blocks("sh")[0].split()[1:])
    expected = pd.read_csv(io.StringIO(shown))
    pd.testing.assert_frame_equal(pd.read_csv("filled.fills.csv")[expected.columns], expected)
    names = {}
    exec(*blocks("python"), names)
    assert names["ledger"]["value"].tolist() == pytest.approx(expected["value"], abs=0.05)


@pytest.mark.parametrize(
    ("config", "named"),
    [
        ("[temp]\nmissing = [0]", "[temp]"),
        ("[channel.nosuch]", "[channel]"),
        ("[training]\nmissing = [0]", "missing"),
        ("[channels.nosuch]\nkind = 'angle'", "nosuch"),
        ("[channels]\nkind = 'angle'", "[channels.NAME]"),
        ("channels = ['temp']", "[channels.NAME]"),
        ("[channels.temp]\nrnage = [0, 1]", "did you mean 'range'"),
        ("[channels.temp]\nkind = 'wind'", "'angle'"),
        ("[channels.temp]\nrange = [70, -30]", "[lowest, highest]"),
        ("[channels.temp]\nrange = 70", "range"),
        ("[events]\ntype = 'rezero'", "[[events]]"),
        ("[[events]]\ntype = 'storm'", "event 1"),
        ("[[events]]\ntype = 'rezero'\nchannels = ['temp']", "'at'"),
        ("[[events]]\ntype = 'rezero'\nchannels = ['tmp']\nat = 2026-07-02", "'tmp'"),
        ("[[events]]\ntype = 'rezero'\nchannels = ['temp']\nat = 2026-07-02\nto = 1", "'to'"),
        (INVALID.format("2026-07-02", "2026-07-01"), "before it starts"),
        (INVALID.format('"02/07/2026"', "2026-07-03"), "02/07/2026"),
        (INVALID.format(5, 7), "write it like 2026"),
    ],
)
def test_a_mistake_in_the_config_is_refused_by_name(cli, hours, config, named):
    assert named in recover(cli, config, status=2)
    assert not Path("out.csv").exists()


@pytest.mark.parametrize(
    "command",
    [
        "inspect export.csv",
        "mask export.csv -o out.csv --length 2",
        "decompose export.csv -o out.csv --channel temp",
        "train export.csv -o out.bundle",
        "evaluate export.csv export.csv --masked export.csv",
        "benchmark export.csv",
    ],
)
def test_every_command_refuses_a_name_that_matches_nothing(cli, hours, command):
    Path("site.toml").write_text("[channels.nosuch]\nmissing = [0]")
    assert "nosuch" in cli(*command.split(), "--config", "site.toml", status=2).err


def test_so_does_the_python_api(hours):
    for call in (bridgefill.recover, bridgefill.train):
        with pytest.raises(bridgefill.InputError, match="nosuch"):
            call(hours, config={"channels": {"nosuch": {"kind": "angle"}}})


def test_a_name_need_only_match_in_one_file_of_the_site(cli, hours):
    Path("exports/pier").mkdir(parents=True)
    hours[["temp"]].to_csv("exports/pier/weather.csv")
    hours.drop(columns="temp").to_csv("exports/pier/gauges.csv")
    Path("site.toml").write_text(
        "[channels.temp]\nrange = [-30, 70]\n" + INVALID.format(*["2026-07-02T03:00:00"] * 2)
    )
    cli("recover", "exports/", "-o", "filled/", "--config", "site.toml", "--method", "linear")
    assert pd.read_csv("filled/pier/gauges.fills.csv")["replaced"].tolist() == ["invalid"]


def test_a_channels_missing_codes_touch_no_other_channel(cli, hours):
    cells = hours.astype(object)
    cells.iloc[10], cells.iloc[30] = 0.0, "OVER"
    cells.to_csv("export.csv")
    ledger = recover(cli, '[channels.temp]\nmissing = [0, "over"]')
    assert ledger["channel"].tolist() == ["temp", "temp"]
    assert (ledger["original"][0], ledger["replaced"][0]) == (0, "code")
    assert pd.read_csv("out.csv")["strain [µε]"][[10, 30]].tolist() == ["0.0", "OVER"]


@pytest.mark.parametrize(
    ("zone", "first", "last"),
    [
        (None, '"2026-07-02 08:00"', '"2026-07-02T11:00"'),
        (None, "2026-07-02T07:30:00", "2026-07-02T11:59:00"),
        ("flag", "2026-07-02T08:00:00", "2026-07-02T11:00:00"),
        ("flag", "2026-07-02T06:00:00Z", '"2026-07-02T10:00+01:00"'),
        ("stamps", "2026-07-02T08:00:00", "2026-07-02T09:00:00Z"),
        ("elapsed", 32, 35.0),
    ],
)
def test_an_invalid_stretch_is_filled_with_its_ends(cli, hours, zone, first, last):
    if zone == "stamps":
        hours.tz_localize("Europe/Berlin").to_csv("export.csv")
    if zone == "elapsed":
        hours.reset_index(drop=True).rename_axis("time [h]").to_csv("export.csv")
    flags = ("--timezone", "Europe/Berlin") if zone == "flag" else ()
    ledger = recover(cli, INVALID.format(first, last), *flags)
    strain = hours["strain [µε]"].to_numpy()
    assert ledger["original"].tolist() == strain[32:36].tolist()
    assert set(ledger["replaced"]) == {"invalid"}
    line = np.linspace(strain[31], strain[36], 6)
    assert pd.read_csv("out.csv")["strain [µε]"][31:37].tolist() == pytest.approx(line, abs=0.051)


def test_a_stretch_that_ends_on_a_date_includes_that_day(cli, hours):
    assert len(recover(cli, INVALID.format("2026-07-02", "2026-07-02"), "--max-gap", "1d")) == 24


def test_recovering_the_output_again_keeps_the_originals(cli, hours):
    config = INVALID.format("2026-07-02T08:00:00", "2026-07-02T11:00:00")
    first = recover(cli, config)
    Path("out.csv").rename("once.csv"), Path("out.fills.csv").rename("once.fills.csv")
    pd.testing.assert_frame_equal(recover(cli, config, source="once.csv"), first)


def test_no_fill_leans_on_a_reading_out_of_range_or_leaves_the_range(cli, hours):
    hours.iloc[5:8, 0] = [20.6, np.nan, 20.6]
    hours.to_csv("export.csv")
    ledger = recover(cli, "[channels.temp]\nrange = [-inf, 20.1]")
    assert len(ledger) == 1 and ledger["lower"][0] < ledger["upper"][0] <= 20.1
    assert ledger["value"][0] == pytest.approx(hours["temp"].iloc[[4, 8]].mean(), abs=0.051)


def test_names_and_globs():
    names = ["T [C]", "T1", "T2", "strain"]
    assert matching("T [C]", names) == matching("* [C]", names) == ["T [C]"]
    assert matching("T[12]", names) == matching("T?", names) == ["T1", "T2"]
    tables = {
        "T1": {"range": [0, 1]},
        "*": {"range": [0, 2], "missing": 9},
        "T?": {"range": [0, 3]},
    }
    merged = Description.of(tables, []).tables_for(names)
    assert [merged[name].range[1] for name in names] == [2, 1, 3, 2]
    assert merged["T1"].missing == ("9",)


def test_a_keyword_that_is_not_its_default_wins_over_the_config():
    given = load({"seed": 1, "device": "cpu", "training": {"epochs": 3, "batch-size": 8}})
    merged = configured(Settings(seed=2, training=Training(epochs=4)), given)
    assert merged == Settings(seed=2, device="cpu", training=Training(epochs=4, batch_size=8))


def test_an_angle_out_of_range_is_a_fault_that_can_be_replaced(cli, hours):
    vane = (np.arange(72) * 4 + 322) % 360
    hours.assign(vane=np.where(vane == 2, 999, vane)).to_csv("export.csv")
    config = '[channels.vane]\nkind = "angle"\nrange = [0, 360]'
    assert recover(cli, config).empty
    ledger = recover(cli, config, "--replace", "spikes")
    assert ledger[["value", "original"]].values.tolist() == [[2, 999]]
