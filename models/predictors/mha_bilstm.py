"""Runs the MHA-BiLSTM, a bidirectional LSTM with multi-head attention that corrects the filter's estimate.

It reads a window of accelerations and of the filter's displacement, and corrects the dynamic part of the
window's last `hop` rows.
"""

from collections.abc import Hashable
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from models.arrays import Floats, Mask
from models.predictors.channel_map import ChannelMap
from models.predictors.metadata import MhaBiLstmMetadata
from models.predictors.protocol import Prediction, PredictorInputs
from models.predictors.runtime import Network
from models.windows import empty_history, sliding_range, sliding_windows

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
        rows = np.hstack([channel_map.inputs(inputs.completed), channel_map.from_site(filtered.value)])
        correction_m, motion_level = self._corrections(rows, inputs.aided)
        bound_m = _LARGEST_CORRECTION_SIGMAS * np.sqrt(filtered.variance)
        correction_m = np.clip(channel_map.to_site(correction_m), -bound_m, bound_m)

        overload = motion_level[:, None] / (_LEVEL_MARGIN * metadata.highest_level)
        weight = channel_map.to_site(metadata.weight) / np.maximum(overload, 1)
        extrapolated = (overload > 1) & (weight > 0)
        # In place of a lost accelerometer it reads the filter's own prediction, which tells it nothing new.
        is_lost = np.isnan(inputs.measurements.zeroed.columns(metadata.signature.channels))
        lost_fraction = is_lost.mean(axis=1, keepdims=True)
        weight = np.where(np.isfinite(correction_m), weight, 0) / (1 + lost_fraction / _HALVING_LOSS)
        no_variance = np.zeros_like(correction_m)
        return Prediction(filtered.value + correction_m, no_variance, no_variance, extrapolated, weight)

    def _corrections(self, rows: Floats, aided: Mask) -> tuple[Floats, Floats]:
        """The corrections (rows, its series), and the level of motion (rows,) that the network measures.

        They are NaN and 0 where a window is incomplete, or is not of the situation that it was trained for.
        """
        metadata, hop = self.metadata, self.hop
        joined = np.concatenate([self.state, rows])
        self.state, is_row_complete = joined[len(rows) :].copy(), np.isfinite(joined).all(axis=1)
        is_complete = sliding_window_view(is_row_complete, metadata.window)[::hop].all(axis=1)
        is_its_situation = aided[hop - 1 :: hop] == (metadata.situation == "aided")
        wanted = np.flatnonzero(is_complete & is_its_situation)

        correction_m = np.full((len(is_its_situation), hop, len(metadata.signature.series)), np.nan)
        motion_level = np.zeros(len(is_its_situation))
        for start in range(0, len(wanted), _WINDOWS_AT_ONCE):
            batch = wanted[start : start + _WINDOWS_AT_ONCE]
            span, within = joined[batch[0] * hop : batch[-1] * hop + metadata.window], batch - batch[0]
            windows = sliding_windows(span.astype(np.float32), metadata.window, hop)[within]
            proposed_m, motion_level[batch] = self._network(windows)
            # It may sharpen the movement that the filter shows in the window, and never invent any.
            filtered_m = span[:, len(metadata.signature.channels) :]
            amplitude_m = sliding_range(filtered_m, metadata.window, hop)[within, None] / 2
            correction_m[batch] = np.clip(proposed_m, -amplitude_m, amplitude_m)
        return correction_m.reshape(len(rows), -1), np.repeat(motion_level, hop)
