"""Files as loggers and people write them. Each must be filled as the clean one is."""

import gzip
from datetime import datetime, timedelta
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from bridgefill.files import limits

START = datetime(2023, 1, 9, 21, 0)
COUNT, ABSENT, EMPTY = 60, (17, 18, 19), 30
ISO = "%Y-%m-%d %H:%M:%S"


def table(spell=lambda t: t.strftime(ISO), whole=False, step=600):
    """Straight lines, so that a linear fill restores the `whole` table to the byte."""
    return [["time", "strain", "temp"]] + [
        [
            spell(START + timedelta(seconds=step * i)),
            "" if i == EMPTY and not whole else f"{1.25 * i - 7:.2f}",
            f"{20 + 0.1 * i:.1f}",
        ]
        for i in range(COUNT)
        if whole or i not in ABSENT
    ]


def text(rows, separator=",", cell=str, end="\n"):
    return "".join(separator.join(map(cell, row)) + end for row in rows)


def recovered(cli, content, *flags, name="in.csv"):
    Path(name).write_bytes(content if isinstance(content, bytes) else content.encode())
    cli("recover", name, "-o", "out.csv", "--method", "linear", *flags)
    return Path("out.csv").read_bytes()


def inspected(cli, content, *flags):
    Path("in.csv").write_bytes(content if isinstance(content, bytes) else content.encode())
    return cli("inspect", "in.csv", "--json", *flags).rows[0]


def renamed(rows, *names):
    return [["time", *names], *rows[1:]]


def long_form(rows):
    return [[row[0], name, row[k]] for row in rows[1:] for k, name in ((1, "strain"), (2, "temp"))]


PREAMBLE = 'Site,North pier\nStarted,2023-01-09 08:00:00\nGauges,2,of 4\n12" pipe\n\n'
UNITS = [["", "µm/m", "°C"], ["offset", "0.5", "0"]]
LONG = [["time", "sensor", "value"]]
LAYOUTS = {
    "clean": text,
    "semicolons": lambda r: text(r, ";", lambda c: c.replace(".", ",")),
    "tabs": lambda r: text(r, "\t"),
    "quoted": lambda r: text(r, cell=lambda c: f'"{c}"'),
    "quoted commas": lambda r: text(r, cell=lambda c: '"' + c.replace(".", ",") + '"'),
    "padded": lambda r: text(r, ", "),
    "aligned": lambda r: text(r, cell=lambda c: c.rjust(9)),
    "bom and crlf": lambda r: "\ufeff" + text(r, end="\r\n"),
    "bom on every row": lambda r: "".join("\ufeff" + text([row]) for row in r),
    "old mac": lambda r: text(r, end="\r"),
    "no last newline": lambda r: text(r)[:-1],
    "blank rows": lambda r: text(r[:5]) + "\n,,\n" + text(r[5:]) + "\n\n",
    "trailing separator": lambda r: text(r, end=",\n"),
    "short rows": lambda r: text([[*r[0], "remark"], *r[1:]]),
    "preamble and units": lambda r: PREAMBLE + text([r[0], *UNITS, *r[1:]]),
    "no names": lambda r: text(r[1:]),
    "footer": lambda r: text(r) + "Mean,1.0,2.0\n",
    "repeated header": lambda r: text(r[:9] + r[:1] + r[9:]),
    "repeated names": lambda r: text(renamed(r, "x", "x")),
    "name over two lines": lambda r: text(renamed(r, '"strain,\n top"', "temp")),
    "newest first": lambda r: text([r[0], *r[:0:-1]]),
    "overlapping downloads": lambda r: text(r[:12] + r[6:]),
    "utf-16": lambda r: text(renamed(r, "Dehnung µ", "温度"), "\t").encode("utf-16"),
    "cp1252": lambda r: text(renamed(r, "Brücke µm", "Temp °C")).encode("cp1252"),
    "degree sign": lambda r: text(renamed(r, "strain", "T °C")).encode("cp1252"),
    "utf-16 big-endian": lambda r: ("\ufeff" + text(r)).encode("utf-16-be"),
    "gbk": lambda r: text(renamed(r, "主梁应变", "环境温度")).encode("gbk"),
    "interleaved": lambda r: text(LONG + long_form(r)),
    "stacked": lambda r: text(LONG + sorted(long_form(r), key=lambda row: row[1])),
    "cut last line": lambda r: text(r) + "2023-01-10 07:00:00,6",
    "cut last value": lambda r: text(r) + "2023-01-10 07:00:00,68.00,2",
    "reset clock": lambda r: text([r[0], ["1970-01-01 00:00:07", "1.00", "2.0"], *r[1:]]),
    "event row": lambda r: text([*r[:3], ["2023-01-09 21:13:41", "", ""], *r[3:]]),
}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_layouts_are_filled_and_otherwise_kept_to_the_byte(cli, layout):
    gappy, whole = (LAYOUTS[layout](table(whole=whole)) for whole in (False, True))
    assert recovered(cli, gappy) == (whole if isinstance(whole, bytes) else whole.encode())
    assert len(pd.read_csv("out.fills.csv")) == 2 * len(ABSENT) + 1


