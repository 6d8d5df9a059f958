"""Channels that have vanished from a site's files, and feeds that have stopped."""

from __future__ import annotations

import time
from datetime import UTC, datetime, timedelta, timezone
from typing import Any

import numpy as np
import pandas as pd

from bridgefill.bundle.bundle import Bundle
from bridgefill.description import matching
from bridgefill.lengths import seconds
from bridgefill.record import DAY, NANOSECONDS
from bridgefill.site.feeds import Feed
from bridgefill.site.options import WatchOptions
from bridgefill.site.site import Site

Row = dict[str, Any]


def _label(feed: Feed, instant: int | None) -> str | float | None:
    if instant is None or not feed.dated:
        return instant and instant / NANOSECONDS
    offset = feed.members[-1].outline.offset
    moment = pd.Timestamp(instant).floor("s")
    if offset is not None:
        moment = moment.tz_localize(UTC).tz_convert(
            timezone(timedelta(seconds=offset / NANOSECONDS))
        )
    return str(moment.isoformat())


def _patience(feed: Feed) -> float:
    """How long a feed may lag behind the others: until its next file is due, in seconds."""
    pace = np.diff(np.unique(feed.ends)).astype(float) / NANOSECONDS
    usual = 0.99 * float(np.median(pace)) if len(pace) > 1 else DAY
    return max(min(usual, 31 * DAY), 3 * feed.step)


def _now(feed: Feed) -> int:
    """Times without a zone are taken for this computer's local time."""
    zoned = feed.members[-1].outline.offset is not None
    ahead = None if zoned else datetime.now().astimezone().utcoffset()
    return time.time_ns() + int(ahead.total_seconds() if ahead else 0) * NANOSECONDS


def absences(site: Site, options: WatchOptions, bundle: Bundle | None) -> dict[str, list[Row]]:
    """`vanished` channels are lacking from their feed's latest file, or are in the bundle and in no
    file. `silent` ones have stopped while the site went on."""
    last: dict[str, int | None] = {}
    home = {}
    for feed in sorted(site.feeds, key=lambda feed: feed.span[1]):
        for name, presence in feed.presence.items():
            last[name], home[name] = int(presence.last.max()) if len(presence.last) else None, feed
    latest = [feed.members[int(feed.ends.argmax())] for feed in site.feeds]
    passed_over = {name for member in latest for name in member.outline.passed_over}
    vanished = [name for name, feed in home.items() if feed.presence[name].until < feed.span[1]]
    # Files that are older than the bundle may be from before a sensor was added.
    if bundle and max(feed.span[1] for feed in site.feeds) > bundle.span[1]:
        vanished += [name for name in bundle.fills if name not in home]
    vanished = [name for name in vanished if name not in passed_over]

    silent = []
    for feed in (feed for feed in site.feeds if feed.dated):
        current = [name for name in feed.channels if home[name] is feed and name not in vanished]
        if options.silent_after:
            since = _now(feed) - seconds(options.silent_after) * NANOSECONDS
            silent += [name for name in current if (heard := last[name]) and heard < since]
        elif feed.continuous:
            newest = max(other.span[1] for other in site.feeds if feed.overlaps(other))
            silent += current * (newest - feed.span[1] > _patience(feed) * NANOSECONDS)

    def rows(names: list[str]) -> list[Row]:
        retired = {name for pattern in options.retired for name in matching(pattern, names)}
        return [
            {"channel": name, "last": _label(home[name], last[name]) if name in home else None}
            for name in names
            if name not in retired
        ]

    return {"vanished": rows(vanished), "silent": rows(silent)}
