"""The routes.

Each handler takes the bare request and validates it with pydantic, because FastAPI's own reading
of parameters costs several times what a recommendation does.
"""

from collections.abc import AsyncIterator, Awaitable, Callable, Mapping
from contextlib import asynccontextmanager
from importlib.metadata import version
from typing import Any

from fastapi import FastAPI, HTTPException, Request, Response
from fastapi.concurrency import run_in_threadpool
from fastapi.responses import HTMLResponse, PlainTextResponse
from prometheus_client import CONTENT_TYPE_LATEST
from pydantic import TypeAdapter, ValidationError
from starlette.requests import ClientDisconnect
from starlette.types import ASGIApp, Receive, Scope, Send

import cfdb
from cfdb.errors import Unwritable
from cfdb.web import page, parameters, replies, schema
from cfdb.web.guard import OPEN_ROUTE, Guard
from cfdb.web.metrics import Measured, Metrics
from cfdb.web.parameters import LARGEST_BODY_BYTES
from cfdb.web.queries import QUERIES, Query
from cfdb.web.replies import as_json

Handler = Callable[[Request], Awaitable[Response]]

_EVENTS = TypeAdapter(list[parameters.Event])
_REFUSALS = (cfdb.Error, ValidationError, HTTPException)
# A few events take less time to record than handing them to a thread would.
_SMALL_BODY_BYTES = 2_000


def create_app(db: cfdb.Database, token: bytes | None = None) -> ASGIApp:
    models, metrics = db.recommenders(follow=True), Metrics()

    @asynccontextmanager
    async def lifespan(_: FastAPI) -> AsyncIterator[None]:
        yield
        await run_in_threadpool(models.close)

    app = FastAPI(
        title="cfdb",
        version=version("cfdb-recommender"),
        lifespan=lifespan,
        # FastAPI's pages of documentation fetch their scripts from another site.
        docs_url=None,
        redoc_url=None,
        redirect_slashes=False,
        responses=schema.PROBLEMS,
        exception_handlers=dict.fromkeys(_REFUSALS, _refuse),
    )
    handlers = {("POST", "/events"): _add_events(app, models, metrics)}
    for path, query in QUERIES.items():
        handlers["GET", path] = _add_query(app, path, query, models)
    _add_the_rest(app, db, models, metrics)
    schema.declare_token(app, required=token is not None)
    paths = frozenset({*app.openapi()["paths"], "/openapi.json"})
    return Measured(Guard(_with_shortcuts(app, handlers), token), metrics, paths)


def _with_shortcuts(app: FastAPI, handlers: Mapping[tuple[str, str], Handler]) -> ASGIApp:
    """Call the busiest handlers directly, since FastAPI's dispatch takes longer than they do."""

    async def dispatch(scope: Scope, receive: Receive, send: Send) -> None:
        handler = handlers.get((scope.get("method", ""), scope.get("path", "")))
        if handler is None:
            return await app(scope, receive, send)
        request = Request(scope, receive)
        try:
            response = await handler(request)
        except _REFUSALS as error:
            response = await _refuse(request, error)
        return await response(scope, receive, send)

    return dispatch


def _add_query(app: FastAPI, path: str, query: Query, models: cfdb.Recommenders) -> Handler:
    """Add a query's GET and POST, and give the first."""

    async def answer(asked: Any) -> Response:
        live = _model(models, asked.model)
        # A plain list takes less time than handing it to a thread would.
        if path == "/recommend" and not asked.filter and not asked.at_most:
            return as_json(query.answer(live, asked))
        return as_json(await run_in_threadpool(query.answer, live, asked))

    async def get(request: Request) -> Response:
        return await answer(parameters.from_query(query.takes, request.scope["query_string"]))

    async def post(request: Request) -> Response:
        body = await _json_body(request)
        return await answer(query.takes.model_validate_json(body, strict=True))

    for method, handler, inputs in (
        ("GET", get, schema.in_query(query.takes)),
        ("POST", post, schema.in_body(query.takes.model_json_schema())),
    ):
        app.add_api_route(
            path,
            handler,
            methods=[method],
            operation_id=f"{method.lower()}_{query.answer.__name__}",
            summary=query.answer.__doc__,
            response_model=list[query.row],  # type: ignore[name-defined]
            openapi_extra=inputs,
        )
    return get


