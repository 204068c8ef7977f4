"""The parts of the OpenAPI schema that FastAPI cannot see, as the handlers read bare requests."""

from typing import Any

from fastapi import FastAPI
from pydantic import BaseModel

from cfdb.web.guard import OPEN_ROUTE
from cfdb.web.replies import Problem

Schema = dict[str, Any]

PROBLEMS: dict[int | str, Schema] = {
    "4XX": {"model": Problem, "description": "The request is refused."},
    503: {"model": Problem, "description": "It cannot be answered now. Try again."},
}


def in_query(kind: type[BaseModel]) -> Schema:
    declared = kind.model_json_schema()
    return {
        "parameters": [
            {
                "name": name,
                "in": "query",
                "required": name in declared.get("required", ()),
                "description": field.get("description", ""),
                "schema": _as_text(field),
            }
            for name, field in declared["properties"].items()
        ]
    }


def in_body(schema: Schema) -> Schema:
    return {"requestBody": {"required": True, "content": {"application/json": {"schema": schema}}}}


def declare_token(app: FastAPI, required: bool) -> None:
    document = app.openapi()  # FastAPI keeps this dict, and serves it.
    schemes = {name: {"type": "http", "scheme": name} for name in ("bearer", "basic")}
    document["components"]["securitySchemes"] = schemes
    if required:
        document["security"] = [{name: []} for name in schemes]
        document["paths"][OPEN_ROUTE]["get"]["security"] = []


def _as_text(field: Schema) -> Schema:
    """A query string has no null and no object, and its ids are always text."""
    if "anyOf" not in field:
        return field
    if any(choice.get("type") == "array" for choice in field["anyOf"]):
        return {"type": "array", "items": {"type": "string"}}
    return {"type": "string"}
