"""The modal model: a bridge reduced to modes plus static correction. It needs only NumPy.

    q̈ + 2ζω q̇ + ω² q = Σ load_shapesᵀ · force − participationᵀ · ground acceleration
    probe = shapes · q + Σ load_flexibilityᵀ · force + ground_flexibilityᵀ · ground acceleration
            + thermalᵀ · warming

Shapes are mass-normalised. Both flexibilities are residual: the static response that the modes leave out.
The ground moves all the supports alike. `Supports` has what one of them adds by moving differently.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, BinaryIO, Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

from fem.errors import StructureError
from fem.places import Vector

Floats = NDArray[np.float64]
Mask = NDArray[np.bool_]
Indices = NDArray[np.intp]
ProbeQuantity = Literal["x", "y", "z", "rx", "ry", "strain"]

FORMAT_VERSION = 1
GRAVITY_M_S2 = 9.80665
AIR_DENSITY_KG_M3 = 1.225

# The first axis of `load_shapes` and `load_flexibility`: force across, force up, moment about x.
SIDEWAYS, UPWARD, TWISTING = range(3)
THERMAL_CASES = ("deck", "cables", "towers", "deck top minus bottom")

# An accelerometer that tilts reads gravity: axis -> (the rotation that it sees, m/s² per radian).
TILT: dict[str, tuple[ProbeQuantity, float]] = {"x": ("ry", -GRAVITY_M_S2), "y": ("rx", GRAVITY_M_S2)}


class Probe(NamedTuple):
    """A displacement (m), rotation (rad) or mechanical strain along the member, at a named place."""

    place: str
    quantity: ProbeQuantity


@dataclass(frozen=True, eq=False)
class Supports:
    """The response to a displacement d of each abutment, pier or anchorage along x, y and z.

        q̈ + 2ζω q̇ + ω² q = … − Σ participation · d̈
        probe = … + Σ influence · d + Σ flexibility · d̈

    This is the usual split into a quasi-static and a dynamic part (Clough and Penzien, 1993). Summed over the
    supports, the last two arrays are the `participation` and `ground_flexibility` of the `ModalModel`.
    """

    places_m: Floats  # (supports, 3), in order of x, each at its lowest fixed node
    influence: Floats  # (3, supports, probes), per metre
    participation: Floats  # (3, supports, modes)
    flexibility: Floats  # (3, supports, probes), per m/s²; residual

    def by_key(self) -> dict[str, Floats]:
        """Its arrays, by the names under which they are stored."""
        return {
            "support_places_m": self.places_m,
            "support_influence": self.influence,
            "support_participation": self.participation,
            "support_flexibility": self.flexibility,
        }

    def scaled(self, gain: Floats) -> "Supports":
        """The same, with each probe's response multiplied by its `gain` (probes,)."""
        return replace(self, influence=self.influence * gain, flexibility=self.flexibility * gain)


