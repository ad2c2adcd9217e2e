"""Slow movement that a site's sensors cannot observe, and that its error bars must allow for.

A bridge that is free to expand and bow does so almost without strain. What little its gauges read of that is
less than their own error with temperature, so a movement inferred from it would be noise. A site with gauges
alone therefore estimates the response to load, and allows for the thermal movement in its error bars.
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from fem.modal import ModalModel, Probe
from models.arrays import Floats
from models.gauges import APPARENT_STRAIN_PER_C
from models.outputs import Output, in_band, probe_weights
from models.statespace import load_priors
from models.statespace.output_axes import AXES
from models.statespace.priors import DEFAULT_PRIORS, Priors
from models.statespace.spans import is_short_span
from models.statespace.supports import split_by_sight

_DEPTH_TO_WIDTH = 0.3  # of a deck


def gauges_miss_temperature(model: ModalModel, gauges: Sequence[Probe]) -> bool:
    """Whether the gauges tell nothing of warming.

    That is so if it strains every gauge by less than the gauge's own error with temperature. It is also so on
    a short span, where what the gauges read of an empty deck is taken as their zero.
    """
    return is_short_span(model) or bool(
        np.abs(model.thermal[:, model.rows(gauges)]).max() < APPARENT_STRAIN_PER_C
    )


def without_thermal_movement(model: ModalModel) -> ModalModel:
    """The model with no thermal displacement. Warming still strains and tilts it."""
    return replace(model, thermal=model.thermal * [probe.quantity not in AXES for probe in model.probes])


def lateral_variance(model: ModalModel, outputs: Sequence[Output], priors: Priors) -> Floats:
    """The variance (outputs,) of the slow sway of a short span, where no position sensor reads it.

    It is that under a strong wind, and under the sun on one side. The model has no case for the latter, so
    it is taken as a fraction of the bow that the same difference of temperature gives from top to bottom.
    """
    is_lateral, is_vertical = (np.array([probe.quantity == axis for probe in model.probes]) for axis in "yz")
    bow_m = priors.gradient_c * np.abs(model.thermal[-1] * is_vertical).max()
    regimes = load_priors.regimes(model, priors)
    calm, storm = (load_priors.steady_variances(regimes[at]) for at in (load_priors.CALM, load_priors.STORM))
    steady = np.sqrt(calm * storm)
    variance = steady @ load_priors.steady_response(model) ** 2 + (_DEPTH_TO_WIDTH * bow_m) ** 2
    return np.asarray(
        probe_weights(model, outputs) ** 2 @ (variance * is_lateral) * in_band(outputs, "temperatures")
    )


def dropped_thermal_variance(
    model: ModalModel, reduced: ModalModel, outputs: Sequence[Output], priors: Priors = DEFAULT_PRIORS
) -> Floats:
    """The variance (outputs,) of the thermal response that `model` has and `reduced` lacks."""
    response_per_c = (model.thermal - reduced.thermal) @ probe_weights(model, outputs).T
    return load_priors.thermal_variance(response_per_c, priors) * in_band(outputs, "temperatures")


def settlement_variance(
    model: ModalModel, heights: Sequence[Probe], outputs: Sequence[Output], priors: Priors
) -> Floats:
    """The variance (outputs,) if each support that no measured height shows has a day's settlement."""
    response = probe_weights(model, outputs) @ split_by_sight(model, heights)[1].T
    variance = np.sum((1e-3 * priors.settlement_mm * response) ** 2, axis=1)
    return np.asarray(variance * in_band(outputs, "temperatures"))
