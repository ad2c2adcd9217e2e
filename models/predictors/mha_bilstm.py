"""Runs the MHA-BiLSTM, a bidirectional LSTM with multi-head attention that corrects the filter's estimate.

It reads a window of accelerations and of the filter's displacement, and corrects the dynamic part of the
window's last `hop` rows.
"""

from collections.abc import Hashable
from typing import Any

import numpy as np

from models.arrays import Floats, Integers, Mask
from models.predictors.channel_map import ChannelMap
from models.predictors.metadata import MhaBiLstmMetadata
from models.predictors.protocol import Prediction, PredictorInputs
from models.predictors.runtime import Network
from models.windows import empty_history, windows_and_ranges

_LARGEST_CORRECTION_SIGMAS = 3.0  # in standard deviations of the filter's estimate
_LEVEL_MARGIN = 1.5  # motion of more than this times the highest level in training is extrapolation
_HALVING_LOSS = 0.25  # the fraction of its accelerometers whose loss halves the correction's weight
_WINDOWS_AT_ONCE = 64


class MhaBiLstm:
    """A `Predictor` whose state is the rows that the next window begins with."""

    def __init__(self, metadata: MhaBiLstmMetadata, network: Network, channel_map: ChannelMap) -> None:
        self.metadata, self._network, self._channel_map = metadata, network, channel_map
        self.hop, signature = metadata.hop, metadata.signature
        self.state_key: Hashable = (signature.channels, signature.series, metadata.window, metadata.hop)
        self.state_type: Any = Floats
        self.remembers_filter = True
        self.restart()

    @staticmethod
    def is_usable(metadata: MhaBiLstmMetadata, step_s: float, shares_zero: bool) -> bool:
        return metadata.step_s == step_s

    def restart(self) -> None:
        signature = self.metadata.signature
        columns = len(signature.channels) + len(signature.series)
        self.state = empty_history(self.metadata.window, columns, self.hop)

    def predict(self, inputs: PredictorInputs) -> Prediction:
        metadata, channel_map, filtered = self.metadata, self._channel_map, inputs.filtered
        shape, no_variance = filtered.value.shape, np.zeros(filtered.value.shape)
        rows = np.hstack([channel_map.inputs(inputs.completed), channel_map.from_site(filtered.value)])
        joined = np.ascontiguousarray(np.concatenate([self.state, rows]))
        self.state = joined[len(rows) :].copy()
        if not len(wanted := self._usable_windows(joined, inputs.aided)):
            return Prediction(np.full(shape, np.nan), no_variance, no_variance, np.zeros(shape, bool), 0.0)
        correction_m, motion_level = self._corrections(joined, wanted)
        bound_m = _LARGEST_CORRECTION_SIGMAS * np.sqrt(filtered.variance)
        correction_m = channel_map.to_site(correction_m).clip(-bound_m, bound_m)

        overload = motion_level[:, None] / (_LEVEL_MARGIN * metadata.highest_level)
        weight = channel_map.to_site(metadata.weight) / np.maximum(overload, 1)
        extrapolated = (overload > 1) & (weight > 0)
        # In place of a lost accelerometer it reads the filter's own prediction, which tells it nothing new.
        is_lost = np.isnan(inputs.measurements.zeroed.columns(metadata.signature.channels))
        lost_fraction = is_lost.sum(axis=1, keepdims=True) / is_lost.shape[1]
        weight = np.where(np.isfinite(correction_m), weight, 0) / (1 + lost_fraction / _HALVING_LOSS)
        return Prediction(filtered.value + correction_m, no_variance, no_variance, extrapolated, weight)

    def _usable_windows(self, joined: Floats, aided: Mask) -> Integers:
        """The numbers of the windows that are complete, and are of the situation that it was trained for."""
        wanted = np.flatnonzero(aided[self.hop - 1 :: self.hop] == (self.metadata.situation == "aided"))
        if not len(wanted) or np.isfinite(joined).all():
            return wanted
        incomplete_before = np.r_[0, (~np.isfinite(joined).all(axis=1)).cumsum()]
        starts = wanted * self.hop
        return np.asarray(
            wanted[incomplete_before[starts + self.metadata.window] == incomplete_before[starts]]
        )

    def _corrections(self, joined: Floats, wanted: Integers) -> tuple[Floats, Floats]:
        """The corrections (new rows, its series), and the level of motion that the network measures at each.

        They are NaN and 0 where the window is not `wanted`.
        """
        length, hop, series = self.metadata.window, self.hop, len(self.metadata.signature.series)
        count = (len(joined) - length) // hop + 1
        correction_m, motion_level = np.full((count, hop, series), np.nan), np.zeros(count)
        for start in range(0, len(wanted), _WINDOWS_AT_ONCE):
            batch = wanted[start : start + _WINDOWS_AT_ONCE]
            windows, ranges = windows_and_ranges(joined, batch * hop, length)
            proposed_m, motion_level[batch] = self._network(windows)
            # A correction is at most the amplitude that the filter shows in the window.
            amplitude_m = ranges[:, None, -series:] / 2
            correction_m[batch] = proposed_m.clip(-amplitude_m, amplitude_m)
        return correction_m.reshape(-1, series), motion_level.repeat(hop)
