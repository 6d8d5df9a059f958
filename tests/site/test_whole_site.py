"""However a site's readings are split into files, they are filled as one record."""

import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import bridgefill
from bridgefill.batch.opening import opener
from bridgefill.config import assemble, load
from bridgefill.evaluation.simulate import slow_record
from bridgefill.files.options import ReadOptions
from bridgefill.record import NANOSECONDS, Declared, Record, Stretch
from bridgefill.site import slots
from bridgefill.site.joining import LACKING

QUICK = ("--method", "linear")
NAMES = {"bearing_a_mm": "bearing", "strain_top_ue": "strain1", "strain_bottom_ue": "strain2"}


@pytest.fixture
def whole():
    return (
        slow_record(8, seed=3).rename(columns=NAMES | {"air_temp_c": "air"}).iloc[:, [0, 2, 3, 4]]
    )


@pytest.fixture
def holed(whole):
    """A sensor gap over midnight, one inside a day, and an outage over midnight."""
    frame = whole.copy()
    frame.iloc[400:470, 0] = frame.iloc[600:630, 2] = frame.iloc[850:880] = np.nan
    return frame


def write(frame, path, **options):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    frame.dropna(how="all").to_csv(path, float_format="%.2f", **options)


def by_day(frame):
    return frame.groupby(frame.index.date)


def outputs(pattern="filled/**/*.csv"):
    paths = [path for path in sorted(Path().glob(pattern)) if ".fills." not in path.name]
    return {path: pd.read_csv(path, index_col=0, parse_dates=True) for path in paths}


def ledgers(folder="filled"):
    frames = [pd.read_csv(path) for path in sorted(Path(folder).rglob("*.fills.csv"))]
    return pd.concat([frame for frame in frames if len(frame)], ignore_index=True)


def sensor_files(frame, name):
    """A file for each sensor and day, each with the columns ts,value."""
    for number, (day, rows) in enumerate(by_day(frame)):
        for sensor in frame:
            path = name.format(sensor=sensor, day=day, number=number)
            write(rows[[sensor]].set_axis(["value"], axis=1), f"exports/{path}", index_label="ts")


def test_days_loggers_and_sensors_get_the_fills_of_one_file(cli, holed):
    write(holed, "one.csv")
    cli("recover", "one.csv", "-o", "out.csv", "--method", "structural")
    expected = pd.read_csv("out.csv", index_col=0, parse_dates=True)
    for number, (_, rows) in enumerate(by_day(holed)):
        write(rows[["air", "bearing"]], f"exports/a{-number % 5}{number}.csv")  # out of order
    sensor_files(holed[["strain1", "strain2"]], "{sensor}_{day}.csv")
    ran = cli("recover", "exports", "-o", "filled", "--method", "structural", "--json", "--strict")
    assert len(ran.rows) == len(outputs()) == 24
    joined = pd.concat(outputs("filled/a*.csv").values()).sort_index()
    for name in ("strain1", "strain2"):
        joined[name] = pd.concat(outputs(f"filled/{name}*.csv").values())["value"]
    # The order of the columns is all that differs, and that reshuffles the backtest.
    assert ((joined[[*holed]] - expected).abs().max() < 0.1 * expected.std()).all()
    assert joined.notna().all().all()
    ledger = ledgers()
    assert set(ledger["channel"]) == {"air", "bearing", "value"}
    assert set(ledger["gap_length"]) == {30, 70}
    assert "strain1" in ledger.query("gap_length == 70")["neighbours"].iloc[0]


@pytest.mark.parametrize(
    "name",
    [
        "{day:%Y%m%d}T000000_{sensor}.dat",
        "{day:%d.%m.%Y} {sensor}.csv",
        "{sensor}_{number:04}.csv",
        "{day}/{sensor}.csv",
        "{day:%Y/%m/%d}/{sensor}.csv",
        "pier/{sensor}/{day}.csv",
        "pier/{sensor}/{day:%d%b%Y}.csv",
    ],
)
def test_sensors_are_named_from_their_files(cli, holed, name):
    sensor_files(holed[["strain1", "strain2", "air"]][720:1008], name)
    rows = cli("recover", "exports", "-o", "filled", *QUICK, "--max-gap", "1d", "--json").rows
    filled = [(each["name"], each["cells"]) for row in rows for each in row["channels"]]
    assert sorted(filled) == [("air", 30), ("strain1", 30), ("strain2", 30)]


