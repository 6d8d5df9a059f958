"""What each output of a site was made from, so that a night redoes only what would change."""

from __future__ import annotations

import hashlib
import json
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import numpy as np
from filelock import FileLock

from bridgefill.batch.catalogue import digest, stamp
from bridgefill.errors import BridgefillError
from bridgefill.files.atomic import clear_staging, write_together
from bridgefill.site.member import Member, Outline, period
from bridgefill.site.recovery import Recoverer
from bridgefill.site.result import Result

# A young site's fills are made again each time that its record has grown by this factor, until
# it is as long as a window. Smaller would follow each night's gain, and rewrite more.
_GROWTH = 1.5
# Readings this many periods after a long gap no longer move its fill by enough to rewrite it.
_MOST_PERIODS = 3
_NEVER = 2**62


def fingerprint(*things: object) -> str:
    return hashlib.sha256(repr(things).encode()).hexdigest()[:32]


@contextmanager
def memory(path: Path | None, reading: str) -> Iterator[dict[str, Any]]:
    """What the last run noted of a site, if it had the same way of `reading`; saved again even if
    this run is interrupted. Overlapping runs take turns."""
    notes: dict[str, Any] = {"reading": reading, "files": {}, "verdicts": {}, "receipts": {}}
    if path is None:
        yield notes
        return
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        lock = FileLock(path.with_suffix(".lock")).acquire()
    except OSError as error:
        raise BridgefillError(f"cannot write {path}: {error.strerror}") from error
    with lock:
        clear_staging(path.parent)
        before = path.read_bytes() if path.exists() else b""
        with suppress(ValueError, LookupError, TypeError):
            stored = json.loads(before)
            notes = {key: stored[key] for key in notes} if stored["reading"] == reading else notes
        try:
            yield notes
        finally:
            if (now := json.dumps(notes, separators=(",", ":")).encode()) != before:
                write_together({path: now})


class _Checksums:
    """One number for all the readings of a site between two times."""

    def __init__(self, outlines: Iterable[Outline]) -> None:
        blocks = [block for outline in outlines for block in outline.blocks]
        starts, ends, sums = np.array(blocks, np.int64).reshape(-1, 3).T
        self.starts, self.ends = np.sort(starts), np.sort(ends)
        self.begun, self.ended = (np.r_[0, sums[np.argsort(t)].cumsum()] for t in (starts, ends))

    def between(self, start: int, end: int) -> int:
        begun = self.begun[self.starts.searchsorted(end, "right")]
        return int(begun - self.ended[self.ends.searchsorted(start)])


class Receipts:
    def __init__(
        self, kept: dict[str, Any], recoverer: Recoverer, recipe: str, pruned: Sequence[Outline]
    ) -> None:
        """Old files that were `pruned` from the folder still count: fills made with them are
        better than any that could be made now."""
        self.kept, self.recoverer, self.recipe = kept, recoverer, recipe
        site = recoverer.site
        self.checksums = _Checksums([*(member.outline for member in site.members), *pruned])
        self.clock_of = {feed: clock for clock in site.clocks for feed in clock}

    def _made_from(self, member: Member, outputs: Sequence[Path]) -> str:
        plan = self.recoverer.plan
        feed = plan.feed_of[member]
        extended = bool(self.recoverer.options.until) and member.outline.end == feed.span[1]
        gaps = plan.shared_gaps(member), plan.inner_gap(member), feed.continuous
        names = self.recoverer.site.names[member]
        return fingerprint(self.recipe, member.version, names, gaps, extended, [*map(str, outputs)])

    def _age(self, member: Member) -> int:
        start, end = self.recoverer.plan.feed_of[member].span
        return end - start

    def summary(self, member: Member, outputs: Sequence[Path]) -> dict[str, Any] | None:
        """The earlier run's summary, if nothing that bears on these outputs has changed."""
        receipt = self.kept.get(member.name)
        if (
            receipt is None
            or receipt["made_from"] != self._made_from(member, outputs)
            or receipt["readings"] != self.checksums.between(*receipt["span"])
            or receipt["good_until"] <= self._age(member)
        ):
            return None
        stamps = list(map(stamp, outputs))
        if stamps != receipt["stamps"] and digest(*outputs) != receipt["version"]:
            return None
        receipt["stamps"] = stamps
        return dict(receipt["summary"])

    def issue(self, member: Member, outputs: Sequence[Path], result: Result) -> None:
        recoverer, (start, end) = self.recoverer, self.recoverer.plan.reach(member)
        feed, margin = recoverer.plan.feed_of[member], period(member.outline.step)
        # Any earlier file that turns up could leave rows absent before the first.
        start = start if start < member.outline.start or member is not feed.members[0] else -_NEVER
        good_until = _NEVER
        if result.reliance:
            first, last, longest = result.reliance
            margin = min(max(margin, longest), _MOST_PERIODS * margin)
            start, end = min(start, first - margin), max(end, last + margin)
            young = self._age(member) < recoverer.plan.context_of(self.clock_of[feed])
            if young and not recoverer.bundle:
                good_until = int(_GROWTH * self._age(member))
        if recoverer.options.replaced:
            end = max(end, member.outline.end + margin)
        self.kept[member.name] = {
            "made_from": self._made_from(member, outputs),
            "span": (start, end),
            "readings": self.checksums.between(start, end),
            "good_until": good_until,
            "stamps": list(map(stamp, outputs)),
            "version": digest(*outputs),
            "summary": result.summary,
        }
