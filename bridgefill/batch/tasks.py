"""The work on one site. A task holds paths and settings only, so it can run anywhere."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Iterator, Mapping
from dataclasses import asdict, dataclass
from functools import cached_property, lru_cache
from pathlib import Path
from typing import Any, NamedTuple

from bridgefill import __version__, progress
from bridgefill.batch.catalogue import Catalogue, digest, stamp
from bridgefill.batch.receipts import Receipts, fingerprint, memory
from bridgefill.batch.recent import load_recent, save_recent
from bridgefill.batch.runners import Outcome, failure
from bridgefill.bundle.bundle import Bundle
from bridgefill.bundle.training import train_into
from bridgefill.errors import BridgefillError, InputError
from bridgefill.files.options import ReadOptions
from bridgefill.files.writing import render
from bridgefill.forecast import device
from bridgefill.recovery.options import RecoverOptions, TrainOptions
from bridgefill.settings import Settings
from bridgefill.site.member import Member, Outline, Role
from bridgefill.site.options import SiteOptions, WatchOptions
from bridgefill.site.recovery import Recoverer
from bridgefill.site.result import Result
from bridgefill.site.saving import make_room, save
from bridgefill.site.sensors import Comparer
from bridgefill.site.silence import absences
from bridgefill.site.site import Site
from bridgefill.site.windows import training_record


@lru_cache(maxsize=2)
def _bundle(path: Path, where: str, version: tuple[int, ...]) -> Bundle:
    return Bundle.load(path, where)


class Destination(NamedTuple):
    output: Path
    ledgers: tuple[Path, ...]
    report: Path | None

    @property
    def paths(self) -> list[Path]:
        return [self.output, *self.ledgers, *([self.report] if self.report else [])]


@dataclass(frozen=True)
class RecoverTask:
    inputs: Mapping[Path, Destination]
    history: tuple[Path, ...]
    neighbours: tuple[Path, ...]
    model: Path | None
    read: ReadOptions
    options: RecoverOptions
    settings: Settings
    layout: SiteOptions
    watch: WatchOptions
    memory: Path | None = None
    """Where a batch notes what it has read and made. Without it, the first failure is raised."""
    force: bool = False

    @cached_property
    def roles(self) -> dict[Path, Role]:
        given: dict[Role, Iterable[Path]] = {
            "history": self.history,
            "neighbour": self.neighbours,
            "input": self.inputs,
        }
        return {path: role for role, paths in given.items() for path in paths}

    def run(self) -> Outcome:
        """The outcome of each file, by its path, and what is true of the whole site."""
        model = self.model
        bundle = _bundle(model, self.settings.device, tuple(stamp(model))) if model else None
        known = bundle.channels if bundle else ()
        recipe = fingerprint(self.options, self.settings, model and digest(model))
        about: Outcome = {"vanished": [], "silent": [], "notes": []}
        with memory(self.memory, self._reading) as kept:
            earlier = {} if self.force else kept["files"]
            catalogue = Catalogue(self.read, earlier if self.memory else None)
            members = catalogue.members(self.roles)
            if catalogue.failures and not self.memory:
                raise next(iter(catalogue.failures.values()))
            files = {str(path): failure(error) for path, error in catalogue.failures.items()}
            if members.keys().isdisjoint(self.inputs):
                return {"files": files}

            pruned = _pruned(kept["files"], members)
            kept["files"] = pruned | catalogue.entries
            site = self._site(list(members.values()), known, kept)
            paths = {member: path for path, member in members.items()}
            outlines = [Outline(*entry["outline"]) for entry in pruned.values()]
            for number, part in enumerate(site.split_for(known)):
                recoverer = Recoverer(part, self.options, self.settings, bundle)
                receipts = Receipts(kept["receipts"], recoverer, recipe, outlines)
                files |= dict(self._recover(recoverer, receipts, paths, number))
                found = absences(part, self.watch, bundle) | {"notes": recoverer.notes}
                about = {key: about[key] + more for key, more in found.items()}
        return {"files": files} | about

    @property
    def _reading(self) -> str:
        return fingerprint(__version__, self.read)

    def _site(self, members: list[Member], known: Collection[str], kept: dict[str, Any]) -> Site:
        """The site, with what is `kept` of it brought up to date."""
        comparer = Comparer(kept["verdicts"])
        site = Site.of(members, self.read, self.layout.sensor_from, known, comparer)
        site.check(self.options.channel, known)
        names = {member.name for member in members}
        kept["verdicts"] = comparer.verdicts
        kept["receipts"] = {name: each for name, each in kept["receipts"].items() if name in names}
        return site

    def _recover(
        self, recoverer: Recoverer, receipts: Receipts, paths: Mapping[Member, Path], part: int
    ) -> Iterator[tuple[str, Outcome]]:
        inputs = {m: self.inputs[paths[m]] for m in recoverer.site.members if m.role == "input"}
        summaries = {
            m: None if self.force else receipts.summary(m, d.paths) for m, d in inputs.items()
        }
        wanted = recoverer.plan.whole([m for m, summary in summaries.items() if summary is None])
        for member, summary in summaries.items():
            if summary and member not in wanted:
                yield str(paths[member]), {"status": "skipped"} | summary
        make_room({p: inputs[m].output for m in wanted for p in inputs[m].ledgers}, self.read)
        if wanted and self.memory and len(recoverer.site.members) > 1:
            self._remember(recoverer, self.memory.with_suffix(f".{part}.recent"))
        for window in progress.track(list(recoverer.plan.windows(wanted)), "Recovering"):
            try:
                with device.watch(self.settings.device) as usage:
                    results = list(recoverer.results(window))
            except Exception as error:
                if not self.memory:
                    raise _naming(error, paths[next(iter(window.wanted))]) from error
                yield from ((str(paths[member]), failure(error)) for member in window.wanted)
                continue
            for member, result in results:
                result.summary["device"] = usage.name
                try:
                    changed = self._write(paths[member], result, recoverer.bundle)
                except BridgefillError as error:
                    if not self.memory:
                        raise
                    yield str(paths[member]), failure(error)
                    continue
                if self.memory:
                    receipts.issue(member, inputs[member].paths, result)
                yield (
                    str(paths[member]),
                    {"status": "done" if changed else "skipped"} | result.summary,
                )

    def _remember(self, recoverer: Recoverer, path: Path) -> None:
        """Give the site the recent readings that are stored, and store those that it lacked."""
        site, reading = recoverer.site, self._reading
        stored = {} if self.force else load_recent(path, reading)
        site.contexts.update(stored)
        recent = {site.key(member): site.context(member) for member in recoverer.plan.recent()}
        site.contexts.update(recent)
        if recent.keys() != stored.keys():
            save_recent(path, recent, reading)

    def _write(self, source: Path, result: Result, bundle: Bundle | None) -> bool:
        output, ledgers, report = self.inputs[source]
        files = {}
        if report:
            from bridgefill.report.pages import recovery_page

            settings = bundle.settings if bundle else asdict(self.settings)
            files[report] = recovery_page(source.name, result, self.options, settings)
        files[output] = render(result.source.reading, result.edits, output)
        return save(files, result.ledger, ledgers, always=self.force or not self.memory)


def _naming(error: Exception, path: Path) -> Exception:
    return InputError(f"{path}: {error}") if isinstance(error, InputError) else error


def _pruned(entries: Mapping[str, Any], members: Mapping[Path, Member]) -> dict[str, Any]:
    """The entries of files that are gone and were older than all the others."""
    start = min(member.outline.start for member in members.values() if member.role != "neighbour")
    present = set(map(str, members))
    gone = {path: entry for path, entry in entries.items() if path not in present}
    return {path: entry for path, entry in gone.items() if Outline(*entry["outline"]).end < start}


@dataclass(frozen=True)
class TrainTask:
    sources: tuple[Path, ...]
    neighbours: tuple[Path, ...]
    output: Path
    read: ReadOptions
    options: TrainOptions
    settings: Settings
    layout: SiteOptions
    tolerant: bool = False
    """Whether to go on without the files that cannot be read, as in a folder."""
    sites: Mapping[Path, str] | None = None
    """Each source's site, if sources of several are to make one bundle."""

    def run(self) -> Outcome:
        catalogue = Catalogue(self.read)
        roles: dict[Path, Role] = dict.fromkeys(self.neighbours, "neighbour")
        members = catalogue.members(roles | dict.fromkeys(self.sources, "input"))
        usable = not members.keys().isdisjoint(self.sources)
        if catalogue.failures and not (self.tolerant and usable):
            raise next(iter(catalogue.failures.values()))
        site = Site.of(list(members.values()), self.read, self.layout.sensor_from)
        if self.sites:
            _refuse_look_alikes(
                site, {members[p]: s for p, s in self.sites.items() if p in members}
            )
        site.check(self.options.channel)
        record, targets, notes = training_record(site, self.options.channel, self.options.window)
        with device.watch(self.settings.device) as usage:
            report = train_into(self.output, record, targets, self.options, self.settings)
        unread = list(map(str, catalogue.failures.values()))
        return report | {"device": usage.name, "notes": site.notes + notes, "unread": unread}


def _refuse_look_alikes(site: Site, sites: Mapping[Member, str]) -> None:
    """Two bridges with the same channels are easily taken for one by leaving out a slash."""
    first: dict[tuple[str, ...], Member] = {}
    for member, name in sites.items():
        channels = tuple(member.outline.channels)
        other = first.setdefault(channels, member)
        if len(channels) > 1 and name != sites[other] and site.names[member] != site.names[other]:
            raise InputError(
                f"the files are not of one record: {sites[other]} and {name} give different "
                "readings for the same channels and times; end -o with a slash for a bundle each, "
                "or give --sites one if they are loggers of one site"
            )
