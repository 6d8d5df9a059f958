"""Kinds of export that take more than a separator and a time format to read."""

import io
from datetime import datetime, timedelta
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from bridgefill.errors import InputError
from bridgefill.files.options import ReadOptions
from bridgefill.files.source import read
from bridgefill.files.writing import Edits, render
from bridgefill.record import bridge

START = datetime(2023, 12, 30, 5)
COUNT, ABSENT = 90, (18, 19, 20)


def rows(line, whole=False, step=3600, count=COUNT):
    """Straight lines, so that filling by straight lines restores the `whole` text to the byte."""
    return "".join(
        line(START + timedelta(seconds=step * i), 1.25 * i - 30, 20 + 0.5 * i) + "\n"
        for i in range(count)
        if whole or i not in ABSENT
    )


def plain(t, a, b):
    return f"{t:%Y-%m-%d %H:%M},{a:.2f},{b:.1f}"


@pytest.fixture
def opened(tmp_path):
    def open_content(content, **options):
        path = tmp_path / "in"
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return read(path, ReadOptions(**options))

    return open_content


def filled(reading, name="out.csv"):
    values = reading.record.values
    barred = [gaps.mask(values.shape) for gaps in reading.record.barred.values()]
    slots, channels = np.nonzero(np.isnan(values) & ~np.any(barred, axis=0))
    return render(reading, Edits(slots, channels, bridge(values)[slots, channels]), Path(name))


def day_ending(t):
    """The date and the hour, from 1 to 24."""
    return t - timedelta(hours=1), t.hour or 24


TIMES = {
    "compact hour": ("when", lambda t: f"{t:%Y%m%d%H}"),
    "compact hour 1-24": ("date", lambda t: "{:%Y%m%d}{:02d}".format(*day_ending(t))),
    "compact hour and minute": ("date", lambda t: f"{t:%Y%m%d%H:%M}"),
    "two-digit year": ("stamp", lambda t: f"{t:%y%m%d%H%M%S}"),
    "parts": ("Year,Month,Day,Hour", lambda t: f"{t.year},{t.month},{t.day},{t.hour}"),
    "padded parts": ("#YY,MM,DD,hh,mm", lambda t: f"{t:%Y,%m,%d,%H,%M}"),
    "day first": ("Tag,Monat,Jahr,Stunde,Minute", lambda t: f"{t.day},{t.month},{t:%Y,%H},0"),
    "unknown names": ("v1,v2,v3,v4", lambda t: f"{t.year},{t.month},{t.day},{t.hour}"),
    "day of year": ("Year,DOY,hhmm", lambda t: f"{t.year},{int(f'{t:%j}')},{100 * t.hour}"),
    "day of year to 2400": (
        "id,Year_RTM,Day_RTM,Hour_Minute_RTM",
        lambda t: "101,{0:%Y},{0:%j},{1}00".format(*day_ending(t)),
    ),
    "day of year, unnamed": ("id,v2,v3,v4", lambda t: f"101,{t:%Y,%j,%H%M}"),
    "station before a compact date": (
        "STN,YMD,HH",
        lambda t: "260,{:%Y%m%d},{}".format(*day_ending(t)),
    ),
    "parts and a clock": ("year,month,day,time", lambda t: f"{t:%Y,%m,%d,%H:%M}"),
    "date and hour 1-24": ("Date,Hour", lambda t: "{:%Y-%m-%d},{}".format(*day_ending(t))),
    "date and period": ("Date,Period", lambda t: "{:%d.%m.%Y},{}".format(*day_ending(t))),
    "compact date and hour": ("YYYYMMDD,HH", lambda t: "{:%Y%m%d},{}".format(*day_ending(t))),
    "compact date and hhmm": ("date,time", lambda t: f"{t:%Y%m%d,%H%M}"),
    "compact date and clock": ("date,time", lambda t: f"{t:%Y%m%d,%H:%M}"),
    "AM and PM apart": ("date,time,half", lambda t: f"{t:%m/%d/%Y,%I:%M,%p}"),
}


