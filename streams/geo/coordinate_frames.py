"""The coordinate frames in which a sensor may give a vector, and their conversion to the bridge's axes."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from streams.block import Floats
from streams.geo import geodesy

_FURTHEST_M = 20_000.0  # from the origin: beyond it, the origin or the fix is wrong


class Frame(NamedTuple):
    """A coordinate frame, given by the keys of a sensor's `columns` table."""

    horizontal: tuple[str, ...]
    vertical: str

    @property
    def keys(self) -> tuple[str, ...]:
        return (*self.horizontal, self.vertical)


BRIDGE = Frame(("x", "y"), "z")
COMPASS = Frame(("east", "north"), "up")
GEODETIC = Frame(("latitude", "longitude"), "height")
ECEF = Frame(("x_ecef", "y_ecef"), "z_ecef")
INSTRUMENT = Frame(("u", "v"), "w")
POLAR = Frame(("speed", "direction"), "z")

ON_THE_EARTH = (GEODETIC, ECEF)
ANGLES = ("latitude", "longitude", "direction")


def frame_of(keys: Iterable[str], frames: Iterable[Frame]) -> Frame | None:
    """Returns the first of `frames` that has all these keys."""
    given = set(keys)
    return next((frame for frame in frames if given <= set(frame.keys)), None)


def to_bridge(frame: Frame, readings: Floats, turn_deg: float, origin: geodesy.Origin | None) -> Floats:
    """Converts `readings` (rows, 3), in the order of the frame's keys, to x, y and z of the bridge.

    The bridge's x axis lies `turn_deg` clockwise of the frame's north.
    """
    if frame in ON_THE_EARTH and origin:
        readings = geodesy.to_local(readings, origin, geodetic=frame == GEODETIC)
        readings[np.hypot(readings[:, 0], readings[:, 1]) > _FURTHEST_M] = np.nan
    first, second, up = readings.T
    if frame == POLAR:  # the wind blows from its direction, and a calm has none
        angle = np.radians(np.where(first == 0, 0, second))
        north, west = -first * np.cos(angle), first * np.sin(angle)
    else:
        north, west = (first, second) if frame == INSTRUMENT else (second, -first)
    return np.column_stack([*geodesy.turned(north, west, turn_deg), up])


def from_bridge(frame: Frame, vectors: Floats, turn_deg: float, origin: geodesy.Origin | None) -> Floats:
    """Converts vectors in the bridge's axes to the frame. It is the inverse of `to_bridge`."""
    north, west = geodesy.turned(vectors[:, 0], vectors[:, 1], -turn_deg)
    if frame == POLAR:
        horizontal = np.hypot(north, west), np.degrees(np.arctan2(west, -north)) % 360
    else:
        horizontal = (north, west) if frame == INSTRUMENT else (-west, north)
    readings = np.column_stack([*horizontal, vectors[:, 2]])
    if frame in ON_THE_EARTH and origin:
        return geodesy.from_local(readings, origin, geodetic=frame == GEODETIC)
    return readings
