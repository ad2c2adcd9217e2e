"""Direct integration of the whole frame by OpenSees (HHT): a check on the modes, and for extreme events."""

from fem.direct.solver import DirectSolver, rayleigh_damped

__all__ = ["DirectSolver", "rayleigh_damped"]
