"""Clean rows into the table `ratings`, by the rules for loading a pair again."""

from cfdb.errors import Error
from cfdb.ingest.staging import PART_BITS
from cfdb.ingest.table import Workspace
from cfdb.store.engine import Connection

COLUMNS = "user_id, item_id, rating, rated_at"


def latest_ratings(work: Workspace, rows: str) -> str:
    """One row per pair: the latest time, then the last line."""
    # Repeats are few as a rule, and grouping hashes finds them much sooner than grouping texts.
    repeated = work.new_name()
    work.connection.execute(f"""
        CREATE TABLE {repeated} AS
        SELECT hash(user_id, item_id) AS pair FROM {rows} GROUP BY pair HAVING count(*) > 1""")
    if not work.first(f"FROM {repeated} LIMIT 1"):
        return rows
    beaten = work.save(f"""
        SELECT position FROM {rows} SEMI JOIN {repeated} ON hash(user_id, item_id) = pair
        QUALIFY row_number() OVER (PARTITION BY user_id, item_id
                                   ORDER BY rated_at DESC NULLS LAST, position DESC) > 1""")
    return f"(FROM {rows} ANTI JOIN {beaten} USING (position))"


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