@pytest.mark.parametrize("kind", TIMES)
def test_times_in_digits_and_in_several_columns(opened, kind):
    names, spell = TIMES[kind]
    gappy, whole = (
        f"{names},a,b\n" + rows(lambda t, a, b: f"{spell(t)},{a:.2f},{b:.1f}", whole)
        for whole in (False, True)
    )
    reading = opened(gappy)
    assert (reading.label(0), reading.record.step) == (START.isoformat(), 3600)
    assert reading.record.channels == ("a", "b")
    assert filled(reading).decode() == whole


def test_a_reading_called_h_is_no_hour(opened):
    def line(t, a, b):
        return "\n".join(
            f"{t:%Y-%m-%d},{name},{(b * k) ** 2 % 9:.2f}" for k, name in ((1.1, "x"), (1.7, "y"))
        )

    record = opened("date,well,H\n" + rows(line, step=86_400)).record
    assert (record.step, record.channels) == (86_400, ("x", "y"))


def test_sensors_numbered_under_a_date_are_no_hours(opened):
    def line(t, a, b):
        return "\n".join(f"{t:%Y-%m-%d},{k},{a + k:.2f}" for k in range(1, 15))

    record = opened("date,n,x\n" + rows(line, step=86_400)).record
    assert (record.step, len(record.channels)) == (86_400, 14)


@pytest.mark.parametrize(
    "extra",
    [lambda t: f"{t + timedelta(hours=1):%Y%m%d%H%M}", lambda t: t.hour, lambda t: f"{t:%j}"],
)
def test_a_second_time_column_is_no_channel(opened, extra):
    reading = opened("start,x,a\n" + rows(lambda t, a, b: f"{t:%Y%m%d%H%M},{extra(t)},{a}"))
    assert (
        reading.passed_over == opened(filled(reading)).passed_over == {"x": "a second time column"}
    )


@pytest.mark.parametrize("clock", [pa.time32("s"), pa.time64("us"), pa.duration("s"), pa.string()])
def test_parquet_with_a_date_and_a_time(opened, clock):
    times = pd.date_range(START, periods=COUNT, freq="h")
    of_day = times - times.normalize() if pa.types.is_duration(clock) else times.time
    clocks = pa.array(times.strftime("%H:%M") if clock == pa.string() else of_day).cast(clock)
    view = pa.array(["pier"] * COUNT, pa.string_view())
    whole = pa.table({"d": times.date, "t": clocks, "x": np.arange(COUNT) / 4, "site": view})
    sink = io.BytesIO()
    pq.write_table(pa.concat_tables([whole[:18], whole[21:]]), sink)
    written = pq.read_table(io.BytesIO(filled(opened(sink.getvalue()), "out.parquet")))
    assert written.schema == pq.read_schema(io.BytesIO(sink.getvalue()))
    assert written.to_pylist() == whole.to_pylist()


@pytest.mark.parametrize(
    ("freq", "shift", "format", "zone"),
    [
        ("MS", 0, "%Y-%m-%d", None),
        ("ME", 0, "%d/%m/%Y", None),
        ("MS", 14, "%Y-%m-%d 09:00", None),
        ("QS", 0, "%d/%m/%Y", None),
        ("YE", 0, "%Y%m%d", None),
        ("MS", 0, "%Y-%m", None),
        ("MS", 0, "%b %Y", None),
        ("MS", 0, "%Y%m", None),
        ("MS", 0, "%Y-%m-%d", "Europe/Berlin"),
        ("D", 75, "%Y-%m-%d", "Europe/Berlin"),
    ],
)
def test_calendar_intervals(opened, freq, shift, format, zone):
    times = pd.date_range("1990-01-01", periods=32, freq=freq) + pd.Timedelta(days=shift)
    lines = [f"{t:{format}},{0.5 * i:.1f}\n" for i, t in enumerate(times)]
    gappy = [line for i, line in enumerate(lines[:30]) if i not in (1, 8, 9, 10, 14, 15, 25)]
    reading = opened("date,x\n" + "".join(gappy), timezone=zone)
    assert filled(reading).decode() == "date,x\n" + "".join(lines[:30])
    assert reading.until(f"{times[-1]:%Y-%m-%d} 12:00").label(-1)[:10] == f"{times[-1]:%Y-%m-%d}"


