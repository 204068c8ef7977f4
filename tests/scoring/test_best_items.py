"""Passing over tiers of items changes no list: the scorer against scoring every item in NumPy."""

from dataclasses import replace
from math import exp, log

import numpy as np
import pandas as pd
import pytest
from scipy import sparse

import cfdb
from cfdb.models.constants import UNFADED, Trait
from cfdb.models.model import SignalLinks
from cfdb.scoring.evidence import NOTHING_HIDDEN, SEEN
from cfdb.scoring.scorer import Scorer
from cfdb.store.file.access import DatabaseFile
from cfdb.store.models.snapshot import read_snapshot

ITEMS, SOURCES, GROUPS, NEUTRAL = 5_000, 200, 6, 3


@pytest.fixture(scope="module")
def snapshot(tmp_path_factory):
    db = cfdb.connect(tmp_path_factory.mktemp("best") / "db.duckdb")
    ids = [f"{item:04}" for item in range(ITEMS)]
    db.load(pd.DataFrame({"user": ids, "item": ids, "rating": [1, 2, 3, 4, 5] * (ITEMS // 5)}))
    db.refresh(metric="cosine", neutral=NEUTRAL)
    with DatabaseFile(db.path).reading() as connection:
        return read_snapshot(connection, ["default"], 1)


def draw_links(rng, per_source, signed):
    """Few distinct strengths, which fall with a hidden order of items, so that many scores tie."""
    strength = 2.0 ** -(rng.permutation(ITEMS) // 700)
    links = sparse.random_array((SOURCES, ITEMS), density=per_source / ITEMS, format="csr", rng=rng)
    steps = rng.choice([-2, 1, 2] if signed else [1, 2], links.nnz)
    links.data = (strength[links.indices] * steps).astype(np.float32)
    links.resize(ITEMS, ITEMS)
    return links


@pytest.mark.parametrize("per_source", [15, 600])
@pytest.mark.parametrize(
    ("signed", "prior", "tilt"),
    [(False, 0, 0), (True, 0, 0), (False, 0.05, 0), (True, 1, 0), (False, 0, 1), (True, 1, 1)],
)
def test_the_best_items_are_found_and_ties_go_to_the_first(
    snapshot, per_source, signed, prior, tilt
):
    rng, model = np.random.default_rng(0), snapshot.models["default"]
    first, second, third = (draw_links(rng, per_source, signed) for _ in range(3))
    third += first
    lift, floor = rng.choice([0.3, 1, 1, 2.5], ITEMS), rng.random(ITEMS).round(2) ** 20
    is_new, group = rng.random(ITEMS) < 0.2, rng.integers(GROUPS, size=ITEMS, dtype=np.int32)
    tilts = tilt * rng.choice([-1.0, 0, 0.5], ITEMS)
    floor_and_traits = {"floor_evidence": ((1, UNFADED),), "traits": (Trait("size", UNFADED),)}
    model = replace(
        model,
        signals=(
            SignalLinks("first", first, ((1, UNFADED),)),
            SignalLinks("second", second, ((0.25, UNFADED),)),
            SignalLinks("third", third, ((1, UNFADED),)),
        ),
        terms=model.terms._replace(lift=lift, floor=floor, is_new=is_new, size_tilt=tilts),
        constants=replace(model.constants, floor_weight=prior, **floor_and_traits),
    )
    scorer = Scorer(model, snapshot.interactions)

    for _ in range(60):
        n, hidden_from = int(rng.choice([1, 10, 300])), rng.choice([SEEN, NOTHING_HIDDEN]).item()
        with_new, needs_evidence, is_boosted = (rng.random(3) < 0.5).tolist()
        items = rng.choice(SOURCES, rng.choice([1, 4, 60]), replace=False)
        weights = rng.choice([-1, 0, 0.5, 1, 2], len(items))
        allowed, most = rng.random(ITEMS) < rng.choice([0.01, 1]), rng.choice([0, 2, 999], GROUPS)
        boost = rng.choice([0, 0.5, 1, 1000], ITEMS, p=[0.1, 0.2, 0.699, 0.001]) ** is_boosted
        factors = rng.choice(ITEMS, 50, replace=False), rng.choice([0, 0.5, 40], 50)
        candidates = scorer.candidates(allowed, boost if is_boosted else None, with_new)._replace(
            hidden_from=hidden_from,
            needs_evidence=needs_evidence,
            group_starts=np.arange(ITEMS + 1, dtype=np.int32),
            groups=group,
            most=most,
        )
        rated = [f"{item:04}" for item in items], weights + NEUTRAL
        found = scorer.best("nobody", n, candidates, rated, dict(zip(*factors, strict=True)))

        least = prior * weights.clip(0).sum() * floor
        plain = lift * (weights @ (first + third)[items] + 0.25 * weights @ second[items]) + least
        size = np.clip(log(0.01 + weights.clip(0).sum()), -2.5, 2.5)
        scores = plain * [exp(size * each) for each in tilts] * boost
        scores[factors[0]] *= factors[1]
        is_listed = allowed & (with_new | ~is_new) & (scores > 0)
        is_listed &= (plain > least) | (not needs_evidence)
        is_listed[items] &= hidden_from == NOTHING_HIDDEN
        order = np.argsort(-scores, kind="stable")
        order = order[is_listed[order]]
        place_in_group = pd.Series(order).groupby(group[order]).cumcount().to_numpy()
        expected = order[place_in_group < most[group[order]]][:n]
        assert found.items.tolist() == expected.tolist()
        assert found.scores.tolist() == scores[expected].tolist()
        assert found.sources.tolist() == (plain > least)[expected].tolist()
