"""The site file's `[structure]`, of whichever type."""

from typing import Annotated, get_args

from pydantic import BeforeValidator, Field

from fem.cable_stayed import CableStayed
from fem.girder import GirderBridge
from fem.imported import ModeTable, Script
from fem.suspension import Suspension

_Any = CableStayed | Suspension | GirderBridge | Script | ModeTable
_TYPES = [get_args(each.__annotations__["type"])[0] for each in get_args(_Any)]


def _with_known_type(table: object) -> object:
    if not isinstance(table, dict):
        return table
    stated = str(table.get("type", "")).strip().lower().replace("_", "-").replace(" ", "-")
    if stated not in _TYPES:
        problem = f"there is no type '{table['type']}'" if "type" in table else "'type' is missing"
        raise ValueError(f"{problem}. Use one of {', '.join(_TYPES)}")
    return table | {"type": stated}


Structure = Annotated[_Any, Field(discriminator="type"), BeforeValidator(_with_known_type)]
