"""The elements of the charts' SVG. Coordinates are pixels from the top left corner, and text is escaped."""

from collections.abc import Iterable
from typing import Literal, NamedTuple

from markupsafe import Markup

from streams.block import Floats

# The legends in report.css have the same colours.
INK, SOFT, RULE, GREY = "#17222e", "#5a6877", "#e1e6eb", "#8794a1"
BLUE, PALE_BLUE, AMBER = "#1565b0", "#bcd8f2", "#e09a1a"

_WIDEST_ON_A_PHONE = 400  # pixels; report.css squeezes a wider chart without making it lower
_MIDDLE_OF_DIGITS = 4  # pixels above the baseline


class Size(NamedTuple):
    """A chart's size in pixels, on a page of full width. It shrinks with the page."""

    width: int
    height: int


def text(
    x: float, y: float, words: str, anchor: Literal["start", "middle", "end"] = "middle", colour: str = SOFT
) -> Markup:
    """A line of text whose middle is at the height `y`."""
    element = Markup('<text x="{:.1f}" y="{:.1f}" text-anchor="{}" fill="{}">{}</text>')
    return element.format(x, y + _MIDDLE_OF_DIGITS, anchor, colour, words)


def polylines(pieces: Iterable[Floats]) -> str:
    """The commands of a path that joins the points (points, 2) of each piece."""
    # A tenth of a pixel is finer than any screen or printer shows, and more digits double a page's size.
    return " ".join(("M" + " %.1f" * piece.size) % tuple(piece.ravel().tolist()) for piece in pieces)


def path(commands: str, stroke: str, line_width: float, fill: str = "none") -> Markup:
    element = Markup('<path d="{}" stroke="{}" stroke-width="{:g}" fill="{}"/>')
    return element.format(commands, stroke, line_width, fill)


def group(css_class: str, *elements: Markup) -> Markup:
    return Markup('<g class="{}">{}</g>').format(css_class, Markup().join(elements))


def inline(size: Size, elements: Iterable[Markup]) -> Markup:
    """An <svg> element, of which a page can hold many. The page's CSS gives the font."""
    return Markup(
        '<svg class="plot{2}" role="img" aria-label="Chart" viewBox="0 0 {0} {1}" preserveAspectRatio="none" '
        'stroke-linecap="round" stroke-linejoin="round" style="--width: {0}; --height: {1}px">{3}</svg>'
    ).format(*size, " broad" if size.width > _WIDEST_ON_A_PHONE else "", Markup().join(elements))


def document(size: Size, title: str, elements: Iterable[Markup]) -> str:
    """The text of an SVG file. Its background is white, for a viewer that has a dark one."""
    return Markup(
        '<svg xmlns="http://www.w3.org/2000/svg" width="{0}" height="{1}" viewBox="0 0 {0} {1}" '
        'font-family="sans-serif" font-size="11" stroke-linecap="round"><title>{2}</title>'
        '<rect width="100%" height="100%" fill="white"/>{3}</svg>\n'
    ).format(*size, title, Markup().join(elements))
