"""Neighbours from the catalogue's text."""

import shutil

import duckdb
import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from pairs_support import loaded
from pytest import approx
from scipy.sparse import csr_array

import cfdb
from cfdb.kernels.ridge import no_entries, ridge_weights, squared_products
from cfdb.kernels.rows import kernel_arrays
from cfdb.signals import content
from cfdb.signals.tfidf import column_vectors, joined, terms_of
from cfdb.store.models.content_columns import LONGEST_TEXT, columns_of, read_text, usual_columns

TITLES = {
    "mug": "Blue ceramic mug",
    "tea": "Green tea leaves",
    "saw": "Steel hand saw",
    "nails": "Box of nails",
    "new": "Red ceramic mug",
    "odd": "Umbrella",
}


def shop_with(folder, titles=TITLES, more_rows=(), **settings):
    """Twelve users each of the first two items together, and twelve of the next two."""
    first, second, third, fourth = list(titles)[:4]
    pairs = [(first, second), (third, fourth)] * 12
    rows = [(f"u{user}", item) for user, pair in enumerate(pairs) for item in pair]
    db = loaded(folder, [*rows, *more_rows])
    db.load_items(pd.DataFrame(titles.items(), columns=["item_id", "title"]))
    db.refresh(**settings)
    return db


def ids(answer):
    return list(answer["item_id"])


def catalogue(**columns):
    connection = duckdb.connect()
    connection.from_arrow(pa.table({"item_id": ["a", "b"], **columns})).to_table("items")
    return connection


def test_ridge_weights_are_shared_among_copies():
    vectors = csr_array(np.array([[0.6, 0.8], [1, 0], [1, 0], [0, 1]], np.float32))
    pools = np.array([[0, 1, 2, 3], [0, 1, -1, -1]], np.int32)
    weights = ridge_weights(squared_products(kernel_arrays(vectors), pools, no_entries(2)), 1.0)
    assert weights[0] == approx([0.6**2 / (2 + 1), 0.6**2 / (2 + 1), 0.8**2 / (1 + 1)])
    assert weights[1] == approx([0.6**2 / (1 + 1), 0, 0])


def test_a_cosine_holds_each_idf_once_and_lone_terms_lengthen_a_text():
    vectors = joined(
        [column_vectors(pa.chunked_array([["the red mug", "the mug", "the saw"]]), False)], [1]
    )
    mug, red = np.log(4 / 3) + 1, np.log(4 / 2) + 1
    cosines = (vectors @ vectors.T).toarray()
    assert cosines[0, 1] == approx(mug / np.sqrt(mug * (mug + red)))
    assert cosines[0, 2] == 0


@pytest.mark.parametrize(
    ("text", "terms"),
    [
        ("Sci-Fi|CRÈME_brûlée", ["sci", "fi", "crème", "brûlée"]),
        ("ＵＳＢ充电器 茶", ["usb", "充电", "电器", "茶"]),
        ("กาแฟ", ["กาแ", "าแฟ"]),
        ("हिंदी किताब", ["हिंदी", "किताब"]),
    ],
)
def test_only_scripts_without_spaces_are_cut_into_runs(text, terms):
    assert terms_of(text) == terms


def test_a_new_item_has_the_neighbours_of_its_text_alone(tmp_path):
    db = shop_with(tmp_path)
    assert ids(db.similar_items("new")) == ["mug"]
    assert ids(db.similar_items("odd")) == []
    assert ids(db.similar_items("mug")) == ["tea"]
    assert ids(db.recommend("u0", among=["new", "odd"], fill=False)) == ["new"]
    assert list(db.explain("u0", "new")["reason"]) == ["content"]
    assert "new" not in ids(db.recommend("u0"))


def test_text_without_spaces_gives_neighbours(tmp_path):
    titles = {"a": "蓝色陶瓷杯子", "b": "绿茶叶", "c": "钢手锯", "d": "铁钉", "new": "红陶瓷杯"}
    assert ids(shop_with(tmp_path, titles).similar_items("new")) == ["a"]


