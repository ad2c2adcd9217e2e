"""Tests a site's static evidence for a change, and words the alarm: what has changed, and where."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from itertools import combinations
from operator import attrgetter

import numpy as np
from numpy.typing import NDArray

from fem.modal import Floats, Mask, ModalModel
from fem.static.history import Departures, ShapeHistory, StaticHistory, thermal_response
from fem.static.indicators import Indicators, gain_signatures
from fem.static.location import DamageSignatures, Location
from fem.static.shapes import rms_of_kinds
from fem.tracking.observations import DAY_WINDOWS, DetectorState, FeatureSeries, ModeHistory
from fem.tracking.robust_averages import median
from fem.tracking.sequential_test import Detection, detect_changes
from fem.tracking.shift import Shift
from twin.config.site import Site
from twin.errors import USER_ERRORS
from twin.registry.storage import load_predictors
from twin.tracking.change_alarm import Evidence
from twin.tracking.database import ModeDatabase
from twin.tracking.messages import SINCE
from twin.tracking.static_channels import as_modelled, static_channels
from twin.util.formatting import listed, moment

_CRITICAL_CHANGE = 0.3  # A gauge within a loss of a quarter of the stiffness shows this much.
# Sun and cloud move the response to temperature far more than anything moves a shape. This factor on it makes
# the least change of 0.5 % one of a half, as a seized bearing gives.
_THERMAL_WEIGHT = 0.01
_FEWEST_WINDOWS = 2 * DAY_WINDOWS  # With fewer, a shape's scatter is not known.
_COMPARED_WINDOWS = 14 * DAY_WINDOWS  # on each side of a change, to say what it is
_SECTION_M = 0.5  # Gauges are in one section if they are this close along and across the bridge.
_NAMED_CHANNELS, _SIGNIFICANT_STDS = 3, 3.0
_ALONE = 0.25  # of one channel's change, which no other may reach if it is to have changed alone


def static_evidence(
    site: Site, modes_db: ModeDatabase, static: StaticHistory, windows: ModeHistory
) -> tuple[Evidence, Mask]:
    """Tests the static evidence, and says of each window whether it has any.

    The responses to temperature and the shapes are worded apart, each by its latest detection, since that has
    the most windows from which to say where.
    """
    if not static.kinds.any() or len(windows) < _FEWEST_WINDOWS:
        return Evidence("static", [], lambda _: ("", "")), np.zeros(len(windows), bool)
    model = None
    with suppress(*USER_ERRORS):  # Without a model the alarm names channels, and no stretch of the deck.
        model = load_predictors(site).model if static.shapes else None
    evidence = StaticEvidence(site, static, windows, model)
    found = evidence.detections(modes_db.detector_state("static"))

    def describe(detection: Detection) -> tuple[str, str]:
        alike = [each for each in found if evidence.is_thermal(each) == evidence.is_thermal(detection)]
        return evidence.describe(replace(alike[-1], onset=detection.onset))

    largest = max(found, key=attrgetter("size"), default=None)
    others = [each for each in found if largest and evidence.is_thermal(each) != evidence.is_thermal(largest)]
    has_evidence = np.asarray(np.isfinite(evidence.series.values).any(axis=1))
    return Evidence("static", found, describe, _CRITICAL_CHANGE, others[:1]), has_evidence


class StaticEvidence:
    """The series that is tested holds the responses to temperature, and then the indicators of the shapes.

    The test needs no FE model. With one it also looks for the signatures of local damage, and says where.
    """

    def __init__(
        self, site: Site, static: StaticHistory, windows: ModeHistory, model: ModalModel | None
    ) -> None:
        self._site, self._model, self._channels = site, model, static_channels(site)
        self._kinds = static.kinds
        self._thermal, *thermal = _thermal_features(static, windows)
        histories, self._departures = _tested_shapes(static)
        self._indicators, self._damage, tested = None, None, [tuple(thermal)]
        if self._departures:
            self._shape_of, self._channel_of = np.nonzero([each.is_used for each in self._departures])
            self._indicators = Indicators(self._departures, histories)
            signatures = _sensor_signatures(self._departures, static.kinds)
            if model:
                self._damage = DamageSignatures(model, as_modelled(site, model), self._departures)
                signatures = np.c_[self._damage.signatures, signatures]
            tested.append(self._indicators.of(signatures))
        # Those indicators rest mostly on modes. Traffic has its own too, which need no accelerometer.
        if 0 < (bands := sum(bool(each.band_hz) for each in histories)) < len(histories):
            of_traffic = Indicators(self._departures[:bands], histories[:bands])
            tested.append(of_traffic.of(_sensor_signatures(self._departures[:bands], static.kinds)))
        weather = windows.temperature_c, windows.wind_m_s, windows.vibration_rms
        all_values, all_std = map(np.hstack, zip(*tested, strict=True))
        self.series = FeatureSeries(windows.time_ns, *weather, all_values, all_std)

    def detections(self, state: DetectorState) -> list[Detection]:
        return detect_changes(self.series, state, least_change=self._site.tracking.least_change).detections

    def is_thermal(self, detection: Detection) -> bool:
        return bool(detection.fitted[: len(self._thermal)].any())

    def locate(self, detection: Detection) -> Location | None:
        if not (self._damage and (shift := self._shift_of_shapes(detection))):
            return None
        return self._damage.locate(shift.columns.tolist(), shift.change, shift.covariance)

    def describe(self, detection: Detection) -> tuple[str, str]:
        """Returns the alarm's subject and its message."""
        since = moment(self.series.time_ns[detection.onset])[:16]
        opening = f"{SINCE} {since} UTC the static response has changed"
        if (shift := self._shift_of_shapes(detection)) is None:
            column = int(np.abs(detection.fitted).argmax())
            if column >= len(self._thermal):
                return "static response", f"{opening}."
            sensor, change = self._channels[self._thermal[column]].sensor, detection.fitted[column]
            by = _per_cent(change / _THERMAL_WEIGHT)
            return sensor, f"{opening}: {sensor} by {by} in its response to temperature. Check the bearings."

        stds = np.abs(shift.change) / shift.std
        by_channel: dict[int, int] = {}  # the most significant entry of the shift for each channel
        for entry in np.argsort(-stds).tolist():
            if not by_channel or stds[entry] > _SIGNIFICANT_STDS:
                by_channel.setdefault(int(self._channel_of[shift.columns[entry]]), entry)
        named = list(by_channel.items())[:_NAMED_CHANNELS]
        changes = [self._change(int(shift.columns[entry]), shift.change[entry]) for _, entry in named]
        sentences = [f"{opening}: {', '.join(changes)}.", *self._neutral_axes(shift)]

        sensors = [self._channels[channel].sensor for channel, _ in named]
        subject = listed(sensors)
        if location := self.locate(detection):
            where = f"between x = {location.start_m:.0f} and {location.end_m:.0f} m"
            if location.spans > 1:
                subject = f"span {location.span + 1}"
                where = f"in {subject} of {location.spans} ({location.probability:.0%} likely), {where}"
            sentences.append(f"A loss of stiffness would explain that best {where}.")
        sizes = np.sort(np.abs(shift.change[list(by_channel.values())]))
        if len(sizes) == 1 or sizes[-2] < _ALONE * sizes[-1]:
            sentences.append(f"A change in the gain of {sensors[0]} would look much the same.")
        elif self._have_moved_together(shift):
            sentences.append("A change in the gain of the accelerometers would look much the same.")
        return subject, " ".join(sentences)

    def _have_moved_together(self, shift: Shift) -> bool:
        """Says whether, in some mode, all other channels have grown against the accelerometers, or shrunk."""
        for number, departures in enumerate(self._departures):
            own = shift.subset(self._shape_of[shift.columns] == number)
            channels = self._channel_of[own.columns]
            stds = (own.change / own.std * np.sign(departures.usual.values[channels]))[
                self._kinds[channels] > 0
            ]
            has_accelerometer = np.isfinite(departures.usual.values[self._kinds == 0]).any()
            if has_accelerometer and len(stds) and max(stds.min(), -stds.max()) > _SIGNIFICANT_STDS:
                return True
        return False

    def _shift_of_shapes(self, detection: Detection) -> Shift | None:
        """Returns the change of the shapes' features, unless a response to temperature was detected."""
        if not self._indicators or self.is_thermal(detection):
            return None
        onset, stop = detection.onset, detection.stop
        before = slice(max(onset - _COMPARED_WINDOWS, 0), max(onset, 1))
        change, covariance = self._indicators.change(
            before, slice(max(onset, stop - _COMPARED_WINDOWS), stop)
        )
        is_known = np.isfinite(change)
        return Shift(np.arange(len(change)), change, covariance).subset(is_known) if is_known.any() else None

    def _change(self, feature: int, change: float) -> str:
        """Words one feature's change, such as "gauge-2 by +3.1 % in the mode at 2.45 Hz"."""
        usual, channel = self._departures[self._shape_of[feature]].usual, self._channel_of[feature]
        what = "its share of the traffic" if usual.band_hz else f"the mode at {usual.frequency_hz:.3g} Hz"
        by = _per_cent(change * np.sign(usual.values[channel]))
        return f"{self._channels[channel].sensor} by {by} in {what}"

    def _neutral_axes(self, shift: Shift) -> Iterator[str]:
        """Words each move of the height at which the strain between two gauges of a section is zero."""
        number = next((n for n, each in enumerate(self._departures) if not each.usual.band_hz), None)
        if number is None or not self._model:
            return
        departures, shift = self._departures[number], shift.subset(self._shape_of[shift.columns] == number)
        channels, places_m = self._channel_of[shift.columns], self._model.places_m
        before, unit = departures.usual.values[channels], departures.unit[channels]
        at_m = np.array([places_m.get(self._channels[each].place, (np.nan,) * 3) for each in channels])
        gauges = [entry for entry, each in enumerate(channels) if self._channels[each].traits.is_strain]
        for first, second in combinations(gauges, 2):
            apart_m, pair = at_m[second] - at_m[first], [first, second]
            if not (np.hypot(*apart_m[:2]) < _SECTION_M and apart_m[2] and before[pair].prod() < 0):
                continue
            # The axis is at z₁ + (z₂ − z₁) ε₁ / (ε₁ − ε₂), and these are its slopes by the two features.
            slopes = apart_m[2] * unit[pair] * before[pair[::-1]] * [-1, 1] / np.diff(before[pair]) ** 2
            move_m = slopes @ shift.change[pair]
            if move_m**2 > _SIGNIFICANT_STDS**2 * (slopes @ shift.covariance[np.ix_(pair, pair)] @ slopes):
                way = f"{'risen' if move_m > 0 else 'fallen'} by {1000 * abs(move_m):.0f} mm"
                yield f"At x = {at_m[first, 0]:.0f} m the neutral axis has {way}."


