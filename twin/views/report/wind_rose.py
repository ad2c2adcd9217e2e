"""Draws the share of the time for which the wind came from each sector, stacked by class of speed."""

import math

import numpy as np
from markupsafe import Markup

from twin.views import svg
from twin.views.charts import round_numbers
from twin.views.report.wind import SECTORS, WindSummary
from twin.views.svg import RULE, Size

BESIDE_ROSE = Size(682, 236)
SPEED_COLOURS = ("#cfe3f6", "#9cc6ea", "#62a3db", "#2f7bc2", "#145193", "#0b2a4f")  # by class of speed
_SIZE, _CENTRE = Size(255, 245), (127.5, 122.5)
_RADIUS, _LABEL_RADIUS = 98, 109  # pixels
_HALF_PETAL_DEG = 0.45 * 360 / SECTORS
_DECK_COLOUR = "#cbd3db"


def wind_rose(wind: WindSummary, bearing_deg: float | None, knows_the_deck: bool) -> Markup:
    """North is up. With no compass the deck lies as it does in plan, with x to the right."""
    is_in_plan = knows_the_deck and bearing_deg is None
    zero_deg, names = (90, ["+x", "−y", "−x", "+y"]) if is_in_plan else (0, list("NESW"))
    percent = 100 * wind.rose[:, 1:] / wind.rose.sum()
    outer = percent.cumsum(axis=1)
    longest = max(float(outer.max()), 1.0)
    rings, scale = round_numbers(0, longest, 5)[1:], _RADIUS / longest

    circles = (f"M {_arc(start, start + 180, ring * scale)}" for ring in rings for start in (0, 180))
    elements = [svg.path(" ".join(circles), RULE, 1)]
    if knows_the_deck:
        ends = np.array([_point(zero_deg + (bearing_deg or 0) + turn, _RADIUS) for turn in (0, 180)])
        elements.append(svg.path(svg.polylines([ends]), _DECK_COLOUR, 5))
    for speed_class, colour in enumerate(SPEED_COLOURS):
        for sector in np.flatnonzero(percent[:, speed_class]).tolist():
            tip, length = scale * outer[sector, speed_class], scale * percent[sector, speed_class]
            petal = svg.path(
                _petal(zero_deg + 360 / SECTORS * sector, tip - length, tip), "white", 0.4, colour
            )
            elements.append(svg.group(f"speed-{speed_class + 1}", petal))
    elements += (
        svg.text(*_point(zero_deg + 90 * turn, _LABEL_RADIUS), name) for turn, name in enumerate(names)
    )
    elements += (svg.group("ring", svg.text(*_point(45, ring * scale), f"{ring:g} %")) for ring in rings)
    return svg.inline(_SIZE, elements)


def _point(angle_deg: float, radius: float) -> tuple[float, float]:
    """The angle is clockwise from the top."""
    (x, y), angle = _CENTRE, math.radians(angle_deg)
    return x + radius * math.sin(angle), y - radius * math.cos(angle)


def _arc(from_deg: float, to_deg: float, radius: float) -> str:
    """The first point of an arc of at most half a turn, and the command that draws it."""
    (from_x, from_y), (to_x, to_y) = _point(from_deg, radius), _point(to_deg, radius)
    arc = f"A {radius:.2f} {radius:.2f} 0 0 {to_deg > from_deg:d}"
    return f"{from_x:.2f} {from_y:.2f} {arc} {to_x:.2f} {to_y:.2f}"


def _petal(middle_deg: float, inner_radius: float, outer_radius: float) -> str:
    first_deg, last_deg = middle_deg - _HALF_PETAL_DEG, middle_deg + _HALF_PETAL_DEG
    return f"M {_arc(first_deg, last_deg, outer_radius)} L {_arc(last_deg, first_deg, inner_radius)} Z"