def test_where_names_do_not_tell_sensors_apart_the_message_names_the_setting(cli, holed):
    for (day, sensor), name in zip(np.ndindex(2, 2), ("xN", "yS", "zN", "wS")):
        part = holed.iloc[720 + 144 * day : 864 + 144 * day, [1 + sensor]]
        write(part.set_axis(["value"], axis=1), f"exports/{name}.csv")
    command = ("recover", "exports", "-o", "filled", *QUICK, "--max-gap", "1d", "--json")
    assert "--sensor-from" in cli(*command, status=2).err
    assert not outputs()
    rows = cli(*command, "--sensor-from", r"([NS])\.csv").rows
    assert sorted(each["name"] for row in rows for each in row["channels"]) == ["N", "S"]
    assert sum(row["filled"] for row in cli(*command, "--sites", "files").rows) == 0


def test_twin_sensors_that_nearly_agree_are_two_and_downloads_that_overlap_are_one(cli, whole):
    air = whole[["air"]][:300]
    gappy = air.assign(flag=1.5)
    gappy.iloc[200:205, 0] = np.nan
    write(gappy[:250], "exports/first.csv")
    write(air[150:], "exports/second.csv")
    cli("recover", "exports", "-o", "filled", *QUICK)
    assert ledgers()["value"].tolist() == air["air"][200:205].tolist()
    assert set(ledgers()["method"]) == {"copy"}
    write(air[150:] + 0.02, "exports/second.csv")
    cli("recover", "exports", "-o", "filled", *QUICK)
    assert set(ledgers()["method"]) == {"linear"}


def test_history_never_gives_away_a_hidden_reading(cli, whole, holed):
    write(whole, "archive/all.csv")
    write(holed[500:700], "part.csv")
    cli("recover", "part.csv", "-o", "filled/part.csv", *QUICK, "--history", "archive")
    line = holed["strain2"].interpolate()[600:630]
    np.testing.assert_allclose(ledgers()["value"], line, atol=0.006)


@pytest.mark.parametrize("step", [0, 200])
def test_a_gap_over_midnight_is_filled_whole_or_not_at_all(cli, whole, step):
    frame = whole.copy()
    frame.iloc[560:600, 0] = np.nan
    frame.iloc[600:, 0] += step
    for day, rows in by_day(frame):
        write(rows, f"exports/{day}.csv")
    flags = ("--max-gap", 39 if not step else 40)
    rows = cli("recover", "exports", "-o", "filled", *QUICK, *flags, "--json").rows
    assert [row["filled"] for row in rows] == [0] * 8
    assert [gap["length"] for row in rows for gap in row["left"]] == [40, 40]


@pytest.mark.parametrize(("every", "phase"), [("10min", 3), ("10min", 5), ("15min", 0), ("1h", 7)])
def test_loggers_help_each_other_at_any_interval_and_phase(cli, whole, every, phase):
    times = pd.date_range(whole.index[1], whole.index[-2], freq=every) + pd.Timedelta(minutes=phase)
    other = (
        whole.reindex(whole.index.union(times)).interpolate("time").loc[times, ["strain2", "air"]]
    )
    truth = {"a": whole[["bearing", "strain1"]], "b": other.rename_axis("time")}
    down = {
        "a": slice("2025-04-04 03:00", "2025-04-04 22:00"),
        "b": slice("2025-04-06 05:00", "2025-04-06 21:00"),
    }
    for name, frame in truth.items():
        write(frame.drop(frame[down[name]].index), f"exports/{name}.csv")
    cli("recover", "exports", "-o", "filled", "--method", "structural", "--strict")
    for name, frame in truth.items():
        filled = outputs()[Path(f"filled/{name}.csv")]
        assert filled.index.equals(frame.index)
        assert (filled - frame)[down[name]].std().lt(0.3 * frame.std()).all()
        drawn_on = set("; ".join(pd.read_csv(f"filled/{name}.fills.csv")["neighbours"]).split("; "))
        assert drawn_on <= {*whole} - {*frame}


def test_with_gives_neighbours_that_are_never_filled(cli, whole):
    weather = whole[["air"]][::6].rename_axis("when")
    weather.iloc[20:23] = np.nan
    write(weather, "exports/weather.txt", sep=";", decimal=",")
    frame = whole[["bearing"]].assign(air=whole["strain2"])
    write(frame.drop(frame.index[700:850]), "exports/deck.csv")
    flags = ("--with", "exports/weather.txt", "--time-column", "time")
    ran = cli("recover", "exports", "-o", "filled", "--method", "structural", *flags, "--json")
    assert [row["file"] for row in ran.rows] == ["exports/deck.csv"]
    assert set(ledgers()["neighbours"]) == {"weather/air"}

    cli("train", "exports/deck.csv", "-o", "site.bundle", *QUICK, *flags)
    [about] = cli("inspect", "site.bundle", "--json").rows
    assert (about["fills"], about["channels"][2:]) == (["bearing", "air"], ["weather/air"])
    ran = cli("recover", "exports/deck.csv", "-o", "out.csv", "--model", "site.bundle")
    assert "trained beside weather/air" in ran.err