@pytest.mark.parametrize(
    ("layout", "names"),
    [
        ("utf-16", ["Dehnung µ", "温度"]),
        ("cp1252", ["Brücke µm", "Temp °C"]),
        ("degree sign", ["strain", "T °C"]),
        ("gbk", ["主梁应变", "环境温度"]),
        ("repeated names", ["x", "x #2"]),
        ("stacked", ["strain", "temp"]),
        ("preamble and units", ["strain", "temp"]),
    ],
)
def test_names_are_read(cli, layout, names):
    channels = inspected(cli, LAYOUTS[layout](table()))["channels"]
    assert [channel["name"] for channel in channels] == names
    if "units" in layout:
        assert [channel["unit"] for channel in channels] == ["µm/m", "°C"]


def epoch(t):
    return int((t - datetime(1970, 1, 1)).total_seconds())


SPELLINGS = {
    "iso T": lambda t: t.isoformat(),
    "zulu": lambda t: t.isoformat(timespec="milliseconds") + "Z",
    "offset": lambda t: t.isoformat() + "+05:30",
    "d.m.y": lambda t: f"{t:%d.%m.%Y %H:%M}",
    "d/m/yy": lambda t: f"{t:%d/%m/%y %H:%M}",
    "am and pm": lambda t: f"{t.month}/{t.day}/{t.year} {int(f'{t:%I}')}:{t:%M:%S %p}",
    "unpadded": lambda t: f"{t.year}/{t.month}/{t.day} {t.hour}:{t:%M}",
    "month name": lambda t: f"{t:%d-%b-%Y %H:%M}",
    "chinese": lambda t: f"{t.year}年{t.month}月{t.day}日 {t:%H:%M}",
    "compact": lambda t: f"{t:%Y%m%d%H%M}",
    "two columns": lambda t: f"{t:%d.%m.%Y,%H:%M:%S}",
    "time of day": lambda t: f"{t:%H:%M:%S}",
    "epoch s": lambda t: str(epoch(t)),
    "epoch ms": lambda t: str(1000 * epoch(t)),
    "elapsed": lambda t: f"{epoch(t) - epoch(START):.1f}",
    "spreadsheet days": lambda t: f"{epoch(t) / 86400 + 25569:.6f}",
}


@pytest.mark.parametrize("spelling", SPELLINGS)
def test_inserted_rows_spell_their_times_like_the_rest(cli, spelling):
    gappy, whole = (text(table(SPELLINGS[spelling], whole)) for whole in (False, True))
    if spelling == "two columns":
        gappy, whole = "date," + gappy, "date," + whole
    assert recovered(cli, gappy).decode() == whole
    assert inspected(cli, gappy)["step_seconds"] == 600
    cli("recover", "out.csv", "-o", "again.csv")
    assert Path("again.fills.csv").read_text() == Path("out.fills.csv").read_text()


