"""What the twin estimates. An output is any linear function of the structure's response."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Annotated, ClassVar, Literal, get_args

import numpy as np

from fem.modal import ModalModel, Probe
from models.arrays import Floats, Integers, Mask, pick

# The blocks of the filter's states that move the structure; see `models.statespace.state_blocks`.
ResponseBlock = Literal["vibration", "steady_loads", "temperatures"]
Band = frozenset[ResponseBlock]

WHOLE_RESPONSE: Band = frozenset(get_args(ResponseBlock))
LOAD_RESPONSE: Band = WHOLE_RESPONSE - {"temperatures"}


@dataclass(frozen=True)
class Quantity:
    """A physical quantity that the twin reports, with the units in which it is stored and shown."""

    TAG: ClassVar[str] = "Quantity"
    # In lower case, with underscores. It also names the quantity's table and its kind of alarm rule.
    name: Annotated[str, "name"]
    unit: Annotated[str, "unit"]  # the SI unit of all values, such as "m", "Pa" or "m/s"
    display_unit: Annotated[str, "display_unit"]  # in which people read it, such as "mm"
    display_scale: Annotated[float, "display_scale"]  # the number of display units in one SI unit

    @property
    def label(self) -> str:
        """Its name in a sentence."""
        return self.name.replace("_", " ")

    def column(self, stem: str) -> str:
        """The name of a column or field that holds it, such as `value_m` or `std_m_s`."""
        return f"{stem}_{self.unit.lower().replace('/', '_')}"


DISPLACEMENT = Quantity("displacement", "m", "mm", 1000.0)


@dataclass(frozen=True)
class Output:
    """One estimated series: y = Σ weight × probe, where each probe is a response of the FE model."""

    quantity: Quantity
    place: str
    component: str  # what tells it from the other outputs of its quantity at that place, such as an axis
    weights: tuple[tuple[Probe, float], ...]
    # The parts of the response that it includes. `LOAD_RESPONSE` leaves out the thermal movement.
    band: Band = WHOLE_RESPONSE
    at_rest: float = 0.0  # what the bridge's own weight adds, which no sensor can see

    def __post_init__(self) -> None:
        if not self.band or not self.band <= WHOLE_RESPONSE:
            raise ValueError(f"an output's band must be one or more of {', '.join(sorted(WHOLE_RESPONSE))}")


def displacement(place: str, axis: str) -> Output:
    """The whole displacement of a place along one axis of the bridge."""
    return Output(DISPLACEMENT, place, axis, ((Probe._make((place, axis)), 1.0),))


def probe_weights(model: ModalModel, outputs: Sequence[Output]) -> Floats:
    """The matrix (outputs, probes) that turns the responses at the model's probes into the outputs."""
    terms = [(row, probe, weight) for row, output in enumerate(outputs) for probe, weight in output.weights]
    columns = model.rows([probe for _, probe, _ in terms])
    matrix = np.zeros((len(outputs), len(model.probes)))
    for (row, _, weight), column in zip(terms, columns, strict=True):
        matrix[row, column] += weight
    return matrix


def in_band(outputs: Sequence[Output], block: str) -> Mask:
    """Which of the outputs include the named block of states."""
    return np.array([block in output.band for output in outputs], bool)


def largest_of_quantity(outputs: Sequence[Output], values: Floats) -> Floats:
    """For each output, the largest of `values` (outputs,) among those that share its quantity."""
    largest = np.zeros(len(outputs))
    for quantity in {output.quantity for output in outputs}:
        members = np.array([output.quantity == quantity for output in outputs])
        largest[members] = values[members].max()
    return largest


@dataclass(frozen=True, eq=False)
class LoadResponse:
    """The part of an estimate that is not thermal movement. Arrays are (rows, series)."""

    value: Floats
    variance: Floats


@dataclass(frozen=True, eq=False)
class Estimate:
    """What one stage of the estimator hands to the next.

    Arrays are (rows, series), in the SI unit of each series, and NaN where there is no estimate.
    """

    value: Floats
    variance: Floats
    slow_variance: Floats  # the part of the variance that knowing the slow response would remove
    unaided: Mask  # True where no position sensor has lately measured the slow response
    # The part of the variance that is there because of the model's error, which no calibration may cut.
    excess_variance: Floats | float = 0.0
    # These come from the modal filter alone. The second is not part of `variance`, because a predictor that
    # reads the same gauges has that error too; see `models.statespace.strain_scale`.
    load: LoadResponse | None = None
    scale_variance: Floats | float = 0.0
    # (rows, 1): True where the filter has found slow errors or loads larger than its priors say.
    exceeds_priors: Mask | bool = False

    def columns(self, chosen: slice) -> "Estimate":
        """A range of the series."""
        excess, scale = (
            each[:, chosen] if isinstance(each, np.ndarray) else each
            for each in (self.excess_variance, self.scale_variance)
        )
        return Estimate(
            self.value[:, chosen],
            self.variance[:, chosen],
            self.slow_variance[:, chosen],
            self.unaided[:, chosen],
            excess,
            self.load and LoadResponse(self.load.value[:, chosen], self.load.variance[:, chosen]),
            scale,
            self.exceeds_priors,
        )

    def picked(self, chosen: Integers) -> "Estimate":
        """The chosen series, where −1 stands for one with no estimate. The excess variance is dropped."""
        return Estimate(
            pick(self.value, chosen),
            pick(self.variance, chosen),
            pick(self.slow_variance, chosen),
            pick(self.unaided.astype(float), chosen) != 0,
        )
