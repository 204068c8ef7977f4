"""Loading ratings and events. The file is opened only once the whole source has proved good."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from cfdb import progress
from cfdb.errors import Error
from cfdb.ingest import event_types, merging, repeats
from cfdb.ingest.cleaning import Cleaned, clean
from cfdb.ingest.options import Choice, check_choice
from cfdb.ingest.table import Workspace, bound_memory, counted, listed_roles, workspace
from cfdb.store import schema
from cfdb.store.file import DatabaseFile

if TYPE_CHECKING:
    import pyarrow

_FEEDBACK = ("rating", "count")


@dataclass(frozen=True)
class LoadSummary:
    """Every row that was read was added, merged with another of its pair, or skipped."""

    read: int
    added: int
    merged: int
    skipped: int
    columns: dict[str, str | int]  # by role; positions where there is no header
    feedback: str
    skipped_by_cause: dict[str, int]

    def __str__(self) -> str:
        causes = ", ".join(f"{count:,} {cause}" for cause, count in self.skipped_by_cause.items())
        return (
            f"Read {counted(self.read, 'row')}: {self.added:,} added, {self.merged:,} merged, "
            f"{self.skipped:,} skipped{f' ({causes})' if causes else ''}.\n"
            f"Columns: {listed_roles(self.columns)}. Feedback: {self.feedback}."
        )


def load_ratings(
    file: DatabaseFile,
    source: Any,
    *,
    user: Choice = None,
    item: Choice = None,
    rating: Choice = None,
    time: Choice = None,
    event: Choice = None,
    basket: Choice = None,
    feedback: str | None = None,
    add: bool = False,
    replace: bool = False,
    skip_bad: bool = False,
    **options: Any,
) -> LoadSummary:
    """Merge a source into `ratings`, all or nothing. `options` are the fields of Options."""
    check_choice("--feedback", feedback, _FEEDBACK)
    if add and replace:
        raise Error("Pass --add or --replace, not both.")
    with workspace(
        {
            "user": user,
            "item": item,
            "rating": rating,
            "time": time,
            "event": event,
            "basket": basket,
        },
        options,
    ) as work:
        types = {}
        if file.path.exists():
            with file.reading() as connection:
                types = event_types.declared_types(connection)
        cleaned = clean(source, work, feedback, skip_bad, types)
        counts = event_types.count_types(work.connection, cleaned.rows)
        unknown = event_types.unknown_types(counts, types)
        if 2 * sum(unknown.values()) > cleaned.kept:
            raise Error(f"{event_types.describe_unknown(unknown)} Or pass --event none.")
        if unknown:
            progress.warn(event_types.describe_unknown(unknown))
        if cleaned.kept:
            added = _store(
                file, _distinct(work, cleaned, add, types), cleaned.feedback, add, replace
            )
        elif replace or not file.path.exists():
            raise Error(
                f"The source has no usable rows, so nothing was loaded.\n{_summary(cleaned, 0)}"
            )
        else:
            added = 0
    return _summary(cleaned, added)


def read_ratings(
    source: Any,
    feedback: str,
    *,
    user: Choice = None,
    item: Choice = None,
    rating: Choice = None,
    time: Choice = None,
    event: Choice = None,
    basket: Choice = None,
    skip_bad: bool = False,
    **options: Any,
) -> "pyarrow.Table":
    """The rows that a first load would store, in the source's order."""
    check_choice("--feedback", feedback, _FEEDBACK)
    with workspace(
        {
            "user": user,
            "item": item,
            "rating": rating,
            "time": time,
            "event": event,
            "basket": basket,
        },
        options,
    ) as work:
        rows = _distinct(work, clean(source, work, feedback, skip_bad, {}), False, {})
        query = f"SELECT {merging.COLUMNS} FROM {rows} ORDER BY position"
        return work.connection.execute(query).to_arrow_table()


def _distinct(work: Workspace, cleaned: Cleaned, add: bool, types: dict[str, Any]) -> str:
    if cleaned.feedback == "rating":
        seen = event_types.count_types(work.connection, cleaned.rows)
        types = {each: meaning for each in seen if (meaning := event_types.meaning_of(each, types))}
        return repeats.latest_ratings(work, cleaned.rows, cleaned.kept, merging.is_rating(types))
    if cleaned.files > 1 and not add:
        return repeats.without_overlap(work, cleaned.rows)
    return cleaned.rows


def _store(file: DatabaseFile, rows: str, feedback: str, add: bool, replace: bool) -> int:
    """Returns the number of rows added."""
    progress.step("Storing ratings")
    with file.writing(create=True) as connection:
        bound_memory(connection)
        schema.set_feedback(connection, feedback)
        if replace:
            connection.execute("DELETE FROM ratings")
        if replace or not connection.execute("FROM ratings LIMIT 1").fetchall():
            event_types.declare_known(connection, event_types.count_types(connection, rows))
            return merging.insert(connection, rows)
        return merging.merge_rows(connection, rows, feedback, add)


def _summary(cleaned: Cleaned, added: int) -> LoadSummary:
    return LoadSummary(
        read=cleaned.read,
        added=added,
        merged=cleaned.kept - added,
        skipped=cleaned.read - cleaned.kept,
        columns=cleaned.columns,
        feedback=cleaned.feedback,
        skipped_by_cause=cleaned.skipped,
    )