@pytest.mark.parametrize("task", ["discover", "next", "together", "again"])
def test_a_cart_with_a_new_item_gets_its_like(tmp_path, task):
    db = shop_with(tmp_path, task=task)
    assert ids(db.recommend_for_items(["new"], fill=False)) == ["mug"]


def test_the_share_of_text_fades_to_nothing_as_users_arrive(tmp_path):
    users = {"none": 0, "half": content.WELL_KNOWN // 2, "all": content.WELL_KNOWN}
    titles = TITLES | dict.fromkeys(users, "Steel hand saw")
    rows = [(f"{item}{user}", item) for item, count in users.items() for user in range(count)]
    db = shop_with(tmp_path, titles, rows, k=1)
    found = {item: db.similar_items(item)["similarity"].sum() for item in users}
    assert found["none"] > 0
    assert found == approx({"none": found["none"], "half": found["none"] / 2, "all": 0})


def test_k_bounds_the_links_and_the_best_known_of_equal_texts_wins(tmp_path):
    titles = TITLES | {"copy": "Blue ceramic mug"}
    db = shop_with(tmp_path, titles, [("zoe", "copy")], k=1)
    assert ids(db.similar_items("new")) == ["mug"]


def test_a_common_term_leads_only_to_its_best_known_items(tmp_path, monkeypatch):
    monkeypatch.setattr(content, "_SEARCH_WORK", 0)
    monkeypatch.setattr(content, "_FEWEST_ITEMS_PER_TERM", 1)
    db = shop_with(tmp_path, TITLES | {"cup": "Tin mug"}, [("zoe", "cup")])
    assert ids(db.similar_items("new")) == ["mug"]


def test_content_can_be_named_or_turned_off(tmp_path):
    db = shop_with(tmp_path, content="none")
    assert db.recommender().recommend_for_items(["new"], fill=False) == []
    db.refresh(content="TITLE")
    assert ids(db.similar_items("new")) == ["mug"]
    with pytest.raises(cfdb.Error, match="colour"):
        db.refresh(content="colour")


def test_only_columns_of_words_and_categories_are_chosen():
    connection = catalogue(
        title=["X1", "X2"],
        description=["A mug.", None],
        category_id=[3, 4],
        tags=[["tea", "gift"], ["tools"]],
        Farbe=["rot", "blau"],
        unit_price=[1.5, 2.0],
        Preis=["12,99 €", "EUR 4.50"],
        stockStatus=["plenty", "few"],
        Bestand=["in stock", "sold out"],
        brand_url=["shop.example/a", "shop.example/b"],
        Bild=["https://shop.example/a?size=large", "b.jpg"],
        Nummer=["AB-1234", "f47ac10b-58cc"],
        notes=pa.array([None, None], pa.string()),
    )
    assert usual_columns(connection) == ["title", "description", "category_id", "tags", "Farbe"]


def test_text_is_read_without_markup_and_cut_short():
    texts = ['<p class="a">Tea&nbsp;pot</p> https://shop.example/a', "long " * 10_000]
    short, long = read_text(catalogue(title=texts), ["title"])["title"].to_pylist()
    assert (short.split(), len(long)) == (["Tea", "pot"], LONGEST_TEXT)


def test_toy_story_5_is_near_the_others_before_and_after_its_first_ratings(movielens, tmp_path):
    db = cfdb.connect(shutil.copy(movielens.path, tmp_path))
    film = {"item_id": "new", "title": "Toy Story 5 (2026)", "genres": "Animation|Children|Comedy"}
    db.load_items(pd.DataFrame([film]), update=True)
    for user in (None, "414", "1"):
        if user:
            db.rate(user, "new", 5)
        db.refresh()
        assert {"1", "3114", "78499"} <= set(ids(db.similar_items("new", 10)))


def test_the_audience_of_a_new_film_is_those_who_go_on_to_rate_it(shared_data, tmp_path):
    ratings = pd.read_csv(shared_data / "ml-latest-small" / "ratings.csv", dtype={"userId": str})
    hits = {"default": 0, "plain": 0}
    # A stretch has only a few dozen users, so one alone would be left to chance.
    for share in (0.55, 0.65, 0.75, 0.85, 0.95):
        cut, end = ratings.timestamp.quantile([share, share + 0.04])
        past = ratings[ratings.timestamp <= cut]
        launched = ratings[(ratings.timestamp <= end) & ~ratings.movieId.isin(past.movieId)]
        raters = launched.groupby("movieId").userId.agg(set)
        db = cfdb.connect(tmp_path / f"{share}.duckdb")
        db.load(past)
        db.load_items(shared_data / "ml-latest-small" / "movies.csv")
        db.refresh()
        db.refresh("plain", learn="off")
        for model, live in db.recommenders().items():
            for film, users in raters.items():
                hits[model] += sum(row.user_id in users for row in live.audience(film))

    assert hits["default"] >= 0.95 * hits["plain"] > 500


def test_a_link_counts_an_eighth_towards_its_thin_owner(tmp_path):
    db = shop_with(tmp_path)
    [link] = db.similar_items("new")["similarity"]
    for door in (db, db.recommender()):
        from_new = pd.DataFrame(door.recommend_for_items(["new"], among=["mug"]))
        to_new = pd.DataFrame(door.recommend_for_items(["mug"], among=["new"]))
        assert [from_new["score"][0], to_new["score"][0]] == approx([link, link / 8])


def grocer(folder, **settings):
    """People keep to one maker, whose id is a bare number. Titles say nothing, and p0 is new."""
    rng = np.random.default_rng(0)
    makers, words = np.arange(240) % 12, [f"word{number}" for number in range(30)]
    rows = [
        (f"u{user}", f"p{item}")
        for user in range(600)
        for item in rng.choice(np.flatnonzero(makers == user % 12), 8)
        if item
    ]
    db = loaded(folder, rows)
    columns = {
        "item_id": [f"p{item}" for item in range(240)],
        "title": [" ".join(rng.choice(words, 3)) for _ in makers],
        "maker_id": makers + 100,
        "story": ["filler " * 100 + f"maker{maker}" for maker in makers],
        "embedding": list(np.eye(12)[makers] + rng.normal(1, 0.05, (240, 12))),
        "stock": makers + 1,
    }
    db.load_items(pd.DataFrame(columns).drop(columns=settings.pop("without", [])))
    db.refresh(**settings)
    return db


def share_of_its_maker(db):
    return np.mean([int(item[1:]) % 12 == 0 for item in ids(db.similar_items("p0"))])


@pytest.mark.parametrize("without", ["maker_id", "story"])
def test_a_fit_finds_the_column_that_matters_and_reads_it_to_its_end(tmp_path, without):
    db = grocer(tmp_path, without=without)
    assert share_of_its_maker(db) == 1
    db.refresh(learn="off")
    assert share_of_its_maker(db) < 0.5


def test_a_column_of_vectors_is_used_where_it_is_named(tmp_path):
    db = grocer(tmp_path, without=["maker_id", "story"])
    assert share_of_its_maker(db) < 0.5
    db.refresh(content="embedding")
    assert share_of_its_maker(db) == 1
    with pytest.raises(cfdb.Error, match="name it alone"):
        db.refresh(content="embedding,title")
    db.sql("UPDATE items SET embedding = [0.5, 1] WHERE item_id = 'p7'")
    with pytest.raises(cfdb.Error, match="'p7' has 2 numbers, and most have 12"):
        db.refresh()


def test_what_changes_daily_is_never_tried():
    numbers = dict.fromkeys(["maker_id", "stock", "price", "review_count", "year"], (1, 2))
    connection = catalogue(title=["Mug", "Saw"], size=["16 OZ", "1 LB"], **numbers)
    assert columns_of(connection, None, strict=True) == ["title", "size", "maker_id", "year"]
