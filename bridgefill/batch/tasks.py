"""The work on one file or site. A task holds paths and settings only, so it can run anywhere."""

from __future__ import annotations

import hashlib
import json
from contextlib import suppress
from dataclasses import asdict, dataclass
from functools import lru_cache
from pathlib import Path
from typing import Any

from bridgefill import __version__
from bridgefill.bundle.bundle import Bundle
from bridgefill.errors import InputError
from bridgefill.files.atomic import write_together
from bridgefill.files.ledger_paths import ledger_path, ledger_places
from bridgefill.files.options import ReadOptions
from bridgefill.files.writing import render
from bridgefill.record import Record
from bridgefill.recovery.options import RecoverOptions, TrainOptions
from bridgefill.recovery.result import recover_source
from bridgefill.recovery.site import join
from bridgefill.recovery.training import train_into
from bridgefill.settings import Settings
from bridgefill.site.saving import save
from bridgefill.site.source import Source


def _version(path: Path) -> tuple[int, ...]:
    """Changes whenever the file does."""
    with suppress(OSError):
        stat = path.stat()
        return stat.st_ino, stat.st_size, stat.st_mtime_ns
    return ()


@lru_cache(maxsize=512)
def _digest(path: Path, version: tuple[int, ...]) -> str:
    with suppress(OSError), path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
    return ""


def _digests(*paths: Path) -> list[str]:
    return [_digest(path, _version(path)) for path in paths]


@lru_cache(maxsize=2)
def _bundle(path: Path, device: str, version: tuple[int, ...]) -> Bundle:
    return Bundle.load(path, device)


_history_cache: dict[tuple[Any, ...], Record] = {}


def _history(paths: tuple[Path, ...], options: ReadOptions) -> list[Record]:
    """The files of a site share their history, so the last task's is kept for the next."""
    keys = [(path, options, _version(path), _version(ledger_path(path))) for path in paths]
    records = [_history_cache.get(key) or Source.open(key[0], options).measured for key in keys]
    _history_cache.clear()
    _history_cache.update(zip(keys, records))
    return records


@dataclass(frozen=True)
class RecoverTask:
    source: Path
    output: Path
    ledgers: tuple[Path, ...]
    report: Path | None
    model: Path | None
    history: tuple[Path, ...]
    read: ReadOptions
    options: RecoverOptions
    settings: Settings
    receipt: Path | None = None
    """Where a batch notes what this output was made from, so that it need not be made again."""

    @property
    def inputs(self) -> list[Path]:
        records = [self.source, *self.history]
        ledgers = [
            place for path in records for place in ledger_places(path) if place not in self.ledgers
        ]
        return [*records, *ledgers, *([self.model] if self.model else [])]

    @property
    def outputs(self) -> list[Path]:
        return [path for path in (*self.ledgers, self.report, self.output) if path]

    def _made_from(self) -> str:
        recipe = (__version__, self.read, self.options, self.settings, _digests(*self.inputs))
        return hashlib.sha256(repr(recipe).encode()).hexdigest()

    def finished(self) -> dict[str, Any] | None:
        """The earlier run's summary, if its inputs, settings and outputs are unchanged."""
        with suppress(OSError, ValueError, LookupError, TypeError):
            receipt = json.loads(self.receipt.read_bytes()) if self.receipt else {}
            if (
                receipt["outputs"] == _digests(*self.outputs)
                and receipt["made_from"] == self._made_from()
            ):
                return dict(receipt["summary"])
        return None

    def run(self) -> dict[str, Any]:
        made_from = self._made_from() if self.receipt else None
        model = self.model
        bundle = _bundle(model, self.settings.device, _version(model)) if model else None
        source, history = Source.open(self.source, self.read), _history(self.history, self.read)
        try:
            result = recover_source(
                source, self.options, self.settings, bundle, history, self.read.description
            )
        except InputError as error:
            raise InputError(f"{self.source}: {error}") from error
        files = {}
        if self.report:
            from bridgefill.report.pages import recovery_page

            settings = bundle.settings if bundle else asdict(self.settings)
            files[self.report] = recovery_page(self.source.name, result, self.options, settings)
        files[self.output] = render(result.source.reading, result.edits, self.output)
        save(files, result.ledger, self.ledgers)
        if self.receipt:
            outputs = _digests(*self.outputs)
            receipt = {"made_from": made_from, "outputs": outputs, "summary": result.summary}
            write_together({self.receipt: json.dumps(receipt).encode()})
        return result.summary


@dataclass(frozen=True)
class TrainTask:
    sources: tuple[Path, ...]
    output: Path
    read: ReadOptions
    options: TrainOptions
    settings: Settings

    def run(self) -> dict[str, Any]:
        records = [Source.open(path, self.read).measured for path in self.sources]
        # The latest file has the last word on the channels, and where files overlap.
        records.sort(key=lambda record: -record.times[-1])
        record, _ = join(records)
        targets = record.pick(self.options.channel)
        return train_into(self.output, record, targets, self.options, self.settings)
