"""The errors that a user can cause."""


class Error(Exception):
    """A problem that the user can cure; the message names the cause and the cure."""


class Busy(Error):
    """Another process held the database for longer than the timeout."""


class Unwritable(Error):
    """An event could not be recorded, through no fault of its own."""


def missing_extra(work: str, extra: str) -> Error:
    return Error(f"{work} needs the extra `{extra}`. In cfdb's clone, run pip install '.[{extra}]'")
