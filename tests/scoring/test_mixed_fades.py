"""A model of several tables, each with its own mix of fades, against its formula."""

from dataclasses import replace
from math import exp, log, log2

import numpy as np
import pandas as pd
import pytest
from pytest import approx
from scipy import sparse

import cfdb
from cfdb import learning
from cfdb.models.constants import Fade, Trait
from cfdb.models.model import SignalLinks

ITEMS, DAY, NOW = "ABCDEFGH", 86_400_000_000, pd.Timestamp("2024-01-20")
ITEM_FADE = Fade("items", 1.5, steepness=2, emphasis=0.5, norm=0.5, cushion=1)
TIME_FADE, BRIEF_FADE = Fade("time", 4 * DAY), Fade("time", DAY / 2, emphasis=0, norm=3, cushion=3)
STEP_FADE, SLOW_STEP_FADE = Fade("steps", 2, norm=1), Fade("steps", 20)
MIXES = {
    "walk": ((0.7, ITEM_FADE), (0.2, TIME_FADE), (1e3, BRIEF_FADE)),
    "unused": (),
    "sequence": ((1.5, STEP_FADE), (0.1, SLOW_STEP_FADE), (0.1, ITEM_FADE)),
}
FLOOR_MIX, FLOOR_WEIGHT, MOST_MASS = ((1, STEP_FADE), (1, TIME_FADE)), 0.3, 2
# Each row's item, day of January and quantity. One is dated after the model's `now`.
ANN = [("A", 2, 1), ("B", 5, 3), ("C", 5, 1), ("A", 12, 2), ("D", 25, 7)]

rng = np.random.default_rng(0)
TABLES = {name: (rng.random((8, 8)) * (rng.random((8, 8)) < 0.6)).astype("f4") for name in MIXES}
LIFT, FLOOR = rng.random((2, 8)) + 0.5
TILTS = dict(zip(("size_tilt", "recency_tilt"), rng.normal(0, 0.3, (2, 8)), strict=True))
# Only a trait reads the second fade. Ann is far more recent than usual, and so is cut off.
TRAITS = Trait("size", ITEM_FADE, 1, 0.5), Trait("recency", Fade("time", 9 * DAY), -9, 1)


def evidence(fade):
    days = {item: day for item, day, _ in ANN}
    raw = {}
    for item, day in days.items():
        value = log2(1 + sum(units for other, _, units in ANN if other == item)) ** fade.emphasis
        later = sum((other > day) + (other == day) / 2 for other in days.values()) - 0.5
        backs = [back for back, row in enumerate(reversed(ANN)) if row[0] == item]
        halvings = max(NOW.day - day, 0) * DAY / fade.length
        raw[item] = {
            "items": value / (1 + later / fade.length) ** fade.steepness,
            "time": value / 2**halvings if fade.over == "time" and halvings <= 16 else 0,
            "steps": sum(exp(-back / fade.length) for back in backs),
        }[fade.over]
    divisor = (fade.cushion + sum(raw.values())) ** fade.norm
    return np.array([raw.get(item, 0) / divisor for item in ITEMS])


def mixed(mix):
    return sum((weight * evidence(fade) for weight, fade in mix), np.zeros(len(ITEMS)))


BY_SIGNAL = {name: LIFT * (mixed(mix) @ TABLES[name]) for name, mix in MIXES.items() if mix}
BY_SIGNAL["popular"] = FLOOR_WEIGHT * min(mixed(FLOOR_MIX).sum(), MOST_MASS) * FLOOR
LINKED = sum(BY_SIGNAL.values()) - BY_SIGNAL["popular"]
SIZE = (log(0.01 + evidence(ITEM_FADE).sum()) - 1) / 0.5
SUIT = np.exp(SIZE * TILTS["size_tilt"] + 2.5 * TILTS["recency_tilt"])
BY_SIGNAL = {name: SUIT * scores for name, scores in BY_SIGNAL.items()}
SCORES = dict(zip(ITEMS, sum(BY_SIGNAL.values()), strict=True))


