"""What speaks for an item whoever the user is. Each feature counts people, never rows."""

import numpy as np

from cfdb.interactions.history import with_values
from cfdb.signals.signal import Past, Signal

# Ages are shares of all pairs.
_BURST_HALF_LIFE, _YOUNGEST_FIRST_USE, _YOUNGEST_LAST_USE = 0.012, 0.02, 0.01
# An item's mean leans on the log's, as if by this many users.
_SMOOTHING_USERS = 5
_LEAST_POPULARITY = -1.0  # the logarithm of an item's users, against a usual one's


class Rise(Signal):
    name, start = "trend", 0.8
    meaning, opposite = "items on the rise, or that often sell once seen", "items in decline"

    def feature(self, past: Past) -> np.ndarray:
        return np.log(past.lift)


class Popularity(Signal):
    name = "popularity"
    meaning, opposite = "items that many have taken", "items that few have taken"

    def feature(self, past: Past) -> np.ndarray:
        return np.log1p(past.user_counts)


class Burst(Signal):
    name, start = "burst", 0.02
    meaning, opposite = "items in sudden demand", "items in steady demand"

    def feature(self, past: Past) -> np.ndarray | None:
        if not past.is_timed or past.model.settings.half_life is not None:
            return None
        recency = 0.5 ** (past.ages / _BURST_HALF_LIFE)
        binges = with_values(past.evidence, recency).sum(axis=1)
        recent = past.totals(recency * past.per_user(1 + binges) ** -0.5)
        usual = past.totals(past.lengths**-0.5)
        return np.log1p(recent) - np.log1p(usual * recent.sum() / usual.sum())


class Novelty(Signal):
    name, start = "novelty", 0.08
    meaning, opposite = "items that appeared lately", "items that have long been there"

    def feature(self, past: Past) -> np.ndarray | None:
        if not past.is_timed:
            return None
        first_use = np.where(past.user_counts, 0, 1).astype(past.ages.dtype)
        np.maximum.at(first_use, past.evidence.indices, past.ages)
        return -np.log(first_use + _YOUNGEST_FIRST_USE)


class Launch(Signal):
    """A burst says more of an item that has just appeared than of one that has had its chance."""

    name, start = "launch", 0.1
    meaning, opposite = "new items that are taking off", "old items that are coming back"

    def feature(self, past: Past) -> np.ndarray | None:
        burst, novelty = Burst().feature(past), Novelty().feature(past)
        if burst is None or novelty is None:
            return None
        return past.centred(burst) * past.centred(novelty)


class Hit(Signal):
    """Many users say more of an item that has had little time to gather them."""

    name = "hit"
    meaning, opposite = "new items that many have taken", "old items that many have taken"

    def feature(self, past: Past) -> np.ndarray | None:
        if (novelty := Novelty().feature(past)) is None:
            return None
        # Without a limit, a taste for old favourites would also lift new items that nobody knows.
        popularity = np.maximum(past.centred(Popularity().feature(past)), _LEAST_POPULARITY)
        return popularity * past.centred(novelty) / 2  # So it spreads about as the others do.


class Freshness(Signal):
    name, start = "freshness", 0.06
    meaning, opposite = "items that someone took lately", "items that nobody took lately"

    def feature(self, past: Past) -> np.ndarray | None:
        if not past.is_timed:
            return None
        last_use = np.ones(len(past.user_counts), past.ages.dtype)
        np.minimum.at(last_use, past.evidence.indices, past.ages)
        return -np.log(last_use + _YOUNGEST_LAST_USE)


class Liking(Signal):
    name, start = "liking", 0.05
    meaning = "items that people rate highly, or take much of"
    opposite = "items that people rate less highly, or take little of"

    def feature(self, past: Past) -> np.ndarray:
        evidence = past.evidence.data
        usual = np.abs(evidence).mean(dtype=float) or 1
        return _means(past, np.clip(evidence / usual, -3, 3))


class Reach(Signal):
    name, start = "reach", 0.1
    meaning, opposite = "items that occasional users take", "items that regulars take"

    def feature(self, past: Past) -> np.ndarray:
        return -_means(past, np.log(past.lengths))


def _means(past: Past, values: np.ndarray) -> np.ndarray:
    leaning = _SMOOTHING_USERS * values.mean(dtype=float)
    return (past.totals(values) + leaning) / (past.user_counts + _SMOOTHING_USERS)
