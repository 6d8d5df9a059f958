"""Pictures, drawn without a screen."""

from __future__ import annotations

import io
import logging
import warnings
from pathlib import Path

import numpy as np

from bridgefill.errors import InputError
from bridgefill.record import NANOSECONDS, Record
from bridgefill.report.tables import missing_shares

_MOST_PANELS = 60
_SLICES = 1500
_WIDE_FONTS = ("Noto Sans CJK", "Microsoft YaHei", "SimHei", "PingFang", "WenQuanYi")


def record_picture(record: Record, path: Path) -> bytes:
    """A panel for each channel, with its gaps shaded."""
    logging.getLogger("matplotlib").setLevel(logging.ERROR)  # it complains where there is no home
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
    shares = missing_shares(np.isnan(record.values[:, :count]), _SLICES)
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
            axes.plot(times, record.values[:, index], linewidth=0.5, color="#1f4e79")
            shaded = np.r_[shares[index], 0]
            axes.fill_between(
                edges,
                np.sqrt(shaded),
                step="post",
                color="#d95f02",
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
