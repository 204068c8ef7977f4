"""What a list may hold: its options, their spelling in SQL, and the items that they allow."""

# ruff: noqa: RUF009  # `option` gives a field, not a shared default.

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, fields
from typing import TYPE_CHECKING, Any, NamedTuple, Protocol

from cfdb.domains import number, read_value
from cfdb.errors import Error
from cfdb.ids import as_id, as_ids
from cfdb.store.quoting import identifier, literal

if TYPE_CHECKING:
    import numpy as np

DEFAULT_SIZE = 10
MOST_LIMITED_COLUMNS = 4
_LONGEST_LIST = 2**31
EVERY_LIST = ("recommend", "similar", "trending")


class ListOption(NamedTuple):
    """An option of lists, for the command line and other doors to offer."""

    name: str
    default: Any
    form: str  # count, ids, condition, flag or limits
    meaning: str
    lists: tuple[str, ...]  # which of recommend, similar and trending take it


def option(default: Any, form: str, meaning: str, lists: tuple[str, ...] = EVERY_LIST) -> Any:
    return field(default=default, metadata={"option": (form, meaning, lists)})


class ItemSets(Protocol):
    """Sets of items, each as a bool for every code."""

    available: "np.ndarray"

    def matching(self, where: str) -> "np.ndarray": ...

    def codes(self, ids: list[str]) -> "np.ndarray": ...


@dataclass(slots=True)
class Request:
    """The options of one list, checked, and with their ids as text."""

    n: int = option(DEFAULT_SIZE, "count", "The length of a list.")
    among: Any = option(None, "ids", "Only these.")
    exclude: Any = option(None, "ids", "Not these.")
    where: str | None = option(None, "condition", "Only items whose catalogue row meets this.")
    at_most: Any = option(None, "limits", "At most N items for each value of a catalogue column.")
    new: int = option(0, "count", "Places for items that have no events yet.", ("recommend",))
    include_seen: bool = option(False, "flag", "Keep items that the user has seen.", ("recommend",))
    fill: bool = option(True, "flag", "Fill short lists with popular items.", ("recommend",))

    def __post_init__(self) -> None:
        self.n = _count("n", self.n, 1)
        self.new = _count("new", self.new, 0) if self.new else 0
        self.include_seen, self.fill = bool(self.include_seen), bool(self.fill)
        if self.among is not None:
            self.among = as_ids(self.among)
        if self.exclude is not None:
            self.exclude = as_ids(self.exclude)
        if self.at_most is not None:
            self.at_most = _limits(self.at_most)

    @property
    def names_items(self) -> bool:
        """Whether it says which items it wants. Only then may new ones compete with the rest."""
        return self.among is not None or self.where is not None

    def allowed(self, items: ItemSets) -> "np.ndarray":
        """The mask of a list in memory. `cfdb_allowed` in sql/ is its twin."""
        allowed = items.available if self.where is None else items.matching(self.where)
        if self.among is not None:
            codes = items.codes(self.among)
            chosen = allowed & False
            chosen[codes] = allowed[codes]
            allowed = chosen
        if self.exclude:
            allowed = allowed.copy()
            allowed[items.codes(self.exclude)] = False
        return allowed

    def arguments(self, matching: str | None = None) -> str:
        """The named arguments of a macro. `matching` is the table of the ids that meet `where`."""
        given = {
            name: _SPELLINGS[form](getattr(self, name))
            for name, default, form, *_ in list_options()
            if form in _SPELLINGS and getattr(self, name) != default
        }
        if matching is not None:
            also = f"WHERE item_id IN (SELECT unnest({given['among']}))" if "among" in given else ""
            given["among"] = f"(SELECT list(item_id) FROM {matching} {also})"
        return "".join(f", {identifier(name)} := {value}" for name, value in given.items())


def list_options() -> list[ListOption]:
    """Every option of a list."""
    return [
        ListOption(each.name, each.default, *each.metadata["option"]) for each in fields(Request)
    ]


class Recent(NamedTuple):
    """What a request adds to a history: items as in a cart, or with a rating or a count each."""

    items: list[str]
    values: list[float] | None = None

    @classmethod
    def of(cls, given: Any) -> "Recent":
        if not isinstance(given, Mapping):
            return cls(as_ids(given))
        values = [read_value("A recent rating", value, number()) for value in given.values()]
        return cls([as_id(item) for item in given], values)

    def arguments(self) -> str:
        values = "" if self.values is None else f", recent_values := {self.values}::DOUBLE[]"
        return f", recent := {literal(self.items)}{values}"


def _count(name: str, value: Any, least: int) -> int:
    if not hasattr(value, "__index__") or value < least:
        raise Error(f"{name} must be a whole number of at least {least}, not {value!r}.")
    return int(value) if value < _LONGEST_LIST else _LONGEST_LIST


def _limits(given: Any) -> tuple[tuple[str, int], ...] | None:
    if not isinstance(given, Mapping) or not all(isinstance(name, str) for name in given):
        raise Error(f"at_most maps columns to numbers, as in {{'category': 2}}, not {given!r:.60}.")
    if len(given) > MOST_LIMITED_COLUMNS:
        raise Error(f"at_most takes up to {MOST_LIMITED_COLUMNS} columns.")
    return tuple((name, _count(f"at_most {name}", most, 1)) for name, most in given.items()) or None


def _map(limits: tuple[tuple[str, int], ...]) -> str:
    return f"MAP {{{', '.join(f'{literal(name)}: {most}' for name, most in limits)}}}"


_SPELLINGS: dict[str, Callable[[Any], str]] = {
    "count": literal,
    "ids": literal,
    "flag": literal,
    "limits": _map,
}
