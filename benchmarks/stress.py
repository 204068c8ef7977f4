"""Sharing a file, and dying while writing it: python -m benchmarks.stress"""

import multiprocessing
import os
import random
import resource
import shutil
import signal
import tempfile
import time
from collections import Counter
from collections.abc import Callable
from contextlib import suppress
from itertools import count
from pathlib import Path
from typing import Any

import click
import duckdb
import pandas as pd

import cfdb
from cfdb import bundle
from cfdb.store import schema

FORK = multiprocessing.get_context("fork")
READERS = 4
BATCH = 2_000
# Models are built with one k or another, so a mix of two would show.
IS_WHOLE = """
    SELECT any_value(k) = max(rank) AND any_value(m.neighbors) = count(*)
    FROM neighbors JOIN models m USING (model)
"""


def sample(path: Path) -> cfdb.Database:
    db = cfdb.connect(path)
    db.load(bundle.SAMPLE / "ratings.csv")
    db.refresh(k=20)
    db.store_recommendations()
    return db


def share(db: cfdb.Database, seconds: float) -> None:
    """Readers, a writer and a refresher, each going as fast as it can."""

    def read(turn: int) -> None:
        assert len(db.recommend(turn % 400 + 1)) == 10
        assert db.sql(IS_WHOLE).iloc[0, 0]

    def write(turn: int) -> None:
        db.rate(f"writer {turn}", 101, 4)

    def refresh(turn: int) -> None:
        db.refresh(k=10 + turn % 2)

    def repeat(work: Callable[[int], None], turns: Any, longest: Any) -> None:
        end = time.monotonic() + seconds
        while (started := time.monotonic()) < end:
            work(turns.value)
            turns.value += 1
            longest.value = max(longest.value, time.monotonic() - started)

    jobs = [
        (work, FORK.Value("i"), FORK.Value("d")) for work in (write, refresh, *[read] * READERS)
    ]
    processes = [FORK.Process(target=repeat, args=job) for job in jobs]
    for process in processes:
        process.start()
    for process, (work, turns, longest) in zip(processes, jobs, strict=True):
        process.join()
        print(f"{work.__name__}: {turns.value} turns, the longest {longest.value:.2f} s")
        assert process.exitcode == 0 and turns.value, f"{work.__name__} failed or starved"
    assert len(db.sql("FROM ratings WHERE user_id LIKE 'writer%'")) == jobs[0][1].value


