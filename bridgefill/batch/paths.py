"""From the files and folders that were named to inputs, sites and output names."""

from __future__ import annotations

import os
import re
from collections import defaultdict
from collections.abc import Mapping, Sequence
from pathlib import Path

from bridgefill.errors import InputError
from bridgefill.files.atomic import identity
from bridgefill.files.ledger_paths import DATA_SET_LEDGERS, LEDGER_ENDINGS, is_ledger

BUNDLE_SUFFIX = ".bundle"
_NOT_RECORDS = {
    BUNDLE_SUFFIX,
    ".previous",
    ".toml",
    ".json",
    ".md",
    ".html",
    ".log",
    ".pdf",
    ".png",
    ".lnk",
    ".crc",
    ".tmp",
}
# What operating systems and data set writers leave in folders.
_HOUSEKEEPING = {"desktop.ini", "thumbs.db", "ehthumbs.db", "icon\r"}
_MARKER = re.compile(r"_(SUCCESS|(common_)?metadata|started_\d+|committed_\w+)")
_PERIOD = re.compile(r"(19|20)\d\d([-_.]?(0[1-9]|1[0-2])([-_.]?[0-3]\d)?|[-_]?[WQ]\d\d?)?")
_DAY_OR_PERIOD = re.compile(rf"[0-3]?\d|{_PERIOD.pattern}")
_NOT_RECORD_FOLDERS = {
    *(DATA_SET_LEDGERS, "_temporary", "_delta_log", "_spark_metadata"),
    *("$RECYCLE.BIN", "System Volume Information", "__MACOSX", "@eaDir"),
}


def absolute(path: Path) -> Path:
    return path if str(path) == "-" else Path(os.path.abspath(path))


def files_in(path: Path, excluding: Path | None = None) -> list[Path]:
    """A file itself, or the records anywhere under a folder, by name."""
    if not path.is_dir():
        return [path]
    # An output folder inside the input folder must not feed the next run.
    skipped = os.path.realpath(excluding) if excluding else None
    found, trails = [], {str(path): {os.path.realpath(path)}}
    for folder, inner, names in os.walk(path, followlinks=True):
        found += [Path(folder, name) for name in names if _is_record(folder, name)]
        for name in list(inner):
            below = os.path.join(folder, name)
            real = os.path.realpath(below)
            trails[below] = trails[folder] | {real}
            # A link back to a folder above it would lead round in circles.
            if (
                _is_hidden(name)
                or name in _NOT_RECORD_FOLDERS
                or real in (*trails[folder], skipped)
            ):
                inner.remove(name)
    return sorted(found, key=str)


def _is_hidden(name: str) -> bool:
    """Office marks its open files with `~$`."""
    return name.startswith((".", "~$"))


def _is_record(folder: str, name: str) -> bool:
    if _is_hidden(name) or name.lower() in _HOUSEKEEPING or _MARKER.fullmatch(name):
        return False
    if os.path.splitext(name)[1].lower() in _NOT_RECORDS:
        return False
    if name.endswith(LEDGER_ENDINGS) and is_ledger(Path(folder, name)):
        return False
    return os.path.isfile(os.path.join(folder, name))


def relative_names(paths: Sequence[Path], output: Path) -> dict[Path, Path]:
    """Each input, and its path from the folder that holds all that were named."""
    if any(str(path) == "-" for path in (*paths, output)):
        raise InputError("standard input and output take one file, not a batch")
    # A shell's *.csv also matches the ledgers, which are no records.
    files = [file for path in paths if not is_ledger(path) for file in files_in(path, output)]
    if not files:
        raise InputError(f"no records found in {', '.join(map(str, paths))}")
    start = len(root_of(paths).parts)
    distinct = {absolute(file): file for file in files}
    return {file: Path(*whole.parts[start:]) for whole, file in distinct.items()}


def root_of(paths: Sequence[Path]) -> Path:
    return Path(os.path.commonpath([absolute(p if p.is_dir() else p.parent) for p in paths]))


def own_name(file: Path) -> str:
    return Path(file.name.removesuffix(".gz")).stem


def sites_in(
    names: Mapping[Path, Path], root: Path, rule: str, bundles: Path | None = None
) -> dict[str, list[Path]]:
    """The inputs by site. A subfolder is a site, unless it is named for a date or is a partition;
    the other files are one site, named for their folder. A file that has a bundle of its own name
    among the `bundles` stays by itself."""
    stored = set(os.listdir(bundles)) if bundles and bundles.is_dir() else set()
    folders = {relative.parts[0] for relative in names.values() if len(relative.parts) > 1}
    # Folders 01 to 31 are months or days if they stand in a year or a month.
    periods = _DAY_OR_PERIOD if _PERIOD.fullmatch(root.name) else _PERIOD
    subsites = {name for name in folders if "=" not in name and not periods.fullmatch(name)}
    loose = [relative for relative in names.values() if relative.parts[0] not in subsites]
    whole = own_name(loose[0]) if len(loose) == 1 else root.name or "site"
    sites = defaultdict(list)
    for file, relative in names.items():
        if rule == "one":
            site = root.name or "site"
        elif rule == "files":
            site = relative.with_name(own_name(relative)).as_posix()
        elif relative.parts[0] in subsites:
            site = relative.parts[0]
        elif own_name(relative) + BUNDLE_SUFFIX in stored:
            site = own_name(relative)
        else:
            site = whole + "." * (whole in subsites)
        sites[site].append(file)
    return sites


def history_of(files: Sequence[Path], site: str, given: Sequence[Path], output: Path) -> list[Path]:
    """The site's other files among those given. Of a folder, the site's subfolder if it has one."""
    found = []
    for path in given:
        inner = [path / name for name in (site, absolute(files[0]).parent.name)]
        folder = next((f for f in inner if f.is_dir() and not _PERIOD.fullmatch(f.name)), path)
        found += files_in(folder, output) if not is_ledger(folder) else []
    return _besides(found, [*files, output])


def neighbours_of(files: Sequence[Path], given: Sequence[Path], output: Path) -> list[Path]:
    found = [file for path in given if not is_ledger(path) for file in files_in(path, output)]
    if given and not found:
        raise InputError(f"no records found in {', '.join(map(str, given))}")
    return _besides(found, [*files, output])


def without_neighbours(
    names: Mapping[Path, Path], named: Sequence[Path], given: Sequence[Path]
) -> dict[Path, Path]:
    """The inputs, less those that `--with` picks out of a folder of inputs."""
    inner = [
        path
        for path in map(absolute, given)
        if any(folder in path.parents for folder in map(absolute, named))
    ]
    kept = {f: n for f, n in names.items() if not any(map(absolute(f).is_relative_to, inner))}
    if not kept:
        raise InputError("--with takes all the inputs for neighbours, so none is left to fill")
    return kept


def _besides(found: Sequence[Path], taken: Sequence[Path]) -> list[Path]:
    """Each file once, however it was named."""
    known = {identity(path) for path in taken} if found else set()
    return [absolute(p) for key, p in {identity(p): p for p in found}.items() if key not in known]


def bundle_of(source: Path, site: str, model: Path) -> Path:
    """In a folder of bundles, the one named for the site, or else for a folder above the file."""
    if not model.is_dir():
        return model
    folders = (folder.name for folder in absolute(source).parents)
    nearest = next((name for name in folders if not _DAY_OR_PERIOD.fullmatch(name)), site)
    named = [model / (name + BUNDLE_SUFFIX) for name in (site, nearest)]
    return next((path for path in named if path.exists()), named[0])
