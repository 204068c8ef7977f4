"""The fit alone, on choices that were drawn from known weights."""

import numpy as np
from pytest import approx

from cfdb.kernels.workers import Workers
from cfdb.learning.choices import Choices, Weights
from cfdb.learning.softmax import best_weights, surprise

FLOOR = {"floor": 0.1, "floor_power": 0.5}
TRUE = Weights(np.array([[1.0], [0.2]]), np.array([0.5, -0.3]), np.array([[0, 0.2]]), **FLOOR)
START = Weights(np.array([[0.5], [0.5]]), np.zeros(2), np.zeros((1, 2)), **FLOOR)
SHARPNESS, ITEMS, CANDIDATES = 1.4, 50, 10


def drawn(cases):
    rng = np.random.default_rng(0)
    sums = rng.exponential(size=(2, 1, cases, CANDIDATES)).astype(np.float32) ** 2
    items = rng.integers(ITEMS, size=(cases, CANDIDATES))
    features, popularity = rng.normal(size=(ITEMS, 2)), rng.normal(size=ITEMS)
    floors = TRUE.floor * np.exp(TRUE.floor_power * popularity[items])
    scores = np.exp(features @ TRUE.factors)[items] * (np.tensordot(TRUE.links, sums) + floors)
    traits, masses = rng.normal(size=(cases, 1)), np.ones(cases, np.float32)
    scores *= np.exp(traits * (features @ TRUE.tilts[0])[items])
    is_open = np.tile(np.arange(CANDIDATES) > 0, (cases, 1))
    odds = scores**SHARPNESS * is_open
    wanted = rng.multinomial(1, odds / odds.sum(axis=1, keepdims=True)).astype(np.float32)
    return Choices(sums, masses, masses, items, is_open, wanted, features, popularity), traits


def test_many_cases_give_back_the_weights_that_they_were_drawn_from():
    found = best_weights(*drawn(20_000), START, np.eye(2), Workers(1))
    assert found.links[1, 0] / found.links[0, 0] == approx(0.2, rel=0.15)
    assert found.factors == approx(TRUE.factors, abs=0.04)
    assert found.tilts == approx(TRUE.tilts, abs=0.04)


def test_three_cases_leave_the_factors_near_their_start():
    assert best_weights(*drawn(3), START, np.eye(2), Workers(1)).factors == approx(
        START.factors, abs=0.1
    )


def test_the_slope_is_that_of_the_loss():
    choices, step = drawn(200), 0.01

    def at(point):
        links, floor = np.exp(point[:2, None]), np.exp(point[2])
        weights = Weights(links, point[3:5], point[None, 5:7], floor, point[7])
        return surprise(*choices, weights, np.exp(point[8]))

    point = np.linspace(-0.5, 0.3, 9)
    rises = [at(point + move)[0] - at(point - move)[0] for move in step * np.eye(9)]
    assert at(point)[1] == approx(np.array(rises) / (2 * step), abs=0.05)
