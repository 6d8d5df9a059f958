"""The outlines of a site's files, kept from night to night, so that only changed files are read."""

from __future__ import annotations

import hashlib
import os
from collections import OrderedDict
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from bridgefill import progress
from bridgefill.batch.paths import files_in
from bridgefill.errors import InputError
from bridgefill.files.ledger_paths import ledger_places
from bridgefill.files.options import ReadOptions
from bridgefill.site.member import Member, Outline, Role
from bridgefill.site.source import Source

Entry = dict[str, Any]
"""A file's `paths` (its own and its ledger's), their `stamps` and `version`, and its `outline`."""

# Files stay in memory up to about this many cells, so that one window need not be read twice.
_KEPT_CELLS = 3_000_000


def stamp(path: str | Path) -> list[int]:
    """Changes whenever the file does, and sometimes when it does not."""
    try:
        found = os.stat(path)
    except OSError:
        return []
    return [found.st_size, found.st_mtime_ns, found.st_ctime_ns]


def digest(*paths: str | Path) -> str:
    total = hashlib.sha256()
    for path in paths:
        with suppress(OSError), open(path, "rb") as file:
            total.update(hashlib.file_digest(file, "sha256").digest())
    return total.hexdigest()[:32]


def regional(options: ReadOptions) -> ReadOptions:
    """The flags that are true of any file of the region, not of the site's own logger alone."""
    kept = ("timezone", "missing", "keep_codes", "dayfirst", "ignore", "include", "description")
    return ReadOptions(**{name: getattr(options, name) for name in kept})


class Catalogue:
    def __init__(self, options: ReadOptions, earlier: Mapping[str, Entry] | None = None) -> None:
        """Without `earlier` entries nothing is to be kept, so no file is hashed."""
        self.options, self.earlier = options, earlier
        self.entries: dict[str, Entry] = {}
        self.failures: dict[Path, InputError] = {}
        self._kept = OrderedDict[Path, Source]()
        self._kept_cells = 0

    def members(self, roles: Mapping[Path, Role]) -> dict[Path, Member]:
        """The files that can be read. The others are among the `failures`."""
        stale = [path for path in roles if not self._carry_over(path)]
        for path in progress.track(stale, "Reading") if len(stale) > 1 else stale:
            self._enter(path, roles[path], None)
        # In one day's file, 03/04 may be either date. The site's other files say which.
        orders = (
            {e["dayfirst"] for p, e in self.entries.items() if roles[Path(p)] != "neighbour"}
            if self.failures
            else set()
        )
        if len(orders := orders - {None}) == 1:
            for path, error in list(self.failures.items()):
                if "--dayfirst" in str(error):
                    self._enter(path, roles[path], *orders)
        return {
            path: Member(
                Path(os.path.abspath(path)).as_posix(),
                role,
                Outline(*entry["outline"]),
                partial(self._load, path, role, entry["dayfirst"]),
                entry["version"],
            )
            for path, role in roles.items()
            if (entry := self.entries.get(str(path)))
        }

    def _carry_over(self, path: Path) -> bool:
        entry = (self.earlier or {}).get(str(path))
        if entry:
            stamps = list(map(stamp, entry["paths"]))
            if stamps == entry["stamps"] or digest(*entry["paths"]) == entry["version"]:
                self.entries[str(path)] = entry | {"stamps": stamps}
        return str(path) in self.entries

    def _enter(self, path: Path, role: Role, dayfirst: bool | None) -> None:
        # Taken before the reading, so that a file that grows meanwhile is read again next time.
        paths = [str(each) for each in (path, *ledger_places(path))]
        stamps, version = (
            list(map(stamp, paths)),
            digest(*paths) if self.earlier is not None else "",
        )
        try:
            source = self._load(path, role, dayfirst)
        except InputError as error:
            self.failures[path] = error
            return
        self.failures.pop(path, None)
        self.entries[str(path)] = {
            "paths": paths,
            "stamps": stamps,
            "version": version,
            "dayfirst": _dayfirst(source),
            "outline": Outline.of(source),
        }

    def _load(self, path: Path, role: Role, dayfirst: bool | None) -> Source:
        if path not in self._kept:
            options = self.options if dayfirst is None else replace(self.options, dayfirst=dayfirst)
            if role == "neighbour":
                self._kept[path] = read_neighbour(path, options)
            else:
                self._kept[path] = Source.read(path, options)
            self._kept_cells += self._kept[path].measured.values.size
        self._kept.move_to_end(path)
        source = self._kept[path]
        for old in list(self._kept)[:-1] if self._kept_cells > _KEPT_CELLS else ():
            # Standard input, or a pipe, cannot be read again.
            if self._kept_cells > _KEPT_CELLS and old.is_file():
                self._kept_cells -= self._kept.pop(old).measured.values.size
        return source


def members_in(paths: Sequence[Path], role: Role, options: ReadOptions) -> list[Member]:
    """The records in these files and folders, all of which must be readable."""
    catalogue = Catalogue(options)
    members = catalogue.members({file: role for path in paths for file in files_in(path)})
    if catalogue.failures or (paths and not members):
        nothing = InputError(f"no records found in {', '.join(map(str, paths))}")
        raise next(iter(catalogue.failures.values()), nothing)
    return list(members.values())


def read_neighbour(path: Path, options: ReadOptions) -> Source:
    """A file from elsewhere may have the site's layout, or one of its own."""
    try:
        return Source.read(path, replace(options, interval=None))
    except InputError:
        if regional(options) == options or not path.is_file():
            raise
    return Source.read(path, regional(options))


def _dayfirst(source: Source) -> bool | None:
    """The order of day and month in a file's dates, if it shows one."""
    spelling = source.reading.times.format
    first, middle = source.reading.label(0), source.reading.label(len(source.measured.times) // 2)
    if not spelling.startswith(("%d", "%m")) or all(t[5:7] == t[8:10] for t in (first, middle)):
        return None
    return spelling.startswith("%d")
