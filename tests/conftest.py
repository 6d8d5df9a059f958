import io
import json
import os
from contextlib import redirect_stderr, redirect_stdout
from pathlib import Path
from typing import NamedTuple

import pytest
from hypothesis import HealthCheck, settings

from bridgefill.cli.main import exit_status
from bridgefill.evaluation.simulate import slow_record

if "PYTEST_XDIST_WORKER" in os.environ:  # the workers fill the cores already
    os.environ.setdefault("OMP_NUM_THREADS", "1")

settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    database=None,
    max_examples=40,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")


class Ran(NamedTuple):
    status: int
    out: str
    err: str

    @property
    def rows(self):
        return [json.loads(line) for line in self.out.splitlines()]


def run_command(*arguments, status=0):
    out, err = io.TextIOWrapper(io.BytesIO(), "utf-8", write_through=True), io.StringIO()
    with redirect_stdout(out), redirect_stderr(err):
        code = exit_status([str(argument) for argument in arguments])
    ran = Ran(code, out.buffer.getvalue().decode(), err.getvalue())
    assert ran.status == status, ran.err
    return ran


@pytest.fixture
def cli(tmp_path, monkeypatch):
    """Runs a command in an empty folder, and checks its exit status."""
    monkeypatch.chdir(tmp_path)
    return run_command


@pytest.fixture
def truth():
    """Twelve simulated days of three channels."""
    return slow_record(12, seed=4)[["bearing_a_mm", "strain_top_ue", "air_temp_c"]].set_axis(
        ["bearing", "strain", "air"], axis=1
    )


@pytest.fixture
def gappy(truth):
    """A sensor gap, an outage, a single cell and a live gap."""
    frame = truth.copy()
    frame.iloc[500:572, 1] = frame.iloc[900:936] = frame.iloc[1200, 0] = float("nan")
    frame.iloc[-12:] = float("nan")
    return frame


@pytest.fixture
def export(cli, gappy):
    gappy.drop(gappy.index[900:936]).to_csv("export.csv", float_format="%.2f")
    return Path("export.csv")
