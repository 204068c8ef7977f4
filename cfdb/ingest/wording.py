"""Pieces of the messages about a source."""

import json

_LONGEST_QUOTE = 60
SWALLOWED = (
    "a quoted value runs over lines that look like rows. "
    "Pass --no-quotes if they are rows, or --quotes if they are one value"
)
OTHER_LAYOUTS = {
    "wide": "--layout wide for a matrix with a row for each user and a column for each item",
    "baskets": "--layout baskets for a basket on each line",
    "lists": "--layout lists for a user followed by their items",
}


def quoted(text: str) -> str:
    """A user's text for a message: short, and on one line."""
    if len(text) > _LONGEST_QUOTE:
        text = text[: _LONGEST_QUOTE - 3] + "..."
    return json.dumps(text, ensure_ascii=False)


def listed_roles(columns: dict[str, str | int]) -> str:
    return ", ".join(
        f"{role} {quoted(name) if isinstance(name, str) else name}"
        for role, name in columns.items()
    )


def layout_advice(*layouts: str) -> str:
    return f"Pass {', or '.join(OTHER_LAYOUTS[layout] for layout in layouts)}."
