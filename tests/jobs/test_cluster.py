"""Refreshing on a Dask cluster of separate processes, on loopback."""

import logging
import os
import signal
import socket

import pytest

import cfdb
from cfdb import bundle
from cfdb.kernels import threads
from cfdb.models import cluster

distributed = pytest.importorskip("distributed")
TABLE = "SELECT * EXCLUDE (model) FROM neighbors WHERE model = ? ORDER BY id, rank"


@pytest.mark.parametrize("killed", [0, 1, 2])
def test_a_cluster_stores_the_same_table_even_if_workers_die(tmp_path, monkeypatch, caplog, killed):
    db = cfdb.connect(tmp_path / "db")
    db.load(bundle.SAMPLE / "ratings.csv")
    db.refresh(metric="bm25", k=20)
    monkeypatch.setattr(threads, "BLOCK_WORK", 5_000)
    options = {"host": "127.0.0.1", "dashboard_address": None, "threads_per_worker": 1}
    with distributed.LocalCluster(n_workers=2, **options) as local:
        victims = [worker.pid for worker in local.workers.values()][:killed]

        def kill_part_way(record):
            while victims and record.getMessage() == "Finding neighbours":
                os.kill(victims.pop(), signal.SIGKILL)
            return True

        caplog.set_level(logging.DEBUG, "cfdb")
        monkeypatch.setattr(logging.getLogger("cfdb"), "filters", [kill_part_way])
        db.refresh("spread", metric="bm25", k=20, scheduler=local.scheduler_address)
    assert victims == []
    assert db.sql(TABLE, ["spread"]).equals(db.sql(TABLE, ["default"]))


def test_a_scheduler_that_does_not_answer_is_named(shop, monkeypatch):
    monkeypatch.setattr(cluster, "_CONNECT_SECONDS", 0.5)
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        with pytest.raises(cfdb.Error, match="No Dask scheduler"):
            shop.refresh(k=1, scheduler=f"tcp://127.0.0.1:{unused.getsockname()[1]}")