def test_days_that_end_at_24_00(cli):
    def spell(t):
        return f"{t:{ISO}}" if t.hour else f"{t - timedelta(days=1):%Y-%m-%d} 24:00:00"

    gappy, whole = (text(table(spell, whole, step=3 * 3600)) for whole in (False, True))
    assert recovered(cli, gappy).decode() == whole


def test_an_export_that_drops_midnights_zeros_is_read(cli):
    rows = table(lambda t: f"{t:{ISO}}".removesuffix(" 00:00:00"), whole=True)
    assert inspected(cli, text(rows))["absent_rows"] == 0


def test_day_and_month_that_could_swap_need_a_flag(cli):
    Path("in.csv").write_text(text(table(lambda t: f"{t:%d/%m/%Y %H:%M}", step=60)))
    assert "--dayfirst" in cli("inspect", "in.csv", status=2).err
    for flags, start in (("--dayfirst", "2023-01-09"), ("--monthfirst", "2023-09-01")):
        assert cli("inspect", "in.csv", "--json", flags).rows[0]["start"].startswith(start)
    about = cli("inspect", "in.csv", "--json", "--time-format", "%m/%d/%Y %H:%M").rows[0]
    assert about["start"].startswith("2023-09-01")


def at(seconds):
    return text(
        [["time", "x"]]
        + [
            [f"{START + timedelta(seconds=float(s)):{ISO}}", f"{np.sin(s / 9e3):.3f}"]
            for s in seconds
        ]
    )


@pytest.mark.parametrize(
    ("seconds", "steps", "absent"),
    [
        (
            np.delete(600 * np.arange(300) + np.random.default_rng(0).integers(-40, 40, 300), 99),
            [600],
            1,
        ),
        (np.delete(60.067 * np.arange(2000), range(900, 930)), [60.067], 30),
        (np.r_[900 * np.arange(50), 45_000 + 60 * np.delete(np.arange(200), 80)], [900, 60], 1),
        (np.r_[60 * np.arange(200), 12_500 + 900 * np.arange(50)], [60, 900], 0),
        (np.r_[1800 * np.arange(50), 1800 * 53 + 600 + 1800 * np.arange(50)], [1800, 1800], 3),
        (np.sort(np.r_[600 * np.arange(99), 6200]), [600], 0),
    ],
    ids=["jitter", "drift", "faster", "slower", "phase shift", "extra reading"],
)
def test_odd_clocks_lose_no_reading_and_invent_no_gap(cli, seconds, steps, absent):
    about = inspected(cli, at(seconds))
    assert [s["step_seconds"] for s in about["stretches"]] == pytest.approx(steps, abs=0.01)
    assert (about["absent_rows"], about["channels"][0]["observed"]) == (absent, len(seconds))
    lines = recovered(cli, at(seconds)).decode().splitlines()
    assert len(lines) == 1 + len(seconds) + absent
    assert set(at(seconds).splitlines()) <= set(lines)
    assert lines[1:] == sorted(lines[1:])


def test_rows_with_no_regular_interval_are_passed_through(cli):
    content = at(np.random.default_rng(0).exponential(600, 200).cumsum())
    assert inspected(cli, content)["step_seconds"] is None
    assert recovered(cli, content).decode() == content


def berlin(day, absent=(), freq="10min"):
    times = pd.date_range(day, periods=72, freq=freq, tz="Europe/Berlin")
    rows = [[f"{t:{ISO}}", f"{0.5 * i:.1f}"] for i, t in enumerate(times) if i not in absent]
    return text([["time", "x"], *rows])


@pytest.mark.parametrize("freq", ["10min", "h"])
@pytest.mark.parametrize("day", ["2023-03-26", "2023-10-29"])
def test_with_a_timezone_a_clock_change_is_no_gap(cli, day, freq):
    gappy = berlin(day, [20, 21], freq)
    assert recovered(cli, gappy, "--timezone", "Europe/Berlin").decode() == berlin(day, (), freq)
    cli("recover", "out.csv", "-o", "again.csv", "--timezone", "Europe/Berlin")
    assert len(pd.read_csv("again.fills.csv")) == 2


