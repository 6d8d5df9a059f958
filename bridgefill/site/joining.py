"""Lay a stretch of a site's files on one grid, as the one record that they are."""

from __future__ import annotations

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np

from bridgefill.channels.declared import joint_declarations
from bridgefill.files.grid import build_grid
from bridgefill.files.limits import within_limit
from bridgefill.lengths import seconds
from bridgefill.record import NANOSECONDS, Bools, Gaps, Ints, Record, Stretch
from bridgefill.site.feeds import Feed
from bridgefill.site.member import Member
from bridgefill.site.site import Site
from bridgefill.site.slots import (
    merged_stamps,
    moved,
    nearest_slots,
    resampled,
    slots_in_phase,
    with_slots,
)
from bridgefill.site.source import Source

_SMALLER = "give fewer files, or --sites files"


class Place(NamedTuple):
    """Where a file's slots and channels lie in a joined record."""

    source: Source
    slots: Ints
    columns: Ints


@dataclass(frozen=True)
class Joined:
    record: Record
    """A slower channel is NaN between its readings."""
    empty: Bools
    """The cells that should hold a reading, in whichever file, and do not."""
    expected: Bools
    """The cells in which a feed delivers: on its own slots, while it has the channel."""
    places: dict[Member, Place] = field(default_factory=dict)
    """For the files that are to be filled, each with the absent rows that fall to it."""
    steps: tuple[float, ...] = ()
    """The intervals of the feeds on this grid."""


def _clipped(stretches: Sequence[Stretch], kept: Ints) -> list[Stretch]:
    edges = (Stretch(*map(int, kept.searchsorted([s.start, s.stop])), s.step) for s in stretches)  # type: ignore[call-arg]
    return [stretch for stretch in edges if stretch.stop > stretch.start]


def _own_grid(site: Site, records: Sequence[Record]) -> tuple[Ints, tuple[Stretch, ...]]:
    if len(records) == 1:
        return records[0].times, records[0].stretches
    steps = [stretch.step for record in records for stretch in record.stretches]
    stamps = merged_stamps([r.times for r in records], np.nan_to_num(np.fmin.reduce(steps)) / 4)
    grid = build_grid(stamps, seconds(site.read.interval) if site.read.interval else None)
    return grid.times, grid.stretches


def join_feed(
    site: Site, feed: Feed, sources: Mapping[Member, Source], wanted: Collection[Member]
) -> Joined:
    """Rows that are absent between two files fall to the later one."""
    times, stretches = _own_grid(site, [source.measured for source in sources.values()])
    channels = list(dict.fromkeys(name for member in sources for name in site.names[member]))
    within_limit("cells", len(times) * len(channels), _SMALLER)
    slots = {member: nearest_slots(times, s.measured.times) for member, s in sources.items()}
    held = np.zeros(len(times), bool)
    held[np.concatenate(list(slots.values()))] = True
    places, reached = {}, min(own[0] for own in slots.values())
    for member, source in sources.items():
        own = slots[member]
        start = min(own[0], reached) if feed.continuous else own[0]
        reached = max(reached, own[-1] + 1)
        absent = start + np.flatnonzero(~held[start : own[-1]])
        held[absent] = True
        if len(absent) and member in wanted:
            every = np.union1d(own, absent)
            reading = with_slots(
                source.reading, times[every], _clipped(stretches, every), every.searchsorted(own)
            )
            source, own = Source.of(reading, source.ledger), every
        columns = np.array([channels.index(name) for name in site.names[member]])
        places[member] = Place(site.described(member, source), own, columns)

    values = np.full((len(times), len(channels)), np.nan, order="F")
    expected, filled_before = np.zeros((2, *values.shape), bool)
    extent = np.tile([len(times), 0], (len(channels), 1))
    # The history may hold the very readings that someone hid in an input, so inputs overrule it.
    for role in ("history", "input"):
        own_role = [(m, place) for m, place in places.items() if m.role == role]
        for member, (source, own, columns) in own_role:
            cells = np.ix_(own, columns)
            if role == "input":
                values[cells] = np.nan
                filled_before[cells] |= np.isnan(source.measured.values) & ~source.empty
            extent[columns, 0] = np.minimum(extent[columns, 0], slots[member][0])
            extent[columns, 1] = np.maximum(extent[columns, 1], own[-1] + 1)
        for _, (source, own, columns) in own_role:
            cells, readings = np.ix_(own, columns), source.measured.values
            values[cells] = np.where(np.isnan(readings), values[cells], readings)
    for column, (start, stop) in enumerate(extent):
        expected[start:stop, column] = held[start:stop]

    records = [place.source.measured for place in places.values()]
    units = {n: unit for record in records for n, unit in zip(record.channels, record.units)}
    record = replace(
        records[-1],
        times=times,
        values=values,
        channels=tuple(channels),
        units=tuple(units[name] for name in channels),
        stretches=stretches,
        barred=_all_barred([(p.source.measured, p.slots, p.columns) for p in places.values()]),
        declared=joint_declarations(records),
    )
    empty = expected & np.isnan(values) & ~filled_before
    return Joined(record, empty, expected, {m: places[m] for m in places if m in wanted})


