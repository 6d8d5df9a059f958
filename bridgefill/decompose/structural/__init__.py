"""Trend, daily cycle, short memory and noise, as one Gaussian process over several channels."""
