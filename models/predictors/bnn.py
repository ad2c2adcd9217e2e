"""Runs the BNN, a Bayesian neural network that gives the slow displacement from wind and weather."""

from collections.abc import Hashable
from typing import Any

from models.averages import ExponentialAverage
from models.measurements import Readings
from models.predictors import feedforward
from models.predictors.channel_map import ChannelMap
from models.predictors.metadata import BnnMetadata
from models.predictors.protocol import Prediction, PredictorInputs
from models.predictors.runtime import Network
from models.predictors.weather_features import WeatherFeatures


class Bnn:
    """A `Predictor` whose state is the averages of the weather, which carry on from where training ended."""

    hop = 1

    def __init__(self, metadata: BnnMetadata, network: Network, channel_map: ChannelMap) -> None:
        self.metadata, self._network, self._channel_map = metadata, network, channel_map
        self._weather = WeatherFeatures(metadata.signature.channels)
        self._weather.resume(metadata.last_weather)
        self._reads_clock = len(metadata.inputs.mean) > len(self._weather.measured)
        self.state_key: Hashable = (metadata.signature.channels, metadata.signature.origin)
        self.state_type: Any = ExponentialAverage
        self.remembers_filter = False

    @property
    def state(self) -> ExponentialAverage:
        return self._weather.state

    @state.setter
    def state(self, state: ExponentialAverage) -> None:
        self._weather.state = state

    @staticmethod
    def is_usable(metadata: BnnMetadata, step_s: float, shares_zero: bool) -> bool:
        return shares_zero

    def restart(self) -> None:
        """Does nothing, because the averages allow for gaps."""

    def predict(self, inputs: PredictorInputs) -> Prediction:
        return self.run(inputs.measurements.readings)

    def run(self, rows: Readings) -> Prediction:
        """The slow displacement from these readings alone, with no need of the filter."""
        readings = self._channel_map.inputs(rows)
        features, imputed_fraction = self._weather.update(rows.time_ns, readings, self._reads_clock)
        prediction = feedforward.predict(self._network, self.metadata, features, imputed_fraction)
        return self._channel_map.outputs(prediction)
