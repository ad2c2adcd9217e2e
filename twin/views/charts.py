"""Draws charts as SVG, with matplotlib. Import this module only when a page is drawn, because that is slow.

A `Chart` says what to draw, and the function of `drawing_charts` turns it into an <svg> element for an
HTML page. Captions and legends are left to the page, so no user's text passes through matplotlib.
"""

import io
import re
import threading
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import pairwise
from typing import Any, Literal, NamedTuple

import matplotlib
import numpy as np
from markupsafe import Markup
from matplotlib.backends.backend_svg import FigureCanvasSVG
from matplotlib.figure import Figure
from matplotlib.patches import PathPatch
from matplotlib.path import Path
from matplotlib.ticker import MaxNLocator
from matplotlib.transforms import Bbox, BboxTransform, IdentityTransform

from streams.block import Floats

# The legends in report.css have the same colours.
INK, SOFT, RULE, GREY = "#17222e", "#5a6877", "#e1e6eb", "#8794a1"
BLUE, PALE_BLUE, AMBER = "#1565b0", "#bcd8f2", "#e09a1a"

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
_BELOW_AXIS, _BESIDE_AXIS, _ABOVE_POINT = 7, 5.5, 5  # where labels stand, in pixels
_WIDEST_ON_A_PHONE = 400  # pixels; report.css squeezes a wider chart without making it lower
_SETTINGS = {
    "svg.fonttype": "none",  # text stays text
    "svg.hashsalt": "bridgetwin",  # the same figure always gives the same bytes
    "text.parse_math": False,
    "text.color": INK,
    "font.size": 11,
    "figure.dpi": 72,  # so that a point is one unit of the SVG, and about one pixel of the page
    "axes.grid": True,
    "axes.axisbelow": True,
    "axes.titley": 1.0,  # otherwise every drawing measures the axes to place an empty title
    "grid.color": RULE,
    "grid.linewidth": 1,
    "xtick.bottom": False,
    "ytick.left": False,
    "xtick.labelcolor": SOFT,
    "ytick.labelcolor": SOFT,
    "ytick.major.pad": 2,
}
_SETTINGS_LOCK = threading.RLock()  # matplotlib's settings belong to the whole process


class Size(NamedTuple):
    """A chart's size in pixels, on a page of full width. It shrinks with the page."""

    width: int
    height: int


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
        margin = 0.08 * (high - low) or 1.0
        return cls(low - margin, high + margin, ticks)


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


def _chart_svg(chart: Chart) -> Markup:
    """Draws a chart. Its grid and its labels are plain artists, as matplotlib's axes take thrice as long."""
    figure, (width, height) = new_figure(chart.size), chart.size
    box = Bbox.from_extents(_LEFT, _BOTTOM, width - _RIGHT, height - _TOP)
    to_pixels = BboxTransform(Bbox.from_extents(chart.x.low, chart.y.low, chart.x.high, chart.y.high), box)

    def write(x: float, y: float, text: str, **style: Any) -> None:
        figure.text(x, y, text, transform=IdentityTransform(), **style)

    grid: list[Floats] = []
    for value, text in _ticks(chart.x).items():
        x, _ = to_pixels.transform((value, 0))
        grid.append(np.array([(x, box.y0), (x, box.y1)]))
        write(x, box.y0 - _BELOW_AXIS, text, color=SOFT, ha="center", va="top")
    for value, text in _ticks(chart.y).items():
        _, y = to_pixels.transform((0, value))
        grid.append(np.array([(box.x0, y), (box.x1, y)]))
        write(box.x0 - _BESIDE_AXIS, y, text, color=SOFT, ha="right", va="center_baseline")
    if grid:
        figure.add_artist(_patch(grid, None, RULE, "none", 1))

    for curve in chart.curves:
        is_line = np.array_equal(curve.low, curve.high, equal_nan=True)
        if outlines := [to_pixels.transform(outline) for outline in _outlines(curve, is_line)]:
            stroke, fill = _COLOURS[curve.role]
            figure.add_artist(
                _patch(outlines, curve.role, stroke, "none" if is_line else fill, curve.line_width)
            )
    for at_x, at_y, text in chart.labels:
        x, y = to_pixels.transform((at_x, at_y))
        write(x, y + _ABOVE_POINT, text, ha="center", weight="bold", gid="label")
    return inline_svg(figure)