class Victim:
    """Work that is stopped at a random moment, and the checks of what it leaves."""

    JOBS = ("rate", "load", "refresh", "store", "forget", "publish", "migrate")

    def __init__(self, db: cfdb.Database) -> None:
        self.db, self.copy = db, db.path.with_name("copy.duckdb")
        self.acknowledged = db.path.with_name("acknowledged")
        self.acknowledged.touch()
        self.sample_size = db.status().ratings[0]
        self.migrations = shutil.copytree(bundle.MIGRATIONS, db.path.with_name("migrations"))
        (self.migrations / "versions" / "9999_next.py").write_text(
            "from alembic import op\n"
            f"revision, down_revision = '9999', {schema.revisions()[-1]!r}\n"
            "def upgrade():\n    op.execute('ALTER TABLE cfdb_stored ALTER rank TYPE BIGINT')\n"
        )
        self.format = schema.revisions()[-1]
        db.publish(self.copy)

    def rate(self, name: str) -> None:
        self.db.rate(f"+{name}", 101, 3)
        self._acknowledge(f"+{name}", 1)

    def load(self, name: str) -> None:
        self.db.load(pd.DataFrame({"user": f"*{name}", "item": range(BATCH), "rating": 3}))
        self._acknowledge(f"*{name}", BATCH)

    def refresh(self, name: str) -> None:
        self.db.refresh(k=random.randint(5, 30), force=True)

    def store(self, name: str) -> None:
        self.db.store_recommendations()

    def forget(self, name: str) -> None:
        self.db.rate(f"+gone {name}", 101, 3)
        self.db.forget(f"+gone {name}")
        self._acknowledge(f"+gone {name}", 0)

    def publish(self, name: str) -> None:
        self.db.publish(self.copy)

    def migrate(self, name: str) -> None:
        bundle.MIGRATIONS = self.migrations
        schema.revisions.cache_clear()
        self.db.sql(f"UPDATE alembic_version SET version_num = '{self.format}'")

    def work_until_stopped(self, job: str, name: str, most_bytes: int | None, begun: Any) -> None:
        if most_bytes is not None:  # Writes past this fail, as they do on a full disk.
            resource.setrlimit(resource.RLIMIT_FSIZE, (most_bytes, most_bytes))
        signal.signal(signal.SIGINT, signal.default_int_handler)  # Background jobs ignore it.
        with suppress(cfdb.Error if most_bytes else KeyboardInterrupt):
            begun.set()
            for turn in range(3) if most_bytes else count():
                getattr(self, job)(f"{name}.{turn}")
        os._exit(0)

    def check(self) -> None:
        for path in (self.copy, self.db.path):
            with duckdb.connect(path, read_only=True) as connection:
                assert connection.execute(IS_WHOLE).fetchall() == [(True,)]
                assert len(connection.execute("FROM recommend(1)").fetchall()) == 10
                assert (
                    len(connection.execute("FROM recommendations WHERE user_id = '1'").fetchall())
                    == 10
                )
                sizes = dict(
                    connection.execute(
                        "SELECT user_id, count(*) FROM ratings GROUP BY 1"
                    ).fetchall()
                )
                [(version,)] = connection.execute("FROM alembic_version").fetchall()
        assert sum(size for user, size in sizes.items() if user[0] not in "+*") == self.sample_size
        assert all(size == BATCH for user, size in sizes.items() if user[0] == "*"), "half a load"
        for line in self.acknowledged.read_text().splitlines():
            user, size = line.split("\t")
            assert sizes.get(user, 0) == int(size), f"an acknowledged write was lost: {user}"
        if version != self.format:
            with duckdb.connect(self.db.path) as connection:
                connection.execute(f"UPDATE alembic_version SET version_num = '{self.format}'")

    def _acknowledge(self, user: str, size: int) -> None:
        with self.acknowledged.open("a") as log:
            log.write(f"{user}\t{size}\n")


def stop_at_random(victim: Victim, rounds: dict[str, int], rng: random.Random) -> None:
    stops = [how for how, times in rounds.items() for _ in range(times)]
    slowest, jobs = 0.0, Counter[str]()
    for number, how in enumerate(stops):
        job = victim.JOBS[number % len(victim.JOBS)]
        most_bytes = int(victim.db.path.stat().st_size * rng.uniform(0.05, 1.2))
        limit = most_bytes if how == "full disks" else None
        begun = FORK.Event()
        arguments = (job, str(number), limit, begun)
        process = FORK.Process(target=victim.work_until_stopped, args=arguments)
        process.start()
        begun.wait(60)
        time.sleep(0 if limit else rng.uniform(0.01, 0.9))
        stopped = time.monotonic()
        # Python drops a Ctrl-C that lands in a finaliser; a user presses it again.
        while process.is_alive() and time.monotonic() < stopped + 60:
            if limit is None:
                os.kill(process.pid, signal.SIGKILL if how == "kills" else signal.SIGINT)
            process.join(5)
        process.kill()
        expected = -signal.SIGKILL if how == "kills" else 0
        assert process.exitcode == expected, (job, process.exitcode)
        if how == "interrupts":
            slowest = max(slowest, time.monotonic() - stopped)
        victim.check()
        jobs[job] += 1
    print(f"{rounds} during {dict(jobs)}: the file was whole each time")
    print(f"the slowest stop after Ctrl-C took {slowest:.2f} s")


@click.command()
@click.option("--seconds", default=30.0, help="How long the file is shared.")
@click.option("--kills", default=200, help="A fifth as many interrupts and full disks follow.")
@click.option("--seed", default=0)
def main(seconds: float, kills: int, seed: int) -> None:
    with tempfile.TemporaryDirectory() as folder:
        tempfile.tempdir = folder  # What killed processes leave is removed with it.
        share(sample(Path(folder, "shared.duckdb")), seconds)
        rounds = {"kills": kills, "interrupts": kills // 5, "full disks": kills // 5}
        stop_at_random(Victim(sample(Path(folder, "killed.duckdb"))), rounds, random.Random(seed))


if __name__ == "__main__":
    main()
