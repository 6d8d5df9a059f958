"""Which columns of a site's files are one sensor, and what each sensor is called.

Columns of one name are one sensor, unless two files give them different readings for the same
time. Then the files' names tell the sensors apart, once their dates and counters are taken out.
"""

from __future__ import annotations

import re
from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Iterator, MutableMapping, Sequence
from pathlib import PurePosixPath

import numpy as np

from bridgefill.errors import InputError
from bridgefill.record import Floats, Record
from bridgefill.site.member import Member
from bridgefill.site.slots import nearest_slots

Keys = dict[Member, str]
"""For each file with some column, the sensor that it is of."""

_YEAR, _MONTH, _DAY = r"(?:19|20)\d\d", r"(?:0[1-9]|1[0-2])", r"(?:[0-2]\d|3[01])"
_MONTH_NAME = r"(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]{0,6}"
_TIME = r"(?:T\d\d|[-_ T]?[0-2]\d[-_.:h]?[0-5]\d(?:[-_.:]?[0-5]\d)?)Z?"
_DATE = re.compile(
    rf"(?<!\d)(?:(?:{_YEAR}([-_./ ]?){_MONTH}\1{_DAY}|{_DAY}([-_. ]?){_DAY}\2{_YEAR})(?:{_TIME})?"
    rf"|{_YEAR}[-_./](?:W\d\d|{_MONTH})|(?:{_DAY}[-_ ]?)?(?<![a-z]){_MONTH_NAME}[-_ ]?{_YEAR})"
    r"(?!\d)",
    re.IGNORECASE,
)
# Fewer readings in common may be a repeated boundary row, or a clock that was set back.
_FEWEST_IN_COMMON = 10
# Two downloads of one sensor agree but for a stray row. Twin sensors agree less often than this.
_AGREEMENT = 0.9


def _resolution(values: Floats) -> float:
    """The unit of the last decimal that was written, if there are few."""
    units = 10.0 ** -np.arange(7)
    return next((u for u in units if np.allclose(values / u, (values / u).round(), 0, 1e-3)), 0.0)


def _contradict(one: Record, other: Record, name: str) -> bool:
    signals = [record.values[:, record.channels.index(name)] for record in (one, other)]
    times = [record.times[~np.isnan(signal)] for record, signal in zip((one, other), signals)]
    ours, theirs = (signal[~np.isnan(signal)] for signal in signals)
    enough = min(_FEWEST_IN_COMMON, min(map(len, times)) / 2)
    start, end = max(own[0] for own in times), min(own[-1] for own in times)
    common = [np.sum((own >= start) & (own <= end)) for own in times]
    if not min(common) or max(common) < max(enough, 2):
        return False
    jitter = np.nan_to_num(np.fmin(one.step, other.step)) / 4
    slots = nearest_slots(times[1], times[0], jitter)
    if not (slots >= 0).any():
        return True
    ours, theirs = ours[slots >= 0], theirs[slots[slots >= 0]]
    rounding = 0.51 * max(map(_resolution, (ours, theirs)))
    same = np.abs(ours - theirs) <= rounding + np.minimum(1e-7 * np.abs(ours), 1e-3 * ours.std())
    # That two rain gauges agree while it is dry says nothing.
    telling = ~same | (np.diff(ours, prepend=ours[0]) != 0)
    return bool(telling.any() and same[telling].mean() < _AGREEMENT)


class Comparer:
    """Compares files that overlap in time. Its verdicts can be kept for the next night."""

    def __init__(self, verdicts: MutableMapping[str, list[str]]) -> None:
        self.earlier, self.verdicts = verdicts, dict[str, list[str]]()

    def _differing(self, one: Member, other: Member) -> list[str]:
        key = f"{one.version or id(one)} {other.version or id(other)}"
        if key in self.earlier:
            self.verdicts[key] = self.earlier[key]
        elif key not in self.verdicts:
            records = one.load().measured, other.load().measured
            read = (
                {name for name, count in zip(each.channels, each.counts) if count}
                for each in (one.outline, other.outline)
            )
            self.verdicts[key] = [n for n in set.intersection(*read) if _contradict(*records, n)]
        return self.verdicts[key]

    def clash(self, keys: Keys, column: str) -> tuple[Member, Member] | None:
        """Two files with the same key that cannot be of one sensor."""
        furthest: dict[tuple[str, bool], Member] = {}
        for member, key in keys.items():
            outline = member.outline
            if outline.counts[outline.channels.index(column)]:
                other = furthest.setdefault((key, outline.dated), member)
                overlap = other is not member and outline.start < other.outline.end
                if overlap and column in self._differing(other, member):
                    return other, member
                if outline.end >= other.outline.end:
                    furthest[key, outline.dated] = member
        return None


def _tidy(text: str) -> str:
    return re.sub(r"([-_./ ])[-_./ ]+", r"\1", text).strip("-_./ ")


def _stem(name: str) -> str:
    path = PurePosixPath(name.removesuffix(".gz"))
    return path.name if path.suffix[1:].isdigit() else path.stem


