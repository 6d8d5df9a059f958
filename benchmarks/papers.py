"""Run every experiment of both papers at their own epochs, and print the tables of docs/papers.md.

    python benchmarks/papers.py RECORDS [--study NAME]... [--seeds N] [--jobs N] [--results FILE]
                                [--device cuda]

RECORDS is a folder that holds zisha.csv and onehertz.csv (docs/accuracy.md names their sources).
Each run has a process and a core to itself. Its scores are appended to the results file, and it is
not run again, so the script can be stopped at any time. The project's own results are in
papers.jsonl, beside this file; name a new file to start afresh. Without RECORDS, nothing is run.
"""

import argparse
import json
import os
import sys
import tempfile
from concurrent.futures import ProcessPoolExecutor, as_completed
from dataclasses import replace
from itertools import product
from multiprocessing import get_context
from pathlib import Path
from typing import NamedTuple

import pandas as pd

from bridgefill.evaluation.benchmark import benchmark
from bridgefill.evaluation.options import BenchmarkOptions
from bridgefill.evaluation.studies import REFERENCES, STUDIES, Entry
from bridgefill.files.options import ReadOptions
from bridgefill.files.source import read
from bridgefill.settings import Settings
from bridgefill.threads import cores


class Experiment(NamedTuple):
    file: str
    channel: str
    lengths: tuple[int, ...]
    seeds: int = 1
    protocols: tuple[str, ...] = ("published", "honest")


SEEDS = 3
STRAIN, HEIGHT = ("zisha.csv", "strain_1"), ("onehertz.csv", "gnss_h_m")
EXPERIMENTS = {
    "vmd-gru": Experiment(*HEIGHT, (1,), seeds=SEEDS),
    "lstm-informer": Experiment(*STRAIN, (12, 72), seeds=SEEDS),
    "cost": Experiment(*STRAIN, (72,), seeds=2, protocols=("published",)),
    "ablation": Experiment(*STRAIN, (72,)),
    "decompositions": Experiment(*HEIGHT, (1,)),
    "vmd-modes": Experiment(*HEIGHT, (1,)),
    "sensitivity": Experiment(*STRAIN, (72,), protocols=("honest",)),
}
# Neither paper screens its readings.
UNSCREENED = ("steps", "spikes", "stuck")
COSTS = ["parameters", "training_s", "preprocessing_ms", "inference_ms", "peak_memory_mb"]
SCORES = ["gaps", "rmse", "mae", "r2", "modes", "seconds_per_mode", "components", *COSTS]


class Job(NamedTuple):
    study: str
    entry: Entry
    protocol: str
    length: int
    seed: int

    @property
    def key(self):
        """The same for the runs that studies have in common, such as A0 and the first model."""
        defaults = Settings()
        # The published protocol has its own engine, so there the default is a variation too.
        own = self.protocol == "published" and STUDIES[self.study].published
        varied = [
            f"{name}={value}"
            for table, values in self.entry.overrides.items()
            for name, value in values.items()
            if own or value != getattr(getattr(defaults, table), name)
        ]
        what = Path(EXPERIMENTS[self.study].file).stem, self.entry.method, *varied, self.protocol
        return f"{' '.join(what)}, length {self.length}, seed {self.seed}"


def jobs(studies, seeds):
    for name in studies:
        experiment = EXPERIMENTS[name]
        for seed, length in product(range(min(seeds, experiment.seeds)), experiment.lengths):
            for protocol, entry in product(experiment.protocols, STUDIES[name].entries):
                yield Job(name, entry, protocol, length, seed)
            if not STUDIES[name].cost:
                yield from (Job(name, entry, "honest", length, seed) for entry in REFERENCES)


def run(records, job, device):
    experiment = EXPERIMENTS[job.study]
    record = read(records / experiment.file, ReadOptions()).record
    study = replace(STUDIES[job.study], entries=(job.entry,), lengths=(job.length,))
    options = BenchmarkOptions(channel=(experiment.channel,), protocol=(job.protocol,), runs=1)
    settings = Settings(job.seed, device=device, trust=UNSCREENED)
    with tempfile.TemporaryDirectory() as checkpoints:
        (row,), _ = benchmark(record, options, settings, Path(checkpoints), only=study)
    return {"run": job.key, "device": device} | {name: row[name] for name in SCORES if name in row}


def finished(results):
    lines = results.read_text().splitlines() if results.exists() else []
    return {row["run"]: row for row in map(json.loads, lines)}


def run_all(records, wanted, results, processes, device):
    # A run that several studies share is made by the one that measures most of it.
    fullest = {job.key: job for job in jobs(["vmd-gru", "cost"], SEEDS)}
    done = finished(results)
    to_do = {job.key: fullest.get(job.key, job) for job in wanted if job.key not in done}
    os.environ["OMP_NUM_THREADS"] = "1"
    with ProcessPoolExecutor(processes, get_context("spawn"), max_tasks_per_child=1) as pool:
        keys = {pool.submit(run, records, job, device): key for key, job in to_do.items()}
        for future in as_completed(keys):
            if error := future.exception():
                print(f"{keys[future]} failed: {error!r}", file=sys.stderr)
                continue
            with results.open("a") as file:
                print(json.dumps(future.result()), file=file)


def spread(values):
    """The mean, and the range over the seeds."""
    if values.isna().all():
        return ""
    if len(values) == 1:
        return f"{values.mean():.4g}"
    return f"{values.mean():.4g} ({values.min():.4g} to {values.max():.4g}, {len(values)} seeds)"


def show(name, rows):
    frame = pd.DataFrame(rows)
    if name == "cost":
        table = frame.groupby("label", sort=False)[COSTS].agg(spread)
    else:
        frame["column"] = frame["length"].astype(str) + ", " + frame["protocol"]
        table = frame.pivot_table("rmse", "label", "column", spread, fill_value="", sort=False)
    print(f"\n## {name}\n\n| Method | {' | '.join(table)} |\n{'|---' * (table.shape[1] + 1)}|")
    for label, cells in table.iterrows():
        print(f"| {label} | {' | '.join(cells)} |")


def main(asked):
    wanted = list(jobs(asked.study or EXPERIMENTS, asked.seeds))
    if asked.records:
        run_all(asked.records, wanted, asked.results, asked.jobs, asked.device)
    done, by_study = finished(asked.results), {}
    for job in wanted:
        if job.key in done:
            label = f"`{job.entry.method}` {job.entry.variant}".strip()
            row = done[job.key] | job._asdict() | {"label": label}
            by_study.setdefault(job.study, []).append(row)
    for name, rows in by_study.items():
        show(name, rows)
    print(f"\n{len({job.key for job in wanted} - done.keys())} runs remain.")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.split("\n")[0])
    parser.add_argument("records", type=Path, nargs="?")
    parser.add_argument("--study", action="append", choices=EXPERIMENTS)
    parser.add_argument("--seeds", type=int, default=SEEDS, help="at most this many")
    parser.add_argument("--jobs", type=int, default=cores(), help="runs at once")
    parser.add_argument("--device", choices=["cpu", "cuda"], default="cpu")
    parser.add_argument("--results", type=Path, default=Path(__file__).with_suffix(".jsonl"))
    main(parser.parse_args())
