"""The numbers of a score that a refresh settles, and queries take as given."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

from cfdb.interactions import END_OF_TIME

_UNBOUNDED = 1e300
# Steps further back than this many lengths of a fade count for nothing.
FADED_OUT = 12
# After more halvings than this, as for an undated row, a fade over time leaves nothing.
MOST_HALVINGS = 16
# A time may be this far ahead of the clock and still be believed, as time zones are.
CLOCK_SLACK_MICROSECONDS = 86_400_000_000
# A trait is the logarithm of some evidence and this much more, and is cut off at so many spreads.
TRAIT_CUSHION, MOST_SPREADS = 0.01, 2.5


class Fade(NamedTuple):
    """One way to weigh a user's items. v is an item's unfaded evidence, to the power `emphasis`.

    none    v
    items   v / (1 + later items / length) ^ steepness
    time    v / 2 ^ (microseconds before the model's `now` / length)
    steps   the sum over the item's rows of exp(−later rows / length)
    orders  the same with later orders, and each row at its event's weight

    Each is then divided by (cushion + the sum of its sizes over the user's items) ^ norm.
    """

    over: str
    length: float = 1.0
    steepness: float = 1.0
    emphasis: float = 1.0
    norm: float = 0.0
    cushion: float = 0.0


UNFADED = Fade("none")
# A weighted sum of fades.
Mix = tuple[tuple[float, Fade], ...]


class Trait(NamedTuple):
    """How a user differs from a usual one: in the `size` of their history, or in its `recency`.

    trait = (log(cushion + the sum of their positive evidence under `fade`) − centre) / spread
    """

    name: str
    fade: Fade
    centre: float = 0.0
    spread: float = 1.0


def read_mix(stored: Iterable[Any]) -> Mix:
    """A mix from the lists that JSON made of it."""
    return tuple((weight, Fade(*fade)) for weight, fade in stored)


def fades_of(mixes: Iterable[Mix]) -> tuple[Fade, ...]:
    """The distinct fades that count in some mixes, in their order. There is always one."""
    fades = (fade for mix in mixes for weight, fade in mix if weight)
    return tuple(dict.fromkeys(fades)) or (UNFADED,)


def shares_of(mix: Mix, fades: Iterable[Fade]) -> list[float]:
    """The weight of each of some fades in a mix."""
    return [float(sum(weight for weight, own in mix if own == fade)) for fade in fades]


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
    fading: str = "none"  # what the task's own fade is over
    now: int = 0  # in microseconds, like the horizon
    horizon: int = END_OF_TIME  # A time past both this and the clock counts as none.
    seen: str = "goals"  # which of a user's items a list leaves out: goals, any or none
    interest_is_goal: bool = False
    # An item's floor counts floor_weight × min(the user's positive floor_evidence, most_mass).
    floor_weight: float = 0.0
    floor_evidence: Mix = ()
    most_mass: float = _UNBOUNDED
    traits: tuple[Trait, ...] = ()

    @classmethod
    def read(cls, stored: Mapping[str, Any]) -> "Constants":
        floor_evidence = read_mix(stored.get("floor_evidence", ()))
        traits = (Trait(name, Fade(*fade), *rest) for name, fade, *rest in stored.get("traits", ()))
        return cls(**{**stored, "floor_evidence": floor_evidence, "traits": tuple(traits)})

    @property
    def mixes(self) -> list[Mix]:
        """The evidence of the floor, and then that of each trait."""
        return [self.floor_evidence, *(((1.0, trait.fade),) for trait in self.traits)]
