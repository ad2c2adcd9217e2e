"""The sampled ranges of a truss's sizes, and a space-filling sample of them."""

import math
from collections.abc import Iterator, Mapping
from contextlib import suppress

import numpy as np

from fem.builders.truss_geometry import Truss
from fem.errors import StructureError

# By the symbols that docs/how-to/joints.md explains. `ns` counts panels, and the rest are in millimetres.
# All but the last two ranges are those of the study that defined η.
RANGES = {
    "ns": (4, 20),
    "h1": (1100, 2100),
    "ht1": (25, 45),
    "wt1": (25, 45),
    "w": (536, 1706),
    "h2": (505, 1304),
    "ht2": (25, 45),
    "wt2": (25, 45),
    "r": (303, 1304),
    "dp": (15, 2413),
    "tk": (50, 70),
    "panel": (8000, 16000),
    "depth": (8000, 16000),
}
SLOPE_RANGE_DEG = (35, 55)  # of the diagonals


def outside(sizes_mm: Mapping[str, float]) -> dict[str, str]:
    """Returns the sizes that lie outside the ranges, each with a phrase that says so."""
    stated = [(name, size, *RANGES[name], "" if name == "ns" else " mm") for name, size in sizes_mm.items()]
    if "panel" in sizes_mm and "depth" in sizes_mm:
        slope_deg = math.degrees(math.atan2(sizes_mm["depth"], sizes_mm["panel"]))
        stated.append(("slope", round(slope_deg, 1), *SLOPE_RANGE_DEG, " degrees"))
    return {
        name: f"{name} = {value:g}{unit} (sampled from {low} to {high})"
        for name, value, low, high, unit in stated
        if not low <= value <= high
    }


def sample(seed: int, short: bool = False) -> Iterator[Truss]:
    """Yields the feasible trusses of a scrambled Sobol sequence, so that any start of it fills the space.

    `short` ones come from another sequence, and all have the fewest panels.
    """
    from scipy.stats import qmc  # slow to import

    fewest, most = RANGES["ns"]
    even = [fewest] if short else range(fewest, most + 1, 2)
    sequence = qmc.Sobol(len(RANGES), seed=np.random.default_rng([seed, fewest]) if short else seed)
    while True:
        shares = dict(zip(RANGES, sequence.random(1)[0].tolist(), strict=True))
        sizes = {name: round(low + shares[name] * (high - low)) for name, (low, high) in RANGES.items()}
        with suppress(StructureError):
            truss = Truss.from_mm(**sizes | {"ns": even[int(shares["ns"] * len(even))]})
            if not outside(truss.in_mm):
                yield truss
