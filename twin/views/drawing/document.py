"""Solves a site's structure and fills the drawing's template."""

from pathlib import Path
from typing import NamedTuple

from fem.analysis.runner import has_opensees
from fem.analysis.spectrum import Spectrum
from fem.importers.settings import Script
from twin.config.site import Site
from twin.layout import Layout
from twin.registry.storage import read_current
from twin.views.drawing.projection import ELEVATION, MODE_AMPLITUDE, PLAN, WIDTH, MarkedPlace, Projection
from twin.views.html import write_page

FILE_NAME = "structure.html"
DRAWN_MODES = 12


class Drawing(NamedTuple):
    """The file that was written, and the modes in it."""

    path: Path
    spectrum: Spectrum


def draw(site: Site) -> Drawing | None:
    """Writes the drawing into the site's folder. Without OpenSees, a script's structure is not drawn."""
    layout, commissioned = Layout.of(site), read_current(site).layout
    if commissioned and not commissioned.mismatch(layout):
        layout = layout.with_factors(commissioned.factors)
    if isinstance(layout.structure, Script) and not has_opensees():
        return None
    spectrum = layout.spectrum(DRAWN_MODES)
    outline = spectrum.outline
    places_m = site.positions_m | outline.places_m
    named = [("point", point.name, point.name) for point in site.points]
    named += [(sensor.kind, sensor.name, sensor.place) for sensor in site.sensors]
    marks = [MarkedPlace(kind, name, places_m[place]) for kind, name, place in named if place in places_m]
    write_page(
        site.folder / FILE_NAME,
        "views/drawing/templates/structure.html",
        site=site,
        layout=layout,
        outline=outline,
        spectrum=spectrum,
        marks=marks,
        unplaced=[name for _, name, place in named if place not in places_m],
        width=WIDTH,
        views=[Projection.of(outline, axis) for axis in (ELEVATION, PLAN)],
        mode_views=[Projection.of(outline, axis, margin=MODE_AMPLITUDE + 4) for axis in (ELEVATION, PLAN)],
    )
    return Drawing(site.folder / FILE_NAME, spectrum)
