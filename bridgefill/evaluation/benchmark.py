"""The one runner: hide the same gaps from every method, then score and rank them."""

from __future__ import annotations

from collections.abc import Collection, Iterator
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from bridgefill import masking, progress
from bridgefill.errors import InputError
from bridgefill.evaluation.compare import Comparison
from bridgefill.evaluation.options import BenchmarkOptions
from bridgefill.evaluation.ranking import Cell, Part, ranked_rows
from bridgefill.evaluation.runs import Answer, Run, answer
from bridgefill.evaluation.studies import DEFAULT, REFERENCES, STUDIES, Entry, Study, Tables
from bridgefill.forecast.methods import parse_methods
from bridgefill.lengths import at_least_one, samples
from bridgefill.record import Gaps, Record, Series
from bridgefill.schedule import OwnGrid, Schedule, own_grids
from bridgefill.settings import Settings

_HIDDEN_SHARE = 0.2
_MOST_GAPS = 30
_FEWEST_READINGS = 50


class Case(NamedTuple):
    kind: str
    series: Series
    gaps: Gaps
    cut: int | None


def _study(options: BenchmarkOptions, row_step: float, step: float) -> Study:
    """With lengths in samples of `step` seconds, which for a slow channel is not the rows'."""
    study = STUDIES[options.study] if options.study else DEFAULT
    entries = study.entries
    if options.method:
        entries = tuple(
            entry
            for method in options.method
            for entry in [e for e in study.entries if e.method == method] or [Entry(method)]
        )
    entries += tuple(e for e in REFERENCES[: 2 if options.study else 1] if e not in entries)
    given = [each for lengths in options.length for each in lengths.split(",")]
    lengths = [
        at_least_one(each, step) if step == row_step else max(1, samples(each, step))
        for each in given
    ]
    # The papers' protocol is a forecast, so it has only live gaps.
    kinds = (
        ("live",)
        if options.study or "published" in options.protocols
        else options.kind or study.kinds
    )
    return replace(
        study, entries=entries, lengths=tuple(sorted(set(lengths))) or study.lengths, kinds=kinds
    )


