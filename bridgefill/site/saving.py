"""Put a file in place together with its ledger, and at no cost to any other file's ledger."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Mapping
from contextlib import suppress
from pathlib import Path

import pandas as pd

from bridgefill.errors import InputError
from bridgefill.files.atomic import write_together
from bridgefill.files.ledger import find_ledger, ledger_bytes, load_ledger
from bridgefill.files.ledger_paths import (
    former_ledger_path,
    is_ledger,
    ledger_path,
    names_of,
)
from bridgefill.files.options import ReadOptions
from bridgefill.site.source import Source


def ledgers_for(output: Path, named: Path | None = None) -> list[Path]:
    """Where an output's ledger goes: to the place that the user `named`, or else beside it."""
    on_disk = str(output) != "-" and (output.is_file() or not output.exists())
    beside = [ledger_path(name) for name in names_of(output)] if on_disk else []
    # A ledger that stands beside the output already is the one that later runs will believe.
    places = [named, *filter(is_ledger, beside)] if named else beside
    return list({place.resolve(): place for place in reversed(places)}.values())[::-1]


def make_room(ledgers: Mapping[Path, Path], options: ReadOptions) -> None:
    """Make sure that these ledgers, each given with its output, can replace what is there.

    Up to 0.2.0, `x.dat` had the ledger `x.fills.csv`. It gets its own before `x.csv` takes that.
    """
    _rename_former([output for path, output in ledgers.items() if path == ledger_path(output)])
    present = {path.resolve(): output for path, output in ledgers.items() if path.is_file()}
    for path, output in present.items():
        if not is_ledger(path) and path == ledger_path(output).resolve():
            raise InputError(
                f"the ledger of {output} would overwrite {ledger_path(output)}, which is no "
                "ledger; choose another name, or give --ledger"
            )
    outputs = {output.resolve() for output in present.values()}
    for file in (file for folder in {path.parent for path in present} for file in folder.iterdir()):
        shared = present.keys() & {ledger_path(file), former_ledger_path(file)}
        if shared and file.is_file() and file.resolve() not in outputs:
            found = find_ledger(file)
            if found and found in shared:
                _hand_over(file, found, options)


def _rename_former(outputs: Iterable[Path]) -> None:
    """A ledger under its former name would go stale there, unless it is another file's too."""
    former = {
        output: former_ledger_path(output)
        for output in outputs
        if output.is_file() and not ledger_path(output).exists()
    }
    folders = {ledger.parent for ledger in former.values()}
    claims = Counter(former_ledger_path(file) for folder in folders for file in folder.iterdir())
    for output, ledger in former.items():
        if claims[ledger] == 1 and is_ledger(ledger):
            own = ledger_path(output)
            write_together({own: ledger_bytes(load_ledger(ledger), own)})
            with suppress(OSError):
                ledger.unlink()


def _hand_over(file: Path, shared: Path, options: ReadOptions) -> None:
    ledger: pd.DataFrame | None = None
    with suppress(InputError):
        ledger = Source.read(file, options).ledger
    if ledger is None or ledger.empty:
        return
    if ledger_path(file) == shared:
        raise InputError(f"{shared} lists the fills in {file.name}; choose another output name")
    write_together({ledger_path(file): ledger_bytes(ledger, ledger_path(file))})


def save(
    files: Mapping[Path, bytes], ledger: pd.DataFrame, places: Iterable[Path], always: bool = True
) -> bool:
    """Write the files and the ledger, all or none: `always`, or only if that changes one of them.

    While the files change, each ledger lists its old fills and the new. An entry counts only if
    its cell holds its value, so that not even a power cut in between can lose track of a fill.
    """
    ledgers = {place: ledger_bytes(ledger, place) for place in places}
    if not always and all(
        p.is_file() and p.read_bytes() == d for p, d in {**ledgers, **files}.items()
    ):
        return False
    both = dict(ledgers)
    for place in filter(is_ledger, ledgers):
        with suppress(InputError):
            entries = pd.concat([load_ledger(place), ledger]).astype({"time": str})
            both[place] = ledger_bytes(entries.drop_duplicates(["time", "channel", "value"]), place)
    write_together({**files, **{p: data for p, data in ledgers.items() if data != both[p]}}, both)
    return True
