"""Chooses the channels and the grid on which a site's modes are identified from ambient vibration."""

from collections.abc import Collection

from streams.timing.grid import Grid
from streams.timing.whole_record import exact_grid
from twin.config.channels import Channel
from twin.config.site import Site
from twin.site.recordings import Recordings


def channel_groups(site: Site, sensors: Collection[str] = ()) -> list[list[Channel]]:
    """The channels of the named `sensors`, or of all, in groups, with the best for finding modes first.

    The channels of a group measure one quantity. A mode shape has no meaning across groups.
    """
    groups = [
        [channel for channel in group if not sensors or channel.sensor in sensors]
        for group in (site.acceleration_channels, site.position_channels, site.strain_channels)
    ]
    return [group for group in groups if group]


def own_grid(recordings: Recordings, names: list[str]) -> Grid:
    """The exact sampling of the slowest of the named channels."""
    slowest = max(names, key=lambda name: recordings.sampling[name].step_ns)
    return exact_grid(recordings.slices(), slowest, recordings.sampling[slowest])
