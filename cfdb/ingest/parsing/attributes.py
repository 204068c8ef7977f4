"""A catalogue's own columns in the type that all their values have."""

from cfdb import progress
from cfdb.ingest.parsing.cells import Ambiguous
from cfdb.ingest.parsing.numbers import read_numbers
from cfdb.ingest.parsing.times import read_times
from cfdb.ingest.staging import Stage
from cfdb.ingest.wording import quoted
from cfdb.store.quoting import literal

TRUE_WORDS = ["true", "t", "yes", "y", "1", "1.0", "on", "available", "in stock"]
FALSE_WORDS = [
    "false",
    "f",
    "no",
    "n",
    "0",
    "0.0",
    "off",
    "unavailable",
    "out of stock",
    "sold out",
]
_PLAIN_FLAGS = ["true", "false", "yes", "no"]
_LONGEST_VALUE = 200  # bytes; a column with a longer cell holds prose
_CODE = r"0\d+|\d{19,}|\+\d{7,}"  # such as a postcode or a telephone number


def typed_attribute(stage: Stage, rows: str, column: str, name: str, stored: str | None) -> str:
    """SQL for a staged column with its type. `stored` is its type in a catalogue being updated."""
    work = stage.work
    cell = f"present({column})"
    is_true = f"list_contains({TRUE_WORDS}, lower({cell}))"
    if column == "available":
        return is_true
    is_text = work.connection.sql(f"SELECT {column} FROM {rows}").types == ["VARCHAR"]
    prose = f"SELECT 1 FROM {rows} WHERE strlen({column}) > {_LONGEST_VALUE} LIMIT 1"
    if not is_text or stored == "VARCHAR" or work.first(prose):
        return column
    texts = f"SELECT {cell} FROM {rows}"
    flag_words = TRUE_WORDS + FALSE_WORDS if stored == "BOOLEAN" else _PLAIN_FLAGS
    cells, flags, codes, integers, figures = work.first(f"""
        SELECT count(text),
               count(*) FILTER (list_contains({flag_words}, lower(text))),
               count(*) FILTER (regexp_full_match(text, '{_CODE}')),
               count(*) FILTER (regexp_full_match(text, '-?\\d{{1,18}}')),
               count(*) FILTER (regexp_matches(text, '\\pN|infinity$') AND length(text) < 50)
        FROM ({texts}) t(text)""")
    if not cells:
        return f"NULL::{stored}" if stored else column
    if codes:
        return column
    if flags == cells:
        return is_true
    if integers == cells and stored != "TIMESTAMP":
        return f"{cell}::BIGINT"
    if 2 * figures < cells:
        return column
    try:
        lookup = _lookup(stage, texts, stored)
    except Ambiguous as doubt:
        (position,) = work.first(
            f"SELECT min(position) FROM {rows} WHERE {column} = {literal(doubt.text)}"
        )
        problem = f"column {quoted(name)} is kept as text, since {quoted(doubt.text)} {doubt}"
        progress.note(stage.describe(position, None, "", problem))
        return column
    return f"(SELECT value FROM {lookup} WHERE text = {cell})" if lookup else column


def _lookup(stage: Stage, texts: str, stored: str | None) -> str | None:
    """A query of (text, value) if all the texts are numbers, or all are times."""
    work = stage.work
    for kind in ("time",) if stored == "TIMESTAMP" else ("number", "time"):
        if kind == "number":
            lookup = read_numbers(work, texts, stage.parts[0].table.separator)
        else:
            lookup = read_times(work, texts)
        good, bad, text = work.first(f"""
            SELECT count(value), count(*) - count(value), min(text) FILTER (value IS NULL)
            FROM {lookup}""")
        if not bad:
            return lookup
        if good >= bad:
            raise Ambiguous(text, f"is not a {kind}.")
    return None
