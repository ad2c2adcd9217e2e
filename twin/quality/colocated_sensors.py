"""Compares the sensors at one point over a whole record: their clocks, signs and gains."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Annotated, ClassVar, NamedTuple

import numpy as np

from streams.block import SECOND_NS, Block, concatenate
from streams.quality.clock_drift import fit_lag_trend
from streams.quality.gain_and_lag import LONGEST_GAIN_STEP_S, Lag, apparent_gain, delayed, lag
from streams.quality.gain_errors import SOUND_TOLERANCE, is_gain_wrong
from streams.times import iso
from streams.timing.grid import Grid
from twin.config.channels import Channel
from twin.config.clock import Clock
from twin.config.site import Site
from twin.quality.channel_covariance import colocated

_WINDOW_S = 1200.0
# After this many windows, only every second one is compared, then every fourth, and so on.
_MAX_WINDOWS = 48


@dataclass(frozen=True)
class ClockOffset:
    """`sensor` stamps what `reference` saw `late_s` later, at the time `at`, and gains `drift_ppm` on it."""

    TAG: ClassVar[str] = "ClockOffset"
    sensor: Annotated[str, "sensor"]
    reference: Annotated[str, "reference"]
    late_s: Annotated[float, "late_s"]
    std_s: Annotated[float, "std_s"]
    drift_ppm: Annotated[float, "drift_ppm"]
    at: Annotated[str, "at"]
    setting: Annotated[str | None, "setting"]  # for the sensor's table, if the difference is worth correcting


class _WindowResult(NamedTuple):
    time_ns: int
    lag: Lag | None
    gain: float | None


class ColocatedComparison:
    """Measures the lag and the gain between each pair of motion channels at a point, window by window."""

    def __init__(self, site: Site, grid: Grid) -> None:
        # The key is a channel and its reference, which has the more trusted clock or is listed first.
        self._results: dict[tuple[Channel, Channel], list[_WindowResult]] = {}
        channels = sorted(site.motion_channels, key=_clock_trust)
        for first, second in np.argwhere(
            np.triu(colocated(channels), 1) & (grid.step_s <= LONGEST_GAIN_STEP_S)
        ):
            channel, reference = channels[first], channels[second]
            self._results[
                (reference, channel) if channel.kind == reference.kind else (channel, reference)
            ] = []
        self._names = tuple({channel.name: None for pair in self._results for channel in pair})
        self._clocks, self._grid = {sensor.name: sensor.clock for sensor in site.sensors}, grid
        self._rows: list[Block] = []
        self._window_rows, self._windows, self._stride = round(_WINDOW_S / grid.step_s), 0, 1

    def add(self, rows: Block) -> None:
        """Takes the next aligned rows."""
        if not self._names:
            return
        if self._rows and rows.time_ns[0] != self._rows[-1].time_ns[-1] + self._grid.step_ns:
            self.finish()
        self._rows.append(Block(self._names, rows.time_ns, rows.columns(self._names)))
        # Waiting for a window and a half means that no short tail is left.
        while 2 * sum(map(len, self._rows)) >= 3 * self._window_rows:
            joined = concatenate(self._rows)
            self._compare(joined.rows(slice(self._window_rows)))
            self._rows = [joined.rows(slice(self._window_rows, None))]

    def finish(self) -> None:
        """Compares the rows that are left, at a gap or at the end of the record."""
        if self._rows:
            self._compare(concatenate(self._rows))
        self._rows = []

    def offsets(self) -> list[ClockOffset]:
        """The difference between the clocks of each pair of sensors for which a lag was found."""
        by_sensors: dict[tuple[str, str], list[tuple[int, Lag]]] = defaultdict(list)
        for (channel, reference), results in self._results.items():
            lags = [(result.time_ns, result.lag) for result in results if result.lag]
            by_sensors[channel.sensor, reference.sensor] += lags
        return [
            _clock_offset(sensor, reference, lags, self._clocks[sensor])
            for (sensor, reference), lags in by_sensors.items()
            if lags
        ]

    def notes(self) -> Iterator[str]:
        """Tells the user of each clock, sign and gain that looks wrong."""
        for offset in self.offsets():
            if offset.setting:
                drift = f", and its clock gains {offset.drift_ppm:.1f} ppm" if offset.drift_ppm else ""
                yield (
                    f"{offset.sensor} is stamped {abs(offset.late_s):.3f} ± {offset.std_s:.3f} s "
                    f"{'later' if offset.late_s > 0 else 'earlier'} than {offset.reference}{drift}. "
                    f"If {offset.reference} keeps the right time, give {offset.sensor}: {offset.setting}"
                )
        for (channel, reference), results in self._results.items():
            if not (gains := [result.gain for result in results if result.gain is not None]):
                continue
            gain = float(np.median(gains))
            if gain < 0:
                yield (
                    f"{channel.name} has the opposite sign to {reference.name}. "
                    "Set sign = -1 for the one that is wrong."
                )
            if is_gain_wrong(abs(gain), SOUND_TOLERANCE):
                yield (
                    f"{channel.name} reads {abs(gain):.2g} times what {reference.name} implies. "
                    "Check their units."
                )

    def _compare(self, rows: Block) -> None:
        self._windows += 1
        if self._windows > _MAX_WINDOWS * self._stride:
            self._stride *= 2
        if self._windows % self._stride:
            return
        step_s, middle_ns = self._grid.step_s, int(rows.time_ns[len(rows) // 2])
        for (channel, reference), results in self._results.items():
            signal, reference_signal = rows.columns([channel.name, reference.name]).T
            accelerates = channel.traits.is_acceleration and not reference.traits.is_acceleration
            if late := lag(signal, reference_signal, step_s, accelerates):
                signal = delayed(signal, -round(late.seconds / step_s))
            gain = apparent_gain(signal, reference_signal, step_s, accelerates)
            results.append(_WindowResult(middle_ns, late, gain))


def _clock_trust(channel: Channel) -> tuple[bool, bool]:
    """A receiver's clock is trusted most, then that of another position sensor, then an accelerometer's."""
    return channel.traits.is_position, channel.traits.is_receiver


def _clock_offset(sensor: str, reference: str, lags: list[tuple[int, Lag]], clock: Clock) -> ClockOffset:
    """The lags were measured with the sensor's present `clock` applied, so the new setting includes it."""
    at_s = min(time_ns for time_ns, _ in lags) // SECOND_NS
    rows = [(time_ns / SECOND_NS - at_s, late.seconds, late.std_s) for time_ns, late in lags]
    trend = fit_lag_trend(*np.array(rows).T)
    stamp_ns = clock.stamp_ns(np.array([at_s * SECOND_NS]))[0]
    at = iso(stamp_ns)
    drift_ppm = clock.drift_ppm + 1e6 * trend.slope
    terms = [f"offset_s = {at_s - stamp_ns / SECOND_NS - trend.offset_s:.4f}"]
    if drift_ppm:
        terms += [f"drift_ppm = {drift_ppm:.3f}", f"at = {at}"]
    if not clock.steady:
        terms.append("steady = false")
    setting = f"clock = {{ {', '.join(terms)} }}" if trend.is_significant else None
    return ClockOffset(sensor, reference, trend.offset_s, trend.offset_std_s, 1e6 * trend.slope, at, setting)
