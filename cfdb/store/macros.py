"""Installing the views and macros of sql/ in a file.

DuckDB plans every branch of a macro on every call, so lines between `-- if NAME` and `-- end`
are installed only in files for which NAME holds.
"""

import re

from cfdb import bundle
from cfdb.store.engine import Connection

_SECTION = re.compile(r"^ *-- if (\w+)\n(.*?)^ *-- end\n", re.DOTALL | re.MULTILINE)
_CONDITIONS = """
    SELECT feedback IS NOT DISTINCT FROM 'count' AS counts,
           NOT counts AS ratings,
           EXISTS (FROM cfdb_models WHERE "by" = 'user') AS user_models,
           EXISTS (FROM cfdb_models WHERE rank_by = 'rating') AS rating_ranks
    FROM cfdb_info
"""


def install(connection: Connection) -> None:
    """Define every query for the file's present feedback and models, in the order of the names."""
    result = connection.execute(_CONDITIONS)
    holds = dict(zip((name for name, *_ in result.description), result.fetchall()[0], strict=True))
    for path in sorted(bundle.SQL.glob("*.sql")):
        text = path.read_text(encoding="utf-8")
        connection.execute(_SECTION.sub(lambda part: part[2] if holds[part[1]] else "", text))
