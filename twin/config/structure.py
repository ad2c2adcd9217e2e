"""The site file's `[structure]`, of whichever type."""

from typing import Annotated, get_args

from pydantic import AfterValidator, BeforeValidator, Field

from fem.builders.cable_stayed import CableStayed
from fem.builders.girder import GirderBridge
from fem.builders.suspension import Suspension
from fem.builders.truss import TrussBridge
from fem.importers.settings import ModeTable, Script
from fem.joints.ranges import outside
from twin.config.base import hyphenated

_AnyStructure = CableStayed | Suspension | GirderBridge | TrussBridge | Script | ModeTable
_TYPES = [get_args(structure.__annotations__["type"])[0] for structure in get_args(_AnyStructure)]


def _with_known_type(table: object) -> object:
    """Accepts the `type` in any letter case, and with spaces or underscores for hyphens."""
    if not isinstance(table, dict):
        return table
    stated = hyphenated(table.get("type"))
    if stated not in _TYPES:
        problem = f"there is no type '{table['type']}'" if "type" in table else "'type' is missing"
        raise ValueError(f"{problem}. Use one of {', '.join(_TYPES)}")
    return table | {"type": stated}


def _require_predictable_eta(structure: _AnyStructure) -> _AnyStructure:
    """A truss that states no η must lie in the ranges on which the joint network was trained."""
    if not isinstance(structure, TrussBridge) or structure.eta is not None:
        return structure
    sizes_mm = structure.truss.in_mm
    options = " ".join(f"--{name} {size:g}" for name, size in sizes_mm.items())
    fix = f"State eta in [structure]. To find it, run: twin joint eta --method shell {options}"
    if beyond := ", ".join(outside(sizes_mm).values()):
        raise ValueError(f"the truss is outside the ranges in which eta can be predicted: {beyond}. {fix}")
    return structure


Structure = Annotated[
    _AnyStructure,
    Field(discriminator="type"),
    BeforeValidator(_with_known_type),
    AfterValidator(_require_predictable_eta),
]