@contextmanager
def drawing_charts() -> Iterator[Callable[[Chart], Markup]]:
    """Applies this product's settings to matplotlib, whatever the user's are. Make figures only inside it.

    It gives the function that draws a chart. One thread at a time may be inside.
    """
    defaults = {key: value for key, value in matplotlib.rcParamsDefault.items() if key != "backend"}
    settings: Any = defaults | _SETTINGS
    with _SETTINGS_LOCK, matplotlib.rc_context(settings):
        yield _chart_svg


def new_figure(size: Size) -> Figure:
    return Figure(figsize=(size.width / 72, size.height / 72), frameon=False)


def svg_document(figure: Figure, title: str | None = None) -> str:
    """Returns the figure as the text of an SVG file."""
    text = io.StringIO()
    metadata = dict.fromkeys(("Creator", "Date", "Format", "Type")) | ({"Title": title} if title else {})
    FigureCanvasSVG(figure).print_svg(text, metadata=metadata)  # type: ignore[no-untyped-call]
    return text.getvalue()


def inline_svg(figure: Figure) -> Markup:
    """Returns the figure as an <svg> element of which a page can hold many. It must have no markers.

    The element has no ids, which would collide: an artist's `gid` becomes a class. It has no definitions,
    because matplotlib's style sheet would apply to the whole page. The page's CSS gives the font.
    """
    document = svg_document(figure)
    body = document[document.index(">", document.index("<svg")) + 1 :]
    # In a path with no curves, only the first point of each piece needs a command. That halves its size.
    body = re.sub(r' d="[^"C]*"', lambda path: path[0].replace(" \nL ", " "), body)
    body = re.sub(r"<defs>.*?</defs>", "", body, flags=re.DOTALL)
    body = re.sub(r' clip-path="[^"]*"| id="[\w.]+_\d+"|font-(?:family|size): [^;"]*;? ?', "", body)
    body = re.sub(r"\n *", "", body.replace('<g id="', '<g class="'))
    width, height = round(figure.bbox.width), round(figure.bbox.height)
    return Markup(
        f'<svg class="plot{" broad" if width > _WIDEST_ON_A_PHONE else ""}" role="img" aria-label="Chart" '
        f'viewBox="0 0 {width} {height}" preserveAspectRatio="none" '
        f'style="--width: {width}; --height: {height}px">{body}'
    )


def _ticks(scale: Scale) -> dict[float, str]:
    """The label at each position that lies within the scale."""
    ticks = scale.ticks
    if isinstance(ticks, int):
        values = MaxNLocator(ticks + 1, steps=[1, 2, 5, 10]).tick_values(scale.low, scale.high)
        ticks = {value: f"{value:z.10g}".replace("-", "−") for value in values}
    rounding = 1e-10 * (scale.high - scale.low)
    return {at: text for at, text in ticks.items() if scale.low - rounding <= at <= scale.high + rounding}


def _patch(
    outlines: Sequence[Floats], css_class: str | None, stroke: str, fill: str, line_width: float
) -> PathPatch:
    """One patch for all the `outlines`, each of which is (points, 2) in pixels."""
    codes = np.full(sum(map(len, outlines)), Path.LINETO)
    codes[np.cumsum([0, *map(len, outlines[:-1])])] = Path.MOVETO
    # A tenth of a pixel is finer than any screen or printer shows, and more digits double a page's size.
    path = Path(np.concatenate(outlines).round(1), codes)
    path.should_simplify = False  # it could drop a peak
    return PathPatch(
        path,
        transform=IdentityTransform(),
        edgecolor=stroke,
        facecolor=fill,
        linewidth=line_width,
        capstyle="round",
        joinstyle="round",
        gid=css_class,
    )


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
