"""Parts of a log that a score is fitted on: a past, and what some of its users went on to take.

Every choice is by a hash of ids, so a few more rows change a few cases and leave the rest.
"""

from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array

from cfdb.interactions.log import COLUMNS, NO_BASKET, Interactions
from cfdb.interactions.pairs import GOAL, UNDO
from cfdb.interactions.vocabulary import Vocabulary
from cfdb.kernels.threads import offsets_of
from cfdb.models.settings import Settings
from cfdb.signals.signal import lots_of

# In a sample a usual item keeps the second number of users. Where that takes more than the most
# pairs, it keeps fewer, down to the first.
_USERS_OF_AN_ITEM, _FEWEST_PAIRS, _MOST_PAIRS = (60, 400), 1_000_000, 5_000_000
_LARGEST_SAMPLE = 0.8  # Copying more of a log takes longer than learning from the rest.
# A lesson by time is judged on this share of the rows, and any other on this share of its kind.
_WINDOW, _HELD_SHARE = 0.04, 0.12
_MOST_CASES, _MOST_QUERY_ROWS = 1_500, 400_000
_ENOUGH_CASES = 400  # in all lessons together
# Of a sequence, so many last steps are held out, and so many before a step are given.
_MOST_HELD_STEPS, _GIVEN_STEPS = 3, 50
_LARGEST_CART = 3
# A rating is wanted in part from the first share of the way from neutral to the top.
_LIKED_FROM, _LIKED_IN_FULL = 0.2, 0.6
_HOLDING, _SAMPLING, _CARTING = 2, 3, 4  # draws of lots


class Hashed(NamedTuple):
    """Rows, with a hash of each user and of each item."""

    rows: Interactions
    users: np.ndarray
    items: np.ndarray

    def sample(self) -> "Hashed":
        """As many of the users as the log can spare.

        What a sample teaches depends on how many users its items keep, and not on its size. In a
        thin one links say little, and the whole log would get a score that leans on popularity.
        """
        counts = self.rows.history.user_counts
        users = np.exp(np.average(np.log(counts.clip(1)), weights=counts))
        affordable = np.clip(_MOST_PAIRS / counts.sum(), *np.divide(_USERS_OF_AN_ITEM, users))
        share = max(affordable, _FEWEST_PAIRS / counts.sum())
        if share > _LARGEST_SAMPLE:
            return self
        return self._replace(rows=self.rows.where(of_users(self.rows, lots_of(self.users) < share)))

    def pair_hashes(self) -> np.ndarray:
        """One for each row, which those of one user and item share."""
        return np.append(self.users, np.uint64(0))[self.rows.user()] ^ self.items[self.rows.item]


class Lesson(NamedTuple):
    past: Interactions
    queries: Interactions  # a user for each case
    wanted: csr_array  # cases × items, from 0 to 1
    worth: float


def lessons_of(log: Hashed, settings: Settings, count: int) -> Iterator[Lesson]:
    """For `together`, the log has a user for each basket."""
    cases_of = {"next": _next_steps, "together": _rest_of_baskets}.get(settings.task, _later_items)
    cases = 0
    for number, (is_past, is_held) in enumerate(_splits(log, settings, count)):
        # Where few users come back, earlier stretches count too, as far as cases are lacking.
        worth = 1 if number < count else 1 - cases / _ENOUGH_CASES
        if worth <= 0:
            return
        if is_held.any() and is_past[: log.rows.starts[-2]].any():
            queries, wanted = cases_of(log, settings, is_past, is_held)
            cases += wanted.shape[0]
            if wanted.nnz:
                yield Lesson(log.rows.where(is_past), queries, wanted, worth)


def _splits(log: Hashed, settings: Settings, count: int) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """The rows of each past, and those that it is judged on. By time, there are some to spare."""
    rows = log.rows
    by_time = 2 * count if settings.recency == "on" and len(rows.timeline.sample) else 0
    if settings.task == "next":
        # A visit may be at any time, so the ends of old ones teach as much as the latest.
        by_time = min(by_time, 1)
    for number in range(by_time):
        times, sample = rows.timeline.believed(rows.time), rows.timeline.sample
        shares = 1 - _WINDOW * np.array([number + 1, number])
        start, end = sample[(shares * (len(sample) - 1)).astype(int)]
        if start == end == sample[-1]:  # The last day may be longer than a window.
            start -= 1
        yield times <= start, (times > start) & (times <= end)
    for part in range(count - by_time):
        is_held = _held_by_lot(log, settings.task, part)
        yield ~is_held, is_held


