"""Refusing work that cannot fit, before it starts."""

from contextlib import suppress
from pathlib import Path

import psutil

from cfdb.errors import Error

_CONTAINER_LIMIT = Path("/sys/fs/cgroup/memory.max")


def memory_limit() -> int:
    """The bytes that one job may plan to use: most of the machine's memory, or its container's."""
    total = psutil.virtual_memory().total
    with suppress(OSError, ValueError):
        total = min(total, int(_CONTAINER_LIMIT.read_text()))
    return int(0.8 * total)


def require_memory(needed: float, work: str, cure: str) -> None:
    if needed > memory_limit():
        raise Error(
            f"{work} needs about {in_words(needed)} of memory, "
            f"and this machine can give {in_words(memory_limit())}. {cure}"
        )


def in_words(size: float) -> str:
    return f"{size / 1e9:,.1f} GB" if size >= 1e8 else f"{size / 1e6:,.1f} MB"
