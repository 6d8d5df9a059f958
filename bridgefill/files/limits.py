"""The largest inputs that are taken: well above real use, and short of exhausting a machine."""

from bridgefill.errors import InputError

LIMITS = {
    "bytes": 2_000_000_000,
    "rows": 20_000_000,
    "columns": 2_000,
    "cells": 200_000_000,
    "absent rows": 5_000_000,
}


def within_limit(what: str, count: int, advice: str = "split the file") -> None:
    if count > LIMITS[what]:
        raise InputError(f"more than the limit of {LIMITS[what]:,} {what}; {advice}")