def _held_by_lot(log: Hashed, task: str, part: int) -> np.ndarray:
    rows = log.rows
    if task == "discover":
        # The views of an item stay when its purchase is held out, as they would have come first.
        is_aim = np.isin(rows.event_codes.roles, (GOAL, UNDO))[rows.event] | (rows.goal_trust < 1)
        return is_aim & (lots_of(log.pair_hashes(), _HOLDING) // _HELD_SHARE == part)
    share = _HELD_SHARE if task == "together" else 2 * _HELD_SHARE
    is_held = of_users(rows, lots_of(log.users, _HOLDING) // share == part)
    if task != "together":
        chosen = rows.in_time_order(np.flatnonzero(is_held))
        owners = rows.user()[chosen]
        first, stop = (np.searchsorted(owners, owners, side) for side in ("left", "right"))
        is_last = stop - np.arange(len(chosen)) <= np.clip((stop - first) // 5, 1, _MOST_HELD_STEPS)
        if task == "again":
            last_basket = rows.basket[chosen[stop - 1]]
            is_last = np.where(
                last_basket == NO_BASKET, is_last, rows.basket[chosen] == last_basket
            )
        is_held[chosen] = is_last
    return is_held


def _later_items(
    log: Hashed, settings: Settings, is_past: np.ndarray, is_held: np.ndarray
) -> tuple[Interactions, csr_array]:
    """For each user with a past, the items that they went on to take and like."""
    rows, held = log.rows, log.rows.where(is_held).history
    pairs = held.pairs
    # While goals are few, interest stands in for them in part.
    is_interest = replace(held, interest_is_goal=True).is_goal()
    is_goal = replace(held, interest_is_goal=False).is_goal()
    worth = np.where(is_goal, 1.0, is_interest * (1 - rows.goal_trust))
    if settings.task == "discover" and settings.neutral is not None:
        room = rows.history.scale.top - settings.neutral
        liking = (pairs.value - settings.neutral) / room if room > 0 else np.ones(len(worth))
        worth *= np.nan_to_num(np.interp(liking, (_LIKED_FROM, _LIKED_IN_FULL), (0, 1)), nan=1)
    wanted = csr_array((worth, pairs.item, pairs.starts), held.matrix.shape).sorted_indices()
    wanted.eliminate_zeros()

    lengths = np.diff(offsets_of(is_past)[rows.starts[:-1]])
    users = np.flatnonzero((np.diff(wanted.indptr) > 0) & (lengths > 0))
    users = users[_sampled(log.users[users], lengths[users])]
    cases, given = ranges_of(rows.starts[users], rows.starts[users + 1])
    return _queries(rows, len(users), cases[is_past[given]], given[is_past[given]]), wanted[users]


def _next_steps(
    log: Hashed, settings: Settings, is_past: np.ndarray, is_held: np.ndarray
) -> tuple[Interactions, csr_array]:
    """Each held-out step, given those before it."""
    rows = log.rows
    steps = rows.in_time_order(np.flatnonzero(rows.is_step()[: rows.starts[-2]]))
    owners = rows.user()[steps]
    firsts = np.searchsorted(owners, owners)
    targets = np.flatnonzero(is_held[steps] & (np.arange(len(steps)) > firsts))
    # A long visit gives no more cases than a short one.
    of_user = np.arange(len(targets)) - np.searchsorted(owners[targets], owners[targets])
    targets = targets[of_user < _MOST_HELD_STEPS]
    starts = np.maximum(firsts[targets], targets - _GIVEN_STEPS)
    kept = _sampled(log.pair_hashes()[steps[targets]], targets - starts)
    cases, given = ranges_of(starts[kept], targets[kept])
    wanted = _marks(rows, len(kept), np.arange(len(kept)), steps[targets[kept]])
    return _queries(rows, len(kept), cases, steps[given]), wanted


def _rest_of_baskets(
    log: Hashed, settings: Settings, is_past: np.ndarray, is_held: np.ndarray
) -> tuple[Interactions, csr_array]:
    """The rest of each held-out basket, given a few of its items."""
    rows, sizes = log.rows, np.diff(log.rows.starts[:-1])
    baskets = np.flatnonzero(
        (np.diff(offsets_of(is_held)[rows.starts[:-1]]) == sizes) & (sizes > 1)
    )
    baskets = baskets[_sampled(log.users[baskets], np.ones(len(baskets)))]
    cases, lines = ranges_of(rows.starts[baskets], rows.starts[baskets + 1])
    lines = lines[np.lexsort((lots_of(log.pair_hashes()[lines], _CARTING), cases))]
    cart_sizes = 1 + (lots_of(log.users[baskets], _CARTING) * _LARGEST_CART).astype(int)
    places = np.arange(len(cases)) - np.searchsorted(cases, cases)
    is_given = places < np.minimum(cart_sizes, sizes[baskets] - 1)[cases]
    wanted = _marks(rows, len(baskets), cases[~is_given], lines[~is_given])
    return _queries(rows, len(baskets), cases[is_given], lines[is_given]), wanted


def _sampled(hashes: np.ndarray, lengths: np.ndarray) -> np.ndarray:
    """The places of the cases to learn from, given the number of rows that each is given."""
    order = np.argsort(lots_of(hashes, _SAMPLING), kind="stable")[:_MOST_CASES]
    # No one user takes much of the room from the others.
    costs = np.minimum(lengths[order], _MOST_QUERY_ROWS // 100)
    return np.sort(order[costs.cumsum() <= _MOST_QUERY_ROWS])


def _queries(rows: Interactions, count: int, cases: np.ndarray, given: np.ndarray) -> Interactions:
    columns = {name: getattr(rows, name)[given] for name in COLUMNS}
    return like(rows, Vocabulary.numbered(count), rows.items, cases, columns)


def like(
    pattern: Interactions,
    users: Vocabulary,
    items: Vocabulary,
    owners: np.ndarray,
    columns: dict[str, np.ndarray],
) -> Interactions:
    """Other rows, whose values and events mean what the pattern's do."""
    feedback, threads, codes = pattern.feedback, pattern.threads, pattern.event_codes
    return Interactions.of(users, items, feedback, owners, columns, threads, event_codes=codes)


def _marks(rows: Interactions, count: int, cases: np.ndarray, wanted: np.ndarray) -> csr_array:
    entries = np.ones(len(cases)), (cases, rows.item[wanted])
    return csr_array(entries, (count, len(rows.items))).sign()


def of_users(rows: Interactions, is_chosen: np.ndarray) -> np.ndarray:
    """For each row, whether its user is chosen. A guest never is."""
    return np.repeat(np.append(is_chosen[: len(rows.users)], False), np.diff(rows.starts))


def ranges_of(starts: np.ndarray, stops: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Every number in some ranges, and before that, which range each is in."""
    which = np.repeat(np.arange(len(starts)), stops - starts)
    return which, np.arange(len(which)) + (starts - offsets_of(stops - starts)[:-1])[which]