@pytest.mark.parametrize("every", ["1h", "25min", "5min"])
def test_looking_forward_no_later_neighbour_reaches_a_fill(whole, every):
    frame = whole[["bearing"]].copy()
    frame.iloc[1000:1030] = np.nan
    weather = (
        whole[["air"]].resample("5min").interpolate().resample(every).first().shift(freq="2min")
    )
    bundle = bridgefill.train(frame[:900], neighbours=weather, method="structural")
    assert bundle.channels == ("bearing", "air")
    changed = weather.add(9 * (weather.index >= frame.index[1000]), axis=0)
    fills = {
        direction: [
            bridgefill.recover(frame, model=bundle, neighbours=[w], direction=direction).ledger[
                "value"
            ]
            for w in (weather, changed)
        ]
        for direction in ("forward", "both")
    }
    assert fills["forward"][0].equals(fills["forward"][1])
    assert not fills["both"][0].equals(fills["both"][1])


@pytest.mark.parametrize("blank", ["", "-9999"])
def test_a_column_that_is_out_all_day_is_spelled_as_on_other_days(cli, whole, blank):
    air = whole[["air"]].copy()
    air.iloc[570:730] = np.nan
    Path("exports").mkdir()
    for day, rows in by_day(air):
        rows.to_csv(f"exports/{day}.csv", sep=";", decimal=",", na_rep=blank, float_format="%.2f")
    cli("recover", "exports", "-o", "filled", *QUICK, "--strict")
    lines = Path("filled/2025-04-05.csv").read_text().splitlines()[1:]
    assert [bool(re.search(r";\d+,\d\d$", line)) for line in lines] == [True] * 144


def test_a_sensor_that_one_days_file_lacks_is_filled_whole_or_not_at_all(cli, whole):
    frame = whole[["air", "bearing", "strain1"]].copy()
    frame.iloc[570:730, 0] = np.nan
    for day, rows in by_day(frame):
        write(rows.dropna(axis=1, how="all"), f"exports/wide/{day}.csv")
        long = rows.melt(ignore_index=False, var_name="sensor").dropna()
        write(long.sort_index(kind="stable"), f"exports/long/{day}.csv")
    rows = cli("recover", "exports", "-o", "filled", *QUICK, "--json", "--jobs", 1).rows
    joined = pd.concat(outputs("filled/long/*.csv").values()).pivot(
        columns="sensor", values="value"
    )
    np.testing.assert_allclose(joined, frame.interpolate(), atol=0.006)
    wide = [row for row in rows if row["site"] == "wide"]
    assert sum(row["filled"] for row in wide) == 0
    assert {gap["reason"] for row in wide for gap in row["left"]} == {LACKING}


def test_one_days_date_is_read_as_the_other_days_are(cli, whole):
    for day, rows in by_day(whole[:576].shift(freq="10D")):
        write(rows, f"exports/{day}.csv", date_format="%d/%m/%Y %H:%M")
    rows = cli("recover", "exports", "-o", "filled", *QUICK, "--json", "--strict").rows
    assert [row["filled"] for row in rows] == [0] * 4


def test_the_time_between_separate_recordings_is_no_gap(cli, whole):
    for start in (0, 130, 290, 400, 610, 700, 890, 1010):
        write(whole[start : start + 30], f"exports/event{start}.csv")
    ran = cli("recover", "exports", "-o", "filled", *QUICK, "--json", "--strict", "--max-gap", "9d")
    assert sum(row["filled"] for row in ran.rows) == 0
    assert "separate recordings" in ran.err


def test_a_bundle_serves_look_alike_records_one_by_one(cli, holed):
    for number, name in enumerate(("north", "south")):
        write(holed + number, f"exports/{name}.csv")
    cli("train", "exports", "-o", "bundles/", *QUICK, "--jobs", 1)
    for model in ("bundles", "bundles/north.bundle"):
        ran = cli("recover", "exports", "-o", "filled", "--model", model, "--json", "--jobs", 1)
        assert [[each["name"] for each in row["channels"]] for row in ran.rows] == [list(holed)] * 2
        assert "on the spot" not in ran.err


