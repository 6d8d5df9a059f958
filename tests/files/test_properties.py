"""What must hold for any dialect, spelling of time and pattern of gaps."""

import io
from pathlib import Path

import numpy as np
import pandas as pd
from conftest import run_command
from hypothesis import given, settings
from hypothesis import strategies as st

DIALECTS = [(",", "."), (";", ","), (";", "."), ("\t", ","), ("\t", ".")]
FORMATS = ["%Y-%m-%d %H:%M:%S", "%Y-%m-%dT%H:%M", "%d.%m.%Y %H:%M", "%m/%d/%Y %I:%M:%S %p"]
GAPS = st.lists(st.tuples(st.integers(1, 199), st.integers(1, 40), st.integers(-2, 1)), max_size=6)


@settings(max_examples=60)
@given(
    st.sampled_from(DIALECTS),
    st.sampled_from(FORMATS),
    st.sampled_from(["\n", "\r\n"]),
    st.sampled_from(["utf-8", "utf-8-sig", "utf-16"]),
    st.sampled_from(["linear", "auto"]),
    GAPS,
    st.integers(0, 4),
    st.booleans(),
)
def test_only_gaps_change_and_the_ledger_lists_exactly_those(
    tmp_path_factory, dialect, time_format, ending, encoding, method, gaps, decimals, reverse
):
    folder = tmp_path_factory.mktemp("case")
    times = pd.date_range("2024-02-28 20:00", periods=200, freq="15min", name="time")
    values = 50 + 5 * np.random.default_rng(len(gaps)).normal(size=(200, 2)).cumsum(axis=0)
    frame = pd.DataFrame(values.round(decimals), times, ["a", "b"])
    present = np.ones(200, bool)
    for start, length, column in gaps:  # -2: absent rows; -1: empty rows
        frame.iloc[start : start + length, slice(None) if column < 0 else column] = np.nan
        present[start : min(start + length, 198)] &= column != -2
    spelling = {"sep": dialect[0], "decimal": dialect[1], "encoding": encoding}
    source, output, again = (Path(folder, name) for name in ("in.csv", "out.csv", "again.csv"))
    frame[present][:: -1 if reverse else 1].to_csv(
        source,
        date_format=time_format,
        float_format=f"%.{decimals}f",
        lineterminator=ending,
        **spelling,
    )

    run_command("recover", source, "-o", output, "--method", method)
    filled = pd.read_csv(output, index_col=0, date_format=time_format, parse_dates=True, **spelling)
    assert filled.index.is_monotonic_decreasing if reverse else filled.index.is_monotonic_increasing
    filled = filled.reindex(times).astype(float)
    pd.testing.assert_frame_equal(filled.mask(frame.isna()), frame)
    before, after = (
        io.StringIO(path.read_bytes().decode(encoding), "") for path in (source, output)
    )
    untouched = {line for line in before if "" not in line.rstrip("\r\n").split(dialect[0])}
    assert untouched <= set(after)

    ledger = pd.read_csv(folder / "out.fills.csv")
    listed = dict(zip(zip(pd.to_datetime(ledger["time"]), ledger["channel"]), ledger["value"]))
    assert len(listed) == len(ledger)
    assert listed == filled.where(frame.isna()).stack().dropna().to_dict()
    assert ledger["value"].between(ledger["lower"], ledger["upper"]).all()

    run_command("recover", output, "-o", again, "--method", method)
    assert again.read_bytes() == output.read_bytes()
    assert (folder / "again.fills.csv").read_bytes() == (folder / "out.fills.csv").read_bytes()
