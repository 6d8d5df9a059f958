"""Time `train --method iceemdan-pe-lstm-informer` here and in another checkout, and score both.

    python benchmarks/training_speed.py OTHER_CHECKOUT [--rows 2000] [--epochs 10] [--seeds 1]

The record is simulated. So that a run takes under two minutes, it is short and the epochs are a
fifth of the paper's. The decomposition's trials are cut in proportion, which keeps its share of the
time, but start-up counts for more than on a whole record. Run it on an idle machine.

One seed is enough for the time but not for the error. On so short a record, where the backtest's
gaps happen to fall moves it by 10 to 15%; compare errors with more rows and seeds.
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd

from bridgefill.evaluation.simulate import slow_record

HERE = Path(__file__).resolve().parents[1]
METHOD = "iceemdan-pe-lstm-informer"
GAP, PERIOD = 72, 200


def clocks():
    return np.array([time.perf_counter(), os.times().children_user + os.times().children_system])


def run(checkout, *arguments):
    """Seconds on the clock, and of CPU time."""
    command = [sys.executable, "-m", "bridgefill", *map(str, arguments)]
    started = clocks()
    done = subprocess.run(
        command, env=os.environ | {"PYTHONPATH": str(checkout)}, capture_output=True, text=True
    )
    if done.returncode:
        sys.exit(done.stderr)
    return clocks() - started


def train(checkout, file, epochs, seed):
    flags = f"--force --epochs {epochs} --trials {2 * epochs} --seed {seed} --device cpu".split()
    return run(checkout, "train", file, "-o", "site.bundle", "--method", METHOD, *flags)


def main(other, rows, epochs, seeds):
    record = slow_record(62, seed=11)[["strain_top_ue"]]
    record.iloc[:800].to_csv("few.csv")
    record.iloc[:rows].to_csv("early.csv")
    later = record.iloc[rows:]
    hidden = np.arange(len(later)) % PERIOD >= PERIOD - GAP
    hidden[-PERIOD:] = False
    later.mask(hidden[:, None]).to_csv("later.csv")
    results = []
    for checkout in (other, HERE):
        train(checkout, "few.csv", 1, 0)  # compiles the kernels
        runs = []
        for seed in range(seeds):
            seconds = train(checkout, "early.csv", epochs, seed)
            run(checkout, "recover", "later.csv", "-o", "filled.csv", "--model", "site.bundle")
            errors = pd.read_csv("filled.csv", index_col=0).to_numpy() - later.to_numpy()
            runs.append((*seconds, np.sqrt(np.nanmean(errors[hidden] ** 2))))
            print(
                "{}, seed {}: {:.1f} s, {:.1f} s of CPU, RMSE {:.4g}".format(
                    checkout, seed, *runs[-1]
                ),
                flush=True,
            )
        results.append(np.mean(runs, axis=0))
    wall, cpu, error = results[0] / results[1]
    print(f"{wall:.2f} times as fast ({cpu:.2f} by CPU time), with {1 / error - 1:+.1%} error")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.split("\n")[0])
    parser.add_argument("other", type=lambda given: Path(given).resolve())
    for flag, default in (("--rows", 2000), ("--epochs", 10), ("--seeds", 1)):
        parser.add_argument(flag, type=int, default=default)
    asked = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        main(**vars(asked))
