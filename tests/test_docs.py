"""The manual's examples run, and what is generated is current."""

import os
import re
import runpy
import shutil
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
    for path in (ROOT / "sample_data").rglob("*.csv"):
        pd.testing.assert_frame_equal(
            pd.read_csv(tmp_path / path.relative_to(ROOT / "sample_data")),
            pd.read_csv(path),
            atol=0.011,
        )


def test_the_documented_hyperparameters_are_the_defaults():
    assert build(Settings, tomllib.loads(*blocks("docs/networks.md", "toml"))) == Settings()


def test_the_python_example_runs(cli):
    Path("sample_data").symlink_to(ROOT / "sample_data")
    names = {}
    exec("".join(blocks("docs/python.md", "python")), names)
    assert "air_temp_c" in names["helped"].ledger["neighbours"].iloc[0]
    assert names["filled"].notna().all().all()


def test_the_worked_example_prints_what_it_shows(cli):
    """Every line that is shown, in order; fills may differ in their digits."""

    def shape(line):
        return " ".join(re.sub(r"-?\d+\.\d+", "#", line).split())

    shutil.copytree(ROOT / "sample_data/site", ".", dirs_exist_ok=True)
    Path("site.toml").write_text(*blocks("docs/cron.md", "toml"))
    steps = "".join(blocks("docs/cron.md", "console")).split("$ ")[1:]
    assert len(steps) > 5
    for command, *shown in map(str.splitlines, steps):
        program, *arguments = command.split()
        if program == "bridgefill":
            ran = cli(*arguments, status=3 * ("--strict" in arguments))
            printed = ran.out + ran.err
        else:
            printed = subprocess.check_output(command, shell=True, text=True)
        lines = map(shape, printed.splitlines())
        for line in (line for line in shown if line not in ("", "...")):
            start = shape(line.removesuffix("..."))
            assert any(each.startswith(start) for each in lines), f"{line}\nis not in\n{printed}"


def test_the_cron_recipes_run_without_a_terminal_or_a_home(cli):
    shutil.copytree(ROOT / "sample_data/site", ".", dirs_exist_ok=True)
    Path("site.toml").write_text('method = "seasonal"\n' + blocks("docs/cron.md", "toml")[0])
    path = {"PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.defpath}"}
    for recipe in blocks("docs/cron.md", "sh"):
        subprocess.run(recipe, shell=True, check=True, env=path, stdin=subprocess.DEVNULL)
    assert pd.read_json("summary.jsonl", lines=True)["filled"].sum() == 48 + 18 + 72
    assert Path("today.csv").read_bytes() == Path("filled/north/deck_2025-04-03.csv").read_bytes()
