"""A drawing of a site's structure, sensors and mode shapes, as one HTML file."""

from twin.drawing.document import draw

__all__ = ["draw"]
