"""The file: its format, who may hold it, copies of it, and erasing users from it."""

import logging
import os
import shutil
import sqlite3
import subprocess
import sys
from contextlib import closing, contextmanager
from pathlib import Path

import duckdb
import pandas as pd
import pytest

import cfdb
from cfdb import bundle
from cfdb.jobs import refresh as refreshing
from cfdb.store import schema

EVENT = pd.DataFrame({"user": ["p"], "item": ["A"]})


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


@contextmanager
def held(path, read_only=True, first="SELECT 1"):
    """A stock client in another process, which is killed at the end."""
    script = (
        f"import duckdb; c = duckdb.connect({str(path)!r}, {read_only}); c.execute({first!r}); "
        "print(flush=True); input()"
    )
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-c", script], **pipes) as client:
        client.stdout.readline()
        try:
            yield client
        finally:
            client.kill()


def another_duckdb(path):
    with held(path, False, "CREATE TABLE ratings AS SELECT 1 AS mine"):
        pass  # This leaves its log beside it.


def a_sqlite_file(path):
    with closing(sqlite3.connect(path)) as connection:
        connection.execute("CREATE TABLE ratings (mine)")


@pytest.mark.parametrize("name", ["their.db", "their.csv"])
@pytest.mark.parametrize(
    "make",
    [another_duckdb, a_sqlite_file, lambda p: p.write_text("a,b\n1,2\n"), lambda p: p.touch()],
)
def test_a_file_that_is_not_ours_is_refused_untouched(tmp_path, make, name):
    make(tmp_path / name)
    before, db = contents(tmp_path), cfdb.connect(tmp_path / name)
    for call in (db.status, db.refresh, lambda: db.load(EVENT)):
        with pytest.raises(cfdb.Error, match="not a cfdb database"):
            call()
    assert contents(tmp_path) == before


def test_a_newer_file_is_refused_untouched(shop):
    shop.sql("UPDATE alembic_version SET version_num = '9999'")
    before = shop.path.read_bytes()
    for call in (shop.status, lambda: shop.load(EVENT)):
        with pytest.raises(cfdb.Error, match="newer cfdb"):
            call()
    assert shop.path.read_bytes() == before


@pytest.fixture
def next_format(shop, tmp_path, monkeypatch):
    """Makes the present format an old one, by adding a migration that runs some SQL."""

    def add(statement):
        folder = shutil.copytree(bundle.MIGRATIONS, tmp_path / "migrations")
        (folder / "versions" / "9998_next.py").write_text(
            "from alembic import op\n"
            f"revision, down_revision = '9998', {schema.revisions()[-1]!r}\n"
            f"def upgrade():\n    op.execute({statement!r})\n"
        )
        monkeypatch.setattr(bundle, "MIGRATIONS", folder)
        schema.revisions.cache_clear()

    yield add
    schema.revisions.cache_clear()


def test_an_older_file_is_upgraded_whole(shop, next_format):
    shop.sql("CREATE TABLE mine AS SELECT 7 AS kept")
    next_format("ALTER TABLE cfdb_info ADD COLUMN added INTEGER DEFAULT 3")
    assert list(shop.recommend("u1").item_id) == list("CDE")
    assert shop.sql("SELECT added, kept FROM cfdb_info, mine").values.tolist() == [[3, 7]]


def test_a_new_file_has_every_revision(tmp_path, next_format):
    next_format("ALTER TABLE cfdb_info ADD COLUMN added INTEGER DEFAULT 3")
    db = cfdb.connect(tmp_path / "new.duckdb")
    db.load(EVENT)
    assert db.sql("SELECT added, ratings FROM cfdb_info, status").values.tolist() == [[3, 1]]


