"""One way to ask each interface, with the answer as a list of dictionaries."""

import duckdb
import pandas as pd

NO_RANK = {"rank"}


def _records(frame, leave_out=NO_RANK):
    rows = frame.astype(object).where(pd.notna(frame), None).to_dict("records")
    return [{name: row[name] for name in row if name not in leave_out} for row in rows]


class Python:
    def __init__(self, db, cli):
        self.db, self.cli = db, cli

    def rows(self, method, *subjects, **options):
        return _records(getattr(self.db, method)(*subjects, **options))


class InMemory(Python):
    def __init__(self, db, cli):
        super().__init__(db, cli)
        self.recommenders = {}

    def recommender(self, model):
        if model not in self.recommenders:
            self.recommenders[model] = self.db.recommender(model)
        return self.recommenders[model]

    def rows(self, method, *subjects, model="default", **options):
        found = getattr(self.recommender(model), method)(*subjects, **options)
        return [row._asdict() for row in found]


class StockSql(Python):
    def rows(self, method, *subjects, where=None, at_most=None, **options):
        if isinstance(options.get("recent"), dict):
            options["recent_values"] = list(options["recent"].values())
            options["recent"] = list(options["recent"])
        named = {name: f"${name}" for name in options}
        if where is not None:
            also = "AND item_id IN $among" if "among" in options else ""
            named["among"] = f"(SELECT list(item_id) FROM items WHERE ({where}) {also})"
        if at_most is not None:
            named["at_most"] = f"MAP {at_most!r}"
        positional = {f"subject{at}": subject for at, subject in enumerate(subjects)}
        arguments = [f"${name}" for name in positional]
        arguments += [f'"{name}" := {value}' for name, value in named.items()]
        with duckdb.connect(self.db.path, read_only=True) as connection:
            query = f'FROM "{method}"({", ".join(arguments)})'
            return _records(connection.execute(query, positional | options).df())


class CommandLine(Python):
    def rows(self, method, *subjects, **options):
        if method.endswith("_for_items"):
            options["recent"], *subjects = subjects
        arguments = [method.split("_")[0], *subjects]
        for name, value in options.items():
            flag = {"n": "-n", "recent": "--item"}.get(name, f"--{name.replace('_', '-')}")
            if isinstance(value, bool):
                is_default = value == (name == "fill")
                arguments += [] if is_default else [flag if value else f"--no-{name}"]
                continue
            if isinstance(value, dict):
                value = [f"{column}={most}" for column, most in value.items()]
            for one in value if isinstance(value, list) else [value]:
                arguments += [flag, one]
        added = {"rank", "title", "user_id"} if method == "recommend" else {"rank", "title"}
        rows = self.cli(self.db, *arguments, "--format", "json").rows()
        return [{name: row[name] for name in row if name not in added} for row in rows]


DOORS = [Python, InMemory, StockSql, CommandLine]
