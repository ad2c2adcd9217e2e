"""Draws a stabilisation diagram: each pole at its frequency and model order, and the modes found."""

import numpy as np
from markupsafe import Markup

from fem.identification.automated_ssi import Identification
from twin.views import svg
from twin.views.charts import Scale
from twin.views.svg import AMBER, BLUE, INK, RULE, Size

_SIZE = Size(1200, 515)
_LEFT, _RIGHT, _TOP, _BOTTOM = 48, 1176, 82, 469  # the edges of the axes, in pixels
_LEGEND = "Blue: poles stronger than chance. Grey: weaker ones. Orange: the modes found."
_LABEL_SPACING = 12  # the least distance between two modes' labels, in pixels


def stabilisation_svg(identification: Identification) -> str:
    """Returns the text of an SVG file."""
    diagrams = identification.diagrams
    low_hz = min(diagram.band_hz[0] for diagram in diagrams)
    high_hz = max(diagram.band_hz[1] for diagram in diagrams)
    pole_hz = np.concatenate([diagram.frequency_hz for diagram in diagrams])
    order = np.concatenate([diagram.height for diagram in diagrams])
    is_strong = np.concatenate([diagram.strength > 1 for diagram in diagrams])
    round_hz = [digit * 10.0**power for power in range(-3, 4) for digit in (1, 2, 3, 5, 7)]
    ticks_hz = [hz for hz in round_hz if low_hz <= hz <= high_hz]

    octaves, orders = Scale(np.log2(low_hz), np.log2(high_hz), {}), Scale(-0.02, 1.02, {})

    def vertical_line(hz: float, colour: str) -> tuple[float, Markup]:
        x = float(octaves.pixels(np.log2(hz), _LEFT, _RIGHT))
        return x, svg.path(f"M {x:.1f} {_BOTTOM} V {_TOP}", colour, 1)

    elements = [
        svg.text(_LEFT, 17, _LEGEND, "start", INK),
        svg.text((_LEFT + _RIGHT) / 2, _BOTTOM + 32, "Frequency, Hz", colour=INK),
        _upright(_LEFT - 16, _BOTTOM, "Model order, up to the highest of each octave"),
    ]
    for hz in ticks_hz:
        x, line = vertical_line(hz, RULE)
        elements += line, svg.text(x, _BOTTOM + 12, f"{hz:.3g}")
    labelled_x = -np.inf
    for number, mode in enumerate(identification.modes, 1):
        x, line = vertical_line(mode.frequency_hz, AMBER)
        elements.append(Markup('<g id="mode-{}">{}</g>').format(number, line))
        if x > labelled_x + _LABEL_SPACING:
            labelled_x = x
            elements.append(_upright(x, _TOP - 4, f"{mode.frequency_hz:.4g}"))
    poles = np.c_[octaves.pixels(np.log2(pole_hz), _LEFT, _RIGHT), orders.pixels(order, _BOTTOM, _TOP)]
    for chosen, colour, size in ((~is_strong, "#aab4be", 3), (is_strong, BLUE, 5)):
        elements.append(svg.path(svg.polylines(poles[chosen, None].repeat(2, axis=1)), colour, size))
    return svg.document(_SIZE, "Stabilisation diagram", elements)


def _upright(x: float, y: float, words: str) -> Markup:
    """Text that runs upwards from a point."""
    rotated = Markup('<g transform="rotate(-90 {0:.1f} {1:.1f})">{2}</g>')
    return rotated.format(x, y, svg.text(x, y, words, "start", INK))
