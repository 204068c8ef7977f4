"""What a refresh learns from logs in which the truth was planted."""

import shutil

import numpy as np
import pandas as pd
import pytest
from pytest import approx
from scipy.sparse import csr_array

import cfdb
from cfdb import bundle
from cfdb.learning import learner, lessons
from cfdb.models.choosing import resolve
from cfdb.signals import signal
from cfdb.store.events.reading import read_learnable
from cfdb.store.file.access import DatabaseFile

ITEMS, STEPS = 200, 10
MODEL_TABLES = "SELECT * EXCLUDE (model_id) FROM {} ORDER BY ALL"


def series(users=1_200):
    """Readers of a series: most days they take the next volume, and else any. Days are shared."""
    rng = np.random.default_rng(0)
    jumps = np.where(rng.random((users, STEPS)) < 0.7, 1, rng.integers(ITEMS, size=(users, STEPS)))
    items = (rng.integers(ITEMS, size=(users, 1)) + jumps.cumsum(axis=1)) % ITEMS
    days = np.sort(rng.integers(300, size=(users, STEPS)), axis=1)
    rows = {"user": np.repeat(np.arange(users), STEPS), "item": items.ravel()}
    times = pd.Timestamp("2024-01-01") + pd.to_timedelta(days.ravel(), "D")
    return pd.DataFrame(rows).assign(time=times).drop_duplicates(["user", "item"])


def built(folder, rows, **settings):
    db = cfdb.connect(folder / f"{len(list(folder.glob('*.duckdb')))}.duckdb")
    db.load(rows)
    db.refresh(**settings)
    return db


def shares(db, part, model="default"):
    return db.weights(model).query("part == @part").set_index("name")["share"]


def overlap(lists, others):
    return len(lists.merge(others, on=["user_id", "item_id"])) / len(lists)


@pytest.fixture(scope="module")
def series_file(tmp_path_factory):
    return built(tmp_path_factory.mktemp("series"), series()).path


@pytest.fixture
def db(series_file, tmp_path):
    return cfdb.connect(shutil.copy(series_file, tmp_path))


def test_an_audience_counts_activity_in_full_once_the_score_is_learnt(db):
    db.refresh("plain", learn="off")
    query = """SELECT lift FROM cfdb_ids JOIN cfdb_models USING (model_id)
               WHERE model = '{}' AND kind = 'user' ORDER BY id"""
    learnt, plain = (db.sql(query.format(model))["lift"] for model in ("default", "plain"))
    assert learnt.std() > 0
    assert list(learnt**0.8) == approx(list(plain))


def test_readers_of_a_series_are_offered_the_next_volume(db):
    db.refresh("plain", learn="off")
    last = series().groupby("user")["item"].last()

    def share_offered(model):
        first = db.recommend_many(n=1, model=model).astype({"user_id": int, "item_id": int})
        return np.mean(first.item_id.to_numpy() == (last[first.user_id].to_numpy() + 1) % ITEMS)

    assert share_offered("default") > 0.7 and share_offered("plain") < 0.35
    assert shares(db, "signal").idxmax() == "sequence"
    assert shares(db, "recency")[["latest", "recent"]].sum() > 0.95


def test_a_signal_that_adds_nothing_is_not_stored(db):
    stored = db.sql("SELECT unnest(signals ->> '$[*].signal') AS name FROM cfdb_models")["name"]
    assert "tastes" not in set(stored)
    assert {*stored, "popular"} == set(shares(db, "signal").index)


def test_the_same_rows_give_the_same_model_in_any_order_and_on_any_threads(db, tmp_path):
    other = built(tmp_path, series().sample(frac=1, random_state=1), threads=3)
    for table in ("cfdb_links", "cfdb_ids WHERE kind = 'item'"):
        assert other.sql(MODEL_TABLES.format(table)).equals(db.sql(MODEL_TABLES.format(table)))
    assert other.weights().equals(db.weights())


