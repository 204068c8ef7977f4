"""The benchmarks' inputs, made once in a work folder."""

import runpy
from pathlib import Path
from typing import Any

import duckdb
import numpy as np
import pandas as pd
from scipy import sparse

import cfdb

SMALL = "ml-latest-small"
SHAPES = (SMALL, "m1", "tail", "m25")


class Datasets:
    def __init__(self, shared: Path, folder: Path, seed: int) -> None:
        self.shared, self.seed = shared, seed
        self.folder = folder / f"seed-{seed}"
        self.folder.mkdir(parents=True, exist_ok=True)

    def csv(self, name: str) -> Path:
        """Columns: user, item, rating and time."""
        if name == SMALL:
            return self.shared / "data" / SMALL / "ratings.csv"
        path = self.folder / f"{name}.csv"
        if not path.exists():
            with duckdb.connect() as connection:
                connection.execute("SET enable_progress_bar = false")
                self._rows(connection, name).write_csv(str(path.with_suffix(".part")))
            path.with_suffix(".part").rename(path)
        return path

    def matrix(self, name: str) -> sparse.csr_matrix:
        """Items × users, in float32."""
        path = self.folder / f"{name}.npz"
        if not path.exists():
            frame = pd.read_csv(self.csv(name), engine="pyarrow")
            users, items = (pd.factorize(frame.iloc[:, at], sort=True)[0] for at in (0, 1))
            matrix = sparse.csr_matrix((frame.iloc[:, 2].to_numpy(np.float32), (items, users)))
            sparse.save_npz(path, matrix, compressed=False)
        return sparse.load_npz(path)

    def fresh_path(self, name: str) -> Path:
        for stale in self.folder.glob(f"{name}.duckdb*"):
            stale.unlink()
        return self.folder / f"{name}.duckdb"

    def database(self, name: str) -> cfdb.Database:
        """Loaded, with the models `default` and `history`."""
        db = cfdb.connect(self.folder / f"{name}-served.duckdb")
        if not db.path.exists():
            db.load(self.csv(name))
        db.refresh("default")
        db.refresh("history", via="history")
        return db

    def _rows(self, connection: Any, name: str) -> Any:
        if name in ("m100", "m250"):  # m25 over again, with other users
            return connection.sql(f"""
                SELECT user_id + 1000000 * copy AS user_id, item_id,
                       rating, "timestamp"
                FROM read_csv('{self.csv("m25")}'), range({int(name[1:]) // 25}) copies(copy)
            """)
        shapes = runpy.run_path(str(self.shared / "bench" / "shapes.py"))
        return connection.from_df(shapes["generate"](shapes["SHAPES"][name], self.seed))