def _all_barred(parts: Sequence[tuple[Record, Ints, Ints]]) -> dict[str, Gaps]:
    barred: dict[str, Gaps] = {}
    for record, slots, columns in parts:
        for reason, gaps in record.barred.items():
            if len(gaps):
                barred[reason] = barred.get(reason, gaps[:0]) + moved(gaps, slots, columns)
    return barred


def _covering(lead: Record, others: Sequence[Record]) -> tuple[Ints, tuple[Stretch, ...]]:
    """A feed's grid, carried on at both ends for as long as the others run."""
    first, last = (lead.stretches[k].step * NANOSECONDS for k in (0, -1))
    before = max(0, round((lead.times[0] - min(other.times[0] for other in others)) / first + 0.2))
    after = max(0, round((max(other.times[-1] for other in others) - lead.times[-1]) / last + 0.2))
    within_limit("absent rows", before + after, _SMALLER)
    times = np.r_[
        lead.times[0] - np.round(np.arange(before, 0, -1) * first).astype(np.int64),
        lead.times,
        lead.times[-1] + np.round(np.arange(1, after + 1) * last).astype(np.int64),
    ]
    edges = [0, *(stretch.start + before for stretch in lead.stretches[1:]), len(times)]
    return times, tuple(map(Stretch, edges, edges[1:], (s.step for s in lead.stretches)))


def on_shared_grids(feeds: Sequence[Joined]) -> Iterator[Joined]:
    """The feeds on the grid of the finest. One that would lose readings there, because its clock
    drifts or its interval changes, gets a grid of its own."""
    waiting = sorted(feeds, key=lambda feed: np.nan_to_num(feed.record.step, nan=np.inf))
    while waiting:
        lead, *others = waiting
        record, sharing, waiting = lead.record, [], []
        if others and not np.isnan([stretch.step for stretch in record.stretches]).any():
            times, stretches = _covering(record, [other.record for other in others])
            for other in others:
                slots = slots_in_phase(times, record.step, other.record.times)
                if slots[0] >= 0 and (np.diff(slots) > 0).all():
                    sharing.append((other, slots))
            sharing.insert(0, (lead, times.searchsorted(record.times)))
        waiting = [other for other in others if all(other is not each for each, _ in sharing)]
        if len(sharing) > 1:
            yield _side_by_side(replace(record, times=times, stretches=stretches), sharing)
        else:
            yield replace(lead, steps=(record.step,))


def _side_by_side(grid: Record, feeds: Sequence[tuple[Joined, Ints]]) -> Joined:
    records = [feed.record for feed, _ in feeds]
    units = {n: unit for record in records for n, unit in zip(record.channels, record.units)}
    channels = list(units)
    within_limit("cells", len(grid.times) * len(channels), _SMALLER)
    values = np.full((len(grid.times), len(channels)), np.nan, order="F")
    empty, expected = np.zeros((2, *values.shape), bool)
    places, parts = {}, []
    for feed, slots in feeds:
        columns = np.array([channels.index(name) for name in feed.record.channels])
        cells = np.ix_(slots, columns)
        values[cells] = np.where(np.isnan(values[cells]), feed.record.values, values[cells])
        empty[cells] |= feed.empty
        expected[cells] |= feed.expected
        parts.append((feed.record, slots, columns))
        for member, place in feed.places.items():
            places[member] = Place(place.source, slots[place.slots], columns[place.columns])
    record = replace(
        grid,
        values=values,
        channels=tuple(channels),
        units=tuple(units.values()),
        barred=_all_barred(parts),
        declared=joint_declarations(records),
    )
    steps = tuple(record.step for record in records)
    return Joined(record, empty & np.isnan(values), expected, places, steps)


def with_neighbours(record: Record, others: Iterator[Record], forward: bool) -> Record:
    """The record with further columns, which hold the others' readings on its own grid."""
    if np.isnan(record.step):
        return record
    columns: dict[str, np.ndarray] = {}
    units, declared = {}, {}
    for other in others:
        margin = int(max(record.step, np.nan_to_num(other.step)) * NANOSECONDS)
        start, stop = record.times.searchsorted(other.times[[0, -1]] + np.array([-margin, margin]))
        if other.dated != record.dated or start == stop:
            continue
        values = resampled(other, record.times[start:stop], record.step, forward)
        for name, unit, signal in zip(other.channels, other.units, values.T):
            if name not in record.channels and not np.isnan(signal).all():
                if name not in columns:
                    width = len(record.channels) + len(columns) + 1
                    within_limit("cells", len(record.times) * width, _SMALLER)
                    columns[name], units[name] = np.full(len(record.times), np.nan), unit
                np.copyto(columns[name][start:stop], signal, where=~np.isnan(signal))
        declared |= {name: other.declared[name] for name in other.declared.keys() & columns.keys()}
    if not columns:
        return record
    return replace(
        record,
        values=np.column_stack([record.values, *columns.values()]),
        channels=(*record.channels, *columns),
        units=(*record.units, *units.values()),
        declared={**declared, **record.declared},
    )