def _add_events(app: FastAPI, models: cfdb.Recommenders, metrics: Metrics) -> Handler:
    one = parameters.Event.model_json_schema()

    @app.post(
        "/events",
        operation_id="record",
        summary="Record one event or an array of them, all or nothing.",
        response_model=replies.Receipt,
        openapi_extra=schema.in_body({"anyOf": [one, {"type": "array", "items": one}]}),
    )
    async def record(request: Request) -> Response:
        body = await _json_body(request)
        if len(body) <= _SMALL_BODY_BYTES:
            count = _record(models, body)
        else:
            count = await run_in_threadpool(_record, models, body)
        metrics.events.inc(count)
        return as_json({"recorded": count})

    return record


def _add_the_rest(
    app: FastAPI, db: cfdb.Database, models: cfdb.Recommenders, metrics: Metrics
) -> None:
    @app.get(OPEN_ROUTE, summary="Whether the server can answer.", response_model=replies.Health)
    async def health() -> Response:
        if not models:
            raise HTTPException(503, "There is no model yet. Run `cfdb refresh`.")
        return as_json({"status": "ok"})

    @app.get("/metrics", summary="Metrics for Prometheus.", response_class=PlainTextResponse)
    def prometheus() -> Response:
        return Response(metrics.text(), media_type=CONTENT_TYPE_LATEST)

    @app.get(
        "/",
        summary="A page for looking at the results.",
        response_class=HTMLResponse,
        responses={"4XX": {"description": "The cause.", "content": {"text/html": {}}}},
        openapi_extra=schema.in_query(page.Address),
    )
    def look(request: Request) -> Response:
        return page.render(db, models, request.scope["query_string"])


def _model(models: cfdb.Recommenders, name: str) -> cfdb.Recommender:
    try:
        return models[name]
    except KeyError:
        cure = f"The models are {', '.join(models)}." if models else "Run `cfdb refresh`."
        raise HTTPException(404, f"There is no model {name!r:.100}. {cure}") from None


def _record(models: cfdb.Recommenders, body: bytes) -> int:
    if body.lstrip().startswith(b"["):
        events = _EVENTS.validate_json(body)
    else:
        events = [parameters.Event.model_validate_json(body)]
    models.record_many(map(dict, events))
    return len(events)


async def _json_body(request: Request) -> bytes:
    """The body, which is refused as soon as it is known to be too large."""
    too_large = HTTPException(413, f"A body may have up to {LARGEST_BODY_BYTES:,} bytes.")
    if int(request.headers.get("content-length", 0)) > LARGEST_BODY_BYTES:
        raise too_large
    # A form on another site can send any other type without the browser asking first.
    if request.headers.get("content-type", "").split(";")[0].strip().lower() != "application/json":
        raise HTTPException(415, "Send JSON, with the header Content-Type: application/json.")
    if request.scope["query_string"]:
        raise HTTPException(422, "A POST takes its parameters in the body, not in the query.")
    body = bytearray()
    try:
        async for chunk in request.stream():
            body += chunk
            if len(body) > LARGEST_BODY_BYTES:
                raise too_large
    except ClientDisconnect:
        raise HTTPException(400, "The body ended early.") from None
    return bytes(body)


async def _refuse(_: Request, error: Exception) -> Response:
    if isinstance(error, HTTPException):
        return as_json({"detail": error.detail}, error.status_code)
    if isinstance(error, cfdb.Busy | Unwritable):
        return as_json({"detail": str(error)}, 503, {"Retry-After": "1"})
    detail = parameters.describe(error) if isinstance(error, ValidationError) else str(error)
    return as_json({"detail": detail}, 422)
