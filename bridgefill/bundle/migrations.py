"""Turn the bundles of earlier formats into the present one.

These functions are frozen. They import nothing that fitting uses, and every number in them is one
that the old format left to the code of its day. So fitting can change without moving an old fill.
"""

from __future__ import annotations

import re
from itertools import count, takewhile
from typing import Any

import numpy as np

from bridgefill.parts import Arrays, Part, nest, unnest
from bridgefill.record import Floats

_NOISE, _SHORT_MEMORY, _DAILY, _TREND = range(4)
_HOURS = ["day_sine", "day_cosine", "half_day_sine", "half_day_cosine"]
_TREE_FEATURES = {
    "across": [
        *(*_HOURS, "slots_since", "slots_until", "share_alive", "profile", "fill"),
        *("above_daily_mean", "above_coarse_mean", "slope", "edge_before", "edge_after"),
        *("straight_line", "fine_mean_before", "fine_mean_after", "coarse_mean_before"),
        *("coarse_mean_after", "amplitude", "amplitude_before", "amplitude_after"),
        *("unrest_before", "unrest_after", "swing_yesterday", "swing_tomorrow", "all_swings"),
        *("all_fine_less_coarse", "all_coarse_means", "all_above_fine_mean"),
    ],
    "ahead": [
        *(*_HOURS, "origin_sine", "origin_cosine", "slots_since", "profile", "profile_change"),
        *("fill", "above_daily_mean", "edge_before", "fine_mean_before", "coarse_mean_before"),
        *("slope", "amplitude", "unrest_before", "change_yesterday", "all_swings"),
        *("all_fine_less_coarse", "all_above_daily_mean"),
    ],
}
_METHOD_NAME = re.compile(
    r"(?:(ceemdan-vmd|iceemdan|ceemdan|eemd|emd|vmd)-(?:(pe|sampen|thirds)-)?)?(.+)"
)


def _swing_decay(day: float) -> float:
    return np.exp(-1 / (2 * day))


def format_1_to_2(arrays: Arrays) -> Arrays:
    """Format 1 has one set of shocks for the whole day, and leaves out the swing's."""
    migrated = dict(arrays)
    for name in filter(re.compile(r"pipeline\d+/era\d+/shocks").fullmatch, arrays):
        era, shocks = unnest(name.removesuffix("/shocks"), arrays), arrays[name][None]
        if len(era["swing"]):
            channels, decay = shocks.shape[-1] // 2, _swing_decay(era["timing"][1])
            shocks = np.pad(shocks, ((0, 0), (0, 1), (0, 0), (0, 0)))
            shocks[:, : len(era["oscillators"])] *= 0.6**2
            alike = 0.8 + 0.2 * np.eye(channels)
            shocks[:, -1, :channels, :channels] = 0.25**2 * (1 - decay**2) * alike
        migrated[name] = shocks
    return migrated


def format_2_to_3(about: dict[str, Any], arrays: Arrays) -> dict[str, Part]:
    """The parts of the bundle's one ensemble."""
    names, channels, settings = about["candidates"], about["channels"], about["settings"]
    predictors = [
        _predictor(name, settings, unnest(f"pipeline{index}", arrays))
        for index, name in enumerate([*names, "linear"])
    ]
    scale = np.full(len(channels), np.nan)
    for own in (part.arrays for part in predictors if part.kind == "structural"):
        modelled = (own["scaling/centre"] != 0) | (own["scaling/scale"] != 1)
        scale = np.where(modelled, own["scaling/scale"], np.nan)
    blend = {
        "method": about["method"],
        "step": about["step_seconds"],
        "targets": [channels.index(name) for name in about["fills"]],
        "seed": settings["seed"],
        "scores": [row | {"channel": channels.index(row["channel"])} for row in about["backtest"]],
        "candidates": names,
        "by_variance": False,
        "margin": None,
        "disagreement": 0.0,
    }
    nothing = np.zeros(len(channels))
    levels = np.array([0, 0.25, 0.5, 0.68, 0.8, 0.9, 0.95, 0.98, 0.99, 0.999, 0.9999])
    learnt = {"scale": scale, "band_edges": np.array([5, 25, 121])}
    learnt |= {"weights": arrays["weights"]}
    learnt |= nest("intervals", unnest("intervals", arrays) | {"levels": levels, "floor": nothing})
    learnt |= nest(
        "unrest",
        {
            "usual": nothing,
            "spans": np.zeros(3, int),
            "powers": np.zeros((4, 3)),
            "prior_changes": np.ones(1),
        },
    )
    return {
        "blend": Part("blend", 1, blend, learnt),
        "kinds": Part("kinds", 1, {}, {"bounds": arrays["limits/bounds"]}),
        "screen": Part("screen", 1, {"trust": settings.get("trust", [])}, {}),
        "fallback": predictors.pop(),
    } | {f"candidate{index}": part for index, part in enumerate(predictors)}