@pytest.mark.parametrize("day", ["2023-03-26", "2023-10-29"])
def test_without_a_timezone_a_clock_change_is_left_and_the_flag_named(cli, day):
    assert recovered(cli, berlin(day)).decode() == berlin(day)
    assert "--timezone" in cli("recover", "in.csv", "-o", "out.csv").err


def test_one_timestamp_with_two_values_is_kept_and_reported(cli):
    rows = table(whole=True)
    content = text([*rows[:9], [rows[8][0], "55.00", "1.0"], *rows[9:]])
    assert recovered(cli, content).decode() == content
    assert "line 10" in inspected(cli, content)["notes"][0]


def test_sensors_with_stamps_of_their_own_share_one_grid(cli):
    def staggered(whole):
        rows = long_form(table(whole=whole))
        return text(LONG + [[t[:-1] + "07"[name == "temp"], name, v] for t, name, v in rows])

    assert recovered(cli, staggered(False)).decode() == staggered(True)


@pytest.mark.parametrize(
    "code",
    ["NAN", '"NAN"', "null", "N.C.", "#N/A", "--", "inf", "7999", "-6999", "-9999.0", "-1000000"],
)
def test_error_codes_are_missing(cli, code):
    assert recovered(cli, text(table()).replace(",,", f",{code},")).decode() == text(
        table(whole=True)
    )


def test_a_code_among_readings_of_its_size_is_a_reading(cli):
    rows = [["t", "f"]] + [[i, 7990 + i * 7 % 20] for i in range(60)]
    assert inspected(cli, text(rows))["channels"][0]["missing"] == 0


def test_unknown_words_are_left_until_they_are_named(cli):
    content = text(table()).replace(",,", ",OVER,")
    assert b",OVER," in recovered(cli, content)
    assert "--missing" in cli("inspect", "in.csv").out
    assert recovered(cli, content, "--missing", "OVER").decode() == text(table(whole=True))
    recovered(cli, content.replace("OVER", "888"), "--missing", "888")
    assert pd.read_csv("out.fills.csv")["original"].dropna().tolist() == [888]


def test_bookkeeping_columns_are_carried_but_never_filled(cli):
    head, *rows = table()
    extra = ["RECORD", "Status", "epoch", "site", "serial no", "dead"]
    rows = [
        [*row, i, i % 3, epoch(datetime.fromisoformat(row[0])), "pier", "" if i else 4.5, "NAN"]
        for i, row in enumerate(rows)
    ]
    about = inspected(cli, text([head + extra, *rows]))
    assert list(about["passed_over"]) == extra[:-1]
    assert [channel["observed"] for channel in about["channels"]] == [56, 57, 0]
    assert b"\n2023-01-09 23:50:00,14.25,21.7,,,,pier,,\n" in recovered(
        cli, text([head + extra, *rows])
    )
    about = inspected(cli, text([head + extra, *rows]), "--include", "Status", "--ignore", "temp")
    assert [channel["name"] for channel in about["channels"]] == ["strain", "Status", "dead"]


@pytest.mark.parametrize("spell", ["{:.0f}", "{:.3e}", "{:.4E}", "{:.6f}"])
def test_fills_have_the_columns_precision(cli, spell):
    def rows(skip):
        return [["t", "x"]] + [
            [i, "" if i == skip else spell.format(7 * i + 90)] for i in range(30)
        ]

    assert recovered(cli, text(rows(9))).decode() == text(rows(None))


def test_thousands_separators_are_read_or_asked_about(cli):
    def content(spell):
        return text([["t", "x"]] + [[i, spell(980 + 2 * i) * (i != 20)] for i in range(40)], "\t")

    assert b"\n20\t1020.0\n" in recovered(cli, content("{:,.1f}".format))
    Path("in.csv").write_text(content("{:,}".format))
    assert "--decimal" in cli("inspect", "in.csv", status=2).err
    assert b"\n20\t1020\n" in recovered(cli, content("{:,}".format), "--decimal", ".")


