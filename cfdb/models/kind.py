"""What a kind of model is. Each lives in a file of `kinds/`, and needs no other registration."""

from collections.abc import Iterator, Mapping
from functools import cache
from importlib import import_module
from pathlib import Path
from pkgutil import iter_modules
from typing import Any, ClassVar, NamedTuple

from cfdb.kernels.lists import Lists
from cfdb.models.settings import NoParameters, Settings
from cfdb.models.training import Training

_REGISTERED: dict[str, "ModelKind"] = {}


class Start(NamedTuple):
    """Settings that `tune` may start from, and those that it varies, the weightiest first."""

    settings: Mapping[str, Any]
    varies: str
    potential: float = 0.02  # the share by which a search may better the starting score
    goal: str = "ndcg"
    tasks: tuple[str, ...] = ("discover", "again", "together")


class ModelKind:
    """A way to find neighbours. `name` is its value of the setting `metric`."""

    name: ClassVar[str]
    Parameters: ClassVar[type] = NoParameters
    defaults: ClassVar[Mapping[str, Any]] = {}  # of the common settings, where they differ
    starts: ClassVar[tuple[Start, ...]] = ()
    predicts: ClassVar[bool] = False
    compares_users: ClassVar[bool] = False
    runs_on_cluster: ClassVar[bool] = False

    def __init_subclass__(cls) -> None:
        if "name" in vars(cls):
            _REGISTERED[cls.name] = cls()

    def suits(self, training: Training) -> bool:
        """Whether `tune` should try this kind on such data."""
        return True

    def fit(self, training: Training, settings: Settings) -> Iterator[Lists]:
        """Every id's neighbours, best first, a block of ids at a time."""
        raise NotImplementedError


@cache
def kinds() -> Mapping[str, ModelKind]:
    """Every kind, by name."""
    for module in iter_modules([str(Path(__file__).with_name("kinds"))]):
        import_module(f"cfdb.models.kinds.{module.name}")
    return _REGISTERED