def test_sql_and_memory_agree_and_explain_adds_up(db):
    listed, in_memory = db.recommend(7), db.recommender().recommend(7)
    assert [(row.item_id, row.score) for row in in_memory] == [
        (row.item_id, approx(row.score)) for row in listed.itertuples()
    ]
    terms = db.explain(7, listed.item_id[0])
    assert terms.contribution.sum() == approx(listed.score[0])
    assert "sequence" in set(terms.signal)


def test_a_late_trend_neither_fills_most_lists_nor_beats_what_was_just_viewed(
    shared_data, tmp_path
):
    lines = pd.read_csv(shared_data / "online-retail" / "online-retail.csv.gz", dtype=str)
    db = built(tmp_path, lines)
    lists = db.recommend_many()
    assert lists.item_id.value_counts().max() < 0.4 * lists.user_id.nunique()
    live = db.recommender()
    for clock in ("22726", "22727"):
        live.record("visitor", clock)
    titles = lines.dropna().groupby("StockCode").Description.last()
    listed = titles[[row.item_id for row in live.recommend("visitor")]]
    assert listed[:4].str.contains("CLOCK").all() and not listed.str.contains("BICYCLE").any()


def test_a_catalogue_leaves_the_lists_of_long_histories_as_they_were_learnt(movielens):
    movielens.refresh("without_text", content="none")
    lists, plain = (movielens.recommend_many(model=name) for name in ("default", "without_text"))
    assert lists.merge(plain, on=["user_id", "item_id"]).groupby("user_id").size().min() >= 8


def test_films_that_one_person_has_rated_fill_no_list(movielens):
    lone = movielens.sql("SELECT item_id FROM ratings GROUP BY item_id HAVING count(*) = 1")
    listed = movielens.recommend_many().merge(lone)
    assert len(listed) < 610 * 10 / 200 and listed.groupby("user_id").size().max() <= 3


def test_a_cart_of_one_card_gets_cards_whatever_the_season(shared_data, tmp_path):
    lines = pd.read_csv(shared_data / "online-retail" / "online-retail.csv.gz", dtype=str)
    titles = lines.dropna().groupby("StockCode").Description.last()
    card = titles.index[titles.str.strip() == "CARD PSYCHEDELIC APPLES"][0]
    listed = built(tmp_path, lines, task="together").recommend_for_items([card], 3)
    assert titles[listed.item_id].str.contains("CARD").all()


def test_long_histories_get_rare_items_where_they_go_on_to_take_those(tmp_path):
    """Everyone starts with six of the 40 best sellers, and takes any other item after that."""
    rng, rows = np.random.default_rng(0), []
    for user in range(3_000):
        items = [*rng.choice(40, 6, replace=False), *40 + rng.choice(160, 8, replace=False)]
        days = rng.integers(300) + 5 * np.arange(len(items))
        rows += [(user, item, day) for item, day in zip(items, days, strict=True) if day < 300]
    log = pd.DataFrame(rows, columns=["user", "item", "time"])
    db = built(tmp_path, log.assign(time=pd.to_datetime(log.time, unit="D", origin="2024-01-01")))
    lists, sizes = db.recommend_many().astype({"user_id": int}), log.user.value_counts()
    is_rare, size = lists.item_id.astype(int) >= 40, sizes[lists.user_id].to_numpy()
    assert is_rare[size <= 3].mean() < 0.1 and is_rare[size >= 8].mean() > 0.9
    assert "A long history favours items that few have taken" in db.weights().meaning.str.cat()
    for user in sizes.drop_duplicates().index:
        in_sql = db.recommend(user)
        assert list(in_sql.score) == list(lists.score[lists.user_id == user])
        assert db.explain(user, in_sql.item_id[0]).contribution.sum() == approx(in_sql.score[0])


