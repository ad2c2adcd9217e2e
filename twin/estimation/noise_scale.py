"""How noisy each GNSS reading is, from the stated quality of its fix."""

from collections.abc import Sequence

import numpy as np

from models.arrays import Floats
from models.measurements import Readings
from streams.geo.fix_quality import quality_of
from twin.config.channels import Channel
from twin.config.site import Site


class NoiseScale:
    """Looks up the quality channels that belong to some of a site's channels."""

    def __init__(self, site: Site, channels: Sequence[Channel]) -> None:
        self._quality_channels = [quality_of(channel.name) for channel in channels]
        self._usual_noise = np.array([channel.noise or 1.0 for channel in channels])
        self._is_stated = any(not channel.is_measurement for channel in site.channels)

    def __call__(self, rows: Readings) -> Floats:
        """How many times its sensor's usual noise each reading has (rows, channels). It is at least 1."""
        if not self._is_stated:
            return np.ones((len(rows.time_ns), len(self._quality_channels)))
        return np.asarray(np.fmax(rows.columns(self._quality_channels) / self._usual_noise, 1))
