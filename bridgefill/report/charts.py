"""Geometry for the report's inline SVG. The browser draws all text, so any script will show."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from bridgefill.record import Array, Bools, Floats, runs
from bridgefill.report.axes import Axis, number_axis
from bridgefill.report.tables import missing_shares

MAP_WIDTH = 400
SMALL, WIDE = (400, 150), (1080, 110)


def _points(x: Array, y: Array) -> str:
    return " ".join(f"{a:.1f},{b:.1f}" for a, b in zip(x.tolist(), y.tolist()))


def _thinned(x: Floats, low: Floats, high: Floats) -> tuple[Floats, Floats, Floats]:
    """One point for each unit of width, with the extremes there, so that no spike is lost."""
    starts = np.flatnonzero(np.diff(np.floor(x), prepend=-np.inf))
    return x[starts], np.fmin.reduceat(low, starts), np.fmax.reduceat(high, starts)


@dataclass
class Chart:
    """Marks between two axes. Each has a style, which is a class of the page's stylesheet."""

    x: Axis
    y: Axis
    size: tuple[int, int] = SMALL
    title: str = ""
    detail: str = ""
    marks: list[tuple[str, str]] = field(default_factory=list)
    key: list[tuple[str, str]] = field(default_factory=list)

    def across(self, values: Any) -> Floats:
        return self.x.place(values) * self.size[0]

    def down(self, values: Any) -> Floats:
        """Values off the scale are drawn at its edge."""
        return (1 - self.y.place(values).clip(0, 1)) * self.size[1]

    def _add(self, style: str, path: str) -> None:
        if path:
            self.marks.append((style, path))

    def line(self, style: str, x: Floats, y: Floats) -> None:
        """It breaks at NaN, and a lone point shows as a dot."""
        x, y = self.across(x), self.down(y)
        if len(x) > 2 * self.size[0]:
            x, top, bottom = _thinned(x, y, y)
            x, y = x.repeat(2), np.c_[top, bottom].ravel()
        pieces = zip(*runs(~np.isnan(y)))
        self._add(f"line {style}", "".join(f"M{_points(x[a:b], y[a:b])}h0" for a, b in pieces))

    def dots(self, style: str, x: Floats, y: Floats) -> None:
        points = np.unique(np.c_[self.across(x), self.down(y)][~np.isnan(y)].round(), axis=0)
        self._add(f"line dots {style}", "".join(f"M{a:g},{b:g}h0" for a, b in points.tolist()))

    def band(self, x: Floats, lower: Floats, upper: Floats) -> None:
        x, top, bottom = _thinned(self.across(x), self.down(upper), self.down(lower))
        outlines = (
            f"M{_points(x[a:b], top[a:b])} {_points(x[a:b][::-1], bottom[a:b][::-1])}z"
            for a, b in zip(*runs(~np.isnan(top + bottom)))
        )
        self._add("band", "".join(outlines))

    def spans(self, style: str, starts: Floats, stops: Floats) -> None:
        """Strips of the chart's full height."""
        edges = np.c_[self.across(starts), self.across(stops)].clip(0, self.size[0]).round(1)
        strips = (f"M{a:g},0H{b:g}V{self.size[1]}H{a:g}z" for a, b in np.unique(edges, axis=0))
        self._add(f"span {style}", "".join(strips))


def gap_map(names: Sequence[str], layers: Mapping[str, Bools]) -> list[dict[str, Any]]:
    """A strip for each channel. Its size depends on the slices, not on how many gaps there are."""

    def bars(shares: Floats) -> str:
        width = MAP_WIDTH / len(shares)
        heights = np.where(shares > 0, np.ceil(3 + 7 * shares), 0)
        starts = np.flatnonzero(np.diff(heights, prepend=-1))
        return "".join(
            f"M{a * width:.1f},10v-{heights[a]:.0f}H{b * width:.1f}V10z"
            for a, b in zip(starts, [*starts[1:], len(heights)])
            if heights[a]
        )

    shares = {style: missing_shares(cells, MAP_WIDTH) for style, cells in layers.items()}
    return [
        {"name": name, "bars": [(style, bars(own[channel])) for style, own in shares.items()]}
        for channel, name in enumerate(names)
    ]


def length_chart(
    series: Mapping[str, Mapping[float, float]], title: str, detail: str = ""
) -> Chart:
    """Error against gap length, on a logarithmic axis: one line for each key."""
    lengths = sorted({length for points in series.values() for length in points})
    top = max(error for points in series.values() for error in points.values())
    ticks = [(float(np.log(n)), f"{n:,.0f}") for n in lengths[:: 1 + len(lengths) // 9]]
    x = Axis(np.log(lengths[0]) - 0.2, np.log(lengths[-1]) + 0.2, ticks, "gap length, in samples")
    chart = Chart(x, number_axis(0, 1.05 * top or 1, "RMSE"), SMALL, title, detail)
    for index, (name, points) in enumerate(series.items()):
        length, error = np.array(sorted(points.items())).T
        chart.line(style := f"c{index % 8}", np.log(length), error)
        chart.dots(style, np.log(length), error)
        chart.key.append((style, name))
    return chart