@pytest.mark.parametrize("format", ["%Y-%m-%d %I:%M", "%d.%m.%Y,%I:%M:%S", "%I:%M"])
@pytest.mark.parametrize(("step", "count"), [(3600, COUNT), (600, 70), (3 * 3600, COUNT)])
def test_a_twelve_hour_clock_is_refused(opened, format, step, count):
    content = rows(lambda t, a, b: f"{t:{format}},{a}", True, step, count)
    with pytest.raises(InputError, match="12-hour clock"):
        opened(content)


def test_a_logger_that_reads_in_the_morning_only_has_no_twelve_hour_clock(opened):
    lines = rows(plain, count=200).splitlines(True)
    assert opened("".join(x for x in lines if 6 <= int(x[11:13]) <= 12)).record.step == 3600


@pytest.mark.parametrize(
    ("format", "step", "absent"),
    [
        ("%Y-%m-%d %H:%M:%S", 0.2, range(23, 38)),
        ("%Y-%m-%d %H:%M:%S", 1 / 3, range(7, 13)),
        ("%d.%m.%Y %H:%M", 10, range(40, 58)),
        ("%Y-%m-%d", 3 * 3600, range(20, 41)),
    ],
)
@pytest.mark.parametrize("order", [1, -1])
def test_several_readings_to_a_stamp(opened, format, step, absent, order):
    times = [START + timedelta(seconds=step * i + 0.001) for i in range(2, 99)]
    lines = [f"{t:{format}},{3 * i}\n" for i, t in enumerate(times)]
    gappy = [line for i, line in enumerate(lines) if i not in absent]
    gappy[-9] = gappy[-9].split(",")[0] + ",\n"
    reading = opened("time,x\n" + "".join(gappy[::order]))
    assert reading.record.step == pytest.approx(step)
    output = filled(reading)
    assert output.decode() == "time,x\n" + "".join(lines[::order])
    assert (opened(output).record.times == reading.record.times).all()


def test_readings_at_a_rate_that_does_not_divide_the_stamp_invent_no_gap(opened):
    record = opened(rows(plain, whole=True, step=25)).record
    assert record.values[:, 1].tolist() == [20 + 0.5 * i for i in range(COUNT)]
    assert record.step == pytest.approx(25, rel=0.03)


def test_unnamed_sensors_at_one_stamp_are_not_taken_for_one(opened):
    content = rows(lambda t, a, b: f"{t},{a + 0.01}\n{t},{b + 500.01}")
    with pytest.raises(InputError, match="--sensor-column"):
        opened("time,x\n" + content)


@pytest.mark.parametrize(
    ("head", "line"),
    [
        ("Delta_X\t0.01\nX_Value\ta\tb\n", lambda i, x: f"\t{x}\t{i % 7}.5"),
        ("a,b\n", lambda i, x: f"{x},{i % 7}.5"),
        ("a\n", lambda i, x: f"{x}"),
        ("sample,a\n", lambda i, x: f"{i},{x}"),
    ],
)
def test_rows_without_a_time_are_samples(opened, head, line):
    values = [f"{abs(i % 20 - 10) / 2:.1f}" for i in range(60)]
    gappy = head + "".join(line(i, "NaN" if i == 25 else x) + "\n" for i, x in enumerate(values))
    reading = opened(gappy, interval="10ms")
    assert (reading.record.step, reading.record.channels[0]) == (0.01, "a")
    assert filled(reading).decode() == gappy.replace("NaN", values[25])
    if "sample" not in head:
        with pytest.raises(InputError, match="--interval"):
            opened(gappy)


def two_downloads(header, line, whole=False):
    first, second = (rows(f, whole).splitlines(True) for f in (plain, line))
    cut = -30
    head = "Logger,7\n{}\n,mm,mm\n"
    return (
        head.format("time,a,b") + "".join(first[:cut]) + head.format(header) + "".join(second[cut:])
    )