def test_where_few_users_come_back_earlier_stretches_count_less_and_less(db, monkeypatch):
    with DatabaseFile(db.path).reading() as connection:
        rows = read_learnable(connection, 1)
    log = lessons.Hashed(rows, signal.hashes_of(rows.users), signal.hashes_of(rows.items))
    settings = resolve({"recency": "on"}, "count")
    usual = list(lessons.lessons_of(log, settings, 3))
    assert [lesson.worth for lesson in usual] == [1, 1, 1]
    cases = sum(lesson.wanted.shape[0] for lesson in usual)
    monkeypatch.setattr(lessons, "_ENOUGH_CASES", 1.25 * cases)
    worths = [lesson.worth for lesson in lessons.lessons_of(log, settings, 3)]
    assert worths == approx([1, 1, 1, 0.2])


def test_similar_items_keep_to_the_metric(db):
    db.refresh("plain", learn="off")
    assert db.similar_items(5).equals(db.similar_items(5, model="plain"))


def test_a_named_setting_is_never_refitted(db):
    db.refresh(trend=0, prior=0, fade=5)
    assert db.settings()["learn"] == "on"
    assert set(db.explain(7, db.recommend(7).item_id[0]).trend) == {1}
    assert "popular" not in shares(db, "signal") and shares(db, "item").empty
    assert shares(db, "recency").to_dict() == {"history": 1}


def test_a_small_log_gets_the_hand_set_lists_and_leaves_them_without_a_jump(tmp_path, monkeypatch):
    rows = pd.read_csv(bundle.SAMPLE / "ratings.csv", dtype=str)
    small = built(tmp_path, rows[: learner.TOO_FEW_PAIRS])
    small.refresh("plain", learn="off")
    lists = small.recommend_many()
    assert lists.equals(small.recommend_many(model="plain"))
    assert small.weights().name[0] == "hand-set"
    larger = built(tmp_path, rows[: learner.TOO_FEW_PAIRS + 3])
    assert larger.weights().name[0] == "learnt"
    larger.refresh("plain", learn="off")
    by_hand = larger.recommend_many(model="plain")
    assert overlap(by_hand, larger.recommend_many()) >= 0.95
    monkeypatch.setattr(learner, "ENOUGH_PAIRS", learner.TOO_FEW_PAIRS + 1)
    larger.refresh("default", force=True)
    assert overlap(by_hand, larger.recommend_many()) < 0.8  # So it is the ramp that holds them.


@pytest.mark.parametrize("learn", ["on", "off"])
def test_variety_holds_popular_items_back(tmp_path, learn):
    rows = pd.read_csv(bundle.SAMPLE / "ratings.csv", dtype=str)
    db = built(tmp_path, rows, learn=learn, variety=0)
    db.refresh("varied", learn=learn, variety=0.6)
    hot = db.trending(n=1_000).set_index("item_id").score
    plain, varied = (hot[db.recommend_many(model=m).item_id].mean() for m in ("default", "varied"))
    assert varied < 0.8 * plain


def test_variety_leaves_what_a_user_has_viewed_as_it_was(tmp_path):
    rows = pd.read_csv(bundle.SAMPLE / "shop_events.csv", dtype=str)
    db = built(tmp_path, rows, learn="off")
    db.refresh("varied", learn="off", variety=0.6)
    user, item = db.recommend_many(n=1).iloc[0][["user_id", "item_id"]]
    plain, varied = (
        db.explain(user, item, model=model).groupby("signal").contribution.sum()
        for model in ("default", "varied")
    )
    assert varied["own"] == approx(plain["own"], rel=1e-5)
    assert varied["neighbors"] != approx(plain["neighbors"], rel=0.05)


