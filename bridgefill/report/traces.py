"""Plots of a record's readings with their fills and faults, and the choice of which to show."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from bridgefill.files.reading import Reading
from bridgefill.inspection.survey import faulty_cells
from bridgefill.lengths import duration
from bridgefill.record import Array, Bools, Floats, Gaps, Ints, Record, runs
from bridgefill.report.axes import Axis, number_axis, positions, time_axis
from bridgefill.report.charts import SMALL, WIDE, Chart
from bridgefill.report.tables import cell_text
from bridgefill.schedule import Schedule
from bridgefill.screening import Fault

_MOST_OVERVIEWS = 60
_MOST_PLOTS = 24
_LEAST_MARGIN = 36
_PARTS_OF_A_RECORD = 20


@dataclass(frozen=True)
class Traces:
    reading: Reading
    measured: Record
    """With NaN wherever a value was filled or hidden."""
    fill: Floats
    lower: Floats
    upper: Floats
    others: Sequence[tuple[str, Floats]] = ()
    """More curves, each with its style: the hidden truth, earlier fills, draws."""
    faults: list[Fault] = field(default_factory=list)

    @cached_property
    def schedule(self) -> Schedule:
        return Schedule.of(self.measured)

    @cached_property
    def filled(self) -> Bools:
        return ~np.isnan(self.fill)

    @cached_property
    def faulty(self) -> Bools:
        return faulty_cells(self.faults, ~np.isnan(self.measured.values))

    @cached_property
    def left(self) -> Bools:
        """The cells that were due, and that hold neither a reading nor a fill."""
        earlier = (~np.isnan(curve) for style, curve in self.others if style == "earlier")
        held = np.logical_or.reduce([self.filled, ~np.isnan(self.measured.values), *earlier])
        return self.schedule.due & ~held

    @cached_property
    def gaps(self) -> Gaps:
        """The runs of fills."""
        due = self.schedule.due | self.filled
        return Schedule(self.measured, due, due, [], []).gaps(self.filled)

    @cached_property
    def _x(self) -> Floats:
        return positions(self.reading, self.measured.times)

    def axis(self, ticks: int) -> Axis:
        return time_axis(self.reading, 0, len(self._x) - 1, ticks)

    def _steps(self, channel: int) -> Ints:
        """The first slots at a new level."""
        own = (fault for fault in self.faults if fault.channel == channel)
        return np.array([fault.stop - 1 for fault in own if fault.kind == "step"], np.int64)

    def _chart(self, channel: int, x_axis: Axis, slots: Ints, size: tuple[int, int]) -> Chart:
        # A slow channel's line runs from one of its readings to the next.
        slots = slots[(self.schedule.ticks[:, channel] | self.filled[:, channel])[slots]]
        x, faulty = self._x[slots], self.faulty[slots, channel]
        measured, fill, lower, upper = (
            values[slots, channel]
            for values in (self.measured.values, self.fill, self.lower, self.upper)
        )
        sound = np.where(faulty, np.nan, measured)
        others = [
            (style, curve[slots, channel])
            for style, curve in self.others
            if size == SMALL or style != "draw"
        ]
        shown = np.concatenate([sound, fill, lower, upper, *(curve for _, curve in others)])
        y_axis = _value_axis(shown, measured[faulty], self.measured.units[channel], size)
        chart = Chart(x_axis, y_axis, size, self.measured.channels[channel])
        start, stop = runs(self.left[slots, channel])
        chart.spans("left", x[np.maximum(start - 1, 0)], x[np.minimum(stop, len(x) - 1)])
        at = self._x[self._steps(channel)]
        at = at[(at > x_axis.low) & (at <= x_axis.high)]
        chart.spans("step", at, at)
        chart.band(x, lower, upper)
        for style, curve in [*others, ("measured", sound), ("fill", fill)]:
            chart.line(style, x, curve)
        for style, curve in (("fill", fill), ("measured", sound)) if size == SMALL else ():
            first, end = runs(~np.isnan(curve))
            lone = first[end - first == 1]
            chart.dots(style, x[lone], curve[lone])
        chart.dots("fault", x[faulty], measured[faulty])
        return chart

    def _around(self, channel: int, start: int, stop: int, detail: str) -> Chart:
        every = max(1, round(self.schedule.interval(channel) / self.measured.step))
        margin = max(stop - start, _LEAST_MARGIN * every)
        # The view ends at a step nearby, which would flatten all else.
        steps = self._steps(channel)
        first = steps[steps < start].max(initial=max(0, start - margin))
        slots = np.arange(first, steps[steps > stop].min(initial=min(len(self._x), stop + margin)))
        chart = self._chart(channel, time_axis(self.reading, slots[0], slots[-1], 6), slots, SMALL)
        chart.detail = detail
        return chart

    def _gap_charts(self, order: Ints, most: int = _MOST_PLOTS) -> list[Chart]:
        charts, gaps = [], self.gaps
        for number in _each_channel_first(gaps.channel, order)[:most]:
            channel, start, stop = (
                int(end[number]) for end in (gaps.channel, gaps.start, gaps.stop)
            )
            length, half_width = int(gaps.length[number]), self._half_widths[number]
            span = duration(length * self.schedule.interval(channel))
            detail = f"{span} from {self.reading.label(start)}"
            doubt = "" if np.isnan(half_width) else f", ±{cell_text(float(f'{half_width:.2g}'))}"
            charts.append(self._around(channel, start, stop, detail + doubt))
        return charts

    @cached_property
    def _half_widths(self) -> Floats:
        return self.gaps.total((self.upper - self.lower)[self.gaps.cells]) / self.gaps.length / 2

    @cached_property
    def _spreads(self) -> Floats:
        """How far each channel's sound readings usually range, so that channels can be compared."""
        sound = np.where(self.faulty, np.nan, self.measured.values).T
        spreads = np.full(len(sound), np.inf)
        for channel, column in enumerate(sound):
            if len(known := column[~np.isnan(column)]):
                parts = np.array_split(known, min(_PARTS_OF_A_RECORD, 1 + len(known) // 20))
                usual = np.median([np.ptp(part) for part in parts])  # steps do not count
                spreads[channel] = usual or np.ptp(known) or np.inf
        return spreads

    def overviews(self) -> list[Chart]:
        slots, axis = np.arange(len(self._x)), self.axis(14)
        read = np.flatnonzero((~np.isnan(self.measured.values)).any(axis=0))
        return [self._chart(int(c), axis, slots, WIDE) for c in read[:_MOST_OVERVIEWS]]

    def longest(self) -> list[Chart]:
        return self._gap_charts(np.argsort(self.gaps.start - self.gaps.stop, kind="stable"))

    def least_certain(self) -> list[Chart]:
        """The fills whose intervals are widest beside their channel's usual range."""
        doubt = np.nan_to_num(self._half_widths / self._spreads[self.gaps.channel])
        return self._gap_charts(
            np.argsort(-doubt, kind="stable")[: np.count_nonzero(doubt)], _MOST_PLOTS // 2
        )

    def nearest_faults(self) -> list[Chart]:
        """The faults that lie nearest to a fill of their channel, where they matter most."""
        distances = []
        for channel, start, stop, *_ in self.faults:
            own = self.gaps.channel == channel
            apart = np.maximum(self.gaps.start[own] - stop, start - self.gaps.stop[own])
            distances.append(apart.min(initial=len(self._x)))
        channels = np.array([fault.channel for fault in self.faults], np.int64)
        chosen = _each_channel_first(channels, np.argsort(distances, kind="stable"))
        faults = [self.faults[number] for number in chosen[: _MOST_PLOTS // 2]]
        return [
            self._around(channel, start, stop, f"{kind}, from {self.reading.label(start)}")
            for channel, start, stop, kind, _ in faults
        ]


def _each_channel_first(channels: Ints, order: Array) -> Ints:
    """A ranking in which no channel comes a second time before all have come once."""
    firsts = order[np.sort(np.unique(channels[order], return_index=True)[1])]
    return np.r_[firsts, order[~np.isin(order, firsts)]]


def _value_axis(sound: Floats, faulty: Floats, unit: str, size: tuple[int, int]) -> Axis:
    """Faulty readings may double the scale at most: a wild one would flatten all the rest."""
    sound = sound[~np.isnan(sound)]
    sound = sound if len(sound) else faulty if len(faulty) else np.zeros(1)
    low, high = sound.min(), sound.max()
    near = faulty[np.abs(faulty - (low + high) / 2) <= high - low]
    low, high = near.min(initial=low), near.max(initial=high)
    margin = 0.06 * (high - low)
    return number_axis(low - margin, high + margin, unit, 5 if size == SMALL else 4)