@pytest.mark.parametrize(
    ("header", "line", "channels"),
    [
        ("time,b,a", lambda t, a, b: f"{t:%Y-%m-%d %H:%M},{b:.1f},{a:.2f}", "ab"),
        ("time,c,a,b", lambda t, a, b: f"{t:%Y-%m-%d %H:%M},{b / 2:.2f},{a:.2f},{b:.1f}", "abc"),
        ("time,b", lambda t, a, b: f"{t:%Y-%m-%d %H:%M},{b:.1f}", "ab"),
        ("a,time,b", lambda t, a, b: f"{a:.2f},{t:%Y-%m-%d %H:%M},{b:.1f}", "ab"),
    ],
    ids=["swapped", "added", "dropped", "time moved"],
)
def test_each_header_is_followed(opened, header, line, channels):
    gappy, whole = (two_downloads(header, line, whole) for whole in (False, True))
    late = whole.splitlines(True)[-9]
    reading = opened(gappy.replace(late, ""))
    assert reading.record.channels == tuple(channels)
    assert filled(reading).decode() == whole


def notes_table(count, cell):
    stamps = (START + timedelta(minutes=7 * i) for i in range(count))
    return "Date,Note\n" + "".join(f"{t:%Y-%m-%d %H:%M},{cell}\n" for t in stamps) + "\n"


def influx(series, whole):
    return (
        "#datatype,string,long,dateTime:RFC3339,dateTime:RFC3339,double,string,string\n"
        "#default,_result,,,,,,\n,result,table,_start,_time,_value,_field,span\n"
        + rows(
            lambda t, a, b: f",,{series[0]},2023-12-01T00:00:00Z,{t:%FT%TZ},{a:.2f},{series[1]}",
            whole,
        )
        + "\n"
    )


def booked(a, negative):
    return f"{a:.2f}" if a >= 0 else negative.format(f"{-a:.2f}")


def spaced(head, line):
    return lambda whole: head + "\n" + rows(line, whole)


def power_cut(left, right=""):
    def content(whole):
        lines = rows(plain, whole).splitlines(True)
        return (
            "time,a,b\n" + "".join(lines[:-40]) + left + "\0" * 4096 + right + "".join(lines[-40:])
        )

    return content


LAYOUTS = {
    "notes above": lambda w: notes_table(6, "checked") + "time,a,b\n" + rows(plain, w),
    "numbers above": lambda w: notes_table(60, "3.5") + "time,a,b\n" + rows(plain, w),
    "notes with more columns": lambda w: (
        "Time,Event,User,Code\n"
        + rows(lambda t, a, b: f"{t},reset,bob,4", count=5)
        + "time,a,b\n"
        + rows(plain, w)
    ),
    "notes below": lambda w: "time,a,b\n" + rows(plain, w) + "\n" + notes_table(6, "3.5"),
    "identifier": spaced("gauge,time,a,b", lambda t, a, b: "00451200," + plain(t, a, b)),
    "brackets": spaced("time,a,b", lambda t, a, b: f"{t},{booked(a, '({})')},{b:.1f}"),
    "brackets and commas": spaced(
        "time;a;b", lambda t, a, b: f"{t};{booked(a, '({})')};{b:.1f}".replace(".", ",")
    ),
    "trailing minus": spaced("time,a,b", lambda t, a, b: f"{t},{booked(a, '{}-')},{b:.1f}"),
    "aligned right": spaced("%  GPST        a      b", lambda t, a, b: f"{t}{a:9.2f}{b:7.1f}"),
    "aligned left": spaced(
        "date       time      a        b", lambda t, a, b: f"{t}  {a:<9.2f}{b:<6.1f}"
    ),
    "narrowly aligned": spaced(
        " " * 15 + "time      a    b", lambda t, a, b: f"{t} {a:6.2f} {b:4.1f}"
    ),
    "single spaces": spaced("time a b", lambda t, a, b: f"{t} {a:.2f} {b:.1f}"),
    "double spaces": spaced("# time  a  b", lambda t, a, b: f"{t:%FT%T}  {a:.2f}  {b:.1f}"),
    "spaced parts": spaced(
        "#YY  MM DD hh      a     b", lambda t, a, b: f"{t:%Y %m %d %H} {a:6.2f} {b:5.1f}"
    ),
    "NULs": power_cut(""),
    "NULs on a line of their own": power_cut("", "\n"),
    "NULs after half a line": power_cut("2024-01-01 07:00,9"),
    "NULs before half a line": power_cut("", "0,99.9\n"),
}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_layouts_are_filled_and_otherwise_kept_to_the_byte(opened, layout):
    reading = opened(LAYOUTS[layout](False))
    assert reading.record.channels == ("a", "b")
    assert filled(reading).decode() == LAYOUTS[layout](True)


