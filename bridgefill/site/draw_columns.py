"""What the ledger and the summary say of draws."""

from __future__ import annotations

import numpy as np
import pandas as pd

from bridgefill.files.ledger import draws_in
from bridgefill.record import Floats

HOLDS_A_DRAW = (
    "the output holds a random draw in its gaps: one course that they could have taken, "
    "and no record of what happened"
)


def with_draws(ledger: pd.DataFrame, expected: Floats, draws: Floats, drawn: bool) -> pd.DataFrame:
    """Add the draws; and if the ledger's values are `drawn`, say so and keep the expected ones."""
    columns = {f"draw_{number}": draw for number, draw in enumerate(draws, 1)}
    if drawn:
        # A reading copied from another file is the same in every draw.
        fill = pd.array(np.where(ledger["method"] == "copy", "expected", "draw"), "str")
        columns = {"fill": fill, "expected": expected} | columns
    return pd.concat([ledger, pd.DataFrame(columns)], axis=1) if columns else ledger


def holds_draws(ledger: pd.DataFrame) -> bool:
    return "fill" in ledger and bool((ledger["fill"] == "draw").any())


def notes_on_draws(ledger: pd.DataFrame, asked: int) -> list[str]:
    """On a ledger that lists earlier runs' fills too, when so many draws were `asked` for."""
    notes = [HOLDS_A_DRAW] * holds_draws(ledger)
    if asked and (lacking := np.sum(draws_in(ledger).count(axis=1) < asked)):
        notes.append(
            f"{lacking} fill(s) of an earlier run are kept, and lack these draws; "
            "recover the original file to get them"
        )
    return notes