def test_a_failed_upgrade_leaves_the_file_as_it_was(shop, next_format):
    next_format("DELETE FROM ratings; COMMIT; SELECT error('the migration broke')")
    with pytest.raises(cfdb.Error, match="the migration broke"):
        shop.status()
    with duckdb.connect(shop.path) as connection:
        assert connection.execute("SELECT count(*) FROM ratings").fetchall() == [(12,)]
    assert not list(shop.path.parent.glob("*draft*"))


def test_only_a_write_of_data_creates_a_file(tmp_path):
    db = cfdb.connect(tmp_path / "new.duckdb")
    for call in (db.status, db.refresh, lambda: db.forget("p"), lambda: db.sql("SELECT 1")):
        with pytest.raises(cfdb.Error, match="no database"):
            call()
    assert contents(tmp_path) == {}


@pytest.mark.parametrize(
    "name", ["main.duckdb", "it's 100% a*b#c.duckdb", "ratings.duckdb", "md:x"]
)
def test_any_file_name_works(tmp_path, name):
    db = cfdb.connect(tmp_path / name)
    db.rate("p", "A")
    db.rate("q", "B")
    db.refresh()
    db.forget("nobody")
    assert list(db.recommend("p").item_id) == ["B"]
    assert (tmp_path / name).exists()


def test_a_path_whose_log_duckdb_would_misplace_is_refused(shop, tmp_path):
    for use in (cfdb.connect, shop.publish):
        with pytest.raises(cfdb.Error, match="Rename"):
            use(tmp_path / "what?.duckdb")


def test_a_foreign_client_is_named_after_a_bounded_wait(shop):
    db = cfdb.connect(shop.path, timeout=0.2)
    with held(shop.path) as client:
        assert len(db.recommend("u1")) == 3
        with pytest.raises(cfdb.Busy, match=rf"PID {client.pid}\b.*cfdb publish"):
            db.rate("u1", "C")


def test_a_connection_in_the_same_process_is_named(shop):
    with duckdb.connect(shop.path), pytest.raises(cfdb.Busy, match=f"PID {os.getpid()}"):
        cfdb.connect(shop.path, timeout=0).status()


def test_a_turn_that_is_not_given_up_ends_in_busy(shop):
    with shop._file.writing(), pytest.raises(cfdb.Busy, match=f"PID {os.getpid()}"):
        cfdb.connect(shop.path, timeout=0.1).status()


def test_a_refresh_says_that_it_waits_and_then_finishes(shop, caplog):
    class Release(logging.Handler):
        def emit(self, record):
            if "Waiting for" in record.getMessage():
                client.kill()

    caplog.set_level(logging.DEBUG, "cfdb")
    logging.getLogger("cfdb").addHandler(handler := Release())
    try:
        with held(shop.path) as client:
            assert shop.refresh(k=1)[0].neighbors == 4
    finally:
        logging.getLogger("cfdb").removeHandler(handler)
    assert "Finished computing; waiting to write" in caplog.text


def test_a_file_in_a_read_only_folder_can_be_queried(shop, monkeypatch):
    # Permissions do not bind root, so the folder is also reported as read-only.
    monkeypatch.setattr(os, "access", lambda path, mode: mode != os.W_OK)
    before = contents(shop.path.parent)
    shop.path.parent.chmod(0o555)
    try:
        assert len(shop.recommend("u1")) == len(shop.recommender().recommend("u1")) == 3
    finally:
        shop.path.parent.chmod(0o755)
    assert contents(shop.path.parent) == before


@pytest.fixture
def while_computing(monkeypatch):
    """Runs an action once, between a refresh's read and its write."""

    def arrange(action):
        fit, pending = refreshing.fit, [action]

        def act_and_fit(*arguments):
            while pending:
                pending.pop()()
            return fit(*arguments)

        monkeypatch.setattr(refreshing, "fit", act_and_fit)

    return arrange


def test_a_rating_made_during_a_refresh_is_kept_and_makes_it_stale(shop, while_computing):
    while_computing(lambda: cfdb.connect(shop.path, timeout=0).rate("u6", "A"))
    shop.refresh(k=1)
    assert shop.status()[["ratings", "stale"]].values.tolist() == [[13, True]]


