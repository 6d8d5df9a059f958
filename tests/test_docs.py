"""The manual's examples run, and what is generated is current."""

import os
import re
import runpy
import subprocess
import sys
import tomllib
from pathlib import Path

import pandas as pd

from bridgefill.settings import Settings, build

ROOT = Path(__file__).parents[1]


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", (ROOT / page).read_text("utf-8"), re.DOTALL)


def test_the_command_reference_is_current():
    reference = runpy.run_path(ROOT / "docs/make_reference.py")["reference"]
    assert reference() == (ROOT / "docs/commands.md").read_text("utf-8")


def test_the_samples_are_what_the_simulator_writes(tmp_path):
    runpy.run_path(ROOT / "sample_data/simulate.py")["main"](tmp_path)
    for path in (ROOT / "sample_data").glob("*.csv"):
        pd.testing.assert_frame_equal(
            pd.read_csv(tmp_path / path.name), pd.read_csv(path), atol=0.011
        )


def test_the_documented_hyperparameters_are_the_defaults():
    assert build(Settings, tomllib.loads(*blocks("docs/methods.md", "toml"))) == Settings()


def test_the_python_example_runs(cli):
    Path("sample_data").symlink_to(ROOT / "sample_data")
    names = {}
    exec(*blocks("docs/python.md", "python"), names)
    assert names["filled"].notna().all().all()


def test_the_cron_recipes_run_without_a_terminal_or_a_home(cli, truth):
    for site in ("north", "south"):
        Path("exports", site).mkdir(parents=True)
        truth[:"2025-04-10 22:50"].to_csv(f"exports/{site}/2025-04-10.csv")
        truth.loc["2025-04-11"].to_csv(f"exports/{site}/2025-04-11.csv")
    Path("site.toml").write_text(*blocks("docs/cron.md", "toml"))
    path = {"PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.defpath}"}
    for recipe in blocks("docs/cron.md", "sh"):
        subprocess.run(recipe, shell=True, check=True, env=path, stdin=subprocess.DEVNULL)
    assert pd.read_json("summary.jsonl", lines=True)["filled"].tolist() == [0, 18, 0, 18]
    assert Path("today.csv").read_bytes() == Path("filled/north/2025-04-11.csv").read_bytes()
