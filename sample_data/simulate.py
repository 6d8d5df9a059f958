"""Write the simulated sample files: python sample_data/simulate.py [FOLDER]"""

import sys
from pathlib import Path

from bridgefill import masking
from bridgefill.evaluation.simulate import fast_record, slow_record


def with_gaps(truth, outages, failures, strays, live):
    known, channels = truth.notna().to_numpy(), range(truth.shape[1])
    down = masking.blocks(known, channels, True, outages, seed=1).mask(known.shape)
    hidden = masking.blocks(known & ~down, channels, False, failures, seed=2).mask(known.shape)
    hidden |= masking.scatter(known, channels, strays, seed=3).mask(known.shape)
    hidden[len(hidden) - live :, 0] = True
    return truth.mask(hidden)[~down[:, 0]]  # in an outage, the logger writes no rows


def site_files():
    """Five days from two loggers, the weather, and the one file that comes on the sixth night."""
    truth = slow_record(6, seed=2)
    deck, pier = truth.filter(like="bearing"), truth.filter(like="strain").shift(freq="3min")
    deck = deck.drop(deck["2025-04-02 22:00":"2025-04-03 01:50"].index)
    deck.loc["2025-04-05 21:00":"2025-04-06 01:50", "bearing_a_mm"] = None
    pier = pier.drop(pier["2025-04-04 09:00":"2025-04-04 15:00"].index)[:"2025-04-05"]
    files = {"site/weather": truth[["air_temp_c"]][::6]}
    for logger, frame in (("deck", deck), ("pier", pier)):
        for day, rows in frame.groupby(frame.index.date):
            folder = "tonight" if day.day == 6 else "exports/north"
            files[f"site/{folder}/{logger}_{day}"] = rows
    return files


def main(folder: Path) -> None:
    slow, fast = slow_record(), fast_record()
    files = {
        "bridge_truth": slow,
        "bridge": with_gaps(slow, [144, 72, 36, 12, 3], [288, 216, 144, 72, 72, 36, 12], 150, 36),
        "deflection_truth": fast,
        "deflection": with_gaps(fast, [20, 8, 3], [120, 60, 60, 30, 12, 12], 60, 0),
    }
    for name, frame in (files | site_files()).items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        frame.to_csv(folder / f"{name}.csv", float_format="%.2f", lineterminator="\n")


if __name__ == "__main__":
    main(Path(sys.argv[1]) if len(sys.argv) > 1 else Path(__file__).parent)
