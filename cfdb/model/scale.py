"""The scale that ratings are on, told apart from a few mistyped ones."""

from typing import NamedTuple

import numpy as np

# At most one rating in this many is a stray.
_STRAY_RARITY = 1_000


class Scale(NamedTuple):
    lowest: float
    highest: float
    strays: np.ndarray

    @property
    def neutral(self) -> float:
        return 0.0 if self.lowest < 0 else self.highest / 2


def scale_of(ratings: np.ndarray) -> Scale:
    values, counts = np.unique(ratings, return_counts=True)
    if not len(values):
        return Scale(0.0, 0.0, values)
    # The range that is left when the rarest at each end are set aside.
    aside = max(len(ratings) // _STRAY_RARITY, int(len(ratings) > 4))
    low, high = values[np.searchsorted(counts.cumsum(), [aside + 1, len(ratings) - aside])]
    size = max(abs(low), abs(high))
    if len(ratings) >= _STRAY_RARITY:
        # A scale's true end can be rare, but it is at most a step or two further out.
        step = np.median(np.diff(values)) if len(values) > 1 else size
        reach = max(size / 4, min(step, size))
        on_scale = (values <= high + reach) & (values >= low - reach) & ((values >= 0) | (low < 0))
    else:
        on_scale = np.abs(values) <= max(3 * size, 10)
    return Scale(float(values[on_scale][0]), float(values[on_scale][-1]), values[~on_scale])
