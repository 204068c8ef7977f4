"""What the times of rows say: whether they set rows apart, and how old each row is."""

import numpy as np

from cfdb.kernels.pairs import NO_TIME

_SECOND = 1_000_000
_HOUR, _YEAR = 3_600 * _SECOND, 365 * 86_400 * _SECOND
# Rows that came faster than this, within an hour, were stamped by an import.
_IMPORTED_PER_SECOND = 5
# At most this share of the rows have a mistaken date.
_STRAY_SHARE = 0.02
_LONGEST_UNREFRESHED = 30 * _YEAR


class Timeline:
    def __init__(self, times: np.ndarray) -> None:
        self._times, self._sorted = times, np.sort(times)
        timed = self._sorted[np.searchsorted(self._sorted, NO_TIME, side="right") :]
        self._timed = timed

    def is_informative(self) -> bool:
        """Whether most rows have times that set them apart."""
        half = len(self._sorted) // 2
        if len(self._timed) <= half or not half:
            return False
        densest = (self._timed[half:] - self._timed[:-half]).min()
        return bool(densest > min(_HOUR, half * _SECOND / _IMPORTED_PER_SECOND))

    def horizon(self) -> int | None:
        """The time past which a date is a mistake."""
        if not len(self._timed):
            return None
        strays = max(int(_STRAY_SHARE * len(self._timed)), min(len(self._timed) // 4, 1))
        return int(self._timed[-1 - strays]) + _LONGEST_UNREFRESHED

    def ages(self) -> np.ndarray:
        """For each row, the share of rows that are newer, with those of its own time by half."""
        sides = (np.searchsorted(self._sorted, self._times, side) for side in ("left", "right"))
        return 1 - sum(sides) / (2 * len(self._times))
