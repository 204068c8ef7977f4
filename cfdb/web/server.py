"""Running the application on uvicorn, in one process or several."""

import json
import logging
import multiprocessing
import os
import signal
import sys
import tempfile
import threading
from contextlib import ExitStack
from typing import TYPE_CHECKING

import uvicorn

import cfdb
from cfdb import progress
from cfdb.web.guard import is_loopback

if TYPE_CHECKING:
    from starlette.types import ASGIApp

# Workers start afresh, and learn of their database from the environment.
_DATABASE_VARIABLE = "CFDB_SERVED"
_STOPPING_SECONDS = 5
# A worker that is reading a large model must not be taken for a hung one.
_WORKER_SILENCE_SECONDS = 300


def serve(path: str | None, timeout: float | None, host: str, port: int, workers: int) -> None:
    if not is_loopback(host) and _token() is None:
        raise cfdb.Error(
            f"Other machines could reach --host {host!r}, so it needs a token. "
            "Set $CFDB_TOKEN to a long secret, which every request must then carry."
        )
    os.environ[_DATABASE_VARIABLE] = json.dumps([path] if timeout is None else [path, timeout])
    # A missing or foreign file is reported once, and not by every worker.
    _database().fetching(lambda connection, query: None).status()
    # Once it has stopped, uvicorn raises the signal again, which would end in a failure's status.
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(0))
    with ExitStack() as stack:
        if workers > 1:
            folder = stack.enter_context(tempfile.TemporaryDirectory(prefix="cfdb-metrics-"))
            os.environ["PROMETHEUS_MULTIPROC_DIR"] = folder
        uvicorn.run(
            f"{__name__}:worker_app",
            factory=True,
            host=host,
            port=port,
            workers=workers,
            ws="none",
            access_log=False,
            proxy_headers=False,
            server_header=False,
            timeout_graceful_shutdown=_STOPPING_SECONDS,
            timeout_worker_healthcheck=_WORKER_SILENCE_SECONDS,
        )


def worker_app() -> "ASGIApp":
    # prometheus-client reads its environment when it is imported.
    from cfdb.web.app import create_app

    progress.logger.setLevel(logging.INFO)  # A server draws no progress bars.
    if parent := multiprocessing.parent_process():
        threading.Thread(target=_stop_with, args=(parent,), daemon=True).start()
    return create_app(_database(), _token())


def _database() -> "cfdb.Database":
    return cfdb.connect(*json.loads(os.environ[_DATABASE_VARIABLE]))


def _token() -> bytes | None:
    return os.fsencode(os.environ.get("CFDB_TOKEN", "").strip()) or None


def _stop_with(parent: multiprocessing.process.BaseProcess) -> None:
    """A worker whose supervisor was killed would hold the port for ever."""
    parent.join()
    signal.raise_signal(signal.SIGTERM)
