"""Where a file's ledger is kept, and how a ledger is told from a user's file of the same name."""

from __future__ import annotations

import re
from pathlib import Path

LEDGER_ENDINGS = (".fills.csv", ".fills.parquet")
# Readers of a partitioned data set pass over names that start with an underscore.
DATA_SET_LEDGERS = "_fills"
_PARQUET = (".parquet", ".pq")
_PART_FILE = re.compile(r"part[-._]\d")
_TELLING_COLUMNS = {"channel", "value", "lower", "upper", "gap_length"}


def _unpacked(file: Path) -> Path:
    """A file keeps its ledger when it is compressed or uncompressed."""
    return file.with_suffix("") if file.suffix.lower() == ".gz" else file


def _data_set_of(file: Path) -> Path | None:
    """The folder that other programs read as one table, if this Parquet file is a part of one."""
    folder = file.parent
    while "=" in folder.name:
        folder = folder.parent
    return folder if folder != file.parent or _PART_FILE.match(file.name) else None


def ledger_path(output: Path) -> Path:
    plain, suffix = _unpacked(output), output.suffix.lower()
    if suffix in _PARQUET and (data_set := _data_set_of(output)):
        # As CSV, it also stays out of the way of a pattern such as **/*.parquet.
        return data_set / DATA_SET_LEDGERS / f"{output.relative_to(data_set)}.fills.csv"
    name = plain.stem if plain.suffix.lower() in (".csv", ".parquet") else plain.name
    return plain.with_name(name + LEDGER_ENDINGS[suffix in _PARQUET])


def former_ledger_path(output: Path) -> Path:
    """Where releases up to 0.2.0 put it: `x.001` and `x.002` then shared `x.fills.csv`."""
    plain = _unpacked(output)
    return plain.with_name(plain.stem + LEDGER_ENDINGS[output.suffix.lower() in _PARQUET])


def names_of(file: Path) -> list[Path]:
    """The file that a symbolic link or redirected standard input leads to, then the name given."""
    given = Path("/dev/stdin") if str(file) == "-" else file
    real = [given.resolve()] if given.is_symlink() and given.is_file() else []
    return real + [file] * (str(file) != "-")


def ledger_places(file: Path) -> list[Path]:
    """Everywhere that a file's ledger may be, the best place first."""
    places = (place(name) for name in names_of(file) for place in (ledger_path, former_ledger_path))
    return list(dict.fromkeys(places))


def columns_of(path: Path) -> set[str]:
    """The words of a table's header; none if it cannot be read."""
    try:
        if path.suffix.lower() in _PARQUET:
            import pyarrow.parquet as pq

            return set(pq.read_schema(path).names)
        with path.open("rb") as file:
            return set(
                re.findall(
                    r"[A-Za-z_]+|[^\W\d]", file.readline(4096).replace(b"\0", b"").decode("latin-1")
                )
            )
    except (OSError, ValueError):
        return set()


def is_ledger(path: Path) -> bool:
    """By its name and its columns, since a user's own data may have such a name too."""
    return path.name.endswith(LEDGER_ENDINGS) and columns_of(path) >= _TELLING_COLUMNS