def undated_stem(name: str) -> str:
    return _tidy(_DATE.sub("", _stem(name)))


def _without_counters(keys: Keys, sound: Callable[[Keys], bool]) -> Keys:
    """Take out each number that only counts the files of a sensor, as in `gauge2_0017`."""
    pieces = {member: re.split(r"(\d+)", key) for member, key in keys.items()}
    alike = defaultdict(list)
    for member, own in pieces.items():
        alike[tuple(own[::2])].append(member)
    for words, members in alike.items():
        if len({keys[member] for member in members}) < max(2, len(members)):
            continue
        for place in reversed(range(1, 2 * len(words) - 1, 2)):
            trial = {m: [*pieces[m][:place], "", *pieces[m][place + 1 :]] for m in members}
            varies = len({pieces[member][place] for member in members}) > 1
            if varies and sound({member: "\0".join(own) for member, own in trial.items()}):
                pieces |= trial
    return {member: _tidy("".join(own)) for member, own in pieces.items()}


def _candidates(members: Sequence[Member], column: str) -> Iterator[Keys]:
    """Ways to tell the files apart: by name, by folder, by both, and by their other columns."""
    folders = [PurePosixPath(member.name).parent.parts for member in members]
    depth = next((k for k, level in enumerate(zip(*folders)) if len(set(level)) > 1), None)
    depth = min(map(len, folders)) if depth is None else depth
    inner = ["/".join(parts[depth:]) for parts in folders]
    stems = [_stem(member.name) for member in members]
    for texts in (stems, inner, [f"{folder}/{stem}" for folder, stem in zip(inner, stems)]):
        yield {member: _tidy(_DATE.sub("", text)) for member, text in zip(members, texts)}
    yield dict(zip(members, stems))  # a serial number can look like a date
    if len({tuple(member.outline.channels) for member in members}) < len(members):
        yield {m: next((c for c in m.outline.channels if c != column), "") for m in members}


def _most_at_once(members: Collection[Member]) -> int:
    starts, ends = (np.sort(times) for times in zip(*(member.span for member in members)))
    return int((np.arange(1, len(starts) + 1) - ends.searchsorted(starts, "right")).max())


def _by_pattern(members: Sequence[Member], pattern: str) -> Keys:
    found = {member: re.search(pattern, member.name) for member in members}
    return {m: (match[match.lastindex or 0] if match else "") for m, match in found.items()}


def _keys(members: Sequence[Member], column: str, comparer: Comparer, pattern: str | None) -> Keys:
    def sound(keys: Keys) -> bool:
        return comparer.clash(keys, column) is None

    clash = comparer.clash(dict.fromkeys(members, ""), column)
    if pattern:
        keys = _by_pattern(members, pattern)
        clash = comparer.clash(keys, column)
        if not clash:
            return keys if len(set(keys.values())) > 1 else {}
    elif not clash:
        return {}
    else:
        for candidate in _candidates(members, column):
            keys = _without_counters(candidate, sound)
            # With a new name for every file, nothing says which file continues which.
            lasting = len(set(keys.values())) < max(len(members), 2 * _most_at_once(members))
            if lasting and sound(keys):
                return keys
    one, other = (PurePosixPath(member.name).name for member in clash)
    raise InputError(
        f"{one} and {other} give different readings of {column!r} for the same times, and the "
        "files' names do not show which sensor each is of; give --sensor-from, or --sites files "
        "if they are separate records"
    )


def _label(member: Member, column: str, key: str, taken: Collection[str] = ()) -> str:
    """A file with one channel gives it its name."""
    alone = len(member.outline.channels) == 1 and key not in taken
    return column if not key else key if alone else f"{key}/{column}"


def sensor_keys(
    members: Sequence[Member], comparer: Comparer, pattern: str | None
) -> dict[str, Keys]:
    """For each column name, the sensor of each file that has it; empty if it is one sensor."""
    having = defaultdict(list)
    for member in members:
        for column in member.outline.channels:
            having[column].append(member)
    return {
        column: {} if pattern == "none" else _keys(own, column, comparer, pattern)
        for column, own in having.items()
    }


def channel_names(
    members: Sequence[Member],
    keys: dict[str, Keys],
    known: Collection[str] = (),
    taken: Collection[str] = (),
) -> dict[Member, tuple[str, ...]]:
    """Each file's channels as the site calls them. A bundle's `known` names are kept to even where
    the files that made them needful are absent, and `taken` names are avoided."""
    plain = {column for column, own in keys.items() if not own} | set(taken)
    # Two columns can be told apart by one file name only if each file has just one of them.
    columns_of = Counter(key for own in keys.values() for key in set(own.values()))
    plain |= {key for key, count in columns_of.items() if count > 1}

    def name(member: Member, column: str) -> str:
        label = _label(member, column, keys[column].get(member, ""), plain)
        if label in taken:
            return f"{undated_stem(member.name) or 'with'}/{label}"
        if known and label == column and column not in known:
            qualified = _label(member, column, undated_stem(member.name), plain)
            return qualified if qualified in known else column
        return label

    return {m: tuple(name(m, column) for column in m.outline.channels) for m in members}
