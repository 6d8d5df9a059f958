"""The check, before every write, that the cells that change are the cells that the ledger lists."""

from __future__ import annotations

import numpy as np
import pandas as pd

from bridgefill.errors import BridgefillError
from bridgefill.files.reading import Reading
from bridgefill.files.writing import Edits, plan


def _changed_cells(reading: Reading, edits: Edits) -> pd.DataFrame:
    """The readings that the writer will set, as it plans them: row, column and value."""
    columns = {column for column, _ in reading.origins}
    changes = [
        change
        for change in plan(reading, edits._replace(bounds=None)).cells
        if change[0] in columns
    ]
    return pd.DataFrame(
        {
            "row": np.concatenate([change.rows for change in changes]),
            "column": np.concatenate([np.full(len(c.rows), c.column) for c in changes]),
            "value": np.concatenate([change.values for change in changes]),
        }
    )


def account_for(reading: Reading, edits: Edits, ledger: pd.DataFrame) -> pd.DataFrame:
    """The ledger, which has an entry for each edit, with one for each cell that will change.

    Where downloads overlap, a row may stand twice, and that is one reading. Rows that share a
    stamp and differ are not, so each is listed. Any other difference is a fault of ours.
    """
    if not len(edits.slots) and not len(ledger):
        return ledger
    cells, table = _changed_cells(reading, edits), reading.table
    old, new = cells[cells["row"] < table.rows], cells[cells["row"] >= table.rows]
    column, sensor = np.array(reading.origins)[edits.channels].T
    listed = pd.MultiIndex.from_arrays([edits.slots, sensor, column])
    rows = old["row"].to_numpy()
    entry = listed.get_indexer(
        pd.MultiIndex.from_arrays(
            [reading.slot_of_row[rows], reading.sensors.of_row[rows], old["column"]]
        )
    )
    values = ledger["value"].to_numpy()
    inserted = np.setdiff1d(np.arange(len(listed)), entry)
    if not (
        len(ledger) == len(listed)
        and (entry >= 0).all()
        and np.array_equal(values[entry], old["value"])
        and sorted(zip(column[inserted], values[inserted]))
        == sorted(zip(new["column"], new["value"]))
    ):
        raise BridgefillError(
            "the ledger would not list exactly the cells that change, so nothing was written; "
            "this is a fault in bridgefill"
        )
    if len(entry) + len(inserted) == len(ledger):
        return ledger
    readings = {index: table.numbers(index).values[rows] for index, _ in set(reading.origins)}
    distinct = pd.DataFrame({"entry": entry} | readings).drop_duplicates()["entry"]
    return ledger.iloc[np.sort(np.r_[distinct, inserted])].reset_index(drop=True)
