"""Finds columns whose names give a direction only when seen together, as `P1_E`, `P1_N` and `P1_H` do."""

import itertools
from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

_UP = "u up h height elev elevation alt altitude z v ver vert vertical ud höhe hoehe"
# The words for each direction of a frame. Its first two keys must both be there.
# A word under "" shows that the others mean something else.
_SETS = (
    {
        "east": "e east easting ew rechtswert",
        "north": "n north northing ns hochwert",
        "up": _UP,
        "": "s south w west",
    },
    {"latitude": "lat latitude", "longitude": "lon long longitude", "height": _UP, "": "v vert vertical"},
    {"x": "l", "y": "t", "z": "v"},
)
_QUALIFIERS = {"d", "delta", "deg", "ellipsoid", "ellipsoidal", "orthometric", "msl"}
_AXES = {"x", "y", "z"}


class Component(NamedTuple):
    """A column as one component of a vector."""

    key: str
    rest: str  # the other words of its name


def components(names: Sequence[str]) -> dict[str, Component]:
    """Finds the names in one file that differ in a direction alone. Each name is given as its words."""
    by_name: dict[str, Component] = {}
    for directions in _SETS:
        horizontal = set(itertools.islice(directions, 2))
        for rest, by_key in _siblings(names, directions).items():
            if horizontal <= by_key.keys() and "" not in by_key and _AXES.isdisjoint(rest.split()):
                by_name |= {name: Component(key, rest) for key, name in by_key.items()}
    return by_name


def _siblings(names: Sequence[str], directions: dict[str, str]) -> dict[str, dict[str, str]]:
    """Groups the names by what is left without their direction, and then by that direction."""
    key_of = {word: key for key, words in directions.items() for word in words.split()}
    siblings: dict[str, dict[str, str]] = defaultdict(dict)
    for name in names:
        words = [word for word in name.split() if word not in _QUALIFIERS]
        for place, word in enumerate(words):
            if word in key_of:
                siblings[" ".join(words[:place] + words[place + 1 :])].setdefault(key_of[word], name)
    return siblings
