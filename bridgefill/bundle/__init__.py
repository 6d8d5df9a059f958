"""Fitted ensembles in one file, which every later release reads."""
