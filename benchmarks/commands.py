"""Time every command as a whole process, and the Python API, on simulated records.

    python benchmarks/commands.py [--against CHECKOUT] [--record FILE]... [WORD...]

Words choose the cases whose names hold one of them. `--against` also times the code in another
checkout, turn and turn about, and `--record` adds a recovery of a file of your own. A short case is
run three times and the quickest counts. Run it on an idle machine.
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

from bridgefill.evaluation.simulate import fast_record, slow_record, vibration_record

ROOT = Path(__file__).resolve().parents[1]
SAMPLE = ROOT / "sample_data"
SHORT_SECONDS = 8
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
    "nine.csv": lambda path: slow(68, 10).iloc[:, :9].to_csv(path),
    "modes.csv": lambda path: with_gaps(vibration_record(), 150, 288, 1).to_csv(path),
    "days": daily_exports,
}
CASES = {
    "--help": "--help",
    "inspect, sample": f"inspect {SAMPLE}/bridge.csv",
    "mask, sample": f"mask {SAMPLE}/bridge_truth.csv -o out.csv",
    "decompose, sample": f"decompose {SAMPLE}/bridge.csv -o out.csv --channel air_temp_c",
    "train, sample": f"train {SAMPLE}/bridge.csv -o out.bundle --force",
    "recover, sample, first run": f"recover {SAMPLE}/bridge.csv -o out.csv",
    "recover, 68 days x 9": "recover nine.csv -o out.csv",
    "recover, 68 days x 9, 20 draws": "recover nine.csv -o out.csv --draws 20",
    "recover, vibration x 24": "recover modes.csv -o out.csv",
    "recover, sample": f"recover {SAMPLE}/bridge.csv -o out.csv",
    "evaluate, sample": f"evaluate {SAMPLE}/bridge_truth.csv {SAMPLE}/bridge_truth.csv "
    f"--masked {SAMPLE}/bridge.csv",
    "API recover, 60 days x 5": "API sample.parquet",
    "benchmark, 60 days x 10": "benchmark c10.csv",
    "bundle, a day with its history": "recover days/60.csv -o out.csv --model site.bundle "
    "--history history.csv",
    "bundle, 40 days in a batch": "recover days -o filled --model site.bundle "
    "--history history.csv --history days --force",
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


def run(checkout, arguments, fresh_cache=False):
    """Seconds and peak megabytes; None if that checkout refuses the command."""
    command = [sys.executable, "-m", "bridgefill", *arguments]
    if arguments[0] == "API":
        command = [sys.executable, "-c", API.format(arguments[1])]
    for stale in Path().glob("out.*"):
        stale.unlink()
    with tempfile.TemporaryDirectory() as cache:
        env = os.environ | {"PYTHONPATH": str(checkout)}
        env |= {"NUMBA_CACHE_DIR": cache} if fresh_cache else {}
        started = time.perf_counter()
        ran = subprocess.run(
            [sys.executable, "-S", "-c", PARENT, *command], env=env, capture_output=True
        )
        return None if ran.returncode else (time.perf_counter() - started, int(ran.stdout) / 1000)


def timed(checkout, name, arguments):
    if "site.bundle" in arguments:
        run(checkout, ["train", "history.csv", "-o", "site.bundle", "--force"])
    first = run(checkout, arguments, fresh_cache="first run" in name)
    if first and first[0] < SHORT_SECONDS and "first run" not in name:
        return min(first, *(run(checkout, arguments) for _ in range(2)))
    return first


def main(words, checkouts, records):
    cases = {
        name: line for name, line in CASES.items() if not words or any(w in name for w in words)
    }
    cases = {name: line.split() for name, line in cases.items()}
    cases |= {f"recover, {path.name}": ["recover", path, "-o", "out.csv"] for path in records}
    for checkout in checkouts:  # compiles the kernels
        run(checkout, CASES["recover, sample"].split())
    for name, arguments in cases.items():
        for path in {str(argument).split("/")[0] for argument in arguments} & set(MAKERS):
            if not Path(path).exists():
                MAKERS[path](path)
        results = [timed(checkout, name, arguments) for checkout in checkouts]
        shown = ["{:7.2f} s {:5.0f} MB".format(*r) if r else f"{'refused':>18}" for r in results]
        if len(results) > 1 and all(results):
            shown.append(f"{results[1][0] / results[0][0]:5.2f} times as fast")
        print(f"{name:32}", *shown, flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(usage=__doc__)
    parser.add_argument("words", nargs="*")
    for flag in ("--against", "--record"):
        parser.add_argument(flag, action="append", default=[], type=lambda p: Path(p).resolve())
    given = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        main(given.words, [ROOT, *given.against], given.record)
