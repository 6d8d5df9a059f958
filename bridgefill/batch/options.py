"""Where the work of a batch runs."""

from __future__ import annotations

from dataclasses import dataclass

from bridgefill.settings import Checked, option


@dataclass(frozen=True)
class BatchOptions(Checked):
    jobs: int | None = option(
        None, "Sites to work on at once [default: one for each core].", min=1, max=4096
    )
    scheduler: str | None = option(
        None, "Run on the Dask cluster at this address.", metavar="ADDRESS"
    )