def test_gzip_and_any_extension(cli):
    Path("in.dat.gz").write_bytes(gzip.compress(text(table()).encode()))
    cli("recover", "in.dat.gz", "-o", "out.dat.gz", "--method", "linear")
    for _ in range(2):
        cli("recover", "in.dat.gz", "-o", "in.csv", "--method", "linear")
    assert len(pd.read_csv("in.fills.csv")) == 7
    assert gzip.decompress(Path("out.dat.gz").read_bytes()).decode() == text(table(whole=True))
    assert Path("out.dat.fills.csv").exists()


def test_parquet_keeps_its_schema_and_metadata(cli):
    times = pd.date_range("2023-03-26", periods=60, freq="10min", tz="Europe/Berlin", name="at")
    whole = pd.DataFrame(
        {"x": np.arange(60, dtype="f4") / 4, "count": pd.array(np.arange(60) * 3, "Int16")}, times
    )
    gappy = whole.assign(tag=pd.Categorical(["a"] * 60)).drop(times[11:14])
    gappy.iloc[30, :2] = None
    source = pa.Table.from_pandas(gappy)
    pq.write_table(
        source.replace_schema_metadata(source.schema.metadata | {b"site": b"N"}), "in.pq"
    )
    cli("recover", "in.pq", "-o", "out.parquet", "--method", "linear")
    assert pq.read_schema("out.parquet").equals(pq.read_schema("in.pq"), check_metadata=True)
    filled = pd.read_parquet("out.parquet")
    pd.testing.assert_frame_equal(filled[["x", "count"]], whole, check_freq=False)
    ledger = pd.read_parquet("out.fills.parquet")
    assert ledger["time"].iloc[[0, 2]].tolist() == [
        "2023-03-26T01:50:00+01:00",
        "2023-03-26T03:00:00+02:00",
    ]


def test_the_outputs_extension_converts(cli):
    Path("in.csv").write_text(LAYOUTS["semicolons"](table()))
    cli("recover", "in.csv", "-o", "out.parquet", "--method", "linear")
    cli("recover", "out.parquet", "-o", "back.csv")
    Path("whole.csv").write_text(text(table(whole=True)))
    pd.testing.assert_frame_equal(pd.read_csv("back.csv"), pd.read_csv("whole.csv"))
    assert len(pd.read_csv("back.fills.csv")) == 7


GOOD = text(table())


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "empty"),
        ("time,x\n", "no rows"),
        ("time,x\n2023-01-01 00:00,1\n", "fewer than two"),
        ("a,b\n3.1,4\n1.5,9\n2.6,5\n0.3,5\n", "no time column"),
        (text([row[0], "ok"] for row in table()), "no numeric column"),
        (np.random.default_rng(0).bytes(3000), "not CSV"),
        (b"PAR1" + bytes(50), "Parquet"),
        (gzip.compress(GOOD.encode())[:60], "cannot be read"),
        (GOOD.replace("2023-01-09 22:00:00", "09.01.2023 22:00"), "line 8"),
        (GOOD.replace("0.50,", "0.5.0,", 1), "line 8"),
        (GOOD.replace("\n2023", " °C\n2023"), "--ignore"),
        (GOOD.replace("0.50,", "0,50,", 1), "line 8"),
    ],
    ids=lambda value: value if isinstance(value, str) and len(value) < 20 else "",
)
def test_bad_input_gets_one_line_and_no_output(cli, content, message):
    Path("in.csv").write_bytes(content if isinstance(content, bytes) else content.encode())
    [line] = cli("recover", "in.csv", "-o", "out.csv", status=2).err.splitlines()
    assert message in line
    assert [path.name for path in Path().iterdir()] == ["in.csv"]


@pytest.mark.parametrize("what", limits.LIMITS)
def test_input_past_a_limit_is_refused(cli, monkeypatch, what):
    monkeypatch.setitem(limits.LIMITS, what, 2)
    Path("in.csv").write_text(GOOD)
    assert f"limit of 2 {what}" in cli("inspect", "in.csv", status=2).err
