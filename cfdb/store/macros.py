"""Installing the views and macros of sql/ in a file.

They are written for that file: lines between `-- if ratings` or `-- if counts` and `-- end` stay
only for its kind of feedback, and two marked comments are filled in from its models.
"""

import re

from cfdb import bundle
from cfdb.store.engine import Connection
from cfdb.store.quoting import identifier, literal

_SECTION = re.compile(r"^ *-- if (\w+)s\n(.*?)^ *-- end\n", re.DOTALL | re.MULTILINE)
_SETTINGS = """
    SELECT model, struct_pack(
        model_id, "by", weight, neutral, via, rank_by, baseline, damping, predict_k, predicts,
        global_mean, lowest, highest
    )::VARCHAR
    FROM cfdb_models ORDER BY model
"""
_PARAMETERS = "SELECT DISTINCT unnest(map_keys(parameters)) FROM cfdb_models ORDER BY 1"


def install(connection: Connection) -> None:
    """Define every query anew, in the order of the files' names."""
    [(feedback,)] = connection.execute(
        "SELECT coalesce(feedback, 'rating') FROM cfdb_info"
    ).fetchall()
    fillings = {
        "a branch for each model": "\n".join(
            f"WHEN model_name = {literal(name)} THEN {literal(settings)}"
            for name, settings in connection.execute(_SETTINGS).fetchall()
        ),
        "a column for each metric parameter": "".join(
            f"parameters[{literal(name)}] AS {identifier(name)}, "
            for (name,) in connection.execute(_PARAMETERS).fetchall()
        ),
    }
    for path in sorted(bundle.SQL.glob("*.sql")):
        text = path.read_text(encoding="utf-8")
        text = _SECTION.sub(lambda section: section[2] if section[1] == feedback else "", text)
        connection.execute(re.sub(r"/\* (.*) \*/", lambda marker: fillings[marker[1]], text))
