"""How a file was read, and what is wrong with it."""

from __future__ import annotations

from typing import Any

import numpy as np

from bridgefill.record import Gaps, runs
from bridgefill.recovery.gap_classes import BANDS, band_of, length_label
from bridgefill.screening import Screen
from bridgefill.site.source import Source


def _number(value: float) -> float | None:
    return None if np.isnan(value) else round(value, 9)


def examine(source: Source) -> dict[str, Any]:
    reading, table = source.reading, source.reading.table
    record, empty = reading.record, source.empty
    gaps = Gaps.find(empty)
    channels: list[dict[str, Any]] = []
    for index, name in enumerate(record.channels):
        lengths, signal = gaps.length[gaps.channel == index], source.measured.values[:, index]
        readings = signal[~np.isnan(signal)]
        bands = np.bincount(band_of(lengths), minlength=BANDS)
        channels.append(
            {
                "name": name,
                "unit": record.units[index],
                "observed": len(readings),
                "missing": int(lengths.sum()),
                "filled_earlier": len(signal) - len(readings) - int(lengths.sum()),
                "completeness": 1 - int(lengths.sum()) / len(signal),
                "gaps": len(lengths),
                "longest_gap": int(lengths.max(initial=0)),
                "gaps_by_length": {length_label(band): int(n) for band, n in enumerate(bands)},
                "error_codes": len(reading.codes[index][0]),
                "stuck": bool(len(readings) > 1 and not np.ptp(readings)),
                "stuck_runs": [],
                "spikes": 0,
                "steps": [],
            }
        )
    for grid in (grid for grid in record.grids() if not np.isnan(grid.step)):
        series = source.measured.series(grid)
        screened = Screen.fit(series).apply(series)
        spikes, stuck = screened.mask("spikes"), screened.mask("stuck")
        for index, about in enumerate(channels):
            about["spikes"] += int(spikes[:, index].sum())
            read = np.flatnonzero(~np.isnan(series.values[:, index]))
            about["stuck_runs"] += [
                {"start": reading.label(grid.start + read[start]), "length": int(stop - start)}
                for start, stop in zip(*runs(stuck[read, index]))
            ]
        for step in screened.faults:
            if step.kind == "step":
                when = reading.label(grid.start + step.stop - 1)
                channels[step.channel]["steps"].append({"time": when, "size": float(step.size)})
    notes = list(reading.notes)
    for reason, cells in record.barred.items():
        if len(cells):
            where = f"{record.channels[cells.channel[0]]} at {reading.label(cells.start[0])}"
            notes.append(f"a gap in {where} {reason}")
    sensor = reading.sensors.column
    return {
        "rows": int(
            reading.placed.sum() if sensor is not None else (reading.slot_of_row >= 0).sum()
        ),
        "slots": len(record.times),
        "absent_rows": len(record.times)
        - len(np.unique(reading.slot_of_row[reading.slot_of_row >= 0])),
        "time_column": " + ".join(table.names[index] for index in reading.times.columns),
        "time_format": reading.times.format,
        "sensor_column": None if sensor is None else table.names[sensor],
        "start": reading.label(0),
        "end": reading.label(len(record.times) - 1),
        "step_seconds": _number(record.step),
        "stretches": [
            {
                "start": reading.label(s.start),
                "slots": s.stop - s.start,
                "step_seconds": _number(s.step),
            }
            for s in record.stretches
        ],
        **table.facts,
        "passed_over": reading.passed_over,
        "notes": notes,
        "channels": channels,
    }
