"""Part of a record as one ensemble sees it, and the way back to the record's own numbering."""

from __future__ import annotations

from collections.abc import Collection
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from bridgefill.bundle.bundle import Bundle
from bridgefill.record import Bools, Floats, Gaps, Ints, Series, same_step
from bridgefill.recovery.ensemble import Ensemble
from bridgefill.recovery.preparation import Preparation, Prepared
from bridgefill.recovery.relevance import without_useless
from bridgefill.schedule import OwnGrid, Pieces
from bridgefill.screening import Fault


@dataclass(frozen=True)
class View:
    grid: OwnGrid
    """The series has a row for each of its slots."""
    series: Series
    names: tuple[str, ...]
    """Of the series' columns."""
    column: Ints
    """For each of the record's channels, its column in the series, or -1."""
    channels: list[int]
    """The record's channels that may be filled here."""
    forward: bool
    trust: Collection[str]
    ensemble: Ensemble | None = None
    """None if one is still to be fitted."""

    @classmethod
    def of(cls, grid: OwnGrid, wanted: Bools, forward: bool, trust: Collection[str]) -> View:
        """With the record's own columns."""
        names = grid.schedule.record.channels
        channels = [channel for channel in grid.channels if wanted[channel]]
        series = grid.series(channels, forward)
        if not forward:  # or later readings would have a say in which neighbours are used
            series = without_useless(series, channels)
        return cls(grid, series, names, np.arange(len(names)), channels, forward, trust)

    def through(self, bundle: Bundle) -> list[View]:
        """With the bundle's columns and clock: a view for each ensemble that serves here."""
        arranged, places = bundle.arrange(self.grid.schedule.record)
        column, views, unserved = np.array(places), [], set(self.channels)
        for ensemble in bundle.ensembles:
            targets = np.flatnonzero(np.isin(column, ensemble.targets)).tolist()
            channels = sorted(unserved.intersection(targets))
            if channels and same_step(ensemble.step, self.grid.step):
                unserved -= set(channels)
                series = self.grid.rows_of(arranged)
                values = np.full(series.values.shape, np.nan)
                own = self.grid.series(targets, self.forward).values
                values[:, column[column >= 0]] = own[:, column >= 0]
                series, names = replace(series, values=values), bundle.channels
                views.append(
                    View(
                        self.grid,
                        series,
                        names,
                        column,
                        channels,
                        self.forward,
                        self.trust,
                        ensemble,
                    )
                )
        return views

    def with_values(self, values: Floats) -> View:
        """With the record's own columns, after some of its readings have been hidden."""
        wanted = np.isin(np.arange(len(self.column)), self.channels)
        return View.of(self.grid.with_values(values), wanted, self.forward, self.trust)

    def __getitem__(self, rows: slice) -> View:
        return replace(self, grid=self.grid[rows], series=self.series[rows])

    @cached_property
    def prepared(self) -> Prepared:
        preparation = (
            self.ensemble.preparation if self.ensemble else Preparation.fit(self.series, self.trust)
        )
        return preparation.apply(self.series, self.forward, self.trust)

    def pieces(self, gaps: Gaps, wanted: Bools) -> Pieces:
        """The parts of the wanted gaps that lie here, in the series' rows and columns."""
        pieces = self.grid.pieces(gaps, wanted & np.isin(gaps.channel, self.channels))
        return pieces._replace(gaps=replace(pieces.gaps, channel=self.column[pieces.gaps.channel]))

    def mark(self, flags: Bools, channels: list[int], into: Bools) -> None:
        """Copy some channels' flags from the series' cells to the record's."""
        rows, which = np.nonzero(flags[:, self.column[channels]] & self.grid.reads[:, channels])
        into[self.grid.slots[rows], np.array(channels, np.int64)[which]] = True

    def faults(self, channels: list[int]) -> list[Fault]:
        """What screening found in some channels, in the record's slots and channels."""
        channel_of, slots = dict(zip(self.column[channels].tolist(), channels)), self.grid.slots
        return [
            fault._replace(
                channel=channel, start=int(slots[fault.start]), stop=int(slots[fault.stop - 1]) + 1
            )
            for fault in self.prepared.screened.faults
            if (channel := channel_of.get(fault.channel)) is not None
            and self.grid.reads[fault.stop - 1, channel]
        ]

    def left(self, gaps: Gaps) -> dict[str, Bools]:
        """The gaps that their channel's kind or its faults forbid to fill, by the reason."""
        by_kind = self.prepared.preparation.kinds.left(self.series, gaps, self.forward)
        return by_kind | self.prepared.screened.left(gaps)
