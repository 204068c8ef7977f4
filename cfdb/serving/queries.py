"""Calls of the stored macros, as SQL text."""

from collections.abc import Sequence

from cfdb.errors import Error
from cfdb.serving.conditions import matching_items
from cfdb.serving.request import Request
from cfdb.store.engine import Connection
from cfdb.store.quoting import identifier, literal


def call(macro: str, *subjects: str | Sequence[str] | None, model: str, more: str = "") -> str:
    """A macro's rows for some ids. `more` has further named arguments, each after a comma."""
    arguments = [*map(literal, subjects), f"model := {literal(str(model))}"]
    return f"FROM {identifier(macro)}({', '.join(arguments)}{more})"


def list_arguments(connection: Connection, request: Request) -> str:
    """A request's arguments. Its condition is met here, where it can see only the catalogue."""
    for column, _ in request.at_most or ():
        require_column(connection, column)
    if request.where is None:
        return request.arguments()
    connection.execute(f"CREATE TEMP TABLE cfdb_matching AS {matching_items(request.where)}")
    return request.arguments("temp.cfdb_matching")


def require_column(connection: Connection, column: str) -> None:
    columns = connection.table("items").columns
    if column.lower() not in map(str.lower, columns):
        raise Error(f"The catalogue has no column {column!r}. It has: {', '.join(columns)}.")


def recommend_each(users: Sequence[str], model: str, arguments: str) -> str:
    """The lists of a few users, in their order, with user_id."""
    lists = " UNION ALL ".join(
        f"SELECT {place} AS place, {literal(user)} AS user_id, * "
        + call("recommend", user, model=model, more=arguments)
        for place, user in enumerate(users)
    )
    return f"SELECT * EXCLUDE (place) FROM ({lists}) ORDER BY place, rank"


def predict_rows(table: str, model: str) -> str:
    """A prediction for each row of a table of ids, in its order."""
    return f"""
        SELECT asked.user_id, asked.item_id, prediction, support
        FROM (SELECT row_number() OVER () AS place, user_id, item_id FROM {table}) asked
        LEFT JOIN ({call("predict_pairs", table, model=model)}) USING (user_id, item_id)
        ORDER BY place
    """
