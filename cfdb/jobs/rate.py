"""Adding one rating or event."""

import math
from typing import Any

from cfdb.errors import Error
from cfdb.ids import MAX_ID_LENGTH
from cfdb.store import schema
from cfdb.store.file import DatabaseFile
from cfdb.store.quoting import literal


def rate(file: DatabaseFile, user: str, item: str, rating: Any) -> None:
    """Replace a pair's rating, or add an event to its count."""
    if not (0 < len(user) <= MAX_ID_LENGTH and 0 < len(item) <= MAX_ID_LENGTH):
        raise Error(f"A user and an item each need an id of 1 to {MAX_ID_LENGTH:,} characters.")
    try:
        value = 1.0 if rating is None else float(rating)
    except (TypeError, ValueError):
        value = math.nan
    if not math.isfinite(value):
        raise Error(f"The rating {rating!r} is not a finite number.")
    with file.writing(create=True) as connection:
        feedback = schema.feedback(connection) or ("count" if rating is None else "rating")
        schema.set_feedback(connection, feedback)
        if feedback == "rating":
            if rating is None:
                raise Error("This database holds ratings, so rate needs one.")
            pair = f"user_id = {literal(user)} AND item_id = {literal(item)}"
            connection.execute(f"DELETE FROM ratings WHERE {pair}")
        values = f"{literal(user)}, {literal(item)}, {literal(value)}"
        connection.execute(f"INSERT INTO ratings (user_id, item_id, rating) VALUES ({values})")
