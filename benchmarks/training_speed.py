"""Time `train --method iceemdan-pe-lstm-informer` here and in another checkout, and score both.

    python benchmarks/training_speed.py OTHER_CHECKOUT [--record FILE CHANNEL]... [--epochs 50]
                                        [--device cuda]

Each checkout trains on the first rows of a simulated record, and of each that is given. Its bundle
then fills gaps of 72 samples in the rest. With fewer epochs, the decomposition's trials are cut in
proportion, which keeps its share of the time. Run it on an idle machine. The other checkout always
trains on the CPU, so `. --device cuda` times this one's GPU against its CPU.

One record is enough for the time but not for the error, which moves by a tenth or more with
`--seed` and with where the backtest's gaps happen to fall.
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


def train(checkout, device, file, epochs, seed):
    flags = f"--force --epochs {epochs} --trials {2 * epochs} --seed {seed} --device {device}"
    return run(checkout, "train", file, "-o", "site.bundle", "--method", METHOD, *flags.split())


def errors(checkout, bundle, later):
    """Of the bundle's fills; NaN where it gave none, or where nothing was measured."""
    hidden = np.arange(len(later)) % PERIOD >= PERIOD - GAP
    hidden[-PERIOD:] = False
    later.mask(hidden[:, None]).to_csv("later.csv")
    flags = f"--model {bundle} --max-gap {PERIOD // 2} --force".split()
    run(checkout, "recover", "later.csv", "-o", "filled.csv", *flags)
    return (pd.read_csv("filled.csv", index_col=0).to_numpy() - later.to_numpy())[hidden, 0]


def rmse(pair):
    """On the cells that both have filled."""
    return np.sqrt(np.mean(np.square(pair)[:, np.isfinite(sum(pair))], axis=1))


def main(other, records, rows, epochs, seed, device):
    sides = (other, "cpu"), (HERE, device)
    simulated = slow_record(62, seed=11)[["strain_top_ue"]]
    simulated.iloc[:800].to_csv("few.csv")
    for side in sides:
        train(*side, "few.csv", 1, seed)  # compiles the kernels
    ratios = []
    for record in (simulated, *records):
        record.iloc[:rows].to_csv("early.csv")
        times, pair = [], []
        for checkout, where in sides:
            times.append(train(checkout, where, "early.csv", epochs, seed))
            pair.append(errors(checkout, "site.bundle", record.iloc[rows:]))
        theirs, ours = np.c_[times, rmse(pair)]
        print(record.columns[0], "seconds, CPU seconds, RMSE:", ours, "against", theirs, flush=True)
        ratios.append(theirs / ours)
    wall, cpu, error = np.exp(np.log(ratios).mean(axis=0))
    print(f"{wall:.2f} times as fast ({cpu:.2f} by CPU time), with {1 / error - 1:+.1%} error")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.split("\n")[0])
    parser.add_argument("other", type=lambda given: Path(given).resolve())
    parser.add_argument("--record", action="append", nargs=2, default=[], metavar=("FILE", "NAME"))
    parser.add_argument("--rows", type=int, default=3000)
    parser.add_argument("--epochs", type=int, default=50)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--device", choices=["cpu", "cuda"], default="cpu")
    asked = parser.parse_args()
    records = [pd.read_csv(file, index_col=0)[[name]] for file, name in asked.record]
    np.set_printoptions(precision=4, suppress=True)
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        main(asked.other, records, asked.rows, asked.epochs, asked.seed, asked.device)
