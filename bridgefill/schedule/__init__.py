"""When each channel is meant to be read, learnt from which cells hold a reading."""

from bridgefill.schedule.due import Schedule, ScheduledGaps
from bridgefill.schedule.grids import OwnGrid, Pieces, own_grids

__all__ = ["OwnGrid", "Pieces", "Schedule", "ScheduledGaps", "own_grids"]