def _predictor(name: str, settings: dict[str, Any], arrays: Arrays) -> Part:
    if name.startswith("structural"):
        return _structural(arrays)
    decompose, regroup, forecaster = _METHOD_NAME.findall(name)[0]
    splitter = {
        "decompose": decompose or None,
        "regroup": regroup or None,
        "decomposition": settings["decomposition"] if decompose else {},
        "seed": settings["seed"],
        "smooth": settings["training"]["smooth"],
    }
    own: dict[str, Any] = {"splitter": splitter}
    if forecaster in ("linear", "seasonal"):
        own |= {"days": 5} if forecaster == "seasonal" else {}
        return Part(forecaster, 1, own, arrays | {"lags": 2 ** np.arange(20)})
    if forecaster == "chronos2":
        own |= {"weights": settings["chronos_model"], "context": 1024}
        return Part("chronos", 1, own, arrays)
    own |= {
        "name": forecaster,
        "network": settings["network"] | {"time_encoding": "day"},
        "published": settings["training"]["as_published"],
        "context": settings["decomposition"]["context"],
    }
    return Part("neural", 1, own, arrays)


def _structural(old: Arrays) -> Part:
    scaling = {"centre": old["centre"], "scale": old["scale"], "annual": 0 * old["scale"][None]}
    forests = {name: array for name, array in old.items() if name.startswith(("across", "ahead"))}
    arrays, seasons = (
        nest("scaling", scaling) | nest("forests", forests),
        [],
    )
    for index, era in enumerate(takewhile(bool, (unnest(f"era{n}", old) for n in count()))):
        day = float(era["timing"][1]) if len(era["swing"]) else 0
        # The trees' features count on every channel of the group being there.
        whole = len(era["members"]) == len(old[f"group{era['group'][0]}/members"])
        trees = {"features": _TREE_FEATURES, "day": round(day), "horizon": 72}
        seasons.append(
            {name: era[name].tolist() for name in ("members", "owned", "span")}
            | dict.fromkeys(("context", "least_context"), int(max(720, 5 * day)))
            | {"context_per_slot": 0, "variance_context": 2**31}
            | {"forests": trees if forests and whole else None}
        )
        arrays |= nest(f"season{index}", _state_space(era, day))
    return Part("structural", 1, {"seasons": seasons}, arrays)


def _state_space(era: Arrays, day: float) -> Arrays:
    """The matrices that an era's periods and time constants stood for."""
    memories, (periods, lifetimes) = era["memories"], era["oscillators"].T
    turn, turned = np.exp(2j * np.pi / periods - 1 / lifetimes), len(periods)
    diagonal = np.r_[
        turn.real, turn.real, np.exp(-1 / memories), [_swing_decay(day)] if day else []
    ]
    fixed, channels = 2 * turned + len(memories), era["profile"].shape[1]
    into = np.eye(len(diagonal) + 1)
    selection = [(into[k], into[turned + k]) for k in range(turned)]
    selection += [(into[k + 1] - into[k], into[k]) for k in range(2 * turned, fixed - 1)]
    selection += [(into[k], 0 * into[k]) for k in ([-1, -2] if day else [-1])]
    design = np.ones((max(1, len(era["swing"])), len(diagonal), channels))
    design[:, turned : 2 * turned] = 0
    state_scale: Floats = era["shock_scale"][:, None].repeat(len(diagonal), axis=1)
    if day:
        design[:, -1], state_scale[:, -1] = era["swing"], 1
    harmonic = np.isclose(day / periods, np.round(day / periods)) & bool(day)
    cycles, swing = np.where(harmonic, _DAILY, _SHORT_MEMORY), np.full(int(bool(day)), _DAILY)
    decays = np.where(memories >= min(day / 2 or 100, memories[-2]), _TREND, _SHORT_MEMORY)
    return {
        "diagonal": diagonal,
        "rotation": turn.imag.copy(),
        "selection": np.array(selection),
        "covariances": era["shocks"],
        "intercept": era["profile"],
        "design": design,
        "state_scale": state_scale,
        "noise_scale": era["noise_scale"],
        "origin": era["timing"][:1],
        "noise_floor": np.array([1e-8]),
        "diffuse_variance": 100.0 * (diagonal == 1),
        "pair_component": np.r_[cycles, decays[:-1], _NOISE, swing],
        "state_component": np.r_[cycles, cycles, decays, swing],
    }
