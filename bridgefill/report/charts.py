"""Geometry for the report's inline SVG. The browser draws all text, so any script will show."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from bridgefill.record import Array, Bools, Floats, runs
from bridgefill.report.tables import cell_text, missing_shares

WIDTH, HEIGHT = 400, 120
_MAP_SLICES = 400
_MOST_POINTS = 400


def _scale(values: Array, low: float, high: float, size: int) -> Floats:
    return (values - low) / ((high - low) or 1) * size


def _points(x: Array, y: Array) -> str:
    return " ".join(f"{a:.1f},{b:.1f}" for a, b in zip(x, y))


def _line(x: Floats, y: Floats) -> str:
    """A path that breaks at NaN. A lone point shows as a dot."""
    return "".join(f"M{_points(x[a:b], y[a:b])}h0" for a, b in zip(*runs(~np.isnan(y))))


def gap_map(names: Sequence[str], filled: Bools, left: Bools) -> list[dict[str, Any]]:
    """A strip for each channel. Its size depends on the slices, not on how many gaps there are."""

    def bars(shares: Floats) -> str:
        width = WIDTH / len(shares)
        heights = np.where(shares > 0, np.ceil(3 + 7 * shares), 0)
        starts = np.flatnonzero(np.diff(heights, prepend=-1))
        return "".join(
            f"M{a * width:.1f},10v-{heights[a]:.0f}H{b * width:.1f}V10z"
            for a, b in zip(starts, [*starts[1:], len(heights)])
            if heights[a]
        )

    layers = zip(names, missing_shares(filled, _MAP_SLICES), missing_shares(left, _MAP_SLICES))
    return [{"name": name, "filled": bars(a), "left": bars(b)} for name, a, b in layers]


def gap_chart(
    curves: Mapping[str, Floats], start: int, stop: int, label: Callable[[int], str]
) -> dict[str, Any]:
    """One gap and its surroundings. `curves`: measured, fill, lower, upper, and perhaps truth."""
    margin = max(stop - start, 24)
    first, last = max(0, start - margin), min(len(curves["fill"]), stop + margin)
    slots = np.arange(first, last, 1 + (last - first) // _MOST_POINTS)
    shown = {name: curve[slots] for name, curve in curves.items()}
    low, high = np.nanmin(list(shown.values())), np.nanmax(list(shown.values()))
    x = _scale(slots, first, last - 1, WIDTH)
    y = {name: HEIGHT - _scale(curve, low, high, HEIGHT) for name, curve in shown.items()}
    lower, upper = y.pop("lower"), y.pop("upper")
    band = "".join(
        f"M{_points(x[a:b], upper[a:b])} {_points(x[a:b][::-1], lower[a:b][::-1])}z"
        for a, b in zip(*runs(~np.isnan(lower + upper)))
    )
    return {
        "band": band,
        "lines": [{"style": name, "path": _line(x, curve)} for name, curve in y.items()],
        "y": (f"{low:.6g}", f"{high:.6g}"),
        "x": [(0, label(first), "start"), (WIDTH, label(last - 1), "end")],
    }


def length_chart(series: Mapping[str, Mapping[float, float]]) -> dict[str, Any]:
    """Error against gap length, on a logarithmic axis: one line for each key."""
    lengths = sorted({length for points in series.values() for length in points})
    top = max(error for points in series.values() for error in points.values())
    low, high = np.log(lengths[0]) - 0.2, np.log(lengths[-1]) + 0.2
    lines = []
    for index, (name, points) in enumerate(series.items()):
        x, y = np.array(sorted(points.items())).T
        x, y = _scale(np.log(x), low, high, WIDTH), HEIGHT - _scale(y, 0, top, HEIGHT)
        dots = "".join(f"M{a:.1f},{b:.1f}h0" for a, b in zip(x, y))
        lines.append({"style": f"c{index % 8}", "path": _line(x, y), "dots": dots, "name": name})
    ticks = lengths[:: 1 + len(lengths) // 9]
    return {
        "lines": lines,
        "y": ("0", cell_text(float(top))),
        "x": [(_scale(np.log(n), low, high, WIDTH).round(), f"{n:.0f}", "middle") for n in ticks],
    }
