"""A stored model as the names that sql/ uses, so that its queries hold only its own terms."""

import json
from collections.abc import Mapping, Sequence
from typing import Any

from cfdb.models.constants import (
    FADED_OUT,
    MOST_HALVINGS,
    MOST_SPREADS,
    TRAIT_CUSHION,
    Constants,
    Fade,
    Mix,
    Trait,
    fades_of,
    read_mix,
    shares_of,
)
from cfdb.models.settings import Settings
from cfdb.store.quoting import literal
from cfdb.store.templates import constant

_EVIDENCE_OF_A_COUNT = {"raw": "rating", "log": "log2(1 + rating)", "binary": "1"}


def model_scope(row: Mapping[str, Any]) -> dict[str, Any]:
    """Its settings and constants, with defaults for any that it lacks, and what follows."""
    settings = Settings().as_dict() | json.loads(row["settings"])
    constants = Constants.read(json.loads(row["constants"]))
    signals = json.loads(row["signals"])
    mixes = [read_mix(table["evidence"]) for table in signals]
    fades = fades_of([*mixes, *constants.mixes])
    tables = [
        table | {"mix": _mix(mix, fades), "shares": shares_of(mix, fades)}
        for table, mix in zip(signals, mixes, strict=True)
        if any(weight for weight, _ in mix)
    ]
    # Tables that read the same mix share a column of evidence, which is named for the first.
    readers = {table["mix"]: table for table in sorted(tables, key=lambda table: -table["part"])}
    tables = [table | {"weight": f"weight_{readers[table['mix']]['part']}"} for table in tables]
    by_user = settings["by"] == "user"
    item_tables = [table for table in tables if table["part"] or not by_user]
    by_part = {table["part"]: table for table in signals}
    parts = range(max(by_part, default=0) + 1)
    return {
        **settings,
        **vars(constants),
        "id": row["model_id"],
        "name": literal(row["model"]),
        "row": row,
        "by_user": by_user,
        "reads_backwards": not by_user and settings["via"] == "candidate",
        "sees_none": constants.seen == "none",
        "sees_any": constants.seen == "any",
        "hides_cart": constants.fading != "steps",
        "the neutral rating": float(settings["neutral"] or 0),
        "a count's evidence": _EVIDENCE_OF_A_COUNT[settings["weight"]],
        "fades": [_fade_scope(number, fade, item_tables) for number, fade in enumerate(fades)],
        "the largest share": _largest_share(fades, constants.now),
        "counts_items": any(fade.over == "items" for fade in fades),
        "counts_rows": any(fade.over in ("steps", "orders") for fade in fades),
        "the floor's mix": _mix(constants.floor_evidence, fades),
        "the trait size": "0",
        "the trait recency": "0",
        **{f"the trait {trait.name}": _trait(trait, fades) for trait in constants.traits},
        "readers": list(readers.values()),
        "item_tables": item_tables,
        "it is a part from item to item": _is_among([table["part"] for table in item_tables]),
        "similar_parts": [table["part"] for table in signals if table["in_similar"]],
        "signals": [by_part.get(part, {}).get("signal") for part in parts],
        "reasons": [by_part.get(part, {}).get("reason") for part in parts],
    }


def _fade_scope(number: int, fade: Fade, tables: list[dict[str, Any]]) -> dict[str, Any]:
    sizes = (f"abs({constant(one['shares'][number])} * link_{one['part']})" for one in tables)
    numbers = {name: float(value) for name, value in zip(fade._fields[1:], fade[1:], strict=True)}
    return numbers | {
        "number": number,
        "its links' size": " + ".join(sizes) or "0",
        "reach": FADED_OUT * numbers["length"],
        "unfaded, emphasised": "unfaded"
        if fade.emphasis == 1
        else f"sign(unfaded) * pow(abs(unfaded), {constant(numbers['emphasis'])})",
        "over_rows": fade.over in ("steps", "orders"),
        **{f"over_{kind}": fade.over == kind for kind in ("items", "time", "steps", "orders")},
    }


def _largest_share(fades: Sequence[Fade], now: int) -> str:
    """An aggregate of a user's rows, which their total / (mass + 1) for an item cannot exceed.

    A fade adds at most its best link times the sum of its sizes. For the first, that sum is the
    mass. For the others it is S / (cushion + S) ^ norm for some S, which peaks unless norm < 1.
    Without a cushion it peaks at the least S, which is 1 where S counts items.
    """
    others = []
    for number, fade in enumerate(fades[1:], 1):
        counts_items = fade.over == "none" and not fade.emphasis
        if fade.norm < 1 or (fade.norm > 1 and not (fade.cushion or counts_items)):
            return "'infinity'::DOUBLE"
        at_peak = fade.cushion / (fade.norm - 1) if fade.norm > 1 else 0
        peak = at_peak / (fade.cushion + at_peak) ** fade.norm if at_peak else 1.0
        since = constant(float(now - MOST_HALVINGS * fade.length))
        counts = f"epoch_us(rated_at) >= {since}" if fade.over == "time" else "true"
        others.append(f"{constant(peak)} * max(if({counts}, reach_{number}, 0))")
    return f"greatest(max(reach_0), {' + '.join(others) or 0})"


def _mix(mix: Mix, fades: Sequence[Fade]) -> str:
    shares = enumerate(shares_of(mix, fades))
    terms = [f"{constant(share)} * fade_{number}" for number, share in shares if share]
    return f"({' + '.join(terms) or 0})::FLOAT"


def _trait(trait: Trait, fades: Sequence[Fade]) -> str:
    """An aggregate of a user's evidence."""
    total = f"coalesce(sum(greatest(fade_{fades.index(trait.fade)}, 0)), 0)"
    logarithm = f"ln({constant(TRAIT_CUSHION)} + {total})"
    spreads = f"({logarithm} - {constant(trait.centre)}) / {constant(trait.spread)}"
    return f"least(greatest({spreads}, {constant(-MOST_SPREADS)}), {constant(MOST_SPREADS)})"


def _is_among(parts: list[int]) -> str:
    """A range lets a scan skip the other parts, which a list does not always."""
    if not parts:
        return "false"
    gaps = (f" AND part <> {part}" for part in range(min(parts), max(parts)) if part not in parts)
    return f"part BETWEEN {min(parts)} AND {max(parts)}{''.join(gaps)}"
