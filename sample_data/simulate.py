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


def main(folder: Path) -> None:
    slow, fast = slow_record(), fast_record()
    files = {
        "bridge_truth": slow,
        "bridge": with_gaps(slow, [144, 72, 36, 12, 3], [288, 216, 144, 72, 72, 36, 12], 150, 36),
        "deflection_truth": fast,
        "deflection": with_gaps(fast, [20, 8, 3], [120, 60, 60, 30, 12, 12], 60, 0),
    }
    for name, frame in files.items():
        frame.to_csv(folder / f"{name}.csv", float_format="%.2f", lineterminator="\n")


if __name__ == "__main__":
    main(Path(sys.argv[1]) if len(sys.argv) > 1 else Path(__file__).parent)
