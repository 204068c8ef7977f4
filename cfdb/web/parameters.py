"""What each route takes. One declaration checks a query string, checks JSON, and is the schema."""

from functools import cache
from typing import Annotated, Any, TypeVar
from urllib.parse import parse_qsl

from pydantic import (
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    StrictFloat,
    StrictInt,
    StrictStr,
    ValidationError,
    create_model,
)

import cfdb
from cfdb.errors import Error

LARGEST_N = 1_000
LARGEST_BODY_BYTES = 1_000_000
MOST_CART_ITEMS = 1_000
MOST_FILTERS = 20
_MOST_FAULTS_NAMED = 3
_CART = "A cart, oldest first. With a user, their latest items."

Id = StrictStr | StrictInt


def _as_list(value: Any) -> Any:
    return value if isinstance(value, list) else [value]


def _as_limits(value: Any) -> Any:
    """Texts such as category=2 as a mapping, which JSON may also give directly."""
    if isinstance(value, dict):
        return value
    limits = {}
    for text in map(str, _as_list(value)):
        column, _, limit = text.rpartition("=" if "=" in text else ":")
        if not (column and limit.isdecimal()):
            raise ValueError("write it as COLUMN=N")
        limits[column] = int(limit)
    return limits


_IdOrIds = BeforeValidator(_as_list, json_schema_input_type=list[Id] | Id)
_TextOrTexts = BeforeValidator(_as_list, json_schema_input_type=list[str] | str)
_Limits = BeforeValidator(_as_limits, json_schema_input_type=list[str] | str | dict[str, int])
Ids = Annotated[list[Id], _IdOrIds]
Cart = Annotated[list[Id], Field(max_length=MOST_CART_ITEMS), _IdOrIds]


class Parameters(BaseModel):
    model_config = ConfigDict(extra="forbid")

    model: str = Field("default", description="The model to use.")


_FORMS: dict[str, Any] = {
    "count": Annotated[int, Field(ge=0, le=LARGEST_N)],
    "flag": bool,
    "ids": Ids | None,
    "limits": Annotated[dict[str, int], _Limits] | None,
}
Filters = Annotated[list[str], Field(max_length=MOST_FILTERS), _TextOrTexts]


@cache
def option_names(kind_of_list: str) -> tuple[str, ...]:
    """The options that pass as they are. `filter` takes the place of a condition in SQL."""
    options = (each for each in cfdb.list_options() if kind_of_list in each.lists)
    return tuple(each.name for each in options if each.form in _FORMS)


def _list_parameters(kind_of_list: str) -> Any:
    fields: dict[str, Any] = {
        each.name: (_FORMS[each.form], Field(each.default, description=each.meaning))
        for each in cfdb.list_options()
        if each.name in option_names(kind_of_list)
    }
    meaning = "A condition on the catalogue, such as category:Toys or price<20."
    fields["filter"] = (Filters | None, Field(None, description=meaning))
    return create_model("Options", __base__=Parameters, **fields)


class Trending(_list_parameters("trending")):  # type: ignore[misc]
    pass


class Recommend(_list_parameters("recommend")):  # type: ignore[misc]
    user: Id | None = Field(None, description="Whose list it is.")
    item: Cart | None = Field(None, description=_CART)


class Similar(_list_parameters("similar")):  # type: ignore[misc]
    item: Id | None = Field(None, description="The item whose neighbours are wanted.")
    user: Id | None = Field(None, description="In a model by user, the user.")


class Audience(Parameters):
    item: Id = Field(description="The item to find users for.")
    n: int = Field(10, ge=1, le=LARGEST_N, description="The length of the list.")


class Explain(Parameters):
    user: Id | None = Field(None, description="Whose score it is.")
    item: Id = Field(description="The item whose score is explained.")
    cart: Cart | None = Field(None, description=_CART)


class Predict(Parameters):
    user: Id
    item: Id


class Event(BaseModel):
    """A row of `ratings`."""

    model_config = ConfigDict(extra="forbid")

    user_id: Id | None = Field(None, description="Only a guest's row, with a basket, has none.")
    item_id: Id
    rating: StrictFloat | None = None
    rated_at: StrictStr | StrictFloat | None = Field(
        None, description="ISO 8601, or seconds since 1970. With it, a retry adds nothing."
    )
    event: StrictStr | None = None
    basket_id: Id | None = None


Taken = TypeVar("Taken", bound=BaseModel)


def from_query(kind: type[Taken], query: bytes) -> Taken:
    try:
        pairs = parse_qsl(query.decode(), keep_blank_values=True, errors="strict")
    except UnicodeError:
        raise Error("The query is not UTF-8.") from None
    repeating = repeating_names(kind)
    values: dict[str, Any] = {}
    for name, value in pairs:
        if name in repeating:
            values.setdefault(name, []).append(value)
        elif name in values:
            raise Error(f"{name}: give it once.")
        else:
            values[name] = value
    return kind.model_validate(values)


@cache
def repeating_names(kind: type[BaseModel]) -> frozenset[str]:
    """The parameters that a query string may give several times."""
    properties = kind.model_json_schema()["properties"]
    return frozenset(name for name, schema in properties.items() if _takes_array(schema))


def _takes_array(schema: dict[str, Any]) -> bool:
    return schema.get("type") == "array" or any(map(_takes_array, schema.get("anyOf", ())))


def describe(error: ValidationError) -> str:
    """The first few faults, each as its parameter and its cause."""
    faults: dict[str, str] = {}
    for fault in error.errors(include_url=False, include_input=False):
        place = fault["loc"]
        if place and isinstance(place[0], int):
            name = ", ".join([f"Event {place[0] + 1}", *map(str, place[1:2])])
        else:
            name = str(place[0]) if place else "The body"
        is_unknown = fault["type"] == "extra_forbidden"
        faults.setdefault(name, "there is no such parameter" if is_unknown else fault["msg"])
    named = list(faults.items())[:_MOST_FAULTS_NAMED]
    return " ".join(f"{name:.100}: {cause}." for name, cause in named)
