"""Thermal movement that structural thermometers measure. It enters the Kalman filter as a known input."""

from dataclasses import replace

import numpy as np

from fem.modal import ModalModel, Probe
from models.arrays import Floats
from models.measurements import Readings
from models.outputs import Estimate, Output, in_band, probe_weights
from models.statespace.load_priors import WARMING_TIME_S, thermal_variance, warming_covariance
from models.thermometers import Thermometers, ThermometerState
from twin.config.channels import Channel
from twin.config.site import Site
from twin.estimation.priors import knows_warming, priors_of
from twin.util.components import Component


class MeasuredWarming:
    """The measured warming is taken off the channels and added to the outputs. The filter finds the rest.

    Unless the site `knows_warming`, only the change since each thermometer's first reading is used.
    """

    def __init__(
        self, site: Site, model: ModalModel, outputs: tuple[Output, ...], has_separate_zeros: bool
    ) -> None:
        channels, is_known = site.warming_channels, knows_warming(site)
        self._names = [channel.name for channel in channels]
        self._zeros_c = [channel.zero_temperature_c if is_known else None for channel in channels]
        self._thermometers = Thermometers(
            [channel.model.warming for channel in channels],
            np.array(self._zeros_c, float),
            warming_covariance(site.priors),
        )

        def per_c(channel: Channel) -> Floats:
            # On a short span, the filter of the gauges' zeros takes out what temperature does to them.
            response = {} if has_separate_zeros and channel.traits.is_strain else channel.model.row.response
            probes = model.rows([Probe._make((channel.place, quantity)) for quantity in response])
            return np.asarray(model.thermal[:, probes] @ np.array(list(response.values())))

        self._of_channels = np.column_stack([per_c(channel) for channel in site.filter_channels])
        self._of_outputs = model.thermal @ probe_weights(model, outputs).T * in_band(outputs, "temperatures")
        unmeasured, measured = (
            thermal_variance(self._of_outputs, one) for one in (site.priors, priors_of(site))
        )
        self._explained_variance = unmeasured - measured

    def run(self, rows: Readings) -> tuple[Floats, "ThermalPart"]:
        """Returns what the warming adds to the filter's channels (rows, channels), and to its outputs."""
        warming_c, age_s = self._thermometers.run(rows.time_ns, rows.columns(self._names))
        forgotten = -np.expm1(-2 * age_s / WARMING_TIME_S)
        part = ThermalPart(warming_c @ self._of_outputs, forgotten[:, None] * self._explained_variance)
        return warming_c @ self._of_channels, part

    def component(self) -> Component:
        return Component.of("thermometers", self._thermometers, ThermometerState, self._names, self._zeros_c)


class ThermalPart:
    """The outputs' response to the measured warming, and the variance that old readings leave in it."""

    def __init__(self, value: Floats, variance: Floats) -> None:
        self._value, self._variance = value, variance

    def added_to(self, estimate: Estimate) -> Estimate:
        return replace(
            estimate,
            value=estimate.value + self._value,
            variance=estimate.variance + self._variance,
            slow_variance=estimate.slow_variance + self._variance,
        )
