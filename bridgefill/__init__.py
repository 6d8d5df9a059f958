"""Recover gaps in bridge monitoring records."""

__version__ = "0.1.0"
