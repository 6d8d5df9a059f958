"""bridgefill mask"""

from __future__ import annotations

from typing import Annotated, Literal

import typer

from bridgefill.cli.options import File, Output, Seed
from bridgefill.cli.terminal import say
from bridgefill.errors import InputError
from bridgefill.files.options import ReadOptions

_DEFAULT_COUNT = 5
_SCATTERED_SHARE = 0.05


def mask(
    file: File,
    output: Output,
    kind: Annotated[
        Literal["outage", "sensor", "live", "scatter"],
        typer.Option(
            help="All channels at once; one at a time; the record's end; or single readings."
        ),
    ] = "outage",
    length: Annotated[
        str | None,
        typer.Option(metavar="LENGTH", help="Of each gap [default: 12 samples; scatter: 1]."),
    ] = None,
    count: Annotated[
        int | None,
        typer.Option(
            min=1, metavar="N", help="Gaps to make [default: 5; scatter: 5% of the readings]."
        ),
    ] = None,
    at: Annotated[
        list[str] | None,
        typer.Option(metavar="TIME", help="Start a gap here, not at random. Repeatable."),
    ] = None,
    channel: Annotated[
        list[str] | None, typer.Option(metavar="NAME", help="Hide only this channel. Repeatable.")
    ] = None,
    seed: Seed = 0,
    *,
    read: ReadOptions,
) -> None:
    """Hide readings, to test a recovery against the truth.

    \b
    bridgefill mask export.csv -o masked.csv --kind sensor --length 12h --count 10
    bridgefill mask export.csv -o masked.csv --at 2025-05-03T08:00 --length 6h
    """
    import numpy as np

    from bridgefill import masking
    from bridgefill.files.atomic import protect, write_together
    from bridgefill.files.writing import Edits, render
    from bridgefill.lengths import at_least_one
    from bridgefill.record import Gaps
    from bridgefill.site.saving import ledgers_for, make_room, save
    from bridgefill.site.source import Source

    protect([file], [output])
    source = Source.open(file, read)
    record, known = source.measured, ~np.isnan(source.measured.values)
    if np.isnan(record.step):
        raise InputError(f"{file}: the rows have no regular interval; --interval sets one")
    channels, slots = record.pick(channel), len(record.times)
    span = at_least_one(length or (1 if kind == "scatter" else 12), record.step)
    if span >= slots:
        raise InputError(f"a gap of {span} samples does not fit into the record's {slots}")
    if at or kind == "live":
        instants = [source.reading.instant_of(text) for text in at or ()]
        if any(not record.times[0] <= instant <= record.times[-1] for instant in instants):
            raise InputError(
                f"--at must lie between {source.reading.label(0)} "
                f"and {source.reading.label(slots - 1)}"
            )
        starts = record.times.searchsorted(instants).tolist() or [slots - span]
        picks = [
            [channels[k % len(channels)]] if kind == "sensor" and not channel else channels
            for k in range(len(starts))
        ]
        gaps = Gaps.of(
            [
                (c, s, slots if kind == "live" else min(s + span, slots))
                for s, own in zip(starts, picks)
                for c in own
            ]
        )
    else:
        wanted = count or (
            max(1, int(_SCATTERED_SHARE * known[:, channels].sum() / span))
            if kind == "scatter"
            else _DEFAULT_COUNT
        )
        if kind == "scatter" and span == 1:
            gaps = masking.scatter(known, channels, wanted, seed)
        else:
            gaps = masking.blocks(
                known,
                channels,
                kind == "outage",
                [span] * min(wanted, known.size // span + 1),
                seed,
            )
        made = len(np.unique(gaps.start)) if kind == "outage" else len(gaps)
        if made < (count or 1):
            raise InputError(
                f"there is room for only {made} such gap(s); lower --count or --length"
            )
    rows, columns = np.nonzero(gaps.mask(known.shape) & known)
    masked = render(source.reading, Edits(rows, columns, np.full(len(rows), np.nan)), output)
    if source.ledger is None:
        write_together({output: masked})
    else:  # earlier fills must stay on record
        make_room(dict.fromkeys(ledgers_for(output), output), read)
        save({output: masked}, source.ledger, ledgers_for(output))
    say(f"{output}: hid {len(rows):,} readings in {len(np.unique(columns))} channel(s)")
