"""The `[[cable]]` tables of the site file, and the results that they give."""

from collections.abc import Iterator, Sequence
from typing import Annotated, Literal, NamedTuple, Protocol, Self

from pydantic import Field, model_validator

from fem.modal import Probe
from fem.places import OnElement
from fem.structure.parameters import Builder
from models.outputs import Output, Quantity
from twin.config.base import ANY_CASE, Name, Settings
from twin.config.sensors import Sensor
from twin.config.structure import Structure
from twin.results import Series

CABLE_FORCE = Quantity("cable_force", "N", "kN", 1e-3)  # from the FE model
MEASURED_CABLE_FORCE = Quantity("measured_cable_force", "N", "kN", 1e-3)  # from the cable's frequencies
CABLE_FORCE_LOSS = Quantity("cable_force_loss", "1", "%", 100.0)
AXIAL = "axial"

# It applies wherever no rule of this kind does. The delay outlasts a queue on another span.
DEFAULT_LOSS_RULE = {
    "kind": "cable-force-loss",
    "unit": "%",
    "direction": "positive",
    "warning": 5,
    "critical": 20,
    "on_delay_s": 3600,
    "off_delay_s": 3600,
}


class Cable(Settings):
    """A `[[cable]]`: a stay or a hanger, with an accelerometer on it, a place in the model, or both."""

    name: Name
    """What results call it."""
    sensor: Name | None = None
    """The `cable-accelerometer` on it, which needs the next two keys."""
    length_m: float | None = Field(default=None, ge=1, le=2000)
    """Its free length."""
    mass_kg_m: float | None = Field(default=None, ge=0.1, le=20_000)
    """Its mass with the sheath."""
    ends: Annotated[Literal["fixed", "pinned"] | None, ANY_CASE] = None
    """`"fixed"` or `"pinned"`. Give it for a cable under 100 m."""
    inclination_deg: float = Field(default=30.0, ge=0, le=90)
    """The slope of its chord, which sets its sag."""
    bending_stiffness_kn_m2: float | None = Field(default=None, gt=0)
    """A first guess of EI; by default from its mass."""
    axial_stiffness_kn: float | None = Field(default=None, gt=0)
    """EA; by default from its mass."""
    reference_kn: float | None = Field(default=None, gt=0)
    """The force from which a loss is counted; by default its first day's."""
    at: OnElement | None = None
    """Its element in the model, such as `{ element = 301 }` or `{ element = "stay 316 left" }`."""
    dead_load_kn: float | None = Field(default=None, ge=0)
    """Its force at rest. A script or a table of modes needs this and EA."""

    @model_validator(mode="after")
    def _check(self) -> Self:
        if not (self.sensor or self.at):
            raise ValueError("give the sensor on it, or its place in the model as at = { element = 7 }")
        if self.sensor and not (self.length_m and self.mass_kg_m):
            raise ValueError("its frequencies give its force only with its length_m and its mass_kg_m")
        return self


class ModelledCable(NamedTuple):
    """A cable of the FE model, whose force is `dead_load_n` + `stiffness_n` × its mechanical strain."""

    name: str
    at: OnElement
    stiffness_n: float
    dead_load_n: float

    @property
    def place(self) -> str:
        return f"cable {self.name}"


class SiteWithCables(Protocol):
    @property
    def cables(self) -> Sequence[Cable]: ...

    @property
    def modelled_cables(self) -> Sequence[ModelledCable]: ...


def check_cables(cables: Sequence[Cable], sensors: Sequence[Sensor]) -> None:
    on_cables = [sensor.name for sensor in sensors if sensor.traits.is_on_cable]
    for cable in cables:
        if cable.sensor and cable.sensor not in on_cables:
            raise ValueError(
                f"cable '{cable.name}': the site has no cable-accelerometer named '{cable.sensor}'"
            )


def modelled_cables(cables: Sequence[Cable], structure: Structure | None, every: bool) -> list[ModelledCable]:
    """The cables that have an `at`. With `every`, a builder's other stays and hangers follow them."""
    placed = [(cable, cable.at) for cable in cables if cable.at]
    if not (placed or every):
        return []
    if not structure:
        raise ValueError("a cable's force comes from the model only where there is a [structure]")
    built = _built_cables(structure) if isinstance(structure, Builder) else {}
    if every and not built:
        raise ValueError(
            "cable_forces needs a cable-stayed or suspension structure. For any other, "
            "give each [[cable]] its at"
        )
    listed = []
    for cable, at in placed:
        own = built.pop(str(at.element).casefold(), None)
        stiffness_n, dead_load_n = (own.stiffness_n, own.dead_load_n) if own else (None, None)
        if cable.axial_stiffness_kn is not None:
            stiffness_n = 1e3 * cable.axial_stiffness_kn
        if cable.dead_load_kn is not None:
            dead_load_n = 1e3 * cable.dead_load_kn
        if stiffness_n is None or dead_load_n is None:
            names = f", or name an element such as '{next(iter(built))}'" if built else ""
            raise ValueError(f"cable '{cable.name}': give its axial_stiffness_kn and its dead_load_kn{names}")
        listed.append(ModelledCable(cable.name, at, stiffness_n, dead_load_n))
    return [*listed, *built.values()] if every else listed


def _built_cables(structure: Builder) -> dict[str, ModelledCable]:
    from fem.analysis.tangent import named_cables

    return {
        name: ModelledCable(name, OnElement(name), stiffness_n, cable.tension_n)
        for name, (cable, stiffness_n) in named_cables(structure.frame()).items()
    }


def cable_forces(site: SiteWithCables) -> Iterator[Output]:
    for cable in site.modelled_cables:
        weights = ((Probe(cable.place, "strain"), cable.stiffness_n),)
        yield Output(CABLE_FORCE, cable.name, AXIAL, weights, at_rest=cable.dead_load_n)


def measured_cables(site: SiteWithCables) -> list[Series]:
    return [Series(cable.name, AXIAL) for cable in site.cables if cable.sensor]
