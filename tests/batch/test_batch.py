import os
import subprocess
import sys
import threading
import time
from dataclasses import dataclass
from pathlib import Path
from types import SimpleNamespace

import pandas as pd
import pytest

from bridgefill.batch import runners
from bridgefill.batch.options import BatchOptions
from bridgefill.batch.runners import run_all
from bridgefill.threads import cores

QUICK = ("--method", "seasonal")


@pytest.fixture
def fleet(cli, gappy):
    for number, site in enumerate(("north", "south", "east")):
        Path("exports", site).mkdir(parents=True)
        (gappy + number).to_csv(f"exports/{site}/day.csv", float_format="%.2f")


def statuses(ran):
    return {Path(row["file"]).parent.name: row["status"] for row in ran.rows}


def contents(folder):
    return {path.relative_to(folder): path.read_bytes() for path in Path(folder).glob("*/*.csv")}


def test_a_bad_file_spoils_no_other_and_a_second_run_redoes_only_what_changed(cli, fleet):
    good = Path("exports/south/day.csv").read_bytes()
    Path("exports/south/day.csv").write_text("nonsense")
    command = ("recover", "exports", "-o", "filled", *QUICK, "--json")
    ran = cli(*command, "--jobs", 2, status=1)
    assert statuses(ran) == {"east": "done", "north": "done", "south": "failed"}
    assert "south/day.csv: FAILED" in ran.err
    Path("exports/south/day.csv").write_bytes(good)
    Path("filled/east/day.fills.csv").unlink()
    assert statuses(cli(*command, "--jobs", 1)) == {
        "east": "done",
        "north": "skipped",
        "south": "done",
    }
    cli("recover", "exports/north/day.csv", "-o", "alone.csv", *QUICK)
    assert Path("alone.csv").read_bytes() == Path("filled/north/day.csv").read_bytes()
    assert set(statuses(cli(*command, "--jobs", 1, "--level", 0.8)).values()) == {"done"}


def test_files_of_one_name_do_not_collide_and_outputs_are_not_read_again(cli, fleet):
    cli(
        "recover", "exports/north/day.csv", "exports/east/day.csv", "-o", "two", *QUICK, "--jobs", 1
    )
    assert len(contents("two")) == 4
    for _ in range(2):
        ran = cli("recover", "exports", "-o", "exports/filled", *QUICK, "--jobs", 1, "--json")
        assert len(ran.rows) == 3
    assert "overwrite an input" in cli("recover", "exports", "-o", "exports", status=2).err


def test_each_site_gets_its_own_bundle_and_history(cli, gappy):
    for offset, site in enumerate(("north", "south")):
        Path("exports", site).mkdir(parents=True)
        (gappy[:520] + 100 * offset).to_csv(f"exports/{site}/1.csv")
        (gappy[520:] + 100 * offset).to_csv(f"exports/{site}/2.csv")
    assert "not of one record" in cli("train", "exports", "-o", "all.bundle", status=2).err
    cli("train", "exports", "-o", "bundles/", *QUICK, "--jobs", 1)
    cli(
        "recover",
        "exports",
        "-o",
        "filled",
        "--model",
        "bundles",
        "--history",
        "exports",
        "--jobs",
        1,
    )
    north, south = (pd.read_csv(f"filled/{site}/2.fills.csv") for site in ("north", "south"))
    assert north["gap_length"][:52].tolist() == [72] * 52
    assert (south["value"] - north["value"]).tolist() == pytest.approx(
        [100] * len(north), abs=0.011
    )


@dataclass
class Probe:
    fatal: bool

    def run(self):
        if self.fatal:
            os._exit(9)
        return {"threads": os.environ["OMP_NUM_THREADS"]}


def test_workers_share_the_cores_and_a_dying_one_fails_only_its_task(monkeypatch):
    monkeypatch.setenv("OMP_NUM_THREADS", "4")
    outcomes = run_all([Probe(False)] * 2, BatchOptions(jobs=2), "")
    assert [outcome["threads"] for outcome in outcomes] == ["2", "2"]
    outcomes = run_all([Probe(index == 1) for index in range(4)], BatchOptions(jobs=2), "")
    assert [outcome["status"] for outcome in outcomes] == ["done", "failed", "done", "done"]


def test_windows_is_not_asked_for_more_processes_than_it_can_wait_on(monkeypatch):
    def on_processes(tasks, gpus):
        yield from ((index, {"processes": len(gpus)}) for index in tasks)

    monkeypatch.setattr(runners, "_on_processes", on_processes)
    monkeypatch.setattr(runners, "sys", SimpleNamespace(platform="win32"))
    assert run_all([Probe(False)] * 100, BatchOptions(jobs=128), "")[0] == {"processes": 61}


def test_dask_gives_the_local_outputs_though_a_worker_is_killed(cli, fleet):
    distributed = pytest.importorskip("distributed")
    cli("recover", "exports", "-o", "local", *QUICK, "--jobs", 1)
    options = {"host": "127.0.0.1", "scheduler_port": 0, "dashboard_address": None}
    with distributed.LocalCluster(n_workers=0, **options) as cluster:
        start = [sys.executable, "-m", "distributed.cli.dask_worker", cluster.scheduler_address]
        start += ["--host", "127.0.0.1", "--no-dashboard", "--name"]
        # The second is as the manual advises: under a nanny, which sets OMP_NUM_THREADS=1.
        kinds = ("a", "--no-nanny", "--nthreads", "1"), ("b", "--nworkers", "1", "--nthreads", "3")
        workers = [subprocess.Popen([*start, *kind], stderr=subprocess.DEVNULL) for kind in kinds]

        class Cores:
            def run(self):
                return {"cores": cores()}

        def kill_one_at_work():
            deadline = time.monotonic() + 60
            while time.monotonic() < deadline:
                if any(w.name == "a" and w.processing for w in cluster.scheduler.workers.values()):
                    return workers[0].kill()
                time.sleep(0.01)
            return None

        try:
            cluster.wait_for_workers(2, timeout=60)
            remote = BatchOptions(scheduler=cluster.scheduler_address)
            assert {outcome["cores"] for outcome in run_all([Cores()] * 2, remote, "")} == {1, 3}
            killer = threading.Thread(target=kill_one_at_work)
            killer.start()
            cli(
                "recover",
                "exports",
                "-o",
                "remote",
                *QUICK,
                "--scheduler",
                cluster.scheduler_address,
            )
            killer.join()
            assert workers[0].wait(5) == -9
        finally:
            for worker in workers:
                worker.terminate()
                worker.wait(30)
    assert contents("remote") == contents("local") != {}
