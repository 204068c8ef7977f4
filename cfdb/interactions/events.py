"""What event types mean. The patterns here are compiled into SQL too, so both agree."""

import re
from typing import NamedTuple

from cfdb.ids import as_id

ROLES = ("goal", "interest", "undo", "dislike", "ignore")


class Meaning(NamedTuple):
    role: str
    weight: float


def _words(alternatives: str) -> str:
    """A pattern for a lower-case name that holds one of the words, in any usual form."""
    return f"(^|[^a-z])({alternatives})(s|e?d|ing)?([^a-z]|$)"


# Names such as ViewContent lose their word breaks in lower case.
_THING = "(page|product|item|detail|content)?"
_CART = "cart|basket|bag|trolley"
_WISH = "wish|wish.?list|watch.?list|fav|favou?rite|bookmark|save|collect"
_REMOVAL = f"(remove|delete)d?(.?from)?(.?({_CART}|{_WISH}))?|removal|un.?({_WISH})"
_REFUND = "refund|return|cancel|cancell|cancell?ation|chargeback|un.?(like|star)"
_CHECKOUT_BEGUN = "(begin|start|initiate).?checkout|checkout.?(start|step)"
# An undo with such a name cancels interest. Any other cancels goals.
UNDOES_INTEREST = _words(f"{_REMOVAL}|{_CART}|{_WISH}")

# The first pattern that fits a name gives its meaning, until `event_types` says otherwise.
KNOWN_TYPES = {
    _words("dislike|hide|hidden|not.?interested|thumbs?.?down|downvote"): Meaning("dislike", 1),
    _words("impression|shown|exposure|view.?item.?list|fail|no|not|non"): Meaning("ignore", 1),
    _words(f"{_REMOVAL}|{_THING}(order)?({_REFUND})"): Meaning("undo", 1),
    _words(f"(add(ed)?.?(to)?.?)?({_CART}|{_WISH})|product.?added|{_CHECKOUT_BEGUN}"): Meaning(
        "interest", 0.5
    ),
    _words(f"{_THING}(view|click){_THING}|select.?item|pv|visit|browse|open|read"): Meaning(
        "interest", 0.15
    ),
    _words(
        f"{_THING}(purchase|buy|bought|order)|transaction|sale|checkout|conversion|booking|booked|"
        "like|thumbs?.?up|upvote|star|rate|rating|review|play|watch|listen"
    ): Meaning("goal", 1),
}


def as_event(name: str) -> str:
    """A type's name as it is stored. It is lowered letter by letter, as SQL's lower() does it."""
    return "".join(letter.lower()[0] for letter in as_id(name))


def known_meaning(name: str) -> Meaning | None:
    name = name.lower()
    return next((meaning for words, meaning in KNOWN_TYPES.items() if re.search(words, name)), None)


def refined(name: str, meaning: Meaning) -> Meaning:
    """An undo of interest is a removal."""
    is_removal = meaning.role == "undo" and re.search(UNDOES_INTEREST, name.lower())
    return Meaning("removal", meaning.weight) if is_removal else meaning
