"""Slow and obvious versions of what the kernels compute."""

import math
from collections import Counter

import numpy as np
from PyEMD import EMD


def permutation_entropy(x, order):
    patterns = Counter(
        tuple(np.argsort(x[i : i + order], kind="stable")) for i in range(len(x) - order + 1)
    )
    shares = np.array(list(patterns.values())) / patterns.total()
    return -(shares * np.log(shares)).sum() / math.log(math.factorial(order))


def sample_entropy(x, tolerance):
    close = np.abs(x[:, None] - x) <= tolerance * x.std()
    one = np.triu(close[:-1, :-1], 1)
    return math.log(max(one.sum(), 1) / max((one & close[1:, 1:]).sum(), 1))


def imfs(x, sifts, count):
    emd = EMD(FIXE=sifts)
    emd.emd(x, max_imf=count)
    return emd.get_imfs_and_residue()[0]


def iceemdan(x, noises, sifts, stages):
    """Colominas et al. (2014), on EMD-signal's EMD."""
    noise_modes = [imfs(noise, sifts, stages) for noise in noises]
    residue, modes = x, []
    for k in range(stages):
        added = [m[k] / (m[k].std() if k == 0 else 1) for m in noise_modes]
        copies = [residue + 0.2 * residue.std() * noise for noise in added]
        mean = np.mean([copy - imfs(copy, sifts, 1)[0] for copy in copies], axis=0)
        modes.append(residue - mean)
        residue = mean
    return np.array(modes)


def ceemdan(x, noises, sifts, stages):
    """Torres et al. (2011), on EMD-signal's EMD."""
    sequences = [[noise, *imfs(noise, sifts, stages)] for noise in noises]
    residue, modes = x, []
    for k in range(stages):
        copies = [residue + 0.2 * residue.std() * s[k] / s[k].std() for s in sequences]
        modes.append(np.mean([imfs(copy, sifts, 1)[0] for copy in copies], axis=0))
        residue = residue - modes[-1]
    return np.array(modes)


def cell_covariance(model, values, clock):
    """The readings less the daily profile, in one row, and their full covariance matrix."""
    system, transition = model.system(clock), model.transition
    slots, channels = values.shape
    blocks = np.tile(np.eye(channels), len(transition) // channels)
    design = [blocks * system.design[row] for row in system.row]
    covariance, state = np.zeros((slots, channels, slots, channels)), model.initial_covariance
    for s, row in enumerate(system.row):
        carried = state
        for t in range(s, slots):
            covariance[t, :, s] = design[t] @ carried @ design[s].T
            covariance[s, :, t] = covariance[t, :, s].T
            carried = transition @ carried
        period, noise, scale = system.period[row], system.noise_scale[row], system.state_scale[row]
        covariance[s, :, s] += system.noise_covariances[period] * np.outer(noise, noise)
        shocks = system.state_covariances[period] * np.outer(scale, scale)
        state = transition @ state @ transition.T + shocks
    return (values - model.intercept_at(clock)).ravel(), covariance.reshape(values.size, -1)


def log_likelihood(model, values, clock):
    y, covariance = cell_covariance(model, values, clock)
    known = ~np.isnan(y)
    y, covariance = y[known], covariance[known][:, known]
    return -0.5 * (np.linalg.slogdet(covariance)[1] + y @ np.linalg.solve(covariance, y))


def kriging(model, values, clock):
    """Condition every cell on the readings."""
    y, covariance = cell_covariance(model, values, clock)
    known = ~np.isnan(y)
    weights = np.linalg.solve(covariance[known][:, known], covariance[known]).T
    mean = (weights @ y[known]).reshape(values.shape) + model.intercept_at(clock)
    return mean, np.diag(covariance - weights @ covariance[known]).reshape(values.shape)