def _thermal_features(static: StaticHistory, windows: ModeHistory) -> tuple[NDArray[np.intp], Floats, Floats]:
    """Returns the channels that respond to temperature, the changes of that, and their deviations."""
    slopes, std = thermal_response(windows.time_ns, windows.temperature_c, static.means)
    usual = median(slopes)
    responding = np.flatnonzero(np.abs(usual) > _SIGNIFICANT_STDS * median(std))
    unit = rms_of_kinds(usual, static.kinds)[responding] / _THERMAL_WEIGHT
    return responding, (slopes - usual)[:, responding] / unit, std[:, responding] / unit


def _tested_shapes(static: StaticHistory) -> tuple[list[ShapeHistory], list[Departures]]:
    """Returns the shapes that are seen often and clearly enough to be tested, with those of traffic first."""
    histories, all_departures = [], []
    for history in static.shapes:
        is_often_seen = np.isfinite(history.values).any(axis=1).sum() >= _FEWEST_WINDOWS
        if is_often_seen and (usual := history.median(static.kinds)):
            departures = Departures(usual, static.kinds)
            if departures.is_used.any():
                histories.append(history)
                all_departures.append(departures)
    return histories, all_departures


def _sensor_signatures(departures: list[Departures], kinds: NDArray[np.intp]) -> Floats:
    """Each channel but an accelerometer may change alone, or with all of its kind."""
    groups = np.c_[kinds[:, None] == np.unique(kinds[kinds > 0]), np.eye(len(kinds))[:, kinds > 0]]
    return np.asarray(gain_signatures(departures) @ groups)


def _per_cent(share: float) -> str:
    return f"{100 * share:+.1f} %".replace("-", "−")
