"""The sensors' gains as the measured mode shapes and strains under traffic show them."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from fem.static.shapes import Shape
from fem.updating.refinement import apparent_gains
from twin.config.site import Site
from twin.registry.version import ModelVersion
from twin.tracking.static_channels import as_modelled, static_channels


@dataclass(frozen=True)
class ShapeGains:
    """`shared` is the gauges' median gain over that of the other sensors, against the commissioned model."""

    own: dict[str, float] = field(default_factory=dict)  # by channel, over the median of gauges or of others
    shared: float = 1.0

    @classmethod
    def of(cls, site: Site, version: ModelVersion, shapes: Sequence[Shape]) -> "ShapeGains":
        """It has only the channels that the shapes show clearly.

        Those are never tiltmeters, which in a mode also read a level acceleration that a model knows poorly.
        """
        if not (version.model and shapes):
            return cls()
        channels, factors = static_channels(site), version.layout.strain_factors if version.layout else {}
        gains = apparent_gains(version.model, as_modelled(site, version.model), shapes)
        is_gauge = np.array([each.traits.is_strain for each in channels])
        is_known = np.isfinite(gains) & [not each.model.row.swing for each in channels]
        gauges, others, shared = is_known & is_gauge, is_known & ~is_gauge, 1.0
        if gauges.any() and others.any():
            learned = np.array([factors.get(each.place, 1.0) for each in channels])
            shared = float(np.median((gains * learned)[gauges]) / np.median(gains[others]))
        if gauges.any():
            gains[gauges] /= abs(np.median(gains[gauges]))
        return cls({channels[at].name: float(gains[at]) for at in np.flatnonzero(is_known)}, shared)
