"""Carry components across a gap."""
