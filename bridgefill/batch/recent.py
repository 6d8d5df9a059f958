"""The readings of a site's latest files, kept as arrays. Parsing them again would take most of a
night's time where there is a file for each sensor and day."""

from __future__ import annotations

import json
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

import numpy as np
import safetensors
import safetensors.numpy

from bridgefill.files.atomic import write_together
from bridgefill.record import Array, Declared, Gaps, Record, Stretch
from bridgefill.site.source import Context


def save_recent(path: Path, contexts: Mapping[str, Context], reading: str) -> None:
    arrays: dict[str, Array] = {}
    about = {}
    for number, (key, (record, filled)) in enumerate(contexts.items()):
        own = {"times": record.times, "values": record.values, "filled": filled}
        arrays |= {f"{number}/{name}": np.ascontiguousarray(a) for name, a in own.items()}
        barred = {reason: list(gaps) for reason, gaps in record.barred.items()}
        plain = (record.channels, record.units, record.dated, record.zone)
        about[key] = (*plain, record.stretches, barred, record.declared)
    text = json.dumps({"reading": reading, "files": about}, default=np.generic.item)
    write_together(
        {path: safetensors.numpy.save(arrays | {"about": np.frombuffer(text.encode(), np.uint8)})}
    )


def load_recent(path: Path, reading: str) -> dict[str, Context]:
    """Nothing if the file is absent or damaged, or was made with another way of `reading`."""
    with suppress(OSError, ValueError, LookupError, TypeError, safetensors.SafetensorError):
        arrays = safetensors.numpy.load(path.read_bytes())
        about, contexts = json.loads(arrays["about"].tobytes()), {}
        for number, (key, stored) in enumerate(about["files"].items()):
            channels, units, dated, zone, stretches, barred, declared = stored
            record = Record(
                arrays[f"{number}/times"],
                arrays[f"{number}/values"],
                tuple(channels),
                tuple(units),
                tuple(Stretch(*stretch) for stretch in stretches),
                dated,
                {reason: Gaps.of(triples) for reason, triples in barred.items()},
                zone,
                {n: Declared(*d)._replace(rezeros=tuple(d[-1])) for n, d in declared.items()},
            )
            contexts[key] = Context(record, arrays[f"{number}/filled"])
        return contexts if about["reading"] == reading else {}
    return {}
