"""The one place where ids become codes, and codes ids."""

from collections.abc import Sequence
from functools import cached_property

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

UNKNOWN = -1


class Vocabulary:
    """Distinct ids, numbered from 0. Those of a file are in text order, which settles ties."""

    def __init__(self, ids: pa.Array | pa.ChunkedArray | Sequence[str]) -> None:
        self.array = _as_array(ids)

    @classmethod
    def numbered(cls, size: int) -> "Vocabulary":
        """For things that have no ids of their own."""
        return cls(pa.array(np.arange(size)))

    def __len__(self) -> int:
        return len(self.array)

    @cached_property
    def ids(self) -> list[str]:
        """The id of each code."""
        return self.array.to_pylist()

    @cached_property
    def code_of(self) -> dict[str, int]:
        """For looking up a few ids at a time."""
        return {text: code for code, text in enumerate(self.ids)}

    def codes(self, ids: pa.Array | pa.ChunkedArray | Sequence[str]) -> np.ndarray:
        """The code of each of many ids, or UNKNOWN."""
        ids = _as_array(ids)
        if ids.equals(self.array):
            return np.arange(len(ids), dtype=np.int32)
        found = pc.index_in(ids, self.array).fill_null(UNKNOWN)
        return found.to_numpy(zero_copy_only=False, writable=True)

    def take(self, codes: np.ndarray) -> pa.Array:
        return self.array.take(codes)

    def mask(self, ids: pa.Array | pa.ChunkedArray | Sequence[str]) -> np.ndarray:
        """For each code, whether its id is among these."""
        return pc.is_in(self.array, _as_array(ids)).to_numpy(zero_copy_only=False)

    def extended(self, ids: pa.Array | pa.ChunkedArray | Sequence[str]) -> "Vocabulary":
        """With the ids that it lacks numbered on from its own."""
        return Vocabulary(pc.unique(pa.chunked_array([self.array, _as_array(ids).drop_null()])))


def _as_array(ids: pa.Array | pa.ChunkedArray | Sequence[str]) -> pa.Array:
    if isinstance(ids, pa.ChunkedArray):
        ids = ids.combine_chunks()
    return ids.cast(pa.string()) if isinstance(ids, pa.Array) else pa.array(ids, pa.string())
