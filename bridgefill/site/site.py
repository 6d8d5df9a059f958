"""A site: its files, its channels' names and its feeds, all known from outlines alone."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import PurePosixPath

from bridgefill.errors import InputError
from bridgefill.files.options import ReadOptions
from bridgefill.record import Declared
from bridgefill.site.declared import describe
from bridgefill.site.feeds import Feed, Names, feeds_of
from bridgefill.site.member import Member
from bridgefill.site.sensors import Comparer, channel_names, sensor_keys
from bridgefill.site.slots import nests
from bridgefill.site.source import Context, Source

# A slower feed shares a faster one's grid, and so its bundle, up to this ratio of intervals.
# Beyond it, enough of the slow feed's history would be too many slots.
_MOST_SLOTS_BETWEEN = 60


@dataclass(frozen=True)
class Site:
    members: list[Member]
    """In order of their times."""
    names: Names
    read: ReadOptions
    contexts: dict[str, Context] = field(default_factory=dict)
    """Files that need not be read again unless they are to be filled, by their `key`."""

    @classmethod
    def of(
        cls,
        members: Sequence[Member],
        read: ReadOptions,
        sensor_from: str | None = None,
        known: Collection[str] = (),
        comparer: Comparer | None = None,
    ) -> Site:
        """`known` are a bundle's channels."""
        comparer = comparer or Comparer({})
        ordered = sorted(members, key=lambda member: (member.span, member.name))
        own = [member for member in ordered if member.role != "neighbour"]
        outside = [member for member in ordered if member.role == "neighbour"]
        names = channel_names(own, sensor_keys(own, comparer, sensor_from), known)
        taken = {name for each in set(names.values()) for name in each}
        names |= channel_names(outside, sensor_keys(outside, comparer, None), known, taken)
        return cls(ordered, names, read)

    def split_for(self, known: Collection[str]) -> list[Site]:
        """If a bundle knows a column by its plain name, files that differ in it are not sensors of
        one site, but records that the bundle serves one by one."""
        apart = defaultdict(list)
        for member in self.members:
            renamed = zip(member.outline.channels, self.names[member])
            key = next((name for own, name in renamed if own in known and name not in known), "")
            apart[key.rpartition("/")[0] or key if member.role != "neighbour" else ""].append(
                member
            )
        common = apart.pop("", [])
        return [Site.of([*own, *common], self.read, None, known) for own in apart.values()] or [
            self
        ]

    @cached_property
    def feeds(self) -> list[Feed]:
        return feeds_of([m for m in self.members if m.role != "neighbour"], self.names)

    @cached_property
    def outside(self) -> list[Feed]:
        return feeds_of([m for m in self.members if m.role == "neighbour"], self.names)

    @cached_property
    def clocks(self) -> list[list[Feed]]:
        """The feeds that can share a grid, the finest first."""
        clocks: list[list[Feed]] = []
        for feed in sorted(self.feeds, key=lambda feed: (feed.step, feed.channels)):
            for clock in clocks:
                finest = clock[0].step
                near = nests(finest, feed.step) and feed.step <= _MOST_SLOTS_BETWEEN * finest
                if near and any(map(feed.overlaps, clock)):
                    clock.append(feed)
                    break
            else:
                clocks.append([feed])
        return clocks

    def check(self, asked: Collection[str], known: Collection[str] = ()) -> None:
        """Refuse a name in the config, or in a flag, that matches nothing in any of the files."""
        outlines = list({self.names[member]: member.outline for member in self.members}.values())
        own = [name for feed in self.feeds for name in feed.channels]
        plain = [name for outline in outlines for name in outline.channels]
        outside = [name for feed in self.outside for name in feed.channels]
        passed_over = {n: why for m in self.members for n, why in m.outline.passed_over.items()}
        self.read.description.check([*own, *outside, *plain, *known], passed_over)
        columns = dict.fromkeys(name for m in self.members for name in m.outline.columns)
        sensors = {self.read.sensor_column or "none"} - {"none"}
        for name in (*self.read.ignore, *self.read.include, *sensors):
            if name not in columns:
                raise InputError(f"no column named {name!r}; the columns are {', '.join(columns)}")
        for name in asked:
            if name not in own and (name not in plain or name in outside):
                raise InputError(f"no channel named {name!r}; the channels are {', '.join(own)}")

    def picked(self, member: Member, asked: Collection[str]) -> list[bool]:
        """Which of a file's channels `--channel` asks for, by either of their names."""
        pairs = zip(member.outline.channels, self.names[member])
        return [not asked or own in asked or name in asked for own, name in pairs]

    def key(self, member: Member) -> str:
        return f"{member.version} {member.role} {self.names[member]}"

    def context(self, member: Member) -> Context:
        return self.contexts.get(self.key(member)) or self.described(member, member.load()).context

    def described(self, member: Member, source: Source) -> Source:
        """With the site's names in `measured`, and the config applied under those and its own."""
        source, names = source.described(self.read.description), self.names[member]
        plain = source.measured
        if names == plain.channels:
            return source
        named, rejected = describe(
            source.reading, replace(plain, channels=names, declared={}), self.read.description
        )
        declared = {}
        for own, name in zip(plain.channels, names):
            general, special = plain.declared.get(own, Declared()), named.declared.get(name)
            if special or own in plain.declared:
                said = (special or Declared())._asdict().items()
                declared[name] = general._replace(
                    **{key: value for key, value in said if value != getattr(Declared(), key)}
                )
        rejected = {why: cells | source.rejected[why] for why, cells in rejected.items()}
        return replace(source, measured=replace(named, declared=declared), rejected=rejected)

    @cached_property
    def notes(self) -> list[str]:
        """What was decided about the files, where a user may have meant otherwise."""
        notes = []
        if twins := self.look_alikes:
            notes.append(
                f"{_file(twins[0])} has the same columns as another file but other readings, so "
                f"its sensors are named like {self.names[twins[0]][0]!r}; --sites files keeps such "
                "files apart"
            )
        zoned = {m.outline.offset is not None: m for m in self.members if m.outline.dated}
        if len(zoned) > 1:
            notes.append(
                f"the times in {_file(zoned[True])} have a zone and those in {_file(zoned[False])} "
                "have none, so those were taken for UTC; --timezone names theirs"
            )
        notes += [
            f"{_file(feed.members[0])} and the files like it are separate recordings, so the time "
            "between them is no gap"
            for feed in self.feeds
            if not feed.continuous
        ]
        notes += [
            f"{_file(feed.members[0])}, given by --with, shares no time with the record"
            for feed in self.outside
            if not any(map(feed.overlaps, self.feeds))
        ]
        return notes

    @property
    def look_alikes(self) -> list[Member]:
        """The inputs with several columns, in all of which another file has other readings."""
        return [
            member
            for member in self.members
            if member.role == "input" and len(member.outline.channels) > 1
            if set(self.names[member]).isdisjoint(member.outline.channels)
        ]


def _file(member: Member) -> str:
    return PurePosixPath(member.name).name
