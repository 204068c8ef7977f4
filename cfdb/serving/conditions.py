"""`where`, resolved to a set of items before any list is made."""

import duckdb

from cfdb.errors import Error


def matching_items(where: str) -> str:
    """The query for the ids of the catalogue's items that meet a SQL condition."""
    try:
        duckdb.SQLExpression(where)  # One expression, so it cannot reach past its brackets.
    except (duckdb.Error, TypeError) as error:
        cause = str(error).splitlines()[0]
        raise Error(
            f"where must be one SQL condition on items, such as price < 10. {cause}"
        ) from None
    return f"SELECT item_id::VARCHAR AS item_id FROM items WHERE ({where}\n)"
