"""Keeps the sensors that the site file lists under `without` in `[retrain]` out of all that a pass learns."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import compress

import numpy as np

from fem.static.shapes import Shape
from fem.updating.pairing import Measured, MeasuredShape
from twin.config.site import Site
from twin.layout import probe_of
from twin.tracking.static_channels import static_channels


def excluded_channels(site: Site) -> frozenset[str]:
    return frozenset(channel.name for channel in site.channels if channel.sensor in site.retrain.without)


def shapes_without_excluded(site: Site, shapes: Sequence[Shape]) -> list[Shape]:
    is_excluded = [channel.sensor in site.retrain.without for channel in static_channels(site)]
    left = (replace(shape, values=np.where(is_excluded, np.nan, shape.values)) for shape in shapes)
    return [shape for shape in left if np.isfinite(shape.values).sum() > 1]


def modes_without_excluded(site: Site, modes: Sequence[Measured]) -> list[Measured]:
    """A mode whose shape has no other sensor is dropped, since it could not be paired."""
    excluded = {probe_of(each) for each in site.filter_channels if each.sensor in site.retrain.without}
    left = []
    for mode in modes:
        if (shape := mode.shape) and any(is_kept := [probe not in excluded for probe in shape.probes]):
            probes = tuple(compress(shape.probes, is_kept))
            accelerates = tuple(compress(shape.of_acceleration, is_kept))
            left.append(replace(mode, shape=MeasuredShape(probes, accelerates, shape.values[is_kept])))
    return left
