"""From the files and folders that were named to inputs, sites and output names."""

from __future__ import annotations

import os
from collections.abc import Sequence
from pathlib import Path

from bridgefill.errors import InputError
from bridgefill.files.ledger import is_ledger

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
}


def absolute(path: Path) -> Path:
    return path if str(path) == "-" else Path(os.path.abspath(path))


def files_in(path: Path, excluding: Path | None = None) -> list[Path]:
    """A file itself, or the records anywhere under a folder, by name."""
    if not path.is_dir():
        return [path]
    # An output folder inside the input folder must not feed the next run.
    skipped = (
        absolute(excluding) if excluding and absolute(path) in absolute(excluding).parents else None
    )
    return sorted(
        file
        for file in path.rglob("*")
        if file.is_file() and not is_ledger(file) and file.suffix.lower() not in _NOT_RECORDS
        if not any(part.startswith(".") for part in file.relative_to(path).parts)
        if skipped not in absolute(file).parents
    )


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
