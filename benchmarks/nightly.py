"""Time one night of cron on a simulated site: daily files of ten channels, and one new file.

    python benchmarks/nightly.py [--years 1 10] [--keep FOLDER] [FLAGS OF RECOVER]

Each site is first recovered whole, which for ten years takes minutes. Run it on an idle machine.
"""

import argparse
import json
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from commands import slow

NIGHTS = 3
# A process starts with its parent's peak memory on the books, so a small parent runs each command.
PARENT = (
    "import resource, subprocess, sys; ran = subprocess.run(sys.argv[1:], check=True, "
    "capture_output=True); used = resource.getrusage(resource.RUSAGE_CHILDREN); "
    "print(used.ru_utime + used.ru_stime, used.ru_maxrss); sys.stdout.write(ran.stdout.decode())"
)


def measure(label, *arguments):
    command = [sys.executable, "-S", "-c", PARENT, "bridgefill", *map(str, arguments), "--json"]
    started = time.perf_counter()
    usage, *rows = subprocess.check_output(command, text=True).splitlines()
    seconds, (cpu, kilobytes) = time.perf_counter() - started, map(float, usage.split())
    written = sum(json.loads(row)["status"] == "done" for row in rows)
    print(
        f"{label:34} {seconds:7.2f} s {cpu:7.2f} s CPU {kilobytes / 1000:5.0f} MB",
        f"{written:5} written",
        flush=True,
    )


def play(folder, years, flags):
    record = slow(365 * years + NIGHTS, 10)
    exports, bundle = folder / "exports", folder / "site.bundle"
    exports.mkdir(parents=True)
    days = [(exports / f"{day}.csv", rows) for day, rows in record.groupby(record.index.date)]
    for path, rows in days[:-NIGHTS]:
        rows.to_csv(path)
    measure(
        f"{years} y: train on 90 days", "train", exports, "-o", bundle, "--window", "90d", *flags
    )
    ways = {"no bundle": flags, "bundle": ["--model", bundle]}
    for night in range(NIGHTS + 1):
        if night:
            path, rows = days[night - NIGHTS - 1]
            rows.to_csv(path)
        for way, own in ways.items():
            label = f"{years} y, {way}: " + (f"night {night}" if night else "the first run")
            measure(label, "recover", exports, "-o", folder / way, *own)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--years", type=int, nargs="+", default=[1, 10])
    parser.add_argument("--keep", type=Path, help="a new folder to work in, which is not removed")
    asked, flags = parser.parse_known_args()
    with tempfile.TemporaryDirectory() as scratch:
        for years in asked.years:
            play((asked.keep or Path(scratch)) / f"{years}y", years, flags)
