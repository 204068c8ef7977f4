"""Clean rows into the table `ratings`, by the rules for loading a pair again."""

from cfdb.errors import Error
from cfdb.ingest.staging import PART_BITS
from cfdb.ingest.table import Workspace, read_csv
from cfdb.store.engine import Connection

COLUMNS = "user_id, item_id, rating, rated_at"
# NumPy's sort finds repeats three times as fast as GROUP BY, which from here repays its import.
_WORTH_NUMPY = 2_000_000
_HASHES_AT_ONCE = 2**26


def latest_ratings(work: Workspace, rows: str, count: int) -> str:
    """One row per pair, of `count` rows: the latest time, then the last line."""
    repeated = _repeated_hashes(work, rows, count)
    if repeated is None:
        return rows
    beaten = work.save(f"""
        SELECT position FROM {rows} SEMI JOIN {repeated} ON hash(user_id, item_id) = pair
        QUALIFY row_number() OVER (PARTITION BY user_id, item_id
                                   ORDER BY rated_at DESC NULLS LAST, position DESC) > 1""")
    return f"(FROM {rows} ANTI JOIN {beaten} USING (position))"


def _repeated_hashes(work: Workspace, rows: str, count: int) -> str | None:
    """A relation of the hashes of pairs that may come twice, which are few as a rule, or None."""
    pairs = f"(SELECT hash(user_id, item_id) AS pair FROM {rows})"
    if count < _WORTH_NUMPY:
        repeated = work.save(f"SELECT pair FROM {pairs} GROUP BY pair HAVING count(*) > 1")
    else:
        import numpy  # noqa: F401  # DuckDB would import it later, in C++ that swallows a Ctrl-C.

        path = work.new_path()
        shares = 1 + count // _HASHES_AT_ONCE
        with path.open("wb") as file:
            for share in range(shares):
                query = f"FROM {pairs} WHERE {shares} = 1 OR pair % {shares} = {share}"
                hashes = work.connection.sql(query).fetchnumpy()["pair"]
                hashes.sort()
                file.writelines(b"%d\n" % pair for pair in hashes[1:][hashes[1:] == hashes[:-1]])
        repeated = (
            f"(SELECT pair::UBIGINT AS pair FROM {read_csv(path, ['pair'], 'header = false')})"
        )
    return repeated if work.first(f"FROM {repeated} LIMIT 1") else None


def without_overlap(work: Workspace, rows: str) -> str:
    """Events of several files, as if each were loaded in turn: a shared one counts once."""
    return work.save(f"""
        WITH by_file AS (SELECT {COLUMNS}, count(*) AS copies, min(position) AS position
                         FROM {rows} GROUP BY {COLUMNS}, position >> {PART_BITS})
        SELECT {COLUMNS}, min(position) AS position,
               unnest(range(if(rated_at IS NULL, sum(copies)::BIGINT, max(copies)))) AS copy
        FROM by_file GROUP BY {COLUMNS}""")


def insert(connection: Connection, rows: str) -> int:
    """Append rows in the order of their users, which lets a query skip most of the table."""
    statement = f"INSERT INTO ratings ({COLUMNS}) SELECT {COLUMNS} FROM {rows} ORDER BY user_id"
    return int(connection.execute(statement).fetchall()[0][0])


def merge_ratings(connection: Connection, rows: str) -> int:
    """Let each row replace its pair's, unless it is older. Returns the number of new pairs."""
    connection.execute(f"""
        CREATE TEMP TABLE changes AS
        WITH stored AS (SELECT user_id, item_id, max(rated_at) AS rated_at,
                               if(count(*) = 1, min(rating), NULL) AS rating, true AS is_stored
                        FROM ratings SEMI JOIN {rows} USING (user_id, item_id) GROUP BY ALL)
        SELECT new.*, is_stored
        FROM {rows} new LEFT JOIN stored USING (user_id, item_id)
        WHERE (new.rated_at < stored.rated_at) IS NOT TRUE
          AND (new.rating IS DISTINCT FROM stored.rating
               OR new.rated_at IS DISTINCT FROM stored.rated_at);

        DELETE FROM ratings USING changes
        WHERE is_stored AND ratings.user_id = changes.user_id
                        AND ratings.item_id = changes.item_id""")
    insert(connection, "changes")
    [(added,)] = connection.execute("SELECT count(*) - count(is_stored) FROM changes").fetchall()
    return int(added)


def merge_events(connection: Connection, rows: str) -> int:
    """Add the events that are not stored yet, repeats included. Returns their number."""
    [(untimed,)] = connection.execute(f"SELECT count(*) - count(rated_at) FROM {rows}").fetchall()
    if untimed:
        raise Error(
            f"Events without times ({untimed:,} here) cannot be told from those already stored.\n"
            "Pass --add if the source is all new, or --replace if it is the whole log."
        )
    stored = f"""SELECT user_id, item_id, coalesce(rating, 1), rated_at FROM ratings
                 WHERE rated_at >= (SELECT min(rated_at) FROM {rows})"""
    return insert(connection, f"(SELECT {COLUMNS} FROM {rows} EXCEPT ALL {stored})")
