"""Possible courses of a record's gaps, for uses that an expected value is too smooth for.

A draw is the expected value plus an error that a fill could really have made: that of an
autoregression, had the same cells been missing from a donor stretch elsewhere in the record. Such
an error meets both edges, leaves alone what the live neighbours tell, is joint across channels, and
has the record's own noise and peaks. This is simulation smoothing (Durbin and Koopman, 2002) with
a matched block bootstrap of the innovations (Carlstein and others, 1998) in place of normal ones.
"""
