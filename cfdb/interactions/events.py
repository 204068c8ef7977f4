"""What event types mean. The patterns here are compiled into SQL too, so both agree."""

import re
from typing import NamedTuple

ROLES = ("goal", "interest", "undo", "dislike", "ignore")


class Meaning(NamedTuple):
    role: str
    weight: float


def _words(alternatives: str) -> str:
    """A pattern for a lower-case name that holds one of the words, in any usual form."""
    return f"(^|[^a-z])({alternatives})(s|e?d|ing)?([^a-z]|$)"


_CART = "cart|basket|bag|trolley"
_WISH = "wish|wish.?list|watch.?list|fav|favou?rite|bookmark|save|collect"
_REMOVAL = f"(remove|delete)(.?from)?(.?({_CART}|{_WISH}))?|removal|un.?({_WISH})"
# An undo with such a name cancels interest. Any other cancels goals.
UNDOES_INTEREST = _words(f"{_REMOVAL}|{_CART}|{_WISH}")

# The first pattern that fits a name gives its meaning, until `event_types` says otherwise.
KNOWN_TYPES = {
    _words("impression|shown|exposure|view.?item.?list"): Meaning("ignore", 1),
    _words(f"{_REMOVAL}|refund|return|cancel|cancell|cancellation|chargeback|unlike"): Meaning(
        "undo", 1
    ),
    _words("dislike|hide|hidden|not.?interested|thumbs?.?down|downvote"): Meaning("dislike", 1),
    _words(f"(add.?(to)?.?)?({_CART}|{_WISH})|(begin|start).?checkout"): Meaning("interest", 0.5),
    _words("(page|product|item|detail)?(view|click)|pv|visit|browse|open|read"): Meaning(
        "interest", 0.25
    ),
    _words(
        "purchase|buy|bought|order|transaction|sale|checkout|conversion|book|"
        "like|star|rate|rating|review|play|watch|listen"
    ): Meaning("goal", 1),
}


def as_event(name: str) -> str:
    """A type's name as it is stored."""
    return name.strip().lower()


def known_meaning(name: str) -> Meaning | None:
    name = name.lower()
    return next((meaning for words, meaning in KNOWN_TYPES.items() if re.search(words, name)), None)
