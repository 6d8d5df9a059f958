"""Errors that reach the user as one line."""


class BridgefillError(Exception):
    """Something failed that was not the user's mistake."""

    exit_code = 1


class InputError(BridgefillError, ValueError):
    """Bad usage or unreadable input."""

    exit_code = 2
