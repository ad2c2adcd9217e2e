"""The strengths of the materials, which only the nonlinear solver needs."""

from dataclasses import dataclass

from fem.errors import StructureError


@dataclass(frozen=True)
class Strengths:
    """The yield, crushing and cracking stresses of the cables and the towers."""

    cable_yield_pa: float = 1570e6
    """The cables' yield stress."""
    steel_yield_pa: float = 400e6
    """That of steel towers and of reinforcing bars."""
    concrete_pa: float = 40e6
    """The concrete's compressive strength."""
    cracking_pa: float = 2.6e6
    """Its tensile strength."""
    reinforcement: float = 0.02
    """The bars' share of a concrete section."""
    hardening: float = 0.02
    """Steel's stiffness after yield, over that before."""

    def __post_init__(self) -> None:
        for name, value in vars(self).items():
            if name.endswith("_pa") and not 1e5 <= value <= 1e10:
                raise StructureError(f"{name} is in pascals: write 40e6 for 40 MPa, not {value:g}")
            if not name.endswith("_pa") and not 0 < value <= 0.1:
                raise StructureError(f"{name} is a fraction up to 0.1: write 0.02 for 2 %, not {value:g}")
