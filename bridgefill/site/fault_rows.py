"""Faults as the summary and `inspect` list them."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from bridgefill.files.reading import Reading
from bridgefill.screening import Fault


def fault_rows(faults: list[Fault], reading: Reading, names: Sequence[str]) -> list[dict[str, Any]]:
    edges = np.array([(fault.start, fault.stop - 1) for fault in faults], np.int64).ravel()
    times = reading.labels(reading.record.times[edges]).reshape(-1, 2).tolist()
    return [
        {
            "channel": names[fault.channel],
            "kind": fault.kind,
            "start": start,
            "end": end,
            "samples": int(fault.stop - fault.start),
            "size": float(fault.size) if np.isfinite(fault.size) else None,
        }
        for fault, (start, end) in zip(faults, times)
    ]