def test_rate_replaces_a_rating_and_adds_to_a_count(shop, rated):
    shop.rate("u5", "A")
    shop.rate("u5", "A", 2)
    assert list(shop.sql("FROM history WHERE user_id = 'u5'").rating) == [4]
    db = rated({"p": {"7": 1}})
    db.rate("p", 7, 0)
    for bad in (("p", 7), ("p", 7, float("nan")), ("p", 7, "good"), (" ", 7, 1)):
        with pytest.raises(cfdb.Error):
            db.rate(*bad)
    assert list(db.sql("FROM ratings").rating) == [0]


def test_several_statements_are_one_transaction(shop):
    with pytest.raises(cfdb.Error, match="nowhere"):
        shop.sql("DELETE FROM ratings; SELECT * FROM nowhere")
    assert shop.status().ratings[0] == 12
    shop.sql("BEGIN; DELETE FROM ratings; ROLLBACK")
    shop.sql("DELETE FROM ratings WHERE user_id = 'u6'; CHECKPOINT")
    assert shop.status().ratings[0] == 11


SECRET = "zq-secret-user@example.com"


def test_a_forgotten_user_is_in_no_table_and_no_byte(shop):
    for item in "AB":
        shop.rate(SECRET, item)
    shop.refresh("peers", by="user")
    shop.store_recommendations(model="peers")
    shop.sql("CREATE TABLE notes AS SELECT DISTINCT user_id AS USER_ID FROM ratings")
    shop.path.chmod(0o600)
    assert SECRET.encode() in shop.path.read_bytes()
    assert shop.forget(SECRET, "nobody") == 2
    assert not any(SECRET.encode() in data for data in contents(shop.path.parent).values())
    assert list(shop.similar_users("u1", model="peers").user_id) == ["u2", "u4", "u5", "u3"]
    assert shop.recommender("peers").recommend("u1")[0].item_id == "C"
    assert len(shop.sql("FROM notes")) == 6
    assert shop.path.stat().st_mode & 0o777 == 0o600


def test_a_refresh_does_not_bring_back_a_user_forgotten_meanwhile(shop, while_computing):
    shop.rate(SECRET, "A")
    while_computing(lambda: shop.forget(SECRET))
    shop.refresh("peers", by="user")
    assert SECRET.encode() not in shop.path.read_bytes()
    assert len(shop.similar_users("u1", model="peers")) == 4


@pytest.mark.parametrize("read_only", [True, False])
def test_a_published_copy_is_replaced_while_a_tool_holds_it(shop, tmp_path, read_only):
    copy = tmp_path / "copy.duckdb"
    shop.publish(copy)
    with held(copy, read_only, "SELECT 1" if read_only else "DELETE FROM ratings"):
        shop.rate("u6", "A")
        shop.publish(copy)
    assert cfdb.connect(copy).status().ratings[0] == 13


def test_publish_replaces_nothing_but_a_copy(shop, tmp_path):
    (tmp_path / "notes.txt").write_text("mine")
    shop.publish(tmp_path / "in use.duckdb")
    cfdb.connect(tmp_path / "in use.duckdb").rate("p", "A")
    before = contents(tmp_path)
    for name in ("notes.txt", "in use.duckdb", shop.path.name, "no/folder"):
        with pytest.raises(cfdb.Error, match=r"not a copy|Cannot publish"):
            shop.publish(tmp_path / name)
    assert contents(tmp_path) == before


def test_rows_spill_only_where_no_other_account_can_read_them(shop):
    with shop._file.reading() as connection:
        [(folder,)] = connection.execute("SELECT current_setting('temp_directory')").fetchall()
        shop.status()  # A second connection comes and goes.
        assert Path(folder).stat().st_mode & 0o777 == 0o700
    assert not Path(folder).exists()
