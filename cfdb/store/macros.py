"""Installing the views and macros of sql/ in a file.

DuckDB plans every branch of a macro on every call, so lines between `-- if NAME` and `-- end`
are installed only in files for which NAME holds.
"""

import re

from cfdb import bundle
from cfdb.store.engine import Connection
from cfdb.store.quoting import identifier, literal

_SECTION = re.compile(r"^ *-- if (\w+)\n(.*?)^ *-- end\n", re.DOTALL | re.MULTILINE)
_NEEDS = """
    SELECT feedback IS NOT DISTINCT FROM 'count' AS counts,
           NOT counts AS ratings,
           EXISTS (FROM cfdb_models WHERE "by" = 'user') AS user_models,
           EXISTS (FROM cfdb_models WHERE via = 'history') AS history_models,
           EXISTS (FROM cfdb_models WHERE rank_by = 'rating') AS rating_ranks,
           EXISTS (FROM cfdb_models WHERE predict_k IS NOT NULL) AS predict_limits,
           array(SELECT DISTINCT unnest(map_keys(parameters)) FROM cfdb_models ORDER BY 1) AS names
    FROM cfdb_info
"""


def install(connection: Connection) -> None:
    """Define every query for the file's present feedback and models, in the order of the names."""
    needs = connection.execute(f"SELECT needs FROM ({_NEEDS}) needs").fetchall()[0][0]
    columns = "".join(f"parameters[{literal(n)}] AS {identifier(n)}, " for n in needs["names"])
    for path in sorted(bundle.SQL.glob("*.sql")):
        text = path.read_text(encoding="utf-8").replace("-- parameters", columns)
        connection.execute(_SECTION.sub(lambda part: part[2] if needs[part[1]] else "", text))
