"""Notes and progress, as records of the `cfdb` logger, which the command line draws."""

import logging

logger = logging.getLogger("cfdb")


def note(message: str) -> None:
    """Tell the user something worth keeping on the screen."""
    logger.info("%s", message)


def warn(message: str) -> None:
    """A note that a program which has not set up logging shows too."""
    logger.warning("%s", message)


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def step(label: str, done: float = 0, total: float | None = None) -> None:
    """Say what is under way and, where it is known, how much of it is done."""
    logger.debug("%s", label, extra={"progress": (done, total)})
