"""Pictures, drawn without a screen."""

from __future__ import annotations

import io
import warnings
from collections.abc import Mapping
from pathlib import Path

import numpy as np

from bridgefill.errors import InputError
from bridgefill.record import NANOSECONDS, Bools, Record
from bridgefill.report.tables import missing_shares

_MOST_PANELS = 60
_SLICES = 1500
_COLOURS = {"filled": "#d95f02", "faulty": "#c2187a"}
_WIDE_FONTS = ("Noto Sans CJK", "Microsoft YaHei", "SimHei", "PingFang", "WenQuanYi")


def record_picture(record: Record, path: Path, states: Mapping[str, Bools] | None = None) -> bytes:
    """A panel for each channel, with its gaps shaded. The `states` of a survey colour its cells."""
    from matplotlib import font_manager, rc_context
    from matplotlib.figure import Figure

    kind = path.suffix.lower().lstrip(".")
    if kind not in ("png", "svg", "pdf", "jpg", "jpeg"):
        raise InputError(f"--plot writes .png, .svg, .pdf or .jpg, not {path.name}")
    installed = sorted(
        {
            font.name
            for font in font_manager.fontManager.ttflist
            if font.name.startswith(_WIDE_FONTS)
        }
    )
    count = min(len(record.channels), _MOST_PANELS)
    times = record.times.astype("datetime64[ns]") if record.dated else record.times / NANOSECONDS
    blank = np.isnan(record.values)
    states = states or {"missing": blank}
    shares = missing_shares(states["missing"][:, :count], _SLICES)
    edges = times[np.linspace(0, len(times) - 1, shares.shape[1] + 1).astype(int)]
    style = {
        "font.family": ["DejaVu Sans", *installed[:1]],
        "font.size": 8,
        "text.parse_math": False,
    }
    style |= {
        "date.converter": "concise",
        "agg.path.chunksize": 20_000,
        "svg.hashsalt": "bridgefill",
    }
    with rc_context(style), warnings.catch_warnings():  # type: ignore[arg-type]
        warnings.filterwarnings("ignore", "Glyph")
        figure = Figure((11, 0.6 + 1.05 * count), layout="constrained")
        for index, axes in enumerate(figure.subplots(count, sharex=True, squeeze=False)[:, 0]):
            signal, due = record.values[:, index], ~blank[:, index] | states["missing"][:, index]
            axes.plot(times[due], signal[due], linewidth=0.5, color="#1f4e79")
            for state in (state for state in _COLOURS if state in states):
                own = states[state][:, index]
                axes.plot(times[own], signal[own], ".", markersize=2, color=_COLOURS[state])
            shaded = np.r_[shares[index], 0]
            axes.fill_between(
                edges,
                np.sqrt(shaded),
                step="post",
                color="#555555",
                alpha=0.3,
                linewidth=0,
                transform=axes.get_xaxis_transform(),
            )
            unit = f" [{record.units[index]}]" if record.units[index] else ""
            axes.set_title(record.channels[index] + unit, loc="left", fontsize=8, pad=2)
            axes.margins(x=0)
        if count < len(record.channels):
            figure.suptitle(f"The first {count} of {len(record.channels)} channels")
        image = io.BytesIO()
        figure.savefig(image, format=kind, dpi=110)
    return image.getvalue()
