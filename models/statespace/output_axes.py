"""Which position sensors check each output, by the axis along which they read.

Position sensors are the only check on the model. Where they fall silent, the outputs that rest on them are
unaided. Where they disagree with the model, those outputs are less certain than the filter says.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from fem.modal import ModalModel
from models.arrays import Floats, Mask
from models.outputs import Output
from models.statespace import load_priors
from models.statespace.priors import Priors

AXES = ("x", "y", "z")

# For each quantity of a probe, the axis whose sensors measure its slow part. The rotations and the strains
# of a bridge come mostly from its vertical deflection.
_AIDING_AXIS = {"x": "x", "y": "y", "z": "z", "rx": "z", "ry": "z", "strain": "z"}
# For each quantity of a probe, the axes along which an error of the displacement implies an error in it.
_COUPLED_AXES = {"x": "x", "y": "y", "z": "z", "rx": "yz", "ry": "xz", "strain": "xyz"}


@dataclass(frozen=True, eq=False)
class OutputAxes:
    """Both arrays are (outputs, axes). For a displacement, each has a single 1, at its own axis."""

    aiding: Mask  # an output is unaided unless position sensors report along all of these axes
    # The variance that an output gains for each m² of error in the displacement along each axis.
    variance_per_m2: Floats


def output_axes(model: ModalModel, outputs: Sequence[Output], priors: Priors) -> OutputAxes:
    """An error along an axis is taken to be the same fraction of the largest response in every quantity.

    So an error of a tenth of the largest vertical displacement implies a tenth of the largest rotation.
    The errors of an output's probes are added in magnitude, because their signs are unknown.
    """
    largest = _largest_responses(model, priors)
    aiding, std_per_m = np.zeros((len(outputs), len(AXES)), bool), np.zeros((len(outputs), len(AXES)))
    for row, output in enumerate(outputs):
        has_slow_part = output.band != {"vibration"}
        for probe, weight in output.weights:
            aiding[row, AXES.index(_AIDING_AXIS[probe.quantity])] |= has_slow_part
            for axis in _COUPLED_AXES[probe.quantity]:
                if axis == probe.quantity:
                    std_per_m[row, AXES.index(axis)] += abs(weight)
                elif largest.get(axis):
                    std_per_m[row, AXES.index(axis)] += abs(weight) * largest[probe.quantity] / largest[axis]
    return OutputAxes(aiding, std_per_m**2)


def _largest_responses(model: ModalModel, priors: Priors) -> dict[str, float]:
    """The largest standard deviation that a storm and the seasons give to a probe of each quantity."""
    storm = load_priors.regimes(model, priors)[load_priors.STORM]
    variance = load_priors.steady_variances(storm) @ load_priors.steady_response(model) ** 2
    variance += load_priors.thermal_variance(model.thermal, priors)
    largest: dict[str, float] = {}
    for probe, std in zip(model.probes, np.sqrt(variance).tolist(), strict=True):
        largest[probe.quantity] = max(largest.get(probe.quantity, 0.0), std)
    return largest
