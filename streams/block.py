"""The sample block, which is the one form in which sensor data moves through the system."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import Annotated, ClassVar

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Times = NDArray[np.int64]
Mask = NDArray[np.bool_]

SECOND_NS = 1_000_000_000


@dataclass(frozen=True, eq=False)
class Block:
    """Samples of channels that share their time stamps.

    `time_ns` (rows,) is UTC and may be in any order. `values` is (rows, channels), NaN where there is none.
    """

    TAG: ClassVar[str] = "Block"
    channels: Annotated[tuple[str, ...], "channels"]
    time_ns: Annotated[Times, "time_ns"]
    values: Annotated[Floats, "values"]

    def __post_init__(self) -> None:
        expected = (len(self.time_ns), len(self.channels))
        if self.values.shape != expected:
            raise ValueError(f"values must have shape {expected}, not {self.values.shape}")

    def __len__(self) -> int:
        return len(self.time_ns)

    def rows(self, which: slice | Mask | NDArray[np.intp]) -> "Block":
        return Block(self.channels, self.time_ns[which], self.values[which])

    def columns(self, names: Sequence[str]) -> Floats:
        """Returns the named channels as (rows, names), with NaN for those that the block lacks."""
        if not self.channels:
            return np.full((len(self), len(names)), np.nan)
        columns, lacking = positions(self.channels, tuple(names))
        picked = self.values[:, columns]
        if lacking is not None:
            picked[:, lacking] = np.nan
        return picked


@lru_cache(maxsize=4096)  # a live monitor asks for the same columns of every block
def positions(channels: tuple[str, ...], names: tuple[str, ...]) -> tuple[NDArray[np.intp], Mask | None]:
    """Where each name stands among the channels, and which names do not, if any. Do not change either."""
    position = {name: index for index, name in enumerate(channels)}
    found = np.array([position.get(name, -1) for name in names], np.intp)
    return found, found < 0 if (found < 0).any() else None


def concatenate(blocks: Sequence[Block]) -> Block:
    """Joins the rows of all the blocks, one after another, over the union of their channels."""
    channels = tuple(dict.fromkeys(name for block in blocks for name in block.channels))
    values = [block.values if block.channels == channels else block.columns(channels) for block in blocks]
    return Block(channels, np.concatenate([block.time_ns for block in blocks]), np.concatenate(values))


@dataclass(frozen=True, eq=False)
class RawBlock:
    """Samples in a logger's own columns. `origin` is their file or topic."""

    origin: str
    block: Block
    units: tuple[str | None, ...] = ()  # by column, where the logger states them
