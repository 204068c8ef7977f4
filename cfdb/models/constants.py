"""What a refresh learns of the data as a whole, and queries take as given."""

from dataclasses import dataclass

from cfdb.interactions import END_OF_TIME

_UNBOUNDED = 1e300
# Steps further back than this many times `fade` count for nothing.
FADED_OUT = 12
# A link by content counts this much towards the thin item that owns it. In full, items that few
# have tried would crowd out of the lists those that many have liked.
CONTENT_AS_CANDIDATE = 0.125


@dataclass(frozen=True)
class Constants:
    """The defaults change nothing, which suits a model that was built without them."""

    predicts: bool = False
    global_mean: float = 0.0
    offset: float = 0.0  # where predictions start: the global mean, or 0
    lowest: float = 0.0  # the ends of the rating scale
    highest: float = 0.0
    stray_below: float = -_UNBOUNDED  # Evidence from beyond these is clipped to the scale.
    stray_above: float = _UNBOUNDED
    fading: str = "none"
    horizon: int = END_OF_TIME  # In microseconds. A later time is a mistake, and counts as none.
    most_mass: float = _UNBOUNDED  # the most evidence that the weight of popularity grows with
    seen: str = "goals"  # which of a user's items a list leaves out: goals, any or none
    interest_is_goal: bool = False
    has_repeats: bool = False
    has_content: bool = False
