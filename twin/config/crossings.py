"""The `[crossings]` table of the site file: which gauges find and weigh vehicles, and their calibration."""

from collections.abc import Callable, Sequence
from typing import Annotated, Literal, Protocol

from pydantic import Field

from fem.loads.settings import Traffic
from fem.modal import ModalModel
from twin.assessments import DECK
from twin.config.base import ANY_CASE, ONE_OR_MORE, Name, Settings
from twin.config.channels import Channel
from twin.results import Series

Vehicles = Literal["lorries", "trains"]

_LONGEST_DECK_M = 400.0  # On a longer one a vehicle is seldom alone, so crossings must be asked for.
_LONGEST_STEP_S = 0.11  # Slower rows do not show a crossing.


class CrossingSettings(Settings):
    """The `[crossings]` table."""

    enabled: bool | None = None
    """Whether crossings are listed. By default they are on gauged road and rail decks up to 400 m."""
    vehicles: Annotated[Vehicles | None, ANY_CASE] = None
    """`"lorries"` or `"trains"`; by default from `[traffic]`, or else either."""
    gauges: Annotated[tuple[Name, ...], ONE_OR_MORE] = ()
    """The gauges to use; by default all."""
    lightest_tonnes: float = Field(default=3.5, ge=1, le=1000)
    """Lighter vehicles are not listed."""
    influence_area: dict[str, Annotated[float, Field(gt=0)]] = Field(default_factory=dict)
    """The area under each gauge's influence line, in µm/m × m for one tonne; `twin calibrate` sets it."""
    speed_factor: float | None = Field(default=None, gt=0)
    """Without a model, true over apparent speed; `twin calibrate` sets it."""

    def chosen(self, gauges: Sequence[Channel]) -> list[Channel]:
        return [channel for channel in gauges if not self.gauges or channel.sensor in self.gauges]

    def check(self, gauges: Sequence[Channel]) -> None:
        if unknown := {*self.gauges, *self.influence_area} - {channel.sensor for channel in gauges}:
            raise ValueError(f"[crossings]: the site has no strain gauge named '{min(unknown)}'")
        if self.enabled and not gauges:
            raise ValueError("[crossings] are found with strain gauges, and the site has none")


class SiteWithCrossings(Protocol):
    @property
    def crossings(self) -> CrossingSettings: ...

    @property
    def traffic(self) -> Traffic | None: ...

    @property
    def strain_channels(self) -> Sequence[Channel]: ...


def vehicles_of(site: SiteWithCrossings) -> Vehicles | None:
    """The one kind of vehicle that crosses, or None if the site file does not say."""
    traffic = site.traffic
    if site.crossings.vehicles or not traffic or bool(traffic.trains) == traffic.has_road_vehicles:
        return site.crossings.vehicles
    return "trains" if traffic.trains else "lorries"


def is_footbridge(site: SiteWithCrossings) -> bool:
    traffic = site.traffic
    return bool(traffic and not (site.crossings.vehicles or traffic.trains or traffic.has_road_vehicles))


def why_no_crossings(site: SiteWithCrossings, model: ModalModel | None = None, step_s: float = 0.0) -> str:
    """Why the site lists no crossings with this model and this step of its rows, if it lists none."""
    enabled = site.crossings.enabled
    if not site.strain_channels:
        return "Crossings are found with strain gauges, and the site has none."
    is_long = model is not None and model.deck_length_m.sum() > _LONGEST_DECK_M
    if enabled is False or (enabled is None and (is_long or is_footbridge(site))):
        return "Crossings are not looked for on this bridge. Set enabled = true in [crossings]."
    return "Crossings need samples and estimates at 10 Hz or more." if step_s > _LONGEST_STEP_S else ""


def of_the_deck(component: str) -> Callable[[SiteWithCrossings], list[Series]]:
    """Returns the function that lists a site's one series of a crossing's indicator."""
    return lambda site: [] if why_no_crossings(site) else [Series(DECK, component)]
