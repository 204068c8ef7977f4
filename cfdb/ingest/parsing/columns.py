"""Which column plays which role: by the user's choice, an earlier load's, its name or its place."""

from cfdb import progress
from cfdb.errors import Error
from cfdb.ingest.options import Choice, is_none
from cfdb.ingest.parsing.names import feedback_named, fits, plain_name, usual_names
from cfdb.ingest.precedent import ColumnChoices
from cfdb.ingest.table import Column, Table
from cfdb.ingest.wording import layout_advice, quoted
from cfdb.ingest.workspace import Workspace
from cfdb.progress import counted

MAX_COLUMNS = 1_000
_MOST_LISTED = 30
# Without a header, these roles come in the order in which a reader lists them.
_POSITIONAL = ("user", "item", "rating", "time", "title")
_MAY_SHARE_A_COLUMN = ("title", "basket")


def choices_for(table: Table, work: Workspace) -> dict[str, Choice]:
    """The user's choices, and for other roles those of the last load with such columns."""
    earlier = _earlier_choices(table, work.precedent.columns)
    given = {role: choice for role, choice in work.choices.items() if choice is not None}
    taken = [column for choice in given.values() for column in _matching(table, choice)]
    kept = {
        role: choice
        for role, choice in earlier.items()
        if role in work.choices and not any(each in taken for each in _matching(table, choice))
    }
    left_out = [f"--{role} none" for role in kept if is_none(kept[role]) and role not in given]
    if left_out and table.has_header:
        progress.note(f"{table.name} is read with {' '.join(left_out)}, as before.")
    return work.choices | kept | given


def _earlier_choices(table: Table, remembered: list[ColumnChoices]) -> dict[str, Choice]:
    """Those for the same columns; failing that, for an export with some more or some fewer."""
    names = [column.name for column in table.columns]
    for earlier in remembered:
        if earlier.names == names:
            return earlier.choices
    plain = set(map(plain_name, names))
    for earlier in remembered if table.has_header else ():
        earlier_plain = set(map(plain_name, earlier.names))
        if any(earlier.names) and (plain <= earlier_plain or plain >= earlier_plain):
            return {
                role: choice
                for role, choice in earlier.choices.items()
                if isinstance(choice, str) and (is_none(choice) or plain_name(choice) in plain)
            }
    return {}


def as_remembered(
    table: Table, choices: dict[str, Choice], found: dict[str, Column]
) -> ColumnChoices:
    names = [column.name for column in table.columns]
    settled = {role: choice for role, choice in choices.items() if is_none(choice)}
    for role, column in found.items():
        if table.has_header or choices.get(role) is not None:
            is_unique = column.name and names.count(column.name) == 1
            settled[role] = column.name if is_unique else column.index + 1
    return ColumnChoices(names, {role: settled[role] for role in choices if role in settled})


def find_columns(
    table: Table,
    choices: dict[str, Choice],
    required: tuple[str, ...],
    feedback: str | None = None,
) -> dict[str, Column]:
    """The column of each role that has one. That of events is found by its cells, elsewhere."""
    if len(table.columns) > MAX_COLUMNS:
        raise Error(
            f"{table.name} has {len(table.columns):,} columns, and the limit is {MAX_COLUMNS:,}."
            + (f"\n{layout_advice('wide')}" if "rating" in choices else "")
        )
    found: dict[str, Column] = {}
    for role, choice in choices.items():
        if choice is not None and (column := chosen_column(table, role, choice, role in required)):
            if column in found.values() and role not in _MAY_SHARE_A_COLUMN:
                raise Error(f"{table.name}: column {column.label} cannot play two roles.")
            found[role] = column
    for position, (role, choice) in enumerate(choices.items()):
        if choice is not None or role == "event":
            continue
        free = [column for column in table.columns if column not in found.values()]
        if table.has_header:
            fitting = _best_named(free, usual_names(role, choices))
        else:
            fitting = [each for each in free if each.index == position and role in _POSITIONAL]
        if role == "rating" and feedback and len(fitting) > 1:
            fitting = [each for each in fitting if feedback_named(each.name) == feedback] or fitting
        # An order's id and its invoice's number mark the same baskets, so either will do.
        if len(fitting) > 1 and role != "basket":
            raise Error(
                f"{table.name}: columns {_listed(fitting)} could each be the {role}. "
                f"Choose one with --{role}."
            )
        if fitting:
            found[role] = fitting[0]
        elif role in required:
            raise missing_column(table, role, may_be_wide="rating" in choices)
    return found


def missing_column(table: Table, role: str, may_be_wide: bool = False) -> Error:
    cure = f"Choose one with --{role}"
    if table.separator and len(table.columns) == 1:
        cure = "If that is several, pass --separator"
    elif table.is_grid and table.has_header:
        cure += ", or pass --no-header if that row is data"
    if table.has_header:
        among = f"among {_listed(table.columns)}"
    else:
        among = f"(it has no header, and {counted(len(table.columns), 'column')})"
    layouts = f"\n{layout_advice('wide', 'baskets', 'lists')}" if may_be_wide else ""
    return Error(f"{table.name} has no {role} column {among}.\n{cure}.{layouts}")


def chosen_column(table: Table, role: str, choice: str | int, is_required: bool) -> Column | None:
    """The column with that name or position; None for `none`, which does without the role."""
    fitting = _matching(table, choice)
    if len(fitting) == 1:
        return fitting[0]
    name = quoted(str(choice).strip())
    if fitting:
        positions = " or ".join(f"--{role} {column.index + 1}" for column in fitting)
        raise Error(f"{table.name} has several columns named {name}. Pass {positions}.")
    if is_none(choice) and not is_required:
        return None
    raise Error(
        f"{table.name} has no column {name} for --{role}. Its columns are {_listed(table.columns)}."
    )


def _matching(table: Table, choice: Choice) -> list[Column]:
    text = str(choice).strip()
    exact = [column for column in table.columns if column.name and column.name == choice]
    placed = [column for column in table.columns if str(column.index + 1) == text]
    alike = [each for each in table.columns if plain_name(each.name) == (plain_name(text) or None)]
    return exact or placed or alike


def _best_named(columns: list[Column], patterns: tuple[str, ...]) -> list[Column]:
    """The columns that fit the first pattern that any of them fits."""
    for pattern in patterns:
        if fitting := [column for column in columns if fits(pattern, column.name)]:
            return fitting
    return []


def _listed(columns: list[Column]) -> str:
    labels = ", ".join(column.label for column in columns[:_MOST_LISTED])
    more = len(columns) - _MOST_LISTED
    return f"{labels} and {more:,} more" if more > 0 else labels
