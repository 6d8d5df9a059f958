"""Run every experiment of both papers at their own epochs, and print the tables of docs/papers.md.

    python benchmarks/papers.py RECORDS [--study NAME]... [--length N]... [--rows N] [--seeds N]

RECORDS is a folder that holds zisha.csv and onehertz.csv (docs/accuracy.md names their sources).
Each finished run is appended to the results file, and is not run again, so the script can be
stopped at any time. `--tables` prints what there is without running anything.
"""

import argparse
import json
import tempfile
import time
from dataclasses import replace
from functools import cache
from itertools import product
from pathlib import Path
from typing import NamedTuple

import pandas as pd

from bridgefill.evaluation.benchmark import benchmark
from bridgefill.evaluation.options import PROTOCOLS, BenchmarkOptions
from bridgefill.evaluation.studies import REFERENCES, STUDIES
from bridgefill.files.options import ReadOptions
from bridgefill.files.source import read
from bridgefill.settings import Settings


class Experiment(NamedTuple):
    file: str
    channel: str
    lengths: tuple[int, ...]
    seeds: int = 1
    protocols: tuple[str, ...] = PROTOCOLS


STRAIN, HEIGHT = ("zisha.csv", "strain_1"), ("onehertz.csv", "gnss_h_m")
EXPERIMENTS = {
    "vmd-gru": Experiment(*HEIGHT, (1,), seeds=3),
    "lstm-informer": Experiment(*STRAIN, (12, 72), seeds=3),
    "ablation": Experiment(*STRAIN, (72,)),
    "sensitivity": Experiment(*STRAIN, (72,)),
    "cost": Experiment(*STRAIN, (72,), seeds=3, protocols=("published",)),
    "decompositions": Experiment(*HEIGHT, (1,)),
    "vmd-modes": Experiment(*HEIGHT, (1,)),
}
# Neither paper screens its readings.
UNSCREENED = ("steps", "spikes", "stuck")
COSTS = [
    "parameters",
    "size_mb",
    "training_s",
    "preprocessing_ms",
    "inference_ms",
    "peak_memory_mb",
]


@cache
def load(path, rows):
    with tempfile.TemporaryDirectory() as folder:
        head = Path(folder, path.name)
        head.write_text("".join(path.read_text().splitlines(keepends=True)[: rows and rows + 1]))
        return read(head, ReadOptions()).record


def jobs(asked):
    """(study, key, entry, protocol, length, seed); every first seed comes before any second."""
    for seed, name in product(range(asked.seeds), asked.study or EXPERIMENTS):
        experiment, study = EXPERIMENTS[name], STUDIES[name]
        lengths = [n for n in experiment.lengths if n in (asked.length or [n])]
        for length, entry in product(lengths, (*study.entries, *REFERENCES)):
            for protocol in ("honest",) if entry in REFERENCES else experiment.protocols:
                if seed < experiment.seeds:
                    # Studies share the runs that they have in common, such as A0 and model 1.
                    what = (entry.method, entry.overrides, study.cost, study.every_mode)
                    key = repr((experiment.file, asked.rows, *what, protocol, length, seed))
                    yield name, key, entry, protocol, length, seed


def run(asked, name, entry, protocol, length, seed):
    experiment = EXPERIMENTS[name]
    record = load(asked.records / experiment.file, asked.rows)
    study = replace(STUDIES[name], entries=(entry,), lengths=(length,))
    options = BenchmarkOptions(channel=(experiment.channel,), protocol=(protocol,), runs=1)
    settings = Settings(seed, trust=UNSCREENED)
    started = time.perf_counter()
    with tempfile.TemporaryDirectory() as checkpoints:
        rows, _ = benchmark(record, options, settings, Path(checkpoints), only=study)
    return rows[0] | {"wall_s": time.perf_counter() - started}


def spread(values):
    """The mean, the range and the number of seeds."""
    if len(values) == 1:
        return f"{values.mean():.4g}"
    return f"{values.mean():.4g} ({values.min():.4g} to {values.max():.4g}, {len(values)} seeds)"


def show(name, rows):
    frame = pd.DataFrame(rows)
    if name == "cost":
        table = frame.groupby("entry", sort=False)[COSTS].agg(spread)
    else:
        frame["column"] = frame["length"].astype(str) + ", " + frame["protocol"]
        table = frame.pivot_table("rmse", "entry", "column", spread, fill_value="", sort=False)
    print(f"\n## {name}\n\n| Method | {' | '.join(table)} |\n{'|---' * (table.shape[1] + 1)}|")
    for entry, cells in table.iterrows():
        print(f"| {entry} | {' | '.join(cells)} |")


def main(asked):
    lines = asked.results.read_text().splitlines() if asked.results.exists() else []
    done = {row["key"]: row for row in map(json.loads, lines)}
    by_study, missing = {}, set()
    for name, key, entry, *details in jobs(asked):
        if key not in done and not asked.tables:
            print(name, entry.method, entry.variant, *details, flush=True)
            done[key] = run(asked, name, entry, *details) | {"key": key}
            with asked.results.open("a") as results:
                print(json.dumps(done[key]), file=results)
        if key in done:
            label = f"`{entry.method}` {entry.variant}".strip()
            by_study.setdefault(name, []).append(done[key] | {"entry": label})
        else:
            missing.add(key)
    for name, rows in by_study.items():
        show(name, rows)
    print(f"\n{len(missing)} runs remain.")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.split("\n")[0])
    parser.add_argument("records", type=Path)
    parser.add_argument("--study", action="append", choices=EXPERIMENTS)
    parser.add_argument("--length", action="append", type=int, help="only gaps of this length")
    parser.add_argument("--rows", type=int, help="only the first rows of each record")
    parser.add_argument("--seeds", type=int, default=3, help="at most this many")
    parser.add_argument("--results", type=Path, default=Path("papers.jsonl"))
    parser.add_argument("--tables", action="store_true")
    main(parser.parse_args())
