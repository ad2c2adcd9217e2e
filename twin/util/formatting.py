"""Formats values, intervals, times and lists for a reader."""

import math
import re
from collections.abc import Iterable

from models.outputs import DISPLACEMENT, Quantity
from streams.times import iso

Z_95 = 1.96  # half the width of a 95 % interval, in standard deviations
AXIS_WORDS = {"x": "along the bridge", "y": "across the bridge", "z": "vertical"}
_COMPASS = ("north", "north-east", "east", "south-east", "south", "south-west", "west", "north-west")
FORMULA = re.compile(r"[\t\r]|\s*[=+\-@]")  # a spreadsheet runs text that starts like this


def display_value(value: float, std: float, quantity: Quantity = DISPLACEMENT) -> str:
    """Converts an SI value to the quantity's display unit, and formats it without that unit.

    It is rounded at the second digit of the half-width of its 95 % interval, to at most three decimals.
    """
    half_width = Z_95 * std * quantity.display_scale
    decimals = min(max(1 - math.floor(math.log10(half_width)), 0), 3) if 0 < std < math.inf else 1
    return f"{value * quantity.display_scale:z.{decimals}f}".replace("-", "−")


def significant(value: float, spread: float) -> str:
    """Formats a number to the second digit of `spread`, or to four digits where that is 0."""
    size = spread if 0 < spread < math.inf else abs(value) / 100
    decimals = max(1 - math.floor(math.log10(size)), 0) if 0 < size < math.inf else 0
    text = f"{value:z.{decimals}f}" if decimals <= 6 or abs(value) >= 1e-3 else f"{value:z.2e}"
    return text.replace("-", "−")


def interval(value: float, std: float, quantity: Quantity = DISPLACEMENT, with_unit: bool = False) -> str:
    """Formats the 95 % interval of an SI value in the quantity's display unit."""
    if not math.isfinite(std):
        return "unknown"
    edges = " to ".join(display_value(value + side * Z_95 * std, std, quantity) for side in (-1, 1))
    return f"{edges} {quantity.display_unit}" if with_unit else edges


def percent(share: float) -> str:
    """Formats a share, such that rounding never turns a few into none, or most into all."""
    if 0 < share < 0.001:
        return "under 0.1 %"
    if 0.999 < share < 1:
        return "over 99.9 %"
    return f"{100 * share:.1f}".removesuffix(".0") + " %"


def moment(time_ns: int) -> str:
    """Formats a time in UTC, to the second."""
    return iso(time_ns).replace("T", " ").removesuffix("Z")


def duration(span_ns: int) -> str:
    """Formats a duration in its two largest units, such as "3 h 20 min"."""
    seconds = round(span_ns / 1e9)
    counts = {
        "d": seconds // 86_400,
        "h": seconds // 3_600 % 24,
        "min": seconds // 60 % 60,
        "s": seconds % 60,
    }
    units = list(counts)
    largest = next((index for index, unit in enumerate(units) if counts[unit]), None)
    if largest is None:
        return "under 1 s"
    return " ".join(f"{counts[unit]} {unit}" for unit in units[largest : largest + 2] if counts[unit])


def wind_direction(direction_deg: float, has_bearing: bool, knows_the_deck: bool) -> str:
    """Says where the wind came from. Without a bearing, that is known by the compass or against the deck."""
    if knows_the_deck and not has_bearing:
        return f"at about {90 - abs(90 - direction_deg % 180):.0f}° to the deck"
    return f"from the {_COMPASS[round(direction_deg / 45) % 8]}"


def listed(names: Iterable[object], most: int = 12) -> str:
    """Lists each name once. Past `most` names, it only says how many more there are."""
    distinct = list(dict.fromkeys(map(str, names)))
    more = f" and {len(distinct) - most} more" if len(distinct) > most else ""
    return ", ".join(distinct[:most]) + more


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def one_line(text: str) -> str:
    """Replaces line breaks and other control characters, so that a name cannot forge a header or a log."""
    return "".join(character if character.isprintable() else " " for character in text).strip()


def spreadsheet_text(text: str) -> str:
    """Puts a ' before text that a spreadsheet would run as a formula."""
    return f"'{text}" if FORMULA.match(text) else text
