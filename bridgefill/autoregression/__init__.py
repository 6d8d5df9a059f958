"""A vector autoregression, and what it says of missing cells.

    x[t] = A[1] x[t-1] + ... + A[p] x[t-p] + e[t],    e[t] ~ N(0, S)

It is kept as the filter W that whitens it: W[0] x[t] + ... + W[p] x[t-p] ~ N(0, I). The log density
of a record is minus half the sum of those squares. So the missing cells are jointly normal, with a
banded precision matrix, and their mean minimises the sum (Janssen, Veldhuis and Vries, 1986).
"""
