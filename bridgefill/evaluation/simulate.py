"""Simulated monitoring records. No real bridge is behind them."""

from __future__ import annotations

import numpy as np
import pandas as pd
from scipy.signal import lfilter

from bridgefill.record import Floats

_PER_DAY = 144


def _lagged(signal: Floats, slots: float) -> Floats:
    keep = np.exp(-1 / slots)
    return lfilter([1 - keep], [1, -keep], signal - signal[0]) + signal[0]


def _wander(random: np.random.Generator, count: int, slots: float) -> Floats:
    """Unit variance, with a memory of about `slots`."""
    warm_up = int(5 * slots)
    noise = np.r_[0, random.standard_normal(count + warm_up - 1)]
    return _lagged(noise, slots)[warm_up:] * np.sqrt(2 * slots)


def slow_record(days: int = 60, seed: int = 0, spans: int = 1) -> pd.DataFrame:
    """Every 10 minutes: five channels for each span, driven by one weather."""
    random, count = np.random.default_rng(seed), days * _PER_DAY
    times = pd.date_range("2025-04-01", periods=count, freq="10min", name="time")
    hour, day = np.arange(count) % _PER_DAY / 6, np.arange(count) / _PER_DAY
    clear_sky = 1 / (
        1 + np.exp(-1.5 * _wander(random, count, 200) - 0.6 * _wander(random, count, 6))
    )
    sun = np.maximum(np.sin(np.pi * (hour - 6) / 13), 0) * (hour > 6) * clear_sky
    fronts = 3 * _lagged(_wander(random, count, 500), 40)
    air = 11 + 9 * np.sin(2 * np.pi * day / 365) + fronts + 12 * _lagged(sun, 14)
    traffic = (0.25 + np.exp(-(((hour - 13) / 5) ** 2))) * np.where(times.day_of_week < 5, 1, 0.4)
    channels = {}
    for span in range(spans):
        lag, gain = random.uniform(0.7, 1.4, 2)
        girder = _lagged(air + 6 * gain * sun, 30 * lag)
        gradient = _lagged(sun, 10 * lag) - 0.6 * _lagged(sun, 50)
        lorries = traffic * random.exponential(1, count) * (random.random(count) < 0.3)
        made = {
            "bearing_a_mm": (1.1 * gain * (girder - 15) + 0.12 * lorries, 0.05),
            "bearing_b_mm": (-0.7 * (_lagged(girder, 8) - 15) + 2 * gradient, 0.05),
            "strain_top_ue": (120 - 2.5 * girder - 55 * gradient - 1.5 * lorries, 0.4),
            "strain_bottom_ue": (60 + 1.8 * _lagged(air, 60) + 30 * gradient + 2.5 * lorries, 0.4),
            "air_temp_c": (air, 0.08),
        }
        for name, (signal, noise) in made.items():
            own = noise * (random.standard_normal(count) + 2 * _wander(random, count, 100))
            channels[name if spans == 1 else f"s{span + 1}_{name}"] = (signal + own).round(2)
    return pd.DataFrame(channels, times)


def fast_record(seconds: int = 7200, seed: int = 0, channels: int = 3) -> pd.DataFrame:
    """At 1 Hz: the deflection at points along a span that vehicles cross."""
    random = np.random.default_rng(seed)
    loads = random.lognormal(0, 0.8, seconds) * (random.random(seconds) < 0.08)
    thermal = 4 * np.sin(2 * np.pi * np.arange(seconds) / 86_400) + _wander(random, seconds, 1500)
    position = np.linspace(0, 1, 24)
    columns = {}
    for point, place in enumerate(np.linspace(0, 1, channels + 2)[1:-1]):
        influence = np.minimum(position * (1 - place), place * (1 - position)) * np.sin(
            np.pi * position
        )
        sag = -12 * lfilter(influence, [1], loads) + thermal * np.sin(np.pi * place) - 40
        columns[f"deflection_{point + 1}_mm"] = (
            sag + 0.15 * random.standard_normal(seconds)
        ).round(2)
    return pd.DataFrame(
        columns, pd.date_range("2025-06-02 12:00", periods=seconds, freq="s", name="time")
    )


def vibration_record(
    samples: int = 24_000, seed: int = 0, channels: int = 24, modes: int = 12
) -> pd.DataFrame:
    """At 100 Hz: accelerations along a span with lightly damped modes, shaken by gusts."""
    random = np.random.default_rng(seed)
    hertz = np.sort(np.geomspace(2, 35, modes) * random.uniform(0.93, 1.07, modes))
    gusts = np.exp(0.4 * _wander(random, samples, 600))
    places = (np.arange(channels) + random.uniform(0.2, 0.8, channels)) / channels
    motion = 0.1 * random.standard_normal((samples, channels))
    for number, angle in enumerate(2 * np.pi * hertz / 100, 1):
        radius = np.exp(-random.uniform(0.005, 0.02) * angle)
        forces = gusts * random.standard_normal(samples)
        mode = lfilter([1], [1, -2 * radius * np.cos(angle), radius**2], forces)
        size = random.uniform(0.3, 1) / mode.std()
        motion += np.outer(size * mode, np.sin(np.pi * number * places))
    names = [f"acceleration_{point + 1}" for point in range(channels)]
    return pd.DataFrame(motion.round(4), pd.Index(np.arange(samples) / 100, name="time_s"), names)
