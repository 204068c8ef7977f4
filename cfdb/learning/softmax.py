"""The weights under which the wanted candidates are likeliest, where p ∝ score ^ sharpness.

    loss = −Σ wanted · log(p + luck)  +  ½ Σ pull · (parameter − start)²

The parameters are the factors, the tilts, and the logarithms of the weights that stay positive.
The pull is worth a few dozen cases: few cases leave the start as it is, and many overrule it.
"""

import numpy as np

from cfdb.kernels.workers import Workers
from cfdb.learning.choices import Choices, Weights

# The chance of an item that no score foresees. With it, such items do not bend the weights.
_LUCK = 0.003
_START_SHARPNESS = 1.4
_WEIGHT_PULL, _FACTOR_PULL, _TILT_PULL, _SHARPNESS_PULL = 1.0, 30.0, 50.0, 10.0
# About how much one case bends the loss along a weight, and along any other parameter.
_WEIGHT_CURVATURE, _OTHER_CURVATURE = 0.01, 0.1
_MOST_STEPS, _FLAT_ENOUGH = 60, 0.02


def best_weights(
    choices: Choices, traits: np.ndarray, start: Weights, ties: np.ndarray, workers: Workers
) -> Weights:
    """`traits` has a row for each case. The links' logarithms move along the columns of `ties`."""
    from scipy.linalg import block_diag  # Both are slow to load, and many refreshes never learn.
    from scipy.optimize import minimize

    size, cases = start.links.size, choices.wanted.sum(dtype=float)
    positive = np.log([*start.links.ravel(), start.floor])
    factors = np.vstack([start.factors, start.tilts]).ravel()
    origin = np.r_[positive, factors, start.floor_power, np.log(_START_SHARPNESS)]
    directions = block_diag(ties, np.eye(len(origin) - size))
    is_weight = np.arange(directions.shape[1]) <= ties.shape[1]
    pulls = np.where(is_weight, _WEIGHT_PULL, _FACTOR_PULL)
    pulls[-2 - start.tilts.size : -2], pulls[-1] = _TILT_PULL, _SHARPNESS_PULL
    # In these units the loss curves alike every way, which L-BFGS needs fewest steps for.
    units = (pulls + cases * np.where(is_weight, _WEIGHT_CURVATURE, _OTHER_CURVATURE)) ** -0.5

    def reached(steps: np.ndarray) -> tuple[Weights, float]:
        point = origin + directions @ (steps * units)
        links = np.exp(point[:size]).reshape(start.links.shape)
        factors = point[size + 1 : -2].reshape(-1, len(start.factors))
        weights = Weights(links, factors[0], factors[1:], np.exp(point[size]), point[-2])
        return weights, np.exp(point[-1])

    def loss_and_slope(steps: np.ndarray) -> tuple[float, np.ndarray]:
        workers.step("Fitting the weights", 0, 1)
        loss, slope = surprise(choices, traits, *reached(steps))
        moves = steps * units
        return loss + pulls @ moves**2 / 2, (slope @ directions + pulls * moves) * units

    options = {"maxfun": _MOST_STEPS, "gtol": _FLAT_ENOUGH, "ftol": 0}
    found = minimize(loss_and_slope, 0 * units, jac=True, method="L-BFGS-B", options=options)
    return reached(found.x)[0]


def surprise(
    choices: Choices, traits: np.ndarray, weights: Weights, sharpness: float
) -> tuple[float, np.ndarray]:
    """The loss without the pull, and its slope along each parameter."""
    by_links, by_floor, logs = _scores(choices, traits, weights)
    chances = np.exp(np.float32(sharpness) * logs) * choices.is_open
    chances /= chances.sum(axis=1, keepdims=True)
    hits = np.nonzero(choices.wanted)
    hit_chances = chances[hits].astype(float)
    loss = -choices.wanted[hits] @ np.log(hit_chances + _LUCK)

    foreseen = choices.wanted[hits] * hit_chances / (hit_chances + _LUCK)
    along_logs = chances * np.bincount(hits[0], foreseen).astype(np.float32)[:, None]
    along_logs[hits] -= foreseen
    along_logs *= np.float32(sharpness)
    along_sums = along_logs / (by_links + by_floor)
    along_floor = along_sums * by_floor
    sums = choices.sums.reshape(weights.links.size, -1)
    along_factors = [along_logs, *(along_logs * trait[:, None] for trait in traits.T)]
    items, size = choices.items.ravel(), len(choices.features)
    by_item = np.array([np.bincount(items, along.ravel(), size) for along in along_factors])
    return loss, np.r_[
        sums @ (along_sums * (by_links > 0)).ravel() * weights.links.ravel(),
        along_floor.sum(dtype=float),
        (by_item @ choices.features).ravel(),
        (along_floor * choices.popularity.astype(np.float32)[choices.items]).sum(dtype=float),
        (along_logs * logs).sum(dtype=float),
    ]


def shares_in_lists(
    choices: Choices, traits: np.ndarray, weights: Weights
) -> tuple[np.ndarray, float]:
    """How much of the likely items' scores each table and fade gives, and the floor, in cases."""
    _, by_floor, logs = _scores(choices, traits, weights)
    chances = np.exp(np.float32(_START_SHARPNESS) * logs) * choices.is_open
    chances /= chances.sum(axis=1, keepdims=True)
    parts = np.maximum(choices.sums, 0) * weights.links.astype(np.float32)[:, :, None, None]
    chances /= parts.sum(axis=(0, 1)) + by_floor
    return np.tensordot(parts, chances).astype(float), float((by_floor * chances).sum())


def _scores(
    choices: Choices, traits: np.ndarray, weights: Weights
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Each candidate's sum of links, its floor, and the logarithm of its score against the best."""
    by_links = np.maximum(np.tensordot(weights.links.astype(np.float32), choices.sums), 0)
    floors = (weights.floor * np.exp(weights.floor_power * choices.popularity)).astype(np.float32)
    by_floor = choices.masses[:, None] * floors[choices.items]
    factors = (choices.features @ weights.factors).astype(np.float32)
    logs = np.log(by_links + by_floor) + factors[choices.items]
    for trait, tilt in zip(traits.T.astype(np.float32), weights.tilts, strict=True):
        logs += trait[:, None] * (choices.features @ tilt).astype(np.float32)[choices.items]
    best = logs.max(axis=1, keepdims=True, where=choices.is_open, initial=-np.inf)
    return by_links, by_floor, (logs - best) * choices.is_open
