"""A fitted blend in one file: safetensors arrays, a JSON description, and a checksum. No pickle."""

from __future__ import annotations

import hashlib
import json
import re
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import safetensors.numpy

from bridgefill import __version__
from bridgefill.errors import InputError
from bridgefill.files.atomic import write_together
from bridgefill.forecast.base import State, unnest
from bridgefill.lengths import duration
from bridgefill.record import NANOSECONDS, Record, same_step
from bridgefill.recovery.fitted import Fitted
from bridgefill.settings import Settings, build

FORMAT_VERSION = 2
_KEY = "bridgefill"


def is_bundle(path: Path) -> bool:
    if not path.is_file():
        return False
    with path.open("rb") as file:
        return path.suffix == ".bundle" or b'{"__metadata__"' in file.read(64)


def _checksum(about: dict[str, Any], arrays: State) -> str:
    digest = hashlib.sha256(json.dumps(about, sort_keys=True).encode())
    for name, array in sorted(arrays.items()):
        digest.update(f"{name} {array.dtype} {array.shape}".encode() + array.tobytes())
    return digest.hexdigest()


def read_bundle(path: Path) -> tuple[dict[str, Any], State]:
    """The description and the arrays. The file is read once, so a retraining cannot tear it."""
    try:
        raw = path.read_bytes()
    except OSError as error:
        raise InputError(f"{path}: cannot be read: {error.strerror}") from error
    try:
        header = json.loads(raw[8 : 8 + int.from_bytes(raw[:8], "little")])
        about = json.loads(header["__metadata__"][_KEY])
        newer = about["format_version"] > FORMAT_VERSION
        arrays = {} if newer else safetensors.numpy.load(raw)
        whole = newer or about.pop("checksum") == _checksum(about, arrays)
    except (ValueError, LookupError, TypeError, RecursionError, safetensors.SafetensorError):
        whole = False
    if not whole:
        raise InputError(f"{path} is not a bridgefill bundle, or is corrupt; train it again")
    if newer:
        raise InputError(
            f"{path} has format version {about['format_version']}, and this bridgefill reads up to "
            f"{FORMAT_VERSION}; upgrade bridgefill"
        )
    return about, arrays


def _shocks_by_watch(arrays: State) -> State:
    """Format 1 has one set of shocks for the whole day, and leaves out the swing's."""
    migrated = {}
    for name in filter(re.compile(r"pipeline\d+/era\d+/shocks").fullmatch, arrays):
        era, shocks = unnest(name.removesuffix("/shocks"), arrays), arrays[name][None]
        if len(era["swing"]):
            # It loads Numba, which a bundle of other methods should not wait for.
            from bridgefill.decompose.structural.model import with_swing

            shocks = with_swing(shocks, len(era["oscillators"]), era["timing"][1])
        migrated[name] = shocks
    return migrated


@dataclass(frozen=True)
class Bundle:
    """A method fitted to a record, ready to fill later records of the same channels."""

    fitted: Fitted
    channels: tuple[str, ...]
    step: float
    span: tuple[int, int]
    """First and last time that it learnt from, in nanoseconds."""
    dated: bool

    def describe(self) -> dict[str, Any]:
        fitted = self.fitted
        shown = [
            str(np.datetime64(time, "ns").astype("datetime64[s]"))
            if self.dated
            else time / NANOSECONDS
            for time in self.span
        ]
        return {
            "format_version": FORMAT_VERSION,
            "written_by": f"bridgefill {__version__}",
            "method": fitted.method,
            "candidates": [pipeline.method.name for pipeline in fitted.pipelines[:-1]],
            "channels": self.channels,
            "fills": [self.channels[channel] for channel in fitted.targets],
            "step_seconds": self.step,
            "start": shown[0],
            "end": shown[1],
            "span_ns": self.span,
            "dated": self.dated,
            "settings": asdict(fitted.settings),
            "backtest": [row | {"channel": self.channels[row["channel"]]} for row in fitted.scores],
        }

    @staticmethod
    def describe_file(path: Path) -> dict[str, Any]:
        """What a stored bundle says of itself, without loading its networks."""
        return read_bundle(path)[0]

    def to_bytes(self) -> bytes:
        arrays = {name: np.ascontiguousarray(array) for name, array in self.fitted.state.items()}
        about = self.describe()
        about["checksum"] = _checksum(about, arrays)
        return safetensors.numpy.save(arrays, {_KEY: json.dumps(about)})

    def save(self, path: str | Path) -> None:
        write_together({Path(path): self.to_bytes()})

    @classmethod
    def load(cls, path: str | Path, device: str = "auto") -> Bundle:
        about, arrays = read_bundle(Path(path))
        if about["format_version"] == 1:
            arrays |= _shocks_by_watch(arrays)
        channels = tuple(about["channels"])
        settings = build(Settings, about["settings"] | {"device": device})
        targets = [channels.index(name) for name in about["fills"]]
        fitted = Fitted.restore(",".join(about["candidates"]), settings, targets, arrays)
        fitted.method = about["method"]
        fitted.scores = [
            row | {"channel": channels.index(row["channel"])} for row in about["backtest"]
        ]
        return cls(fitted, channels, about["step_seconds"], tuple(about["span_ns"]), about["dated"])

    def arrange(self, record: Record) -> tuple[Record, list[int]]:
        """The record with this bundle's columns, and where each of its channels went, or -1."""
        if not any(same_step(stretch.step, self.step) for stretch in record.stretches):
            has = "no regular one" if np.isnan(record.step) else duration(record.step)
            raise InputError(
                f"the bundle was made for an interval of {duration(self.step)}, "
                f"and the record has {has}"
            )
        lacking = [
            self.channels[c] for c in self.fitted.targets if self.channels[c] not in record.channels
        ]
        if lacking:
            raise InputError(
                f"the bundle was made for other channels: the record lacks {', '.join(lacking[:5])}"
            )
        values = np.full((len(record.times), len(self.channels)), np.nan)
        places = [self.channels.index(n) if n in self.channels else -1 for n in record.channels]
        for place, signal in zip(places, record.values.T):
            if place >= 0:
                values[:, place] = signal
        units = ("",) * len(self.channels)
        return replace(record, values=values, channels=self.channels, units=units), places
