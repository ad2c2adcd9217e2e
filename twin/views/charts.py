"""Draws charts as SVG. A `Chart` says what to draw, and the page gives it a caption and a legend.

No plotting library is used, because importing one takes longer than drawing a whole report.
"""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Literal

import numpy as np
from markupsafe import Markup
from numpy.typing import ArrayLike

from streams.block import Floats
from twin.views import svg
from twin.views.svg import AMBER, BLUE, GREY, INK, PALE_BLUE, RULE
from twin.views.svg import Size as Size

Role = Literal["band", "estimate", "truth", "measured", "caveats", "line", "range", "dots"]
_COLOURS: dict[Role, tuple[str, str]] = {  # of the stroke, and of the area between a curve's edges
    "band": (PALE_BLUE, PALE_BLUE),
    "estimate": (BLUE, f"{BLUE}8c"),
    "truth": ("#20262c", "none"),
    "measured": (GREY, "none"),
    "caveats": (AMBER, "none"),
    "line": (BLUE, "none"),
    "range": (PALE_BLUE, "none"),
    "dots": (BLUE, "none"),
}
_LEFT, _RIGHT, _TOP, _BOTTOM = 44, 2, 4, 22  # the margins around the axes, in pixels
_BELOW_AXIS, _BESIDE_AXIS, _ABOVE_POINT = 11, 5.5, 9  # where labels stand, in pixels


@dataclass(frozen=True)
class Scale:
    """A linear axis. `ticks` gives the label at each position, or about how many round numbers to show."""

    low: float
    high: float
    ticks: Mapping[float, str] | int

    @classmethod
    def around(cls, values: Floats, ticks: int) -> "Scale":
        """Returns an axis that holds all the values, with a margin."""
        low, high = float(np.nanmin(values)), float(np.nanmax(values))
        margin = max(0.08 * (high - low), 1e-9 * abs(high)) if high > low else 1.0
        return cls(low - margin, high + margin, ticks)

    def labels(self) -> dict[float, str]:
        """The label at each position that lies within the scale."""
        if isinstance(self.ticks, int):
            values = round_numbers(self.low, self.high, self.ticks + 1)
            return {value: f"{value:z.10g}".replace("-", "−") for value in values}
        return {at: label for at, label in self.ticks.items() if self.low <= at <= self.high}

    def pixels(self, values: ArrayLike, at_low: float, at_high: float) -> Floats:
        """Where the values lie on an axis that has its ends at these pixels."""
        share: Floats = (np.asarray(values, float) - self.low) / (self.high - self.low)
        return at_low + share * (at_high - at_low)


@dataclass(frozen=True, eq=False)
class Curve:
    """The area between `low` and `high` over `x`, which is a line where the two are equal.

    It is broken where `low` is NaN, and before each index in `run_starts`. A run of one point is a dot.
    """

    role: Role  # it sets the colours, and is the CSS class of the curve's group
    x: Floats
    low: Floats
    high: Floats
    line_width: float
    run_starts: Sequence[int] = ()


@dataclass(frozen=True, eq=False)
class Chart:
    """Curves are not clipped, so they must lie within the scales. Each label stands above its (x, y)."""

    size: Size
    x: Scale
    y: Scale
    curves: Sequence[Curve]
    labels: Sequence[tuple[float, float, str]] = ()


def chart_svg(chart: Chart) -> Markup:
    """Returns the chart as an element of an HTML page."""
    left, right, top, bottom = _LEFT, chart.size.width - _RIGHT, _TOP, chart.size.height - _BOTTOM
    x_ticks, y_ticks = chart.x.labels(), chart.y.labels()
    across, up = chart.x.pixels(list(x_ticks), left, right), chart.y.pixels(list(y_ticks), bottom, top)
    grid = [[(x, bottom), (x, top)] for x in across] + [[(left, y), (right, y)] for y in up]
    elements = [svg.path(svg.polylines(np.array(grid)), RULE, 1)]
    for x, label in zip(across, x_ticks.values(), strict=True):
        elements.append(svg.text(x, bottom + _BELOW_AXIS, label))
    for y, label in zip(up, y_ticks.values(), strict=True):
        elements.append(svg.text(left - _BESIDE_AXIS, y, label, "end"))

    def in_pixels(points: Floats) -> Floats:
        x, y = points.T
        return np.column_stack([chart.x.pixels(x, left, right), chart.y.pixels(y, bottom, top)])

    for curve in chart.curves:
        is_line = np.array_equal(curve.low, curve.high, equal_nan=True)
        if commands := svg.polylines(map(in_pixels, _outlines(curve, is_line))):
            stroke, fill = _COLOURS[curve.role]
            outline = svg.path(commands, stroke, curve.line_width, "none" if is_line else fill)
            elements.append(svg.group(curve.role, outline))
    for *point, label in chart.labels:
        [[x, y]] = in_pixels(np.array([point]))
        elements.append(svg.group("label", svg.text(x, y - _ABOVE_POINT, label, colour=INK)))
    return svg.inline(chart.size, elements)


def round_numbers(low: float, high: float, most_steps: int) -> Floats:
    """The multiples of a step that lie from `low` to `high`. The step is 1, 2 or 5 times a power of ten."""
    least_step = (high - low) / most_steps
    power = 10.0 ** math.floor(math.log10(least_step))
    step = next(digit * power for digit in (1, 2, 5, 10, 20) if digit * power >= least_step)
    return step * np.arange(math.ceil(low / step - 1e-9), math.floor(high / step + 1e-9) + 1, dtype=float)


def _outlines(curve: Curve, is_line: bool) -> Iterator[Floats]:
    """Yields the points (x, y) of each run: out along `high`, then back along `low` to the start."""
    upper, lower = np.column_stack([curve.x, curve.high]), np.column_stack([curve.x, curve.low])
    missing = np.isnan(curve.low)
    changes = np.flatnonzero(np.diff(missing)) + 1
    for start, stop in pairwise(sorted({0, *curve.run_starts, *changes.tolist(), len(missing)})):
        if missing[start]:
            continue
        if is_line and stop - start > 1:
            yield upper[start:stop]
        else:
            yield np.concatenate([upper[start:stop], lower[start:stop][::-1], upper[start : start + 1]])
