"""The kind `sequence`, behind the task `next`."""

from collections import Counter, defaultdict
from math import sqrt

import numpy as np
import pytest
from pairs_support import PLAIN, loaded, table
from pytest import approx

COUNTING = PLAIN | {"task": "next", "decay": 1, "backward": 0.5}


def visits(*sequences):
    return [(f"u{user}", item) for user, items in enumerate(sequences) for item in items]


def test_pairs_fade_with_their_gap_and_count_less_backwards(tmp_path):
    db = loaded(tmp_path, visits("ABC", "AB", "BA"))
    db.refresh(**COUNTING)
    assert table(db) == approx(
        {"AB": 1 + 1 + 0.5, "BA": 0.5 + 0.5 + 1, "BC": 1, "CB": 0.5, "AC": 1 / 2, "CA": 0.5 / 2}
    )
    assert table(db, "overlap") == {"AB": 3, "BA": 3, "BC": 1, "CB": 1, "AC": 1, "CA": 1}


def test_times_give_the_order_and_the_source_settles_ties(tmp_path):
    rows = [("u", "D", "2024-03-01"), ("u", "C", "2024-01-01"), ("u", "A", "2024-01-01")]
    db = loaded(tmp_path, [*rows, ("u", "B", "2024-02-01")], ("user", "item", "time"))
    db.refresh(**COUNTING | {"window": 1, "backward": 0})
    assert table(db) == {"CA": 1, "AB": 1, "BD": 1}


def test_ignored_events_refunds_and_guests_are_no_steps(tmp_path):
    events = {"A": "view", "X": "impression", "Y": "refund", "B": "purchase"}
    rows = [("u", item, event, None) for item, event in events.items()]
    rows += [(None, item, "purchase", "order") for item in "AC"]
    db = loaded(tmp_path, rows, ("user", "item", "event", "order_id"))
    db.refresh(**COUNTING)
    assert table(db) == {"AB": 1, "BA": 0.5}


def test_old_pairs_count_less(tmp_path):
    rows = [(*row, f"2024-0{month}-01") for month, row in enumerate(visits("AB", "AC"), 1)]
    db = loaded(tmp_path, rows, ("user", "item", "time"))
    db.refresh(**COUNTING | {"oldest": 0.25})
    # Half of all rows lie between the two steps at A.
    assert table(db)["AB"] / table(db)["AC"] == approx(0.25**0.5, rel=0.01)


def test_a_second_hop_joins_items_that_never_met(tmp_path):
    db = loaded(tmp_path, visits("AB", "AB", "AB", "AC", "BD", "CD", "CD", "BC", "CA"))
    db.refresh(**COUNTING | {"backward": 0, "hop": 0.5})
    found = {pair: value for pair, value in table(db).items() if pair[0] == "A"}
    # B has 3/4 of A's list and C has 1/4. The way back from C to A is dropped.
    assert found == approx({"AB": 3, "AC": 1 + 0.5 * 3 / 4, "AD": 0.5 * (3 / 4 + 2 / 4)})
    assert [table(db, "overlap")[pair] for pair in ("AB", "AC", "AD")] == [3, 1, 0]


@pytest.mark.parametrize("via", ["history", "candidate"])
def test_every_setting_agrees_with_plain_loops(tmp_path, via):
    random = np.random.default_rng(0)
    sequences = [random.choice(list("ABCDEFGHIJKL"), size) for size in random.integers(1, 12, 30)]
    sums, users = Counter(), defaultdict(set)
    for user, items in enumerate(sequences):
        for at, first in enumerate(items):
            for to, second in enumerate(items):
                if first != second and abs(to - at) <= 3:
                    weight = abs(to - at) ** -0.8 * (1 if to > at else 0.3) * len(items) ** -0.4
                    owner = first if via == "history" else second
                    sums[first + second] += weight / sqrt(list(items).count(owner))
                    users[first + second].add(user)
    smoothed = {item: 2 + sum(item in items for items in sequences) for item in "ABCDEFGHIJKL"}
    lists = defaultdict(list)
    for pair, total in sums.items():
        overlap = len(users[pair])
        ratio = total / (smoothed[pair[0]] ** 0.6 * smoothed[pair[1]] ** 0.2)
        stored = pair if via == "history" else pair[::-1]
        if overlap >= 2:
            lists[stored[0]].append((ratio**0.7 * overlap / (overlap + 3), stored))
    expected = {pair: value for each in lists.values() for value, pair in sorted(each)[-4:]}

    db = loaded(tmp_path, visits(*sequences))
    db.refresh(task="next", via=via, k=4, min_overlap=2, shrink=3)
    db.refresh(window=3, decay=0.8, backward=0.3, activity=0.4)
    db.refresh(specificity=0.6, popularity=0.2, smoothing=2, power=0.7)
    assert table(db) == approx(expected, rel=1e-5)


def test_one_visit_of_a_hundred_thousand_clicks_is_learnt(tmp_path):
    db = loaded(tmp_path, [("bot", f"i{click % 5_000}") for click in range(100_000)])
    db.refresh(task="next")
    assert list(db.recommend_for_items(["i7"], 1, exclude=["i7"])["item_id"]) == ["i8"]
    assert len(table(db)) == 5_000 * 2 * db.settings()["window"]


def test_a_visitor_who_loops_does_not_outvote_the_others(tmp_path):
    db = loaded(tmp_path, visits("AX" * 100, *["AB"] * 30))
    db.refresh(task="next")
    assert table(db)["AB"] > table(db)["AX"]


@pytest.mark.parametrize("hop", [0, 1])
def test_users_of_one_step_give_no_neighbours(tmp_path, hop):
    db = loaded(tmp_path, visits("A", "B", "AA"))
    db.refresh(task="next", hop=hop)
    assert table(db) == {}
