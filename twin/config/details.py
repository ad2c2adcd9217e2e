"""The `[[detail]]` tables of the site file: places whose stress and fatigue are wanted."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from datetime import date
from typing import Annotated, Protocol, Self

from pydantic import BeforeValidator, Field, model_validator

from fem.modal import Probe
from models.fatigue.sn_curves import AashtoCategory, SnCurve
from models.outputs import Output, Quantity
from twin.config.base import Name, Settings
from twin.config.channels import Channel
from twin.config.places import Place
from twin.results import Series

STRESS = Quantity("stress", "Pa", "MPa", 1e-6)
NORMAL = "normal"  # the one component: the stress along the member


def _as_printed(category: object) -> object:
    """AASHTO prints a prime in B' and E', and word processors type a quotation mark."""
    if not isinstance(category, str):
        return category
    return category.strip().upper().replace("\N{PRIME}", "'").replace("\N{RIGHT SINGLE QUOTATION MARK}", "'")


class Detail(Settings):
    """A `[[detail]]` table."""

    name: Name
    """What results call it."""
    at: Place | None = None
    """Its place on the model, as for a gauge."""
    gauge: Name | None = None
    """In place of `at`, the gauge that reads it. This needs no model."""
    category_mpa: float | None = Field(default=None, ge=0.1, le=1000)
    """Its detail category by EN 1993-1-9."""
    aashto: Annotated[AashtoCategory | None, BeforeValidator(_as_printed)] = None
    """In place of that, its category by AASHTO LRFD, from `"A"` to `"E'"`."""
    modulus_gpa: float = Field(default=210.0, ge=1, le=1000)
    """The elastic modulus."""
    stress_factor: float = Field(default=1.0, gt=0, le=100)
    """A stress concentration factor."""
    partial_factor: float = Field(default=1.0, ge=1, le=10)
    """The factor that divides the fatigue strength."""
    initial_damage: float | None = Field(default=None, ge=0)
    """The damage before monitoring."""
    opened: date | None = None
    """In place of that, the date from which today's traffic is assumed."""
    triggered: bool = False
    """Whether the logger records only while traffic passes, so that gaps had none."""

    @model_validator(mode="after")
    def _check(self) -> Self:
        if (self.at is None) == (self.gauge is None):
            raise ValueError("give either its place as at = [x, y, z], or the gauge that reads it")
        if (self.category_mpa is None) == (self.aashto is None):
            raise ValueError('give either category_mpa = 71, as in EN 1993-1-9, or aashto = "C"')
        if self.initial_damage is not None and self.opened:
            raise ValueError("initial_damage and opened both give the damage before monitoring. Keep one")
        return self

    @property
    def place(self) -> str:
        """The name under which the FE model is probed for it. A point or a gauge may share its own name."""
        return f"detail {self.name}"

    def is_read_by(self, gauge: Channel, places: Mapping[str, Place]) -> bool:
        """Whether the gauge is named as its own, or is at its very place."""
        return gauge.sensor == self.gauge if self.gauge else places.get(gauge.place) == self.at

    @property
    def pa_per_strain(self) -> float:
        return 1e9 * self.modulus_gpa * self.stress_factor

    @property
    def curve(self) -> SnCurve:
        """Its fatigue strength, divided by the partial factor."""
        curve = (
            SnCurve.aashto(self.aashto) if self.aashto else SnCurve.eurocode(1e6 * (self.category_mpa or 0))
        )
        return curve.divided_by(self.partial_factor)


class SiteWithDetails(Protocol):
    @property
    def details(self) -> Sequence[Detail]: ...

    @property
    def strain_channels(self) -> Sequence[Channel]: ...


def check_details(site: SiteWithDetails, places: Mapping[str, Place], has_model: bool) -> None:
    for detail in site.details:
        if any(detail.is_read_by(gauge, places) for gauge in site.strain_channels):
            continue
        if detail.gauge:
            raise ValueError(f"detail '{detail.name}': the site has no strain gauge named '{detail.gauge}'")
        if not has_model:
            raise ValueError(
                f"detail '{detail.name}' has no gauge at its place, so it needs a [structure]. "
                "Add one, or name its gauge"
            )


def stresses(site: SiteWithDetails) -> Iterator[Output]:
    """The filter's outputs of stress. A site with gauges has none, since its stress is a sum of those."""
    for detail in () if site.strain_channels else site.details:
        yield Output(STRESS, detail.name, NORMAL, ((Probe(detail.place, "strain"), detail.pa_per_strain),))


def of_each_detail(*components: str) -> Callable[[SiteWithDetails], list[Series]]:
    """Returns the function that lists a site's series with these components."""
    return lambda site: [
        Series(detail.name, component) for detail in site.details for component in components
    ]