@pytest.mark.parametrize(
    ("users_of_an_item", "fewest_pairs", "most_pairs", "share"),
    [
        ((60, 500), 1_000, 5_000, 1),  # It is too sparse to spare anyone, however large.
        ((6, 30), 1_000, 50_000, 0.5),
        ((6, 500), 1_000, 3_000, 0.25),
        ((30, 500), 1_000, 3_000, 0.5),
        ((6, 6), 9_000, 50_000, 0.75),
    ],
)
def test_a_sample_leaves_each_item_enough_users(
    db, monkeypatch, users_of_an_item, fewest_pairs, most_pairs, share
):
    """The series has nearly 12,000 pairs, and so 60 users for an item."""
    monkeypatch.setattr(lessons, "_USERS_OF_AN_ITEM", users_of_an_item)
    monkeypatch.setattr(lessons, "_FEWEST_PAIRS", fewest_pairs)
    monkeypatch.setattr(lessons, "_MOST_PAIRS", most_pairs)
    with DatabaseFile(db.path).reading() as connection:
        rows = read_learnable(connection, 1)
    log = lessons.Hashed(rows, signal.hashes_of(rows.users), signal.hashes_of(rows.items))
    assert len(log.sample().rows) / len(rows) == approx(share, abs=0.04)


def test_a_large_log_learns_the_same_lesson_from_a_sample(db, monkeypatch):
    monkeypatch.setattr(lessons, "_USERS_OF_AN_ITEM", (30, 30))
    monkeypatch.setattr(lessons, "_FEWEST_PAIRS", 0)
    monkeypatch.setattr(learner, "_MOST_ROWS_KEPT", 0)
    whole = db.weights().meaning[0]
    db.refresh(force=True)
    assert db.weights().meaning[0] != whole
    assert shares(db, "signal").idxmax() == "sequence"


def test_a_new_signal_is_one_class_and_is_used_if_it_helps(db, monkeypatch):
    monkeypatch.setattr(signal, "_REGISTERED", dict(signal.signals()))
    monkeypatch.setattr("cfdb.learning.parts.signals", lambda: signal._REGISTERED)
    monkeypatch.setattr("cfdb.learning.describing.signals", lambda: signal._REGISTERED)

    class NextVolume(signal.Signal):
        name, meaning, step = "next_volume", "The next volume", 1

        def links(self, past):
            items = past.training.interactions.items
            following = items.codes([str((int(each) + self.step) % ITEMS) for each in items.ids])
            return csr_array((np.ones(ITEMS, np.float32), (np.arange(ITEMS), following)))

    class FarVolume(NextVolume):
        name, step = "far_volume", ITEMS // 2

    db.refresh(force=True)
    found = shares(db, "signal")
    assert found["next_volume"] > 0.05 and found.get("far_volume", 0) < 0.01
    assert "next_volume" in set(db.explain(7, db.recommend(7).item_id[0]).signal)


@pytest.mark.parametrize("is_timed", [True, False])
@pytest.mark.parametrize("task", ["discover", "next", "together", "again"])
def test_every_task_learns_from_event_types_with_or_without_times(tmp_path, task, is_timed):
    rows = series(users=400).assign(event="view")
    bought = rows[rows.user % 4 > 0].assign(event="purchase")
    bought["basket"] = bought.user * 10 + bought.groupby("user").cumcount() // 4
    again = bought.assign(time=bought.time + pd.Timedelta("20D"), basket=bought.basket + 5)
    rows = pd.concat([rows, bought, again[again.item % 2 == 0]])
    db = built(tmp_path, rows if is_timed else rows.drop(columns="time"), task=task)
    assert db.weights().meaning[0].split()[2] != "0"
    assert shares(db, "signal").sum() == approx(1)
    listed = db.recommend(7)
    assert db.explain(7, listed.item_id[0]).contribution.sum() == approx(listed.score[0])


def test_the_command_says_what_was_learnt(db, cli):
    rows = cli(db, "weights", "--format", "json").rows()
    assert list(rows[0]) == ["model", "part", "name", "share", "weight", "meaning"]
    assert rows[1]["meaning"] == "What people took right after the same items"
    assert "no model 'typo'" in cli(db, "weights", "typo", succeeds=False).output
