"""Prometheus metrics, which add up over all the workers."""

import os
import time
from functools import cache
from typing import Any

from prometheus_client import CollectorRegistry, Counter, Histogram, generate_latest
from prometheus_client.multiprocess import MultiProcessCollector
from starlette.types import ASGIApp, Message, Receive, Scope, Send

_BUCKETS_SECONDS = (0.0001, 0.00025, 0.0005, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.1, 0.25, 1, 5)


class Metrics:
    def __init__(self) -> None:
        self._registry = registry = CollectorRegistry()
        self.events = Counter("cfdb_events_recorded", "Events acknowledged.", registry=registry)
        self._requests = Counter(
            "cfdb_requests", "Requests answered.", ["route", "status"], registry=registry
        )
        self._seconds = Histogram(
            "cfdb_request_seconds",
            "Time taken to answer.",
            ["route"],
            buckets=_BUCKETS_SECONDS,
            registry=registry,
        )
        self._series = cache(self._look_up)

    def observe(self, route: str, status: int, seconds: float) -> None:
        requests, durations = self._series(route, status)
        requests.inc()
        durations.observe(seconds)

    def text(self) -> bytes:
        if "PROMETHEUS_MULTIPROC_DIR" not in os.environ:
            return generate_latest(self._registry)
        registry = CollectorRegistry()
        MultiProcessCollector(registry)
        return generate_latest(registry)

    def _look_up(self, route: str, status: int) -> tuple[Any, Any]:
        return self._requests.labels(route, status), self._seconds.labels(route)


class Measured:
    """Middleware that counts and times each request."""

    def __init__(self, app: ASGIApp, metrics: Metrics, routes: frozenset[str]) -> None:
        self._app, self._metrics, self._routes = app, metrics, routes

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self._app(scope, receive, send)
        started = time.perf_counter()
        # Any path as a label would let a client fill the memory with series.
        route = scope["path"] if scope["path"] in self._routes else "other"

        async def send_and_count(message: Message) -> None:
            if message["type"] == "http.response.start":
                self._metrics.observe(route, message["status"], time.perf_counter() - started)
            await send(message)

        return await self._app(scope, receive, send_and_count)
