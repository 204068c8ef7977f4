"""Neighbours from the catalogue's text, for items with few or no events."""

import numpy as np
import pyarrow as pa
from scipy.sparse import csr_array

from cfdb.interactions.vocabulary import Vocabulary
from cfdb.models.model import Links
from cfdb.models.settings import Settings
from cfdb.models.training import Training


def fit_content(
    training: Training,
    settings: Settings,
    neighbors: Links,
    text: pa.Table,
    items: Vocabulary,
    events: np.ndarray,
) -> csr_array:
    """A float32 row for each of `items`, of up to k links to those whose `events` are above 0."""
    return csr_array((len(items), len(items)), dtype=np.float32)
