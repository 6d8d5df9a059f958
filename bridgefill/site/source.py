"""One file of a site: its record, less earlier fills and the readings that the user rejects."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd

from bridgefill.description import Description
from bridgefill.files.ledger import read_ledger
from bridgefill.files.ledger_paths import ledger_path
from bridgefill.files.locating import locate, still_in_table
from bridgefill.files.options import ReadOptions
from bridgefill.files.reading import Reading
from bridgefill.files.source import read
from bridgefill.record import Bools, Record
from bridgefill.site.declared import describe


class Context(NamedTuple):
    """All that a file contributes to the fills of others."""

    record: Record
    filled: Bools
    """The cells of earlier fills, which are neither readings nor gaps."""


@dataclass(frozen=True)
class Source:
    reading: Reading
    measured: Record
    """The reading's record without earlier fills: all that may be learnt from."""
    ledger: pd.DataFrame | None = None
    """The earlier fills that the file still holds, in ignored columns too."""
    rejected: Mapping[str, Bools] = field(default_factory=dict)
    """Readings that the site's description turns into gaps, by the ledger's word for the reason."""

    @classmethod
    def of(cls, reading: Reading, ledger: pd.DataFrame | None = None) -> Source:
        if ledger is None:
            return cls(reading, reading.record)
        ledger = ledger.reset_index(drop=True)
        standing, slots, channels = locate(reading, ledger)
        if len(standing) < len(ledger):
            others = still_in_table(reading, ledger.drop(standing.index))
            standing = pd.concat([standing, others]).sort_index()
        values = reading.record.values.copy()
        values[slots, channels] = np.nan
        return cls(reading, replace(reading.record, values=values), standing.reset_index(drop=True))

    @classmethod
    def read(cls, path: Path, options: ReadOptions, partial: bool = True) -> Source:
        """A file among others, which may lack columns that the flags name. The site's description
        is not yet applied."""
        reading, ledger = read(path, options, partial), read_ledger(path)
        if ledger is None and str(path) != "-" and ledger_path(path).is_file():
            reading.notes.append(
                f"{ledger_path(path).name} is no ledger, so it was not used as one"
            )
        return cls.of(reading, ledger)

    @classmethod
    def open(cls, path: Path, options: ReadOptions) -> Source:
        """A file by itself."""
        source = cls.read(path, options, partial=False)
        options.description.check(source.measured.channels, source.reading.passed_over)
        return source.described(options.description)

    def described(self, description: Description) -> Source:
        measured, rejected = describe(self.reading, self.measured, description)
        return replace(self, measured=measured, rejected=rejected)

    @property
    def context(self) -> Context:
        return Context(self.measured, np.isnan(self.measured.values) & ~self.empty)

    @property
    def empty(self) -> Bools:
        """The cells that want a fill."""
        return np.logical_or.reduce([np.isnan(self.reading.record.values), *self.rejected.values()])
