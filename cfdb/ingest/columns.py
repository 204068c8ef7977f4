"""Which column plays which role, by the user's choice, its usual names or its position."""

import re
import unicodedata
from collections.abc import Sequence

from cfdb.errors import Error
from cfdb.ingest.options import Choice
from cfdb.ingest.table import Column, Table, counted, quoted

_KEY = "(id|idx|no|nr|num|number|code|key|uuid)"
_USER = "(user|customer|cust|client|member|visitor|shopper|buyer|reviewer|rater|reader|listener)"
_ITEM = "(item|product|prod|movie|film|book|article|song|track|game|anime|video|recipe|joke|stock)"
_THING = "(artist|album|business|venue|place|course|content|show|app|post|page|listing|variant)"
_EVENT = """(rate|rated|rating|review|reviewed|unixreview|order|ordered|invoice|purchase|purchased
            |bought|sale|sold|event|transaction|created?|visit|visited|click|clicked|view|viewed
            |played|watched|listened|occurred|interaction)"""
_WHEN = "(time|date|timestamp|datetime|ts)"
_RATING = "(rating|score|star)s?(value)?"
_COUNT = (
    "(quantity|qty|units|count|weight|plays|clicks|views|purchases|listens|visits)(ordered|sold)?"
)
_FEEDBACK = {"rating": f".*{_RATING}", "count": f"(?!.*(discount|account|reviews)).*{_COUNT}"}

# For each role, names from the surest down; a later kind is tried only if no column has an earlier.
_NAMES: dict[str, tuple[str, ...]] = {
    "user": (
        f"{_USER}(s|{_KEY})?|id{_USER}|uid",
        f"{_USER}(name|email)|(account|person|player|profile|student|subscriber){_KEY}?",
        f"(session|basket|cart){_KEY}?|email",
    ),
    "item": (
        f"{_ITEM}{_KEY}|(?!stock){_ITEM}s?|id{_ITEM}|{_ITEM}?sku{_KEY}?|iid|asin|isbn(10|13)?",
        f"{_THING}{_KEY}?|ean|upc|gtin|barcode|parentasin|.*sku",
        f"({_ITEM}|{_THING})(name|title)|title",
    ),
    "rating": (
        f"{_RATING}|{_COUNT}",
        "|".join(_FEEDBACK.values()),
        "value|amount|overall|rate|vote|grade|preference",
    ),
    "time": (
        f"(unix|epoch)?{_WHEN}(utc|ms|s)?|epoch|{_EVENT}({_WHEN}|at|on)(utc|ms)?|{_WHEN}{_EVENT}",
        f"created|when|day|dt|tdat|(last)?(updated|modified|added)({_WHEN}|at|on)?|dateadded",
        ".*timestamp",
    ),
    "event": (
        "(event|action|feedback|behaviou?r|interaction|activity|engagement)(type|name|kind)?",
        "(transaction|record|user)?(type|action)|kind|verb",
    ),
    "basket": (
        "(basket|order|invoice|receipt|bill)(id|uuid|key)|invoice(no|nr|num|number)?|basket",
        f"(basket|order|invoice|receipt|bill|cart|transaction|txn|purchase|checkout){_KEY}|receipt",
    ),
    "title": (
        f"{_ITEM}?title",
        f"({_ITEM}|{_THING}|display)?name|label",
        f"{_ITEM}?description|{_ITEM}",
    ),
}
# In a catalogue every row is an item, so a bare `id` may well be the item's.
_CATALOGUE_NAMES = _NAMES | {"item": (f"id|{_NAMES['item'][0]}", _KEY, *_NAMES["item"][1:])}
_REQUIRED = ("user", "item")


def plain_name(name: str) -> str:
    """A name without case, spaces, punctuation or a remark in brackets."""
    folded = unicodedata.normalize("NFKC", name).casefold()
    return re.sub(r"(?<=.)[(\[].*[)\]]|:(token|float)$|[\W_]", "", folded)


def roles_named(cells: Sequence[str], choices: dict[str, Choice]) -> int:
    """For how many roles a row holds a name, which is what marks it as the header."""
    names = {plain_name(cell) for cell in cells} - {""}
    return sum(
        plain_name(str(choice)) in names
        if choice is not None and not str(choice).isdigit()
        else any(_fits(kind, name) for kind in _names(choices)[role] for name in names)
        for role, choice in choices.items()
        if role != "event" or choice is not None  # Its names, such as Action, are values too.
    )


