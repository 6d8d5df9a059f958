"""Open files outside a recovery, with what the rest of their site says of them."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from bridgefill.batch import paths
from bridgefill.batch.catalogue import Catalogue, members_in
from bridgefill.errors import InputError
from bridgefill.files.options import ReadOptions
from bridgefill.record import Record
from bridgefill.site.member import Member
from bridgefill.site.sensors import undated_stem
from bridgefill.site.site import Site
from bridgefill.site.source import Source
from bridgefill.site.windows import Window, join


def opener(files: Sequence[Path], options: ReadOptions) -> Callable[[Path], Source]:
    """Opens each of these files. A name in the flags or the config need be in only one of them,
    and where day and month could be swapped in one, the others settle it."""
    if len(files) < 2:
        return lambda path: Source.open(path, options)
    catalogue = Catalogue(options)
    members = catalogue.members(dict.fromkeys(files, "input"))
    site = Site.of(list(members.values()), options, "none")
    if options.description:
        with suppress(InputError):  # the sensors' names matter only to the config
            site = Site.of(site.members, options)
    if members:
        site.check(())

    def open_file(path: Path) -> Source:
        if path in catalogue.failures:
            raise catalogue.failures[path]
        source = site.described(members[path], members[path].load())
        record, own = source.measured, source.reading.record.channels
        declared = {
            n: record.declared[m] for n, m in zip(own, record.channels) if m in record.declared
        }
        return replace(source, measured=replace(record, channels=own, declared=declared))

    return open_file


def are_look_alikes(files: Sequence[Path], options: ReadOptions) -> bool:
    """Whether these are undated tables that each give other readings for the same channels."""
    if len(files) < 2 or any(undated_stem(file.name) != paths.own_name(file) for file in files):
        return False
    with suppress(InputError):
        site = Site.of(members_in(files, "input", options), options)
        return len(site.feeds) == len(files) and len(site.look_alikes) == len(files)
    return False


def open_beside(
    path: Path, neighbours: Sequence[Path], options: ReadOptions
) -> tuple[Source, Record]:
    """A file, and its record with further columns for the channels of its `neighbours`."""
    own = Member.holding(Source.read(path, options), path.name, "input")
    found = paths.neighbours_of([path], neighbours, path)
    site = Site.of([own, *members_in(found, "neighbour", options)], options)
    site.check(())
    [joined] = join(site, Window(site.feeds, *own.span, [own]), forward=True)
    return joined.places[own].source, joined.record
