"""A linear Gaussian state-space model whose matrices repeat every day.

The notation is Durbin and Koopman's (Time Series Analysis by State Space Methods, 2012):

    y[t]       = d[t] + Z[t] alpha[t] + eps[t],    eps[t] ~ N(0, H[t])
    alpha[t+1] = T alpha[t] + eta[t],              eta[t] ~ N(0, Q[t])
    alpha[1]   ~ N(0, P[1])

y holds the channels, and any of its cells may be missing. Every channel has the same few states, so
alpha is a block of channels for each state. T only damps blocks and rotates pairs of them, and Z
sums each channel's own states. The channels are tied together by Q and H alone.

`model` holds the parameters, `kalman` the recursions, `inference` what follows from them, and
`score` the gradient of the likelihood. Fitting is in `decompose.structural`.
"""
