"""Ensembles fitted to a record, with what they need to know of it."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from bridgefill import __version__
from bridgefill.bundle import container, migrations
from bridgefill.errors import InputError
from bridgefill.files.atomic import write_together
from bridgefill.files.times import zone_offsets
from bridgefill.lengths import duration
from bridgefill.parts import Arrays, Part, nest, unnest
from bridgefill.record import NANOSECONDS, Record, same_step
from bridgefill.recovery.ensemble import Ensemble


@dataclass(frozen=True)
class Bundle:
    """A method fitted to a record, ready to fill later records of the same channels."""

    ensembles: tuple[Ensemble, ...]
    """One for each interval, the record's own first. All have `channels` as their columns."""
    channels: tuple[str, ...]
    span: tuple[int, int]
    """First and last time that it learnt from, in nanoseconds."""
    dated: bool
    zone: str | None
    """Its clock is UTC if this names the site's zone, and the wall clock if it is None."""
    settings: dict[str, Any]
    """How it was trained. They are for people to read: no fill depends on them."""
    clock_known: bool = True
    """Formats 1 and 2 do not say which of the two clocks they have."""

    @property
    def method(self) -> str:
        return self.ensembles[0].method

    @property
    def step(self) -> float:
        return self.ensembles[0].step

    @property
    def fills(self) -> list[str]:
        targets = {channel for ensemble in self.ensembles for channel in ensemble.targets}
        return [self.channels[channel] for channel in sorted(targets)]

    def describe(self) -> dict[str, Any]:
        start, end = (
            str(np.datetime64(time, "ns").astype("datetime64[s]"))
            if self.dated
            else time / NANOSECONDS
            for time in self.span
        )
        scores = [row for ensemble in self.ensembles for row in ensemble.scores]
        return {
            "format_version": container.FORMAT_VERSION,
            "written_by": f"bridgefill {__version__}",
            "method": self.method,
            "candidates": list(self.ensembles[0].candidates),
            "channels": self.channels,
            "fills": self.fills,
            "step_seconds": self.step,
            "start": start,
            "end": end,
            "span_ns": self.span,
            "dated": self.dated,
            **({"zone": self.zone} if self.clock_known else {}),
            "settings": self.settings,
            "backtest": [row | {"channel": self.channels[row["channel"]]} for row in scores],
        }

    @staticmethod
    def describe_file(path: Path) -> dict[str, Any]:
        """What a stored bundle says of itself, without loading its networks."""
        return container.unpack(path)[0]

    def to_bytes(self) -> bytes:
        arrays: Arrays = {}
        described: list[dict[str, Any]] = [{} for _ in self.ensembles]
        for index, ensemble in enumerate(self.ensembles):
            for name, part in ensemble.store().items():
                described[index][name] = part._asdict()
                arrays |= nest(f"{index}/{name}", described[index][name].pop("arrays"))
        return container.pack(self.describe() | {"ensembles": described}, arrays)

    def save(self, path: str | Path) -> None:
        write_together({Path(path): self.to_bytes()})

    @classmethod
    def load(cls, path: str | Path, device: str = "auto") -> Bundle:
        about, arrays = container.unpack(Path(path))
        if about["format_version"] == 1:
            arrays = migrations.format_1_to_2(arrays)
        if about["format_version"] <= 2:
            stored = [migrations.format_2_to_3(about, arrays)]
        else:
            stored = [
                {
                    name: Part(**part, arrays=unnest(f"{index}/{name}", arrays))
                    for name, part in parts.items()
                }
                for index, parts in enumerate(about["ensembles"])
            ]
        return cls(
            tuple(Ensemble.restore(parts, device) for parts in stored),
            tuple(about["channels"]),
            tuple(about["span_ns"]),
            about["dated"],
            about.get("zone"),
            about["settings"],
            "zone" in about,
        )

    def require(self, record: Record, steps: Sequence[float]) -> None:
        """Refuse a record that shares no channel, or none of whose channels' `steps` it knows."""
        steps = [*steps, *(stretch.step for stretch in record.stretches)]
        if not any(same_step(step, each.step) for step in steps for each in self.ensembles):
            has = "no regular one" if np.isnan(record.step) else duration(record.step)
            raise InputError(
                f"the bundle was made for an interval of {duration(self.step)}, "
                f"and the record has {has}"
            )
        if not set(self.channels) & set(record.channels):
            lacking = ", ".join(self.fills[:5])
            raise InputError(f"the bundle was made for other channels: the record lacks {lacking}")

    def arrange(self, record: Record) -> tuple[Record, list[int]]:
        """The record with this bundle's columns and clock, and where each channel went, or -1."""
        places = [self.channels.index(n) if n in self.channels else -1 for n in record.channels]
        values = np.full((len(record.times), len(self.channels)), np.nan)
        for place, signal in zip(places, record.values.T):
            if place >= 0:
                values[:, place] = signal
        units = ("",) * len(self.channels)
        arranged = replace(record, values=values, channels=self.channels, units=units)
        return self._on_own_clock(arranged), places

    def _on_own_clock(self, record: Record) -> Record:
        """Where only one of the two knew the zone, noon must still be the same moment in both."""
        zone = self.zone or record.zone
        if not (self.clock_known and record.dated and zone) or (self.zone and record.zone):
            return record
        offsets = zone_offsets(record.times, zone)
        # A wall clock is read on the right side of a clock change once it is nearly in UTC.
        shift = -zone_offsets(record.times - offsets, zone) if self.zone else offsets

        def moved(moments: tuple[float, ...]) -> tuple[float, ...]:
            at = (record.times / NANOSECONDS).searchsorted(moments).clip(max=len(shift) - 1)
            return tuple(moments + shift[at] / NANOSECONDS)

        # The hour that a clock change repeats stands still, so that time never runs backwards.
        return replace(
            record,
            times=np.maximum.accumulate(record.times + shift),
            zone=self.zone,
            declared={n: d._replace(rezeros=moved(d.rezeros)) for n, d in record.declared.items()},
        )
