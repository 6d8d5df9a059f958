"""Time every command as a whole process, and the Python API, on simulated records.

    python benchmarks/commands.py [WORD...]    only the cases whose names hold one of the words

Run it on an idle machine, after a first run has compiled the kernels.
"""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

from bridgefill.evaluation.simulate import fast_record, slow_record

SAMPLE = Path(__file__).resolve().parents[1] / "sample_data"
API = "import bridgefill, pandas; bridgefill.recover(pandas.read_parquet('{}'))"
# A process starts with its parent's peak memory on the books, so a small parent runs each case.
PARENT = (
    "import resource, subprocess, sys; subprocess.run(sys.argv[1:], check=True, "
    "capture_output=True); print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)"
)


def with_gaps(frame, count, longest, seed):
    """Gaps of log-uniform length; one in twenty takes every channel."""
    random, hidden = np.random.default_rng(seed), np.zeros(frame.shape, bool)
    for number in range(count):
        start, length = random.integers(10, len(frame)), int(longest ** random.random())
        column = random.integers(frame.shape[1]) if number % 20 else slice(None)
        hidden[start : start + length, column] = True
    return frame.mask(hidden)


def slow(days, channels):
    """About 5% missing."""
    frame = slow_record(days, seed=days + channels, spans=channels // 5)
    return with_gaps(frame, int(0.05 * frame.size / 29 / (0.95 + channels / 20)), 144, days)


def daily_exports(folder):
    record = slow(100, 10)
    Path(folder).mkdir()
    record.iloc[: 60 * 144].to_csv("history.csv")
    for day in range(60, 100):
        today = record.iloc[day * 144 : (day + 1) * 144].copy()
        today.iloc[50:74, day % 10] = np.nan
        today.to_csv(f"{folder}/{day}.csv")
    subprocess.run(["bridgefill", "train", "history.csv", "-o", "site.bundle"], capture_output=True)


MAKERS = {
    "year.csv": lambda path: slow(365, 30).to_csv(path),
    "year.parquet": lambda path: slow(365, 30).to_parquet(path),
    "narrow_year.csv": lambda path: slow(365, 5).to_csv(path),
    "narrow_decade.csv": lambda path: slow(3650, 5).to_csv(path),
    "c10.csv": lambda path: slow(60, 10).to_csv(path),
    "c20.csv": lambda path: slow(60, 20).to_csv(path),
    "c200.csv": lambda path: slow(60, 200).to_csv(path),
    "sample.parquet": lambda path: slow(60, 5).to_parquet(path),
    "week.csv": lambda path: with_gaps(fast_record(604_800, 9, 8), 1000, 600, 1).to_csv(path),
    "two_days.csv": lambda path: fast_record(172_800, 8, 1).to_csv(path),
    "days": daily_exports,
}
CASES = {
    "--help": "--help",
    "inspect, sample": f"inspect {SAMPLE}/bridge.csv",
    "mask, sample": f"mask {SAMPLE}/bridge_truth.csv -o out.csv",
    "decompose, sample": f"decompose {SAMPLE}/bridge.csv -o out.csv --channel air_temp_c",
    "train, sample": f"train {SAMPLE}/bridge.csv -o out.bundle --force",
    "recover, sample": f"recover {SAMPLE}/bridge.csv -o out.csv",
    "evaluate, sample": f"evaluate {SAMPLE}/bridge_truth.csv {SAMPLE}/bridge_truth.csv "
    f"--masked {SAMPLE}/bridge.csv",
    "API recover, 60 days x 5": "API sample.parquet",
    "benchmark, 60 days x 10": "benchmark c10.csv",
    "bundle, a day with its history": "recover days/60.csv -o out.csv --model site.bundle "
    "--history history.csv",
    "bundle, 40 days in a batch": "recover days -o filled --model site.bundle "
    "--history history.csv --history days",
    "inspect, year x 30": "inspect year.csv",
    "recover, year x 30, CSV": "recover year.csv -o out.csv",
    "recover, year x 30, Parquet": "recover year.parquet -o out.parquet",
    "API recover, year x 30": "API year.parquet",
    "recover, year x 5": "recover narrow_year.csv -o out.csv",
    "recover, ten years x 5": "recover narrow_decade.csv -o out.csv",
    "recover, 60 days x 20": "recover c20.csv -o out.csv",
    "recover, 60 days x 200": "recover c200.csv -o out.csv",
    "inspect, week at 1 Hz x 8": "inspect week.csv",
    "recover, week at 1 Hz x 8": "recover week.csv -o out.csv",
    "ceemdan-vmd, 48 h at 1 Hz": "decompose two_days.csv -o out.parquet --method ceemdan-vmd",
}


def main(words):
    for name, line in CASES.items():
        if words and not any(word in name for word in words):
            continue
        arguments = line.split()
        for path in {argument.split("/")[0] for argument in arguments} & set(MAKERS):
            if not Path(path).exists():
                MAKERS[path](path)
        command = ["bridgefill", *arguments]
        if arguments[0] == "API":
            command = [sys.executable, "-c", API.format(arguments[1])]
        started = time.perf_counter()
        kilobytes = int(subprocess.check_output([sys.executable, "-S", "-c", PARENT, *command]))
        seconds = time.perf_counter() - started
        print(f"{name:32} {seconds:7.2f} s {kilobytes / 1000:6.0f} MB", flush=True)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        main(sys.argv[1:])
