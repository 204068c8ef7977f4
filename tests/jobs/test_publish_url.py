"""The round trip to other SQL databases. CFDB_TEST_POSTGRES names a server to use as well."""

import os
import socket
import traceback
from datetime import datetime

import pytest
import sqlalchemy as sa
from cfdb.jobs.publish_url import publish

from cfdb import Error
from cfdb.ingest import load_ratings, read_pairs, read_ratings
from cfdb.jobs import publish_url
from cfdb.store.file import DatabaseFile

NOON = datetime(2024, 1, 31, 12)
ODD_ID = 'é, "x"\n\\.'
NEIGHBORS = [("default", "007", ODD_ID, 1, 0.1, 3), ("default", "007", "NULL", 2, 1 / 3, 1)]
RECOMMENDATIONS = [("default", "ann", 1, "007", None, "popular", NOON)]


@pytest.fixture(params=["sqlite", "postgresql", "duckdb"])
def url(request, tmp_path):
    if request.param != "postgresql":
        yield f"{request.param}:///{tmp_path / 'shop.db'}"
        return
    server = os.environ.get("CFDB_TEST_POSTGRES") or pytest.skip("needs CFDB_TEST_POSTGRES")
    schema = f"cfdb_test_{os.urandom(4).hex()}"
    run(server, f"CREATE SCHEMA {schema}")
    own = sa.make_url(server).update_query_dict({"options": f"-csearch_path={schema}"})
    yield own.render_as_string(hide_password=False)
    run(server, f"DROP SCHEMA {schema} CASCADE")


@pytest.fixture
def file(tmp_path):
    """A database whose two views hold known rows."""
    file = DatabaseFile(tmp_path / "cfdb.duckdb")
    with file.writing(create=True) as connection:
        for view, rows in (("neighbors", NEIGHBORS), ("recommendations", RECOMMENDATIONS)):
            connection.execute(f"CREATE TABLE known_{view} AS FROM {view}")
            connection.executemany(f"INSERT INTO known_{view} VALUES ({'?,' * len(rows[0])})", rows)
            connection.execute(f"CREATE OR REPLACE VIEW {view} AS FROM known_{view}")
    return file


def run(url, *statements):
    with publish_url.connected(url, writing=True) as remote:
        for statement in statements:
            result = remote.execute(sa.text(statement))
        rows = result.all() if result.returns_rows else None
        remote.commit()
    return rows


def neighbors(url):
    return run(url, "SELECT * FROM cfdb_neighbors ORDER BY rank")


def test_both_tables_arrive_exactly_and_only_once(file, url, monkeypatch):
    monkeypatch.setattr(publish_url, "BATCH_ROWS", 1)
    publish(file, url)
    publish(file, url)
    assert neighbors(url) == NEIGHBORS
    [(*row, stored_at)] = run(url, "SELECT * FROM cfdb_recommendations")
    assert (*row, datetime.fromisoformat(str(stored_at))) == RECOMMENDATIONS[0]


def test_tables_are_indexed_for_look_up(file, url):
    publish(file, url)
    with publish_url.connected(url) as remote:
        for table, key in (("cfdb_neighbors", "id"), ("cfdb_recommendations", "user_id")):
            [index] = sa.inspect(remote).get_indexes(table)
            assert index["column_names"] == [key, "model", "rank"]


def test_an_applications_view_outlives_the_next_publish(file, url):
    publish(file, url)
    run(url, "CREATE VIEW best AS SELECT neighbor_id FROM cfdb_neighbors WHERE rank = 2")
    publish(file, url)
    assert run(url, "SELECT * FROM best") == [("NULL",)]


def test_a_failure_in_the_second_table_undoes_the_first(file, url):
    run(
        url,
        "CREATE TABLE cfdb_neighbors (rank INTEGER)",
        "INSERT INTO cfdb_neighbors VALUES (9)",
        """CREATE TABLE cfdb_recommendations (model TEXT, user_id TEXT, rank INTEGER, item_id TEXT,
                                              score REAL NOT NULL, source TEXT, stored_at TEXT)""",
    )
    with pytest.raises(Error, match=r"(?i)not.null"):
        publish(file, url)
    assert neighbors(url) == [(9,)]


def test_orders_load_from_a_table_and_from_a_query(tmp_path, url):
    run(
        url,
        'CREATE TABLE "Orders" (customer NUMERIC(9, 2), sku TEXT, qty INTEGER, ts TIMESTAMPTZ)',
        """INSERT INTO "Orders" VALUES (42, '007', 2, '2024-01-31 14:00:00+02:00'),
                                       (NULL, '7', 1, NULL)""",
    )
    [row] = read_ratings(url, "count", table="Orders").to_pylist()
    assert row == {"user_id": "42", "item_id": "007", "rating": 2, "rated_at": NOON}
    query = """SELECT * FROM "Orders" WHERE sku LIKE '%7';"""
    summary = load_ratings(DatabaseFile(tmp_path / "cfdb.duckdb"), url, query=query)
    assert (summary.added, summary.skipped) == (1, 1)


@pytest.fixture
def closed_port():
    with socket.socket() as reserved:
        reserved.bind(("127.0.0.1", 0))
        yield reserved.getsockname()[1]


@pytest.mark.parametrize(
    "template",
    [
        "postgresql://ann:{secret}@127.0.0.1:{port}/shop",
        "postgresql://ann@127.0.0.1:{port}/shop?password={secret}",
        "postgresql://ann:x@{secret}@127.0.0.1:{port}/shop",
        "postgresql://ann:{secret}@127.0.0.1:{port}/shop?sslmode={secret}",
        "postgresql://ann:{secret}/shop",
        "postgresql:/ann:{secret}@127.0.0.1:{port}/shop",
        "ann:{secret}@127.0.0.1:{port}/shop",
        "host=127.0.0.1 password={secret}",
        "nosuch://ann:{secret}@127.0.0.1:{port}/shop",
        "mysql+mysqldb://ann:{secret}@127.0.0.1:{port}/shop",
        "sqlite://ann:{secret}@127.0.0.1:{port}?password={secret}",
    ],
)
def test_no_failure_shows_the_password(file, template, closed_port, caplog):
    caplog.set_level("DEBUG")
    secret = "hunter" + "2"
    url = template.format(secret=secret, port=closed_port)
    for attempt in (lambda: publish(file, url), lambda: read_pairs(url, table="orders")):
        with pytest.raises(Error) as caught:
            attempt()
        assert caught.value.__context__ is None
        assert secret not in "".join(traceback.format_exception(caught.value)) + caplog.text
