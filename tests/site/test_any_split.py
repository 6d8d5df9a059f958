"""Straight lines have one right answer, so any split of a record, arriving in any order, must end
with the fills that pandas gives the whole."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest

LONGEST = 25


def play(cli, seed):
    random = np.random.default_rng(seed)
    rows, step = random.integers(300, 500), random.choice([1, 60, 600, 3600])
    times = pd.date_range("2025-06-01", periods=rows, freq=f"{step}s", name="time")
    waves = np.sin(np.arange(rows)[:, None] / random.uniform(40, 90, 3) + random.uniform(0, 6, 3))
    truth = pd.DataFrame(20 * waves + random.normal(0, 0.3, waves.shape), times, list("abc")).round(
        2
    )
    frame = truth.copy()
    for start in random.choice(np.arange(20, rows - 60, 50), 4, replace=False):
        frame.iloc[start : start + random.integers(1, 36), random.random(3) < 0.6] = np.nan
    loggers = [["a", "b", "c"]], [["a"], ["b", "c"]], [["a"], ["b"], ["c"]]
    files = {}
    for columns in loggers[random.integers(3)]:
        phase = pd.Timedelta(seconds=step * random.choice([0, 0.3, 0.5]) * (step > 1))
        part = frame[columns].dropna(how="all") if random.random() < 0.5 else frame[columns]
        cuts = np.sort(random.choice(np.arange(15, len(part) - 15, 15), 4, replace=False))
        for number, piece in enumerate(np.split(np.arange(len(part)), cuts)):
            files[f"{columns[0]}_{number}.csv"] = part.iloc[piece].shift(freq=phase), phase
    Path("exports").mkdir()
    flags = ("--method", "linear", "--max-gap", LONGEST, "--trust", "steps", "--trust", "spikes")
    for night in np.array_split(random.permutation(list(files)), 3):
        for name in night:
            files[name][0].to_csv(f"exports/{name}", float_format="%.2f")
        cli("recover", "exports", "-o", "filled", *flags)

    for name, signal in frame.items():
        pieces = [
            pd.read_csv(f"filled/{file}", index_col=0, parse_dates=True)[name].shift(freq=-phase)
            for file, (part, phase) in files.items()
            if name in part
        ]
        length = signal.isna().groupby(signal.notna().cumsum()).transform("sum")
        expected = signal.interpolate().mask(signal.isna() & (length > LONGEST))
        np.testing.assert_allclose(pd.concat(pieces).reindex(times), expected, atol=0.011)
    listed = sum(len(pd.read_csv(path)) for path in Path("filled").glob("*.fills.csv"))
    written = sum(pd.read_csv(f"filled/{name}", index_col=0).count().sum() for name in files)
    assert listed == written - frame.count().sum()


@pytest.mark.parametrize("seed", range(3))
def test_any_split_in_any_order_ends_as_the_whole_record_does(cli, seed):
    play(cli, seed)
