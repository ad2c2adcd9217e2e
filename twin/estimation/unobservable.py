"""What a site's sensors cannot observe of its bridge; `models.statespace.observability` has the method."""

from fem.modal import ModalModel
from models.arrays import Floats
from models.outputs import Output
from models.statespace import observability
from models.statespace.spans import is_short_span
from twin.config.site import Site
from twin.layout import probe_of

NOTE = (
    "The gauges do not feel this bridge's thermal movement. Estimates are its response to load, and their "
    "error bars allow for the rest. A displacement sensor or a structural thermometer would bring that in."
)


def notes(site: Site, model: ModalModel) -> list[str]:
    """What commissioning tells the user about the movement that the site cannot observe."""
    return [NOTE] if is_thermal_unobservable(site, model) else []


def is_thermal_unobservable(site: Site, model: ModalModel) -> bool:
    """Whether the site has only gauges for the slow movement, and they do not sense its thermal part."""
    gauges = [probe_of(channel) for channel in site.strain_channels]
    has_thermometer = site.warming_channels or any(channel.is_air_temperature for channel in site.channels)
    if not gauges or site.position_channels or has_thermometer:
        return False
    return observability.gauges_miss_temperature(model, gauges)


def drop_unobservable(site: Site, model: ModalModel) -> ModalModel:
    """The model without the movement that the site cannot observe."""
    return observability.without_thermal_movement(model) if is_thermal_unobservable(site, model) else model


def thermal_variance(site: Site, model: ModalModel, outputs: tuple[Output, ...]) -> Floats:
    """The variance (outputs,) of what `drop_unobservable` leaves out, and of a short span's slow sway."""
    variance = observability.dropped_thermal_variance(
        model, drop_unobservable(site, model), outputs, site.priors
    )
    if is_short_span(model) and all(channel.component != "y" for channel in site.position_channels):
        variance = variance + observability.lateral_variance(model, outputs, site.priors)
    return variance


def settlement_variance(site: Site, model: ModalModel, outputs: tuple[Output, ...]) -> Floats:
    """The variance (outputs,) of the settlement that no position sensor lets the filter follow."""
    heights = [probe_of(channel) for channel in site.position_channels if channel.component == "z"]
    return observability.settlement_variance(model, heights, outputs, site.priors)
