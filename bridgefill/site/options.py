"""Which files make a site, and what is expected of its feeds."""

from __future__ import annotations

import re
from dataclasses import dataclass
from typing import Literal

from bridgefill.errors import InputError
from bridgefill.lengths import seconds
from bridgefill.settings import Checked, option


@dataclass(frozen=True)
class SiteOptions(Checked):
    sites: Literal["folders", "one", "files"] = option(
        "folders", "What makes a site: each folder, all that is named, or each file by itself."
    )
    sensor_from: str | None = option(
        None,
        "A regular expression that finds the sensor's name in a file's path, for files with the "
        "same columns; 'none' if they are all of one sensor.",
        metavar="PATTERN",
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        try:
            re.compile(self.sensor_from or "")
        except re.error as error:
            raise InputError(f"--sensor-from is no regular expression: {error}") from error


@dataclass(frozen=True)
class WatchOptions(Checked):
    silent_after: str | None = option(
        None,
        "Exit with 3 if a channel has no reading this recent, by this computer's clock.",
        metavar="DURATION",
    )
    retired: tuple[str, ...] = option(
        (), "A channel, or a glob, that is known to have stopped.", metavar="NAME"
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.silent_after:
            seconds(self.silent_after)