def live_blocks(series: Series, channels: list[int], study: Study, length: int) -> tuple[Gaps, int]:
    """Blocks that tile the test part, and where that part begins."""
    cut = int(len(series) * study.train_share)
    starts = range(cut + study.lead_in, len(series) - length + 1, length)
    if not study.as_papers:
        starts = starts[:: max(1, len(starts) // _MOST_GAPS)]
    gaps = Gaps.of([(channel, start, start + length) for channel in channels for start in starts])
    known = ~np.isnan(series.values)
    usable = known[gaps.start - 1, gaps.channel] & (gaps.total(known[gaps.cells]) > 0)
    return gaps[usable & (known[:cut].sum(axis=0) >= _FEWEST_READINGS // 2)[gaps.channel]], cut


def _scored_grids(record: Record, wanted: Collection[int]) -> Iterator[tuple[OwnGrid, list[int]]]:
    """Each channel is scored at the interval at which it has the most readings."""
    grids = [grid for grid in own_grids(Schedule.of(record)) if grid.stretch == record.main_stretch]
    known = ~np.isnan(record.values)
    readings = np.array([np.sum(grid.reads & known[grid.slots], axis=0) for grid in grids])
    wanted = [c for c in wanted if readings[:, c].max() >= _FEWEST_READINGS]
    for index, grid in enumerate(grids):
        if channels := [c for c in wanted if readings[:, c].argmax() == index]:
            yield grid, channels


def _cases(
    grid: OwnGrid, channels: list[int], outside: Collection[int], study: Study, seed: int
) -> Iterator[Case]:
    record = grid.schedule.record
    series = grid.rows_of(record)
    known = ~np.isnan(series.values)
    at_the_site = [c for c in range(len(record.channels)) if c not in outside]
    for kind in study.kinds:
        if kind == "live":
            tiled = [live_blocks(series, channels, study, length) for length in study.lengths]
            if not study.as_papers:
                tiled = [(sum((gaps for gaps, _ in tiled), Gaps.of([])), tiled[0][1])]
            yield from (Case(kind, series, gaps, cut) for gaps, cut in tiled)
        elif kind == "outage" or len(record.channels) > 1:
            outage = kind == "outage"
            room = _HIDDEN_SHARE * known[:, grid.channels].any(axis=1).sum() / len(study.lengths)
            repeats = 1 if outage else len(channels)
            counts = [
                int(np.clip(room / (length + 4), 1, _MOST_GAPS)) * repeats
                for length in study.lengths
            ]
            lengths = np.repeat(study.lengths, counts)[::-1].tolist()
            placed = [c for c in grid.channels if c not in outside] if outage else channels
            gaps = masking.blocks(known, placed, outage, lengths, seed)
            scored = np.isin(gaps.channel, channels) & (gaps.total(known[gaps.cells]) > 0)
            # Readings are hidden before a slow neighbour is interpolated, which would spread them.
            values = record.values.copy()
            for channel, start, stop in gaps:
                slots = slice(grid.slots[start], grid.slots[stop - 1] + 1)
                values[slots, at_the_site if outage else channel] = np.nan
            yield Case(kind, grid.with_values(values).series(channels), gaps[scored], None)


def _overridden(settings: Settings, tables: Tables) -> Settings:
    changed: dict[str, Any] = {
        name: replace(getattr(settings, name), **table) for name, table in tables.items()
    }
    return replace(settings, **changed)


def _untouched(settings: Settings, tables: Tables) -> Tables:
    """A study's own settings yield to those that the user has changed."""
    return {
        name: {
            key: value
            for key, value in table.items()
            if getattr(getattr(settings, name), key) == getattr(getattr(Settings(), name), key)
        }
        for name, table in tables.items()
    }


def _runs(
    case: Case, entry: Entry, protocol: str, study: Study, settings: Settings
) -> Iterator[Run]:
    if not any(method.traits.slow for method in parse_methods(entry.method)):
        yield Run(
            case.series,
            case.gaps,
            case.cut,
            entry.method,
            Settings(settings.seed, trust=settings.trust),
            False,
            study,
        )
        return
    leaking = protocol == "published"
    as_studied = [_untouched(settings, study.overrides)]
    as_studied += [_untouched(settings, study.published)] if leaking else []
    recipe = {
        "horizon": str(case.gaps.length.max()),
        "as_published": leaking or settings.training.as_published,
    }
    for tables in (*as_studied, entry.overrides, {"training": recipe}):
        settings = _overridden(settings, tables)
    for channel in np.unique(case.gaps.channel):
        gaps = case.gaps[case.gaps.channel == channel]
        yield Run(case.series, gaps, case.cut, entry.method, settings, leaking, study)


def benchmark(
    record: Record,
    options: BenchmarkOptions,
    settings: Settings,
    checkpoints: Path,
    outside: Collection[int] = (),
    only: Study | None = None,
) -> tuple[list[dict[str, Any]], Comparison]:
    """The ranked rows, and some of the first method's fills to look at.

    The channels `outside` the site are only neighbours, and are still read during its outages.
    A study given as `only` is run just as it stands, in place of the one that the options describe.
    """
    if np.isnan(record.step):
        raise InputError("the rows have no regular interval; --interval sets one")

    def study_at(step: float) -> Study:
        return only or _study(options, record.step, step)

    study = study_at(record.step)
    wanted = [c for c in record.pick(options.channel) if c not in outside]
    plan = [
        (grid, case.kind, protocol, index, run, run.key)
        for grid, channels in _scored_grids(record, wanted)
        for seed in range(settings.seed, settings.seed + (options.runs or study.runs))
        for case in _cases(grid, channels, outside, study_at(grid.step), seed)
        if len(case.gaps)
        for protocol in options.protocols
        for index, entry in enumerate(study.entries)
        for plain in _runs(case, entry, protocol, study, replace(settings, seed=seed))
        for run in [replace(plain, draws=options.draws)]
    ]
    if not plan:
        raise InputError("too few readings to hide gaps of that length in")
    answers: dict[str, Answer] = {}
    parts: dict[Cell, list[Part]] = {}
    for grid, kind, protocol, index, run, key in progress.track(plan, "Benchmarking"):
        if key not in answers:
            answers[key] = answer(run, checkpoints)
        whole, gaps = answers[key], run.gaps
        for channel, length in sorted(set(zip(gaps.channel.tolist(), gaps.length.tolist()))):
            own = (gaps.channel == channel) & (gaps.length == length)
            cells = own[gaps.owner]
            slots = grid.slots[gaps.cells[0][cells]]
            part = Part(gaps[own], slots, record.values[slots, channel], whole[cells])
            parts.setdefault(Cell(channel, kind, length, protocol, index), []).append(part)
    with suppress(OSError):
        for key in answers:
            (checkpoints / f"{key}.json").unlink(missing_ok=True)
        checkpoints.rmdir()
    rows = ranked_rows(parts, study, record.channels, settings.seed)
    return rows, _examples(record, parts, study, options.protocols[0])


def _examples(
    record: Record, parts: dict[Cell, list[Part]], study: Study, protocol: str
) -> Comparison:
    first = {
        cell: own[0] for cell, own in parts.items() if (cell.entry, cell.protocol) == (0, protocol)
    }
    kind, length = next(iter(first)).kind, max(cell.length for cell in first)
    masked, layers = record.values.copy(), np.full((3, *record.values.shape), np.nan)
    for cell, part in first.items():
        if (cell.kind, cell.length) == (kind, length):
            # Live blocks touch one another, so only every third is drawn.
            drawn = part.gaps.owner % (3 if kind == "live" else 1) == 0
            slots = part.slots[drawn]
            masked[slots, cell.channel] = np.nan
            shown = part.answer[drawn]
            layers[:, slots, cell.channel] = shown.value, shown.lower, shown.upper
    value, lower, upper = layers
    return Comparison(
        record, masked, value, lower, upper, f"{study.entries[0].method} on {kind} gaps"
    )
