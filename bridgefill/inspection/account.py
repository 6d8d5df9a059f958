"""A survey as plain data: what `inspect --json` prints."""

from __future__ import annotations

from typing import Any

import numpy as np

from bridgefill.files.reading import Reading
from bridgefill.inspection.availability import by_period, shares
from bridgefill.inspection.options import Period
from bridgefill.inspection.survey import Survey, faulty_cells
from bridgefill.recovery.gap_classes import BANDS, band_of, length_label
from bridgefill.screening.findings import FAMILIES
from bridgefill.site.fault_rows import fault_rows


def _number(value: float) -> float | None:
    return None if np.isnan(value) else round(value, 9)


def _channel(survey: Survey, index: int) -> dict[str, Any]:
    reading, measured, gaps = survey.source.reading, survey.source.measured, survey.gaps
    lengths, signal = gaps.length[gaps.channel == index], measured.values[:, index]
    read = ~np.isnan(signal)
    counts = {state: int(cells[:, index].sum()) for state, cells in survey.states.items()}
    faults = [fault for fault in survey.faults if fault.channel == index]
    spiky = [fault._replace(channel=0) for fault in faults if fault.kind in FAMILIES["spikes"]]
    bands = np.bincount(band_of(lengths), minlength=BANDS)
    return {
        "name": measured.channels[index],
        "unit": measured.units[index],
        "kind": survey.kinds[index],
        "schedule": survey.schedule.describe(index),
        "step_seconds": _number(survey.schedule.interval(index)),
        "observed": int(read.sum()),
        "missing": int(lengths.sum()),
        "filled_earlier": counts["filled"],
        "faulty": counts["faulty"],
        "shares": shares(counts),
        "completeness": 1 - int(lengths.sum()) / max(sum(counts.values()), 1),
        "gaps": len(lengths),
        "longest_gap": int(lengths.max(initial=0)),
        "gaps_by_length": {length_label(band): int(n) for band, n in enumerate(bands)},
        "error_codes": len(reading.codes[index][0]),
        "stuck": bool(read.sum() > 1 and not np.ptp(signal[read])),
        "stuck_runs": [
            {"start": reading.label(f.start), "length": int(read[f.start : f.stop].sum())}
            for f in faults
            if f.kind == "stuck"
        ],
        "spikes": int(faulty_cells(spiky, read[:, None]).sum()),
        "steps": [
            {"time": reading.label(f.stop - 1), "size": float(f.size)}
            for f in faults
            if f.kind == "step"
        ],
    }


def _notes(reading: Reading) -> list[str]:
    return reading.notes + [
        f"a gap in {reading.record.channels[cells.channel[0]]} at {reading.label(cells.start[0])} "
        f"will be left: {reason}"
        for reason, cells in reading.record.barred.items()
        if len(cells)
    ]


def account(survey: Survey, by: Period | None = None) -> dict[str, Any]:
    reading = survey.source.reading
    table, record = reading.table, reading.record
    channels = [_channel(survey, index) for index in range(len(record.channels))]
    for channel, periods in zip(channels, by_period(survey, by) if by else ()):
        channel["periods"] = periods
    absent = np.logical_or.reduce(survey.schedule.due, axis=1)
    absent[reading.slot_of_row[reading.slot_of_row >= 0]] = False
    rows = reading.placed if reading.sensors.columns else reading.slot_of_row >= 0
    return {
        "rows": int(rows.sum()),
        "slots": len(record.times),
        "absent_rows": int(absent.sum()),
        "time_column": " + ".join(table.names[index] for index in reading.times.columns) or None,
        "time_format": reading.times.format,
        "zone": record.zone,
        "sensor_column": " + ".join(table.names[i] for i in reading.sensors.columns) or None,
        "start": reading.label(0),
        "end": reading.label(len(record.times) - 1),
        "step_seconds": _number(record.step),
        "stretches": [
            {"start": reading.label(start), "slots": stop - start, "step_seconds": _number(step)}
            for start, stop, step in record.stretches
        ],
        **table.facts,
        "passed_over": reading.passed_over,
        "notes": _notes(reading),
        "channels": channels,
        "faults": fault_rows(survey.faults, reading, record.channels),
    }