@pytest.fixture(scope="module")
def db(tmp_path_factory):
    fit = learning.fit

    def fit_mixed(*arguments):
        model = fit(*arguments)
        floor = {"floor_evidence": FLOOR_MIX, "floor_weight": FLOOR_WEIGHT, "most_mass": MOST_MASS}
        return replace(
            model,
            signals=tuple(
                SignalLinks(name, sparse.csr_array(TABLES[name]), mix)
                for name, mix in MIXES.items()
            ),
            terms=model.terms._replace(lift=LIFT, floor=FLOOR, **TILTS),
            constants=replace(model.constants, now=NOW.value // 1000, traits=TRAITS, **floor),
        )

    rows = [("ann", *row) for row in ANN] + [("bob", item, 3, 1) for item in ITEMS]
    log = pd.DataFrame(rows, columns=["user", "item", "time", "quantity"])
    db = cfdb.connect(tmp_path_factory.mktemp("mixed") / "db.duckdb")
    db.load(log.assign(time=[NOW.replace(day=day) for day in log.time]))
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(learning, "fit", fit_mixed)
        db.refresh(metric="cosine", weight="log", shrink=0)
    return db


@pytest.fixture(params=["sql", "memory"])
def ask(request, db):
    door = db if request.param == "sql" else db.recommender()
    return lambda question, *arguments: pd.DataFrame(getattr(door, question)(*arguments))


def test_a_list_follows_the_formula(ask):
    found = ask("recommend", "ann")
    assert list(found.item_id) == sorted("EFGH", key=SCORES.get, reverse=True)
    assert list(found.score) == approx([SCORES[item] for item in found.item_id])


@pytest.mark.parametrize("item", "EH")
def test_each_signal_explains_its_own_share(ask, item):
    shares = ask("explain", "ann", item).groupby("signal").contribution.sum()
    expected = {name: scores[ITEMS.index(item)] for name, scores in BY_SIGNAL.items()}
    assert dict(shares) == approx({name: share for name, share in expected.items() if share})


def test_an_audience_reads_every_table(ask, db):
    [(activity,)] = db.sql("SELECT lift FROM cfdb_ids WHERE id = 'ann'").to_numpy()
    expected = LINKED[ITEMS.index("E")] * activity / (evidence(ITEM_FADE).sum() + 1)
    assert dict(ask("audience", "E")[["user_id", "score"]].to_numpy()) == approx({"ann": expected})


@pytest.mark.parametrize("brief", [(1e3, BRIEF_FADE), (4, Fade("none", emphasis=0, norm=5))])
def test_an_audience_in_sql_passes_over_nobody_who_belongs_in_it(tmp_path, monkeypatch, brief):
    """SQL weighs only the users whose bound is high enough, and memory weighs them all."""
    rng, fit = np.random.default_rng(1), learning.fit
    mixes = [((0.1, ITEM_FADE), (2, STEP_FADE)), (brief,)]

    def fit_bounded(*arguments):
        model, links = fit(*arguments), (rng.random((2, 60, 60)) ** 30).astype("f4")
        signals = tuple(map(SignalLinks, "ab", map(sparse.csr_array, links), mixes))
        constants = replace(model.constants, now=NOW.value // 1000, floor_evidence=(), traits=())
        return replace(model, signals=signals, constants=constants)

    monkeypatch.setattr(learning, "fit", fit_bounded)
    log = {"user": rng.integers(3_000, size=12_000), "item": rng.integers(60, size=12_000)}
    db = cfdb.connect(tmp_path / "db")
    db.load(pd.DataFrame(log).assign(time=NOW - pd.to_timedelta(rng.random(12_000) * 30, "D")))
    db.refresh(metric="cosine")
    query = "SELECT macro_definition FROM duckdb_functions() WHERE function_name = 'audience'"
    assert "infinity" not in db.sql(query).iloc[0, 0]
    live = db.recommender()
    for item, n in [(0, 1), (1, 10), (2, 150), (3, 150), (4, 700)]:
        found, expected = db.audience(item, n), pd.DataFrame(live.audience(item, n))
        assert list(found.user_id) == list(expected.user_id) and len(found) == n
        assert list(found.score) == approx(list(expected.score))


def test_similar_items_keep_to_the_metric(ask):
    found = ask("similar_items", "E", 3)
    assert (list(found.item_id), list(found.similarity)) == (["F", "G", "H"], approx([1, 1, 1]))
