"""Numbers in their many spellings. One with two readings is settled by its column."""

from cfdb.ingest.parsing.cells import Ambiguous, readings_of
from cfdb.ingest.workspace import Workspace


def read_numbers(work: Workspace, texts: str, separator: str | None) -> str:
    """A query of (text, value) for the texts that a query gives; NULL where one is no number."""
    readings = readings_of(work, texts, "numbers.sql")
    unclear, unclear_commas, points, commas = work.first(f"""
        SELECT min(text) FILTER (by_point <> by_comma),
               count(*) FILTER (by_point <> by_comma AND contains(text, ',')) > 0,
               count(by_point) FILTER (by_comma IS NULL) > 0,
               count(by_comma) FILTER (by_point IS NULL) > 0
        FROM {readings}""")
    if work.options.decimal:
        by_comma = work.options.decimal == ","
    elif points and not commas:
        by_comma = False
    # Outside text files, 1.234 may be a true number among texts such as 2,5.
    elif commas and not points and separator:
        by_comma = True
    elif unclear and (commas or unclear_commas or separator == ";"):
        raise Ambiguous(
            unclear,
            "may have a decimal mark or a thousands mark. Pass --decimal . or --decimal ,",
        )
    else:
        by_comma = False
    order = "by_comma, by_point" if by_comma else "by_point, by_comma"
    return f"(SELECT text, coalesce({order}) AS value FROM {readings})"
