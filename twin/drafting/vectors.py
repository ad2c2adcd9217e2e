"""Columns that name their direction only by standing side by side, as `P1_E`, `P1_N` and `P1_H` do."""

import itertools
from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

_UP = "u up h height elev elevation alt altitude z v vert vertical ud höhe hoehe"
# The first two keys must both be there. A word under "" shows that the others mean something else.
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
    key: str
    rest: str  # the other words of its name


def components(names: Sequence[str]) -> dict[str, Component]:
    """Of the names in one file, each given as its words, those that differ in a direction alone."""
    found: dict[str, Component] = {}
    for directions in _SETS:
        level = set(itertools.islice(directions, 2))
        for rest, by_key in _siblings(names, directions).items():
            if level <= by_key.keys() and "" not in by_key and _AXES.isdisjoint(rest.split()):
                found |= {name: Component(key, rest) for key, name in by_key.items()}
    return found


def _siblings(names: Sequence[str], directions: dict[str, str]) -> dict[str, dict[str, str]]:
    """By what is left of them without one word, the names that have each direction in its place."""
    key_of = {word: key for key, words in directions.items() for word in words.split()}
    siblings: dict[str, dict[str, str]] = defaultdict(dict)
    for name in names:
        words = [word for word in name.split() if word not in _QUALIFIERS]
        for place, word in enumerate(words):
            if word in key_of:
                siblings[" ".join(words[:place] + words[place + 1 :])].setdefault(key_of[word], name)
    return siblings
