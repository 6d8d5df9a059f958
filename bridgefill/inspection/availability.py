"""The shares of a channel's readings that are measured, filled, faulty and missing."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np

from bridgefill.errors import InputError
from bridgefill.inspection.options import Period
from bridgefill.inspection.survey import Survey


def shares(counts: Mapping[str, Any]) -> dict[str, float | None]:
    total = sum(counts.values())
    return {state: float(count / total) if total else None for state, count in counts.items()}


def by_period(survey: Survey, period: Period) -> list[list[dict[str, Any]]]:
    """For each channel, a row for each local day or month in which a reading was due."""
    reading = survey.source.reading
    if not reading.record.dated:
        raise InputError(f"--by {period} needs dates, and this file has elapsed times only")
    local = reading.local(reading.record.times).view("datetime64[ns]")
    periods, which = np.unique(
        local.astype(f"datetime64[{period[0].upper()}]"), return_inverse=True
    )
    rows = []
    for channel in range(len(reading.record.channels)):
        counts = {
            state: np.bincount(which[cells[:, channel]], minlength=len(periods))
            for state, cells in survey.states.items()
        }
        due = np.sum(list(counts.values()), axis=0)
        rows.append(
            [
                {"period": str(periods[at]), "cells": int(due[at])}
                | shares({state: count[at] for state, count in counts.items()})
                for at in np.flatnonzero(due)
            ]
        )
    return rows
