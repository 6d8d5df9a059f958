"""Find the readings that no method should trust.

One principle decides: a reading must be plausible under a model fitted to its channel, given
what the other channels did meanwhile. Screening works on a copy. It changes what the methods
see, never the file.
"""

from bridgefill.screening.findings import Fault, Screened
from bridgefill.screening.screen import Screen, out_of_range, screen_unfitted

__all__ = ["Fault", "Screen", "Screened", "out_of_range", "screen_unfitted"]
