"""Fit the models of a record's channels, store them, and screen records by them."""

from __future__ import annotations

from collections.abc import Collection, Mapping
from dataclasses import dataclass, replace
from typing import TypeVar

import numpy as np

from bridgefill.record import Array, Floats, Series, runs
from bridgefill.screening.examination import Examination, is_screened
from bridgefill.screening.findings import Fault, Findings, Screened
from bridgefill.screening.held import Repeats, learn_repeats, stuck_runs
from bridgefill.screening.model import Alone, daily_harmonics, fit_alone
from bridgefill.screening.spells import other_units
from bridgefill.screening.witnesses import Together, fit_together

# Slots that pass unjudged when a screen must learn as it goes.
_FIRST_FITTED = 64

Part = TypeVar("Part", Repeats, Alone, Together)


@dataclass(frozen=True)
class Screen:
    """What is normal for each channel. A bundle stores it, so later data cannot move it."""

    repeats: list[Repeats]
    alone: list[Alone]
    together: list[Together]

    @classmethod
    def fit(cls, series: Series) -> Screen:
        values = np.asfortranarray(np.where(series.out_of_range(), np.nan, series.values))
        values[:, [c for c in range(values.shape[1]) if not is_screened(series, c)]] = np.nan
        repeats = [learn_repeats(signal) for signal in values.T]
        _stuck(series, values, repeats, hindsight=True).correct(values)
        harmonics, alone, levels = daily_harmonics(series), [], np.empty_like(values)
        for channel, signal in enumerate(values.T):
            model, levels[:, channel] = fit_alone(signal, harmonics, series.day)
            if (foreign := other_units(channel, signal, model)).faults:
                foreign.correct(values)
                model, levels[:, channel] = fit_alone(signal, harmonics, series.day)
            signal[:] = (signal - harmonics @ model.cycle) / model.scale
            alone.append(model)
        return cls(repeats, alone, fit_together(values, levels, alone))

    def arrays(self) -> dict[str, Array]:
        return {
            f"{name}/{field}": np.array(column)
            for name, parts in vars(self).items()
            for field, column in zip(parts[0]._fields, zip(*parts))
        }

    @classmethod
    def restore(cls, arrays: Mapping[str, Array]) -> Screen:
        def parts(name: str, part: type[Part]) -> list[Part]:
            return [part(*row) for row in zip(*(arrays[f"{name}/{f}"] for f in part._fields))]

        return cls(parts("repeats", Repeats), parts("alone", Alone), parts("together", Together))

    def apply(
        self, series: Series, hindsight: bool = True, trust: Collection[str] = ()
    ) -> Screened:
        """Without `hindsight`, each reading is judged on earlier ones alone. The families of fault
        in `trust` are taken for the structure's real behaviour."""
        examination = Examination(series, self.alone, self.together)
        examination.note(Findings(out_of_range(series)))
        if "stuck" not in trust:
            examination.note(_stuck(series, examination.values, self.repeats, hindsight))
        look = examination.look_both_ways if hindsight else examination.look_back
        look("spikes" not in trust, "steps" not in trust)
        clean = replace(series, values=np.ascontiguousarray(examination.values))
        return Screened(clean, series, examination.found, hindsight)


def screen_unfitted(series: Series, hindsight: bool, trust: Collection[str]) -> Screened:
    """Screen a record by what is learnt from itself. Without `hindsight` the screen must not be
    fitted to later readings either, so each stretch is judged by one fitted to all before it."""
    if hindsight:
        return Screen.fit(series).apply(series, True, trust)
    known = _FIRST_FITTED
    found = Screen.fit(series[:1]).apply(series[:known], False, trust).findings
    while known < len(series):
        later = Screen.fit(series[:known]).apply(series[: 2 * known], False, trust).findings
        found.extend(later.since(known))
        known *= 2
    found.correct(values := series.values.copy())
    return Screened(replace(series, values=values), series, found, False)


def out_of_range(series: Series) -> list[Fault]:
    """The runs of readings outside the range that the user declared."""
    outside = series.out_of_range()
    return [
        Fault(channel, int(start), int(stop), "range", float(series.values[start, channel]))
        for channel in series.declared
        for start, stop in zip(*runs(outside[:, channel]))
    ]


def _stuck(series: Series, values: Floats, repeats: list[Repeats], hindsight: bool) -> Findings:
    found = Findings()
    for channel, signal in enumerate(values.T):
        if is_screened(series, channel):
            found.faults += stuck_runs(channel, signal, repeats[channel], hindsight)
    return found