@dataclass(frozen=True, eq=False)
class ModalModel:
    """A bridge's modes and residual flexibilities, at its probes (outputs) and its load stations (inputs)."""

    frequency_hz: Floats  # (modes,), ascending
    damping_ratio: Floats  # (modes,)

    probes: tuple[Probe, ...]
    shapes: Floats  # (probes, modes)
    thermal: Floats  # (thermal cases, probes), per °C
    participation: Floats  # (3, modes), for ground motion along x, y, z
    ground_flexibility: Floats  # (3, probes), per m/s²

    # Loads act at stations: first those of the deck in order of x, then those of towers and cables, and
    # last, for a deck that is not rigid across, a row under each lane.
    stations_m: Floats  # (stations, 3)
    deck_length_m: Floats  # (stations,), the length of deck that each stands for; 0 off the deck
    load_shapes: Floats  # (3, stations, modes)
    load_flexibility: Floats  # (3, stations, probes)
    # Quasi-steady wind load = dynamic pressure × (wind_area + wind_area_slope × angle of attack),
    # for wind toward +y; m² for the forces and m³ for the moment.
    wind_area: Floats  # (3, stations)
    wind_area_slope: Floats  # (3, stations), per radian
    lanes_y_m: Floats  # (lanes,); traffic on the negative side drives toward +x
    places_m: dict[str, Vector] = field(default_factory=dict)  # where the probes are
    supports: Supports | None = None  # None where it is not known how the supports move the structure

    @property
    def angular_frequency(self) -> Floats:
        return 2 * np.pi * self.frequency_hz

    def rows(self, probes: Sequence[Probe]) -> list[int]:
        """Returns the index of each probe along the arrays' `probes` axis."""
        return rows_of(self.probes, probes)

    def lane(self, y_m: float) -> tuple[Indices, float]:
        """Returns the stations that carry a lane, in order of x, and its load's lever arm about them."""
        deck = np.flatnonzero(self.deck_length_m)
        lanes = len(self.lanes_y_m)
        first = len(self.stations_m) - lanes * len(deck)
        if lanes and first >= len(deck):
            rows = np.arange(first, len(self.stations_m)).reshape(lanes, len(deck))
            if np.all(self.stations_m[rows, 0] == self.stations_m[deck, 0]):
                nearest = np.abs(self.lanes_y_m - y_m).argmin()
                return rows[nearest], float(y_m - self.lanes_y_m[nearest])
        return deck, float(y_m)

    def save(self, path: Path | BinaryIO) -> None:
        """Writes an `.npz` file, with the arrays in single precision."""
        by_key = {
            "frequency_hz": self.frequency_hz,
            "damping_ratio": self.damping_ratio,
            "shapes": self.shapes,
            "thermal": self.thermal,
            "participation": self.participation,
            "ground_flexibility": self.ground_flexibility,
            "stations_m": self.stations_m,
            "deck_length_m": self.deck_length_m,
            "load_shapes": self.load_shapes,
            "load_flexibility": self.load_flexibility,
            "wind_area": self.wind_area,
            "wind_area_slope": self.wind_area_slope,
            "lanes_y_m": self.lanes_y_m,
        }
        by_key |= self.supports.by_key() if self.supports else {}
        arrays: dict[str, Any] = {key: array.astype(np.float32) for key, array in by_key.items()}
        arrays |= {"places": np.array(list(self.places_m)), "places_m": np.array([*self.places_m.values()])}
        np.savez_compressed(path, format_version=FORMAT_VERSION, probes=np.array(self.probes), **arrays)

    @classmethod
    def load(cls, path: Path) -> "ModalModel":
        """Reads a file that `save` has written."""
        with np.load(path, allow_pickle=False) as stored:
            if stored["format_version"] != FORMAT_VERSION:
                raise StructureError(f"{path} was written by a newer bridgetwin; upgrade to open it")
            probes = tuple(Probe(*pair) for pair in stored["probes"].tolist())
            places = zip(stored["places"].tolist(), stored["places_m"].tolist(), strict=True)
            supports = None
            if "support_places_m" in stored:
                supports = Supports(
                    places_m=stored["support_places_m"].astype(np.float64),
                    influence=stored["support_influence"].astype(np.float64),
                    participation=stored["support_participation"].astype(np.float64),
                    flexibility=stored["support_flexibility"].astype(np.float64),
                )
            return cls(
                probes=probes,
                supports=supports,
                places_m={name: tuple(place_m) for name, place_m in places},
                frequency_hz=stored["frequency_hz"].astype(np.float64),
                damping_ratio=stored["damping_ratio"].astype(np.float64),
                shapes=stored["shapes"].astype(np.float64),
                thermal=stored["thermal"].astype(np.float64),
                participation=stored["participation"].astype(np.float64),
                ground_flexibility=stored["ground_flexibility"].astype(np.float64),
                stations_m=stored["stations_m"].astype(np.float64),
                deck_length_m=stored["deck_length_m"].astype(np.float64),
                load_shapes=stored["load_shapes"].astype(np.float64),
                load_flexibility=stored["load_flexibility"].astype(np.float64),
                wind_area=stored["wind_area"].astype(np.float64),
                wind_area_slope=stored["wind_area_slope"].astype(np.float64),
                lanes_y_m=stored["lanes_y_m"].astype(np.float64),
            )


def rows_of(known: Sequence[Probe], wanted: Sequence[Probe]) -> list[int]:
    """Returns the index in `known` of each wanted probe."""
    position = {probe: index for index, probe in enumerate(known)}
    for probe in wanted:
        if probe not in position:
            raise StructureError(f"the model has no {probe.quantity} at '{probe.place}'")
    return [position[probe] for probe in wanted]
