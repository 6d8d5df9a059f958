"""Lay a stretch of a site's files on one grid, as the one record that they are."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np

from bridgefill.files.grid import Grid, build_grid, clock_jumps, times_beyond
from bridgefill.files.interpret import CLOCK_JUMP
from bridgefill.files.limits import within_limit
from bridgefill.lengths import duration, seconds
from bridgefill.record import NANOSECONDS, Bools, Declared, Floats, Gaps, Ints, Record, Stretch
from bridgefill.site.declared import joint_declarations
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
from bridgefill.site.source import Context, Source

LACKING = "part of it lies in a file that lacks the channel"
_SMALLER = "give fewer files, or --sites files"


class Place(NamedTuple):
    """Where a file's slots and channels lie in a joined record."""

    source: Source
    slots: Ints
    columns: Ints
    own: Bools
    """Which of those cells it is to hold."""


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
    edges = kept.searchsorted([(start, stop) for start, stop, _ in stretches]).tolist()
    clipped = (Stretch(start, stop, old.step) for (start, stop), old in zip(edges, stretches))
    return [stretch for stretch in clipped if stretch.stop > stretch.start]


def _own_grid(site: Site, records: Sequence[Record], channels: list[str]) -> Grid:
    if len(records) == 1:
        return _grid_of(records[0])
    steps = [stretch.step for record in records for stretch in record.stretches]
    real = [np.delete(r.times, [slot for slot, _ in clock_jumps(_grid_of(r))]) for r in records]
    stamps = merged_stamps(real, np.nan_to_num(np.fmin.reduce(steps)) / 4)
    read = np.zeros((len(stamps), len(channels)), bool)
    for record in records:
        cells = np.ix_(nearest_slots(stamps, record.times), _columns(record, channels))
        read[cells] |= ~np.isnan(record.values)
    interval = seconds(site.read.interval) if site.read.interval else None
    return build_grid(stamps, interval, read, records[-1].zone)


def _grid_of(record: Record) -> Grid:
    return Grid(record.times, np.arange(len(record.times)), record.stretches)


def _columns(record: Record, channels: list[str]) -> Ints:
    return np.array([channels.index(name) for name in record.channels])


def _with_absent_rows(source: Source, grid: Grid, own: Ints, every: Ints) -> Source:
    """A file on `every` one of these slots of its feed's grid, of which it had only its `own`."""
    if len(every) == len(own):
        return source
    stretches = _clipped(grid.stretches, every)
    reading = with_slots(source.reading, grid.times[every], stretches, every.searchsorted(own))
    return Source.of(reading, source.ledger)


def join_feed(
    site: Site, feed: Feed, members: Sequence[Member], wanted: Mapping[Member, Source]
) -> Joined:
    """Rows that are absent between two files fall to the later one."""
    contexts = {
        m: site.described(m, wanted[m]).context if m in wanted else site.context(m) for m in members
    }
    records = [context.record for context in contexts.values()]
    units = {n: unit for record in records for n, unit in zip(record.channels, record.units)}
    channels = list(units)
    grid = _own_grid(site, records, channels)
    within_limit("cells", len(grid.times) * len(channels), _SMALLER)
    layout = {
        member: (nearest_slots(grid.times, record.times), _columns(record, channels))
        for member, record in zip(members, records)
    }

    places, covered = {}, np.zeros((len(grid.times), len(channels)), bool)
    for member, every, own in _shares(feed, layout, covered):
        if member in wanted:
            slots, columns = layout[member]
            source = _with_absent_rows(wanted[member], grid, slots, every)
            places[member] = Place(site.described(member, source), every, columns, own)
    begun = np.logical_or.accumulate(covered) & np.logical_or.accumulate(covered[::-1])[::-1]
    expected = begun & covered.any(axis=1, keepdims=True)

    values, filled = _overlaid(contexts, layout, expected.shape)
    barred = _all_barred([(contexts[member].record, *layout[member]) for member in members])
    barred[LACKING] = Gaps.find(expected & ~covered)
    for slot, span in clock_jumps(grid) if len(members) > 1 else ():
        reason, jump = CLOCK_JUMP.format(duration(span)), Gaps.find(expected[[slot]]).shifted(slot)
        barred[reason] = barred.get(reason, jump[:0]) + jump
    record = replace(
        records[-1],
        times=grid.times,
        values=values,
        channels=tuple(channels),
        units=tuple(units.values()),
        stretches=grid.stretches,
        barred=barred,
        declared=joint_declarations(records),
    )
    return Joined(record, expected & np.isnan(values) & ~filled, expected, places)


def _shares(
    feed: Feed, layout: Mapping[Member, tuple[Ints, Ints]], covered: Bools
) -> Iterator[tuple[Member, Ints, Bools]]:
    """Each file's slots, with the absent rows that fall to it, and which of those cells are its
    own. They are marked as `covered`."""
    held = np.zeros(len(covered), bool)
    held[np.concatenate([slots for slots, _ in layout.values()])] = True
    ended = np.zeros(covered.shape[1], np.int64)
    for member, (slots, columns) in layout.items():
        known = ended[columns] > 0
        start = min(slots[0], ended.max()) if feed.continuous and ended.any() else slots[0]
        every = np.sort(np.r_[slots, start + np.flatnonzero(~held[start : slots[-1]])])
        held[every] = True
        # A new sensor has no part in the rows before its first file.
        own = known | (every >= slots[0])[:, None]
        if member.outline.long_form and feed.continuous:
            # A sensor that was out all day has no rows in that day's file, so they are absent too.
            earlier = np.arange(ended[columns][known].min(initial=every[0]), every[0])
            every, own = (
                np.r_[earlier, every],
                np.r_[known & (earlier[:, None] >= ended[columns]), own],
            )
        covered[np.ix_(every, columns)] |= own
        ended[columns] = np.maximum(ended[columns], slots[-1] + 1)
        yield member, every, own


def _overlaid(
    contexts: Mapping[Member, Context],
    layout: Mapping[Member, tuple[Ints, Ints]],
    shape: tuple[int, ...],
) -> tuple[Floats, Bools]:
    """The readings of all the files, and the inputs' earlier fills. The later file wins."""
    if len(contexts) == 1:  # a large file by itself is not to be held twice
        [(record, filled)] = contexts.values()
        return record.values, filled
    values, filled = np.full(shape, np.nan, order="F"), np.zeros(shape, bool)
    for role in ("history", "input"):
        own = [(contexts[m], np.ix_(*layout[m])) for m in contexts if m.role == role]
        # The history may hold the very readings that someone has hidden in an input.
        for context, cells in own if role == "input" else ():
            values[cells] = np.nan
            filled[cells] |= context.filled
        for (record, _), cells in own:
            values[cells] = np.where(np.isnan(record.values), values[cells], record.values)
    return values, filled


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
        times_beyond(lead.times, first / NANOSECONDS, -before, lead.zone),
        lead.times,
        times_beyond(lead.times, last / NANOSECONDS, after, lead.zone),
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
        columns = _columns(feed.record, channels)
        cells = np.ix_(slots, columns)
        values[cells] = np.where(np.isnan(values[cells]), feed.record.values, values[cells])
        empty[cells] |= feed.empty
        expected[cells] |= feed.expected
        parts.append((feed.record, slots, columns))
        for member, place in feed.places.items():
            places[member] = place._replace(
                slots=slots[place.slots], columns=columns[place.columns]
            )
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
    columns: dict[str, Floats] = {}
    units, declared = {}, dict[str, Declared]()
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