def test_a_blank_among_aligned_columns_shifts_nothing(opened):
    whole = LAYOUTS["aligned right"](True)
    assert filled(opened(whole.replace("20.00", "     "))).decode() == whole
    with pytest.raises(InputError, match="line 42"):
        opened(LAYOUTS["double spaces"](True).replace("20.00", ""))


def test_long_form_with_several_tags(opened):
    series = list(enumerate(["temp,north", "temp,south", "strain,north"]))
    gappy, whole = ("".join(influx(one, whole) for one in series) for whole in (False, True))
    reading = opened(gappy)
    assert reading.record.channels == ("temp/north", "temp/south", "strain/north")
    assert filled(reading).decode() == whole


def test_a_flag_of_quality_is_not_repeated_on_an_inserted_row(opened):
    reading = opened("time,a,b,a_cd,quality\n" + rows(lambda *row: plain(*row) + ",A,good"))
    assert b"23:00,-7.50,29.0,,\n" in filled(reading)


@pytest.mark.parametrize(
    ("encoding", "names"),
    [
        ("cp949", "일시,기온,변형률"),
        ("cp932", "日時,気温(℃),ひずみ"),
        ("big5", "時間,溫度,應變"),
        ("cp1250", "Čas,Teplota (°C),Průhyb"),
        ("cp1251", "Время,Температура,Прогиб"),
        ("cp1252", "time,T1 °C,T2 °C"),
        ("utf-16-le", "time,a,b"),
    ],
)
def test_code_pages(opened, encoding, names):
    gappy, whole = (f"{names}\n{rows(plain, w)}".encode(encoding) for w in (False, True))
    reading = opened(gappy)
    assert reading.table.names == names.split(",")
    assert filled(reading) == whole


def workbook(**sheets):
    sink = io.BytesIO()
    with pd.ExcelWriter(sink, engine="openpyxl") as writer:
        for name, frame in sheets.items():
            frame.to_excel(writer, sheet_name=name, startrow=2, startcol=1)
    return sink.getvalue()


def test_a_workbook_is_read_and_written_as_csv_or_parquet(opened):
    gappy, whole = (
        pd.read_csv(io.StringIO("time,a,b\n" + rows(plain, w)), index_col=0, parse_dates=True)
        for w in (False, True)
    )
    reading = opened(workbook(about=gappy[:3], log=gappy))
    written = pd.read_csv(io.BytesIO(filled(reading)), index_col=0, parse_dates=True)
    pd.testing.assert_frame_equal(written, whole)
    assert pd.read_parquet(io.BytesIO(filled(reading, "out.parquet")))["a"].tolist() == [
        *whole["a"]
    ]
    with pytest.raises(InputError, match=r"\.csv"):
        filled(reading, "out.xlsx")
    with pytest.raises(InputError, match="--sheet"):
        opened(workbook(north=gappy, south=gappy))
    assert opened(workbook(north=gappy, south=whole), sheet="south").table.rows == COUNT
    with pytest.raises(InputError, match="workbook"):
        opened(workbook(log=gappy)[:900])


@pytest.mark.parametrize(
    ("code", "missing"),
    [
        *((code, 3) for code in (-888.88, -2147483648, 65535, -327.68, 999.9, -99.9, -99, 1e10)),
        *((reading, 0) for reading in (99.9, -127, 1234.5)),
    ],
)
def test_vendors_codes_are_known_by_their_digits(opened, code, missing):
    content = rows(lambda t, a, b: f"{t},{code if 30 <= b <= 31 else 30 + b / 2}", whole=True)
    assert np.isnan(opened(content).record.values).sum() == missing


def test_a_blank_event_column_is_no_channel_but_a_blank_sensor_is(opened):
    reading = opened("time,a,b,tilt,Button Down\n" + rows(lambda *row: plain(*row) + ",,"))
    assert reading.record.channels == ("a", "b", "tilt")


