"""Units as engineers write them, and what each is in SI.

This is a table rather than a unit library, for which "g" is a gram and "m/s2" is no unit at all.
"""

import math
import re
import unicodedata
from collections.abc import Mapping
from dataclasses import dataclass
from functools import lru_cache

_G = 9.80665

# Patterns and their replacements, which reduce the many spellings of a unit to one.
_SPELLINGS = [
    (r"\bper\b", "/"),
    (r"[\s^*·._]|-(?!\d)", ""),
    ("μ|micro(?!n)", "u"),
    ("ε|epsilon|(?<=u)(?:strains?|str|eps)$", "e"),
    ("milli", "m"),
    ("centi(?!grade)", "c"),
    ("kilo", "k"),
    ("hecto", "h"),
    ("met(?:er|re)s?|米", "m"),
    ("毫", "m"),
    ("微应变", "ue"),
    ("inch(?:es)?", "in"),
    ("feet|foot", "ft"),
    ("miles?", "mi"),
    ("hours?", "h"),
    ("pascals?", "pa"),
    ("squared", "2"),
    ("sec(?:ond)?s?|秒", "s"),
    ("degrees?|degs|[°度\u030a]", "deg"),
    (r"/?h[-−]1$|/hr$|(?<=km)h$", "/h"),
    (r"/s/s$|/?s[-−]2$", "/s2"),
    (r"/?s[-−]1$", "/s"),
]


@dataclass(frozen=True, eq=False)
class Dimension:
    """A physical dimension and its units."""

    name: str
    # The number of SI units in each unit. Units are spelt in lower case, with "u" for micro and no "^".
    units: Mapping[str, float]

    def __str__(self) -> str:
        return self.name


LENGTH = Dimension("length", {"m": 1, "cm": 1e-2, "mm": 1e-3, "um": 1e-6, "in": 0.0254, "ft": 0.3048})
ANGLE = Dimension(
    "angle",
    {
        "deg": math.pi / 180,
        "rad": 1,
        "mrad": 1e-3,
        "urad": 1e-6,
        "gon": math.pi / 200,
        "arcs": math.pi / 648_000,
    },
)
FORCE = Dimension(
    "force", {"n": 1, "kn": 1e3, "mn": 1e6, "kgf": _G, "tf": 1e3 * _G, "lbf": 4.448222, "kip": 4448.222}
)
ACCELERATION = Dimension(
    "acceleration",
    {
        **{"m/s2": 1, "cm/s2": 1e-2, "mm/s2": 1e-3, "um/s2": 1e-6, "in/s2": 0.0254, "ft/s2": 0.3048},
        **{"g": _G, "mg": 1e-3 * _G, "ug": 1e-6 * _G, "gal": 1e-2, "mgal": 1e-5},
    },
)
SPEED = Dimension(
    "speed",
    {
        **{"m/s": 1, "cm/s": 1e-2, "km/h": 1 / 3.6, "kph": 1 / 3.6, "ft/s": 0.3048, "mph": 0.44704},
        **dict.fromkeys(("kn", "kt", "knot", "knots"), 1852 / 3600),
    },
)
STRAIN = Dimension(
    "strain",
    {
        **dict.fromkeys(("um/m", "ue", "microstrain", "ustrain", "ppm", "uin/in"), 1e-6),
        **{"mm/m": 1e-3, "%": 1e-2, "m/m": 1, "strain": 1},
    },
)


# Other names of the units above, once their spelling is plain.
_SYNONYMS = {
    spelling: unit
    for unit, spellings in {
        "um": "micron microns",
        "g": "gs g's gforce grav",
        "mg": "mgs",
        "gal": "gals",
        "m/s2": "mps2 m/ss m/(s2)",
        "m/s": "mps",
        "km/h": "kmph",
        "ft/s": "fps",
        "mph": "mi/h",
        "kn": "kts",
        "ue": "ust",
        "m/m": "mm/mm in/in",
        "mm/m": "mstrain",
        "%": "percent pct",
        "deg": "degt degtrue degn dege degnorth degeast degfromnorth",
        "rad": "radian radians",
        "urad": "uradian uradians",
        "mrad": "mradian mradians",
        "kip": "kips",
    }.items()
    for spelling in spellings.split()
}
# For each quantity of a weather station and each unit, the gain and the zero that give °C, % or hPa.
WEATHER_UNITS: dict[str, dict[str, tuple[float, float]]] = {
    "temperature": {
        **dict.fromkeys(("degc", "c", "oc", "cdeg", "celsius", "degcelsius", "centigrade", "deg"), (1, 0)),
        **dict.fromkeys(("degf", "f", "of", "fahrenheit", "degfahrenheit"), (5 / 9, 32)),
        **dict.fromkeys(("k", "degk", "kelvin"), (1, 273.15)),
    },
    "humidity": {**dict.fromkeys(("%", "%rh", "rh", "rh%", "%rf"), (1, 0)), "fraction": (100, 0)},
    "pressure": {
        **dict.fromkeys(("hpa", "mbar", "mbars", "mb"), (1, 0)),
        **{"kpa": (10, 0), "pa": (0.01, 0), "bar": (1000, 0), "psi": (68.94757, 0), "atm": (1013.25, 0)},
        **{"inhg": (33.8639, 0), "mmhg": (1.333224, 0), "torr": (1.333224, 0)},
    },
}


def to_si(unit: str, dimension: Dimension) -> float | None:
    """How many SI units make one `unit`, or None if it is not a unit of that dimension."""
    spelling = _plain_spelling(unit)
    return dimension.units.get(spelling) or dimension.units.get(_SYNONYMS.get(spelling, ""))


def weather_scale(quantity: str, unit: str) -> tuple[float, float] | None:
    """The gain and the zero for which (reading − zero) × gain is in °C, % or hPa, if the unit is known."""
    spelling = _plain_spelling(unit)
    return WEATHER_UNITS[quantity].get(spelling) or WEATHER_UNITS[quantity].get(_SYNONYMS.get(spelling, ""))


def is_unit(text: str) -> bool:
    """Tests for a unit of any dimension that is known here. A lone letter may as well name a direction."""
    if len(text) == 1 and text.isascii() and text.lower() not in "mg%":
        return False
    is_known = any(to_si(text, dimension) for dimension in (LENGTH, ANGLE, ACCELERATION, SPEED, STRAIN))
    return is_known or any(weather_scale(quantity, text) for quantity in WEATHER_UNITS)


@lru_cache(maxsize=256)
def _plain_spelling(unit: str) -> str:
    spelling = unicodedata.normalize("NFKC", unit.replace("º", "°")).lower()
    for pattern, replacement in _SPELLINGS:
        spelling = re.sub(pattern, replacement, spelling)
    return spelling