def test_flags_and_the_config_may_name_a_channel_of_any_one_file(cli, holed):
    sensor_files(holed[["strain1", "strain2"]], "{sensor}.{day}.csv")
    write(holed[["air", "bearing"]], "exports/deck.csv")
    Path("site.toml").write_text(
        '[[events]]\ntype = "invalid"\nchannels = ["strain1"]\n'
        'from = "2025-04-02T23:40"\nto = "2025-04-03T00:10"\n'
    )
    command = ("recover", "exports", "-o", "filled", *QUICK, "--config", "site.toml")
    cli(*command, "--channel", "strain1", "--channel", "air")
    assert ledgers()["replaced"].eq("invalid").sum() == 4
    assert ledgers()["channel"].value_counts().to_dict() == {"value": 34, "air": 30}
    assert cli(*command, "--ignore", "air", "--json").rows[0]["filled"] == 100
    assert "no column named 'x'" in cli(*command, "--ignore", "x", status=2).err
    assert "no channel named 'x'" in cli(*command, "--channel", "x", status=2).err


def test_vanished_channels_and_silent_feeds_can_fail_a_job(cli, whole):
    for number, (day, rows) in enumerate(by_day(whole[:720])):
        write(rows[["bearing", "air"][: 1 + (number < 4)]], f"exports/deck_{day}.csv")
        write(rows[["strain1", "strain2"]], f"exports/pier_{day}.csv") if number < 3 else None
    command = ("recover", "exports", "-o", "filled", *QUICK, "--json")
    ran = cli(*command)
    assert ran.rows[0]["vanished"] == [{"channel": "air", "last": "2025-04-04T23:50:00"}]
    assert re.search("SILENT: strain1, strain2, last read at 2025-04-03T23:50", ran.err)
    cli(*command, "--strict", status=3)
    retired = ("--retired", "air", "--retired", "strain*")
    cli(*command, "--strict", *retired)
    late = cli(*command, *retired, "--silent-after", "2d", status=3).rows[0]
    assert [each["channel"] for each in late["silent"]] == ["bearing"]
    cli(*command, *retired, "--silent-after", "36500d")


def test_a_file_from_before_a_sensor_was_added_has_not_lost_it(whole):
    bundle = bridgefill.train(whole[300:700], method="linear")
    for part, vanished in ((whole[:300], []), (whole[700:], [{"channel": "air", "last": None}])):
        summary = bridgefill.recover(part.drop(columns="air"), model=bundle).summary
        assert summary["vanished"] == vanished


@given(st.integers(0, 2**32), st.integers(1, 40), st.integers(1, 40))
def test_nearest_slots_are_those_that_a_search_finds(seed, size, count):
    random = np.random.default_rng(seed)
    grid = np.unique(random.integers(0, 1000, size)) * NANOSECONDS
    times = random.integers(-50, 1050, count) * NANOSECONDS + 1000
    distances = np.abs(grid - times[:, None])
    expected = np.where(distances.min(axis=1) <= 9 * NANOSECONDS, distances.argmin(axis=1), -1)
    np.testing.assert_array_equal(slots.nearest_slots(grid, times, 9), expected)


@given(st.integers(1, 200), st.integers(0, 59), st.integers(2, 30), st.booleans())
def test_a_resampled_neighbour_is_never_from_a_later_slot(step, phase, count, forward):
    """A channel that reads the time shows where each value came from."""
    seconds = phase + step * np.arange(count)
    clock = Record(
        seconds * NANOSECONDS,
        seconds[:, None] * 1.0,
        ("t",),
        ("",),
        (Stretch(0, count, step),),
        True,
    )
    grid = np.arange(0, seconds[-1] + 60, 60)
    ahead = slots.resampled(clock, grid * NANOSECONDS, 60, forward)[:, 0] - grid
    ahead = ahead[~np.isnan(ahead) & (grid <= seconds[-1])]
    if slots.nests(60, step):
        assert (np.abs(ahead) < 60).all()
    else:
        assert (ahead <= 0).all() if forward else np.allclose(ahead, 0, atol=1e-6)


def test_files_opened_together_share_the_config_and_keep_their_own_names(cli, whole):
    sensor_files(whole[["strain1", "strain2"]][:288], "{sensor}_{day}.csv")
    files = sorted(Path("exports").iterdir())
    described = {"channels": {"strain2": {"range": [0, 50]}}}
    open_file = opener(files, assemble(ReadOptions, load(described)))
    highs = [open_file(path).measured.declared.get("value", Declared()).high for path in files]
    assert highs == [np.inf, np.inf, 50, 50]
    with pytest.raises(bridgefill.InputError, match="matches no channel"):
        opener(files[:2], assemble(ReadOptions, load(described)))