def feedback_named(column: Column) -> str | None:
    name = plain_name(column.name)
    return next((kind for kind, pattern in _FEEDBACK.items() if _fits(pattern, name)), None)


def could_be_value(column: Column) -> bool:
    """Whether an unknown name leaves it open that the column holds ratings or counts."""
    others = f".*({_KEY}|price|cost|total|revenue|year|age|index|zip)|unnamed\\d*|"
    return not _fits(others, plain_name(column.name))


def find_columns(
    table: Table, choices: dict[str, Choice], feedback: str | None = None
) -> dict[str, Column]:
    """The column of each role that has one. Without a header, roles come in the order given."""
    found: dict[str, Column] = {}
    for role, choice in choices.items():
        if choice is not None and (column := _chosen(table, role, choice)):
            if column in found.values() and role not in ("title", "basket"):
                raise Error(f"{table.name}: column {column.label} cannot play two roles.")
            found[role] = column
    for position, (role, choice) in enumerate(choices.items()):
        if choice is not None or role == "event" or (role == "basket" and not table.has_header):
            continue
        free = [column for column in table.columns if column not in found.values()]
        if table.has_header:
            fitting = _fitting(free, _names(choices)[role])
        else:
            fitting = [column for column in free if column.index == position]
        if role == "rating" and feedback and len(fitting) > 1:
            fitting = [each for each in fitting if feedback_named(each) == feedback] or fitting
        if len(fitting) > 1 and role != "basket":
            raise Error(
                f"{table.name}: columns {_listed(fitting)} could each be the {role}. "
                f"Choose one with --{role}."
            )
        if fitting:
            found[role] = fitting[0]
        elif role in _REQUIRED:
            raise missing_column(table, role)
    return found


def event_candidates(table: Table, taken: dict[str, Column]) -> list[tuple[Column, bool]]:
    """The columns that may hold event types, each with whether its name leaves no doubt."""
    free = [column for column in table.columns if column not in taken.values()]
    sure, vague = (_fitting(free, (kind,)) for kind in _NAMES["event"])
    return [(column, column in sure) for column in sure + vague]


def missing_column(table: Table, role: str) -> Error:
    cure = f"Choose one with --{role}"
    if table.separator and len(table.columns) == 1:
        cure = "If that is several, pass --separator"
    elif table.is_grid and table.has_header:
        cure += ", or pass --no-header if that row is data"
    if table.has_header:
        among = f"among {_listed(table.columns)}"
    else:
        among = f"(it has no header, and {counted(len(table.columns), 'column')})"
    return Error(f"{table.name} has no {role} column {among}.\n{cure}.")


def _names(choices: dict[str, Choice]) -> dict[str, tuple[str, ...]]:
    return _CATALOGUE_NAMES if "title" in choices else _NAMES


def _fits(pattern: str, name: str) -> bool:
    return re.fullmatch(pattern, name, re.VERBOSE) is not None


def _fitting(columns: list[Column], kinds: tuple[str, ...]) -> list[Column]:
    by_kind = ([each for each in columns if _fits(kind, plain_name(each.name))] for kind in kinds)
    return next(filter(None, by_kind), [])


def _chosen(table: Table, role: str, choice: str | int) -> Column | None:
    """The column with that name or position; None for `none`, which does without the role."""
    text = str(choice).strip()
    exact = [column for column in table.columns if column.name and column.name == choice]
    placed = [column for column in table.columns if str(column.index + 1) == text]
    alike = [each for each in table.columns if plain_name(each.name) == (plain_name(text) or None)]
    fitting = exact or placed or alike
    if len(fitting) == 1:
        return fitting[0]
    if fitting:
        positions = " or ".join(f"--{role} {column.index + 1}" for column in fitting)
        raise Error(f"{table.name} has several columns named {quoted(text)}. Pass {positions}.")
    if text.lower() == "none" and role not in _REQUIRED:
        return None
    raise Error(
        f"{table.name} has no column {quoted(text)} for --{role}. "
        f"Its columns are {_listed(table.columns)}."
    )


def _listed(columns: list[Column], most: int = 30) -> str:
    more = f" and {len(columns) - most:,} more" if len(columns) > most else ""
    return ", ".join(column.label for column in columns[:most]) + more
