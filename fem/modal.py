"""The modal model: a bridge reduced to modes plus static correction. It needs only NumPy.

    q̈ + 2ζω q̇ + ω² q = Σ load_shapesᵀ · force − participationᵀ · ground acceleration
    probe = shapes · q + Σ load_flexibilityᵀ · force + ground_flexibilityᵀ · ground acceleration
            + thermalᵀ · warming

Shapes are mass-normalised. Both flexibilities are residual: the static response that the modes leave out.
"""

from collections.abc import Sequence
from dataclasses import dataclass, fields
from pathlib import Path
from typing import BinaryIO, Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

from fem.errors import StructureError

Floats = NDArray[np.float64]
Quantity = Literal["x", "y", "z", "rx", "ry", "strain"]

FORMAT_VERSION = 1
GRAVITY_M_S2 = 9.80665
AIR_DENSITY_KG_M3 = 1.225

# The first axis of `load_shapes` and `load_flexibility`: force across, force up, moment about x.
SIDEWAYS, UPWARD, TWISTING = range(3)
THERMAL_CASES = ("deck", "cables", "towers", "deck top minus bottom")

# An accelerometer that tilts reads gravity: axis -> (the rotation that it sees, m/s² per radian).
TILT: dict[str, tuple[Quantity, float]] = {"x": ("ry", -GRAVITY_M_S2), "y": ("rx", GRAVITY_M_S2)}


class Probe(NamedTuple):
    """A displacement (m), rotation (rad) or mechanical strain along the member, at a named place."""

    place: str
    quantity: Quantity


@dataclass(frozen=True, eq=False)
class ModalModel:
    frequency_hz: Floats  # (modes,), ascending
    damping_ratio: Floats  # (modes,)

    probes: tuple[Probe, ...]
    shapes: Floats  # (probes, modes)
    thermal: Floats  # (thermal cases, probes), per °C
    participation: Floats  # (3, modes), for ground motion along x, y, z
    ground_flexibility: Floats  # (3, probes), per m/s²

    # Loads act at stations: first those of the deck in order of x, then those of the towers.
    stations_m: Floats  # (stations, 3)
    deck_length_m: Floats  # (stations,), the length of deck that each stands for; 0 off the deck
    load_shapes: Floats  # (3, stations, modes)
    load_flexibility: Floats  # (3, stations, probes)
    # Quasi-steady wind load = dynamic pressure × (wind_area + wind_area_slope × angle of attack),
    # for wind toward +y; m² for the forces and m³ for the moment.
    wind_area: Floats  # (3, stations)
    wind_area_slope: Floats  # (3, stations), per radian
    lanes_y_m: Floats  # (lanes,); traffic on the negative side drives toward +x

    @property
    def angular_frequency(self) -> Floats:
        return 2 * np.pi * self.frequency_hz

    def rows(self, probes: Sequence[Probe]) -> list[int]:
        """Where the probes stand on each `probes` axis."""
        position = {probe: index for index, probe in enumerate(self.probes)}
        for probe in probes:
            if probe not in position:
                raise StructureError(f"the model has no {probe.quantity} at '{probe.place}'")
        return [position[probe] for probe in probes]

    def save(self, path: Path | BinaryIO) -> None:
        arrays = {name: getattr(self, name).astype(np.float32) for name in _ARRAYS}
        np.savez_compressed(path, format_version=FORMAT_VERSION, probes=np.array(self.probes), **arrays)

    @classmethod
    def load(cls, path: Path) -> "ModalModel":
        with np.load(path, allow_pickle=False) as stored:
            if stored["format_version"] != FORMAT_VERSION:
                raise StructureError(f"{path} was written by a newer bridgetwin; upgrade to open it")
            probes = tuple(Probe(*pair) for pair in stored["probes"].tolist())
            return cls(probes=probes, **{name: stored[name].astype(np.float64) for name in _ARRAYS})


_ARRAYS = [field.name for field in fields(ModalModel) if field.name != "probes"]
