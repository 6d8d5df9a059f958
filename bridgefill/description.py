"""What the user knows of a site: the `[channels]` and `[[events]]` tables of a config file."""

from __future__ import annotations

import datetime
from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from fnmatch import fnmatchcase
from typing import Any, Literal

from bridgefill.errors import InputError
from bridgefill.settings import Checked, build, refuse_unknown

Kind = Literal["level", "angle", "total", "amount", "state"]
_EVENT_TIMES = {"invalid": ("from", "to"), "rezero": ("at",)}


@dataclass(frozen=True)
class ChannelTable(Checked):
    kind: Kind | None = None
    range: tuple[float, ...] | None = None
    missing: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.range is not None and not (len(self.range) == 2 and self.range[0] < self.range[1]):
            raise InputError(f"range takes [lowest, highest], not {list(self.range)}")


@dataclass(frozen=True)
class Event:
    type: str
    channels: tuple[str, ...]
    times: tuple[str, ...]
    """`from` and `to`, or `at`. They stay text, since only a record knows their zone or unit."""

    @classmethod
    def of(cls, table: Any) -> Event:
        if not isinstance(table, Mapping) or str(table.get("type")) not in _EVENT_TIMES:
            raise InputError('needs type = "invalid" or type = "rezero"')
        time_keys = _EVENT_TIMES[table["type"]]
        refuse_unknown(table, ["type", "channels", *time_keys], "key")
        for key in ("channels", *time_keys):
            if table.get(key) in (None, "", [], ()):
                raise InputError(f"an event of type {table['type']!r} needs {key!r}")
        names = table["channels"]
        return cls(
            table["type"],
            tuple(map(str, names if isinstance(names, list | tuple) else [names])),
            tuple(_time_text(table[key]) for key in time_keys),
        )


def _time_text(time: Any) -> str:
    return time.isoformat() if isinstance(time, datetime.date) else str(time).strip()


@contextmanager
def within(place: str) -> Iterator[None]:
    """Start the message of any bad input with the place where it stands."""
    try:
        yield
    except InputError as error:
        raise InputError(f"{place}: {error}") from error


def matching(pattern: str, names: Collection[str]) -> list[str]:
    """The channels that a name or a glob stands for. Brackets may be part of a name: Temp [C]."""
    if pattern in names:
        return [pattern]
    globs = pattern, pattern.replace("[", "[[]")
    return [name for name in names if any(fnmatchcase(name, glob) for glob in globs)]


@dataclass(frozen=True)
class Description:
    channels: tuple[tuple[str, ChannelTable], ...] = ()
    """Each table with its name or glob, in the file's order."""
    events: tuple[Event, ...] = ()

    @classmethod
    def of(cls, channels: Any, events: Any) -> Description:
        """From the two tables, as `tomllib` reads them."""
        if not isinstance(channels, Mapping):
            raise InputError("write a table [channels.NAME] for each channel; or is it `channel`?")
        if not isinstance(events, list | tuple):
            raise InputError("write [[events]], with double brackets, above each event")
        tables, happenings = [], []
        for pattern, table in channels.items():
            if not isinstance(table, Mapping):
                raise InputError(f"[channels]: {pattern!r} belongs in a table [channels.NAME]")
            with within(f'[channels."{pattern}"]'):
                tables.append((str(pattern), build(ChannelTable, table)))
        for number, table in enumerate(events, 1):
            with within(f"event {number}"):
                happenings.append(Event.of(table))
        return cls(tuple(tables), tuple(happenings))

    def __bool__(self) -> bool:
        return bool(self.channels or self.events)

    def tables_for(self, names: Collection[str]) -> dict[str, ChannelTable]:
        """All that is said of each channel. Its own table wins over a glob's, and a later glob
        over an earlier; missing codes add up."""
        merged: dict[str, ChannelTable] = {}
        for pattern, table in sorted(self.channels, key=lambda entry: entry[0] in names):
            for name in matching(pattern, names):
                old = merged.get(name, table)
                codes = tuple(dict.fromkeys(old.missing + table.missing))
                merged[name] = ChannelTable(table.kind or old.kind, table.range or old.range, codes)
        return merged

    def check(self, names: Collection[str], passed_over: Mapping[str, str] | None = None) -> None:
        """Refuse a name that matches none of the site's channels: it is probably misspelt.

        A column that the reader `passed_over` may be called a state, since it is never filled.
        """
        passed_over = passed_over or {}
        patterns = [
            *(p for p, t in self.channels if not (t.kind == "state" and matching(p, passed_over))),
            *(pattern for event in self.events for pattern in event.channels),
        ]
        for pattern in (pattern for pattern in patterns if not matching(pattern, names)):
            hint = f"the channels are {', '.join(dict.fromkeys(names))}"
            if columns := matching(pattern, passed_over):
                hint = f"{columns[0]!r} is {passed_over[columns[0]]}, unless --include names it"
            raise InputError(f"the config names {pattern!r}, which matches no channel; {hint}")