def test_conversion_to_parquet_keeps_codes_and_counts(opened):
    content = rows(lambda t, a, b: f"{plain(t, a, b)},007,{t.hour % 3},12345678901234567")
    output = filled(opened("time,a,b,box,flag,serial\n" + content), "out.parquet")
    first = pq.read_table(io.BytesIO(output)).to_pylist()[0]
    assert [repr(first[name]) for name in ("box", "flag", "serial")] == [
        *("'007'", "2", "'12345678901234567'")
    ]


def test_too_many_sensors_in_long_form_are_refused(opened):
    lines = (f"2024-01-01 0{h}:00,s{k},{k + h}.5\n" for h in range(3) for k in range(2500))
    with pytest.raises(InputError, match="limit of 2,000"):
        opened("time,which,x\n" + "".join(lines))


def test_a_clock_jump_takes_one_slot_and_is_left(cli):
    def line(t, a, b):
        return f"{t + timedelta(days=57 * (b > 45))},{a:.2f},{b:.1f}"

    Path("in.csv").write_text("time,a,b\n" + rows(line, step=1))
    assert len(read(Path("in.csv"), ReadOptions()).record.times) == COUNT + 1
    ran = cli("recover", "in.csv", "-o", "out.csv", "--method", "linear")
    assert Path("out.csv").read_text() == "time,a,b\n" + rows(line, whole=True, step=1)
    assert "jumps by 57 d" in ran.err + cli("inspect", "in.csv").out


@pytest.mark.parametrize("stop", [900, 2000])
def test_a_silent_fast_channel_is_no_change_of_interval(opened, stop):
    times = pd.date_range(START, periods=1501, freq="10min", name="time")
    frame = pd.DataFrame({"strain": np.sin(np.arange(1501) / 9), "air": 3.5}, times)
    frame.loc[times.minute > 0, "air"] = frame.iloc[300:stop, 0] = np.nan
    record = opened(frame.dropna(how="all").to_csv()).record
    assert record.stretches == ((0, 1501, 600),)
    frame.iloc[300:stop:6, 0] = 0.5  # here the strain itself slows down
    assert opened(frame.dropna(how="all").to_csv()).record.stretches[1].step == 3600


def test_timezone_is_suggested_only_where_a_clock_may_have_changed(opened):
    [note] = opened(rows(plain) + "2024-01-02 12:00,1.00,1.0\n").notes
    assert "repeat a timestamp" in note
    assert "--timezone" not in note


@pytest.mark.parametrize(
    ("suffix", "timezone", "zone"),
    [
        ("", None, None),
        ("", "Asia/Seoul", "Asia/Seoul"),
        ("-03:30", None, "-03:30"),
        ("Z", "CET", "CET"),
    ],
)
def test_the_record_knows_its_zone(opened, suffix, timezone, zone):
    reading = opened(rows(lambda t, a, b: f"{t}{suffix},{a}"), timezone=timezone)
    assert reading.record.zone == zone
    assert reading.instant_of("2024-01-01T00:00") == pd.Timestamp("2024-01-01", tz=zone).value


@pytest.mark.parametrize("minutes", [0, 3, 25, 47])
@pytest.mark.parametrize("form", ["wide", "long"])
def test_a_slow_logger_among_a_fast_ones_rows(cli, form, minutes):
    """Each channel is filled at its own times only, also where the two never share a row."""
    fast = pd.date_range(START, periods=900, freq="10min", name="time")
    slow = fast[::6] + pd.Timedelta(minutes=minutes)
    strain, air = pd.Series(np.arange(900) / 2, fast), pd.Series(np.arange(150) / 2, slow)

    def export(strain, air):
        frame = pd.concat({"strain": strain, "air": air}, axis=1, sort=True)
        frame = frame if form == "wide" else frame.stack().dropna().rename("x")
        return frame.rename_axis(["time", "sensor"][: frame.index.nlevels]).to_csv()

    Path("in.csv").write_text(export(strain.drop(fast[300:420]), air.drop(slow[100:102])))
    cli("recover", "in.csv", "-o", "out.csv", "--method", "linear", "--strict")
    assert sorted(Path("out.csv").read_text().split("\n")) == sorted(
        export(strain, air).split("\n")
    )
    assert form == "long" or Path("out.csv").read_text() == export(strain, air)
    cli("recover", "out.csv", "-o", "again.csv", "--method", "linear")
    assert len(pd.read_csv("again.fills.csv")) == 122
