"""From the files and folders that were named to inputs, sites and output names."""

from __future__ import annotations

import os
import re
from collections.abc import Sequence
from pathlib import Path

from bridgefill.errors import InputError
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
    files = [file for path in paths for file in files_in(path, output)]
    # A shell's *.csv also matches the ledgers, which are no records.
    files = [file for file in files if not is_ledger(file)]
    if not files:
        raise InputError(f"no records found in {', '.join(map(str, paths))}")
    root = os.path.commonpath([absolute(path if path.is_dir() else path.parent) for path in paths])
    return {
        file: absolute(file).relative_to(root) for file in {absolute(f): f for f in files}.values()
    }


def site_of(relative: Path) -> str:
    """A subfolder is one site; so is a file that stands by itself."""
    return (
        relative.parts[0]
        if len(relative.parts) > 1
        else Path(relative.name.removesuffix(".gz")).stem
    )


def history_of(source: Path, site: str, given: Sequence[Path], output: Path) -> tuple[Path, ...]:
    """The site's files among those given. If the source is one of them, those named before it."""
    files: list[Path] = []
    for path in given:
        folder = next(
            (
                path / name
                for name in (site, absolute(source).parent.name)
                if (path / name).is_dir()
            ),
            path,
        )
        found = [absolute(file) for file in files_in(folder, output) if not is_ledger(file)]
        files += [f for f in found if f < absolute(source)] if absolute(source) in found else found
    if any(absolute(path) == absolute(source) for path in given):
        files = [file for file in files if file < absolute(source)]
    return tuple(file for file in dict.fromkeys(files) if file != absolute(output))


def bundle_of(source: Path, site: str, model: Path) -> Path:
    """In a folder of bundles, the one named for the site, or else for the file's own folder."""
    if not model.is_dir():
        return model
    named = [model / (name + BUNDLE_SUFFIX) for name in (site, absolute(source).parent.name)]
    return next((path for path in named if path.exists()), named[0])
