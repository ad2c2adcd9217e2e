"""Vortex-induced vibration. Lock-in gives one steady tone, whereas gusts and traffic excite many modes."""

from functools import lru_cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from streams.block import SECOND_NS, Block, Floats
from streams.stats.spectra import SHORTEST_TONE_SEGMENT, hann_window, strongest_tone
from streams.timing.timebases import gather, split_by_timebase
from twin.alarms.kinds.acceleration import AccelerationEvaluator
from twin.alarms.kinds.evaluator import AlarmContext, AlarmInputs, Bounds
from twin.config.rules.readings import Vortex
from twin.results import Wind

_WINDOW_S = 60
_INTERVAL_S = 5  # from one spectrum to the next


class VortexEvaluator(AccelerationEvaluator):
    """The value is the amplitude of the strongest tone in the last minute, or 0 if it is not pure enough.

    `arrays` holds the last window of readings (rows, channels), and the amplitude and the cycles per window
    of the latest tone (2, channels), which stands until the next spectrum. `samples` holds the same window at
    the sensors' own rate. Both are searched: the rows show a slow tone with less of the traffic's vibration
    beside it, and only the samples show a tone that is too fast for the grid.
    """

    TAG = "VortexWatch"

    rule: Vortex

    def __init__(self, rule: Vortex, context: AlarmContext) -> None:
        super().__init__(rule, context, _WINDOW_S)
        self._step_ns = context.grid.step_ns
        self._window_rows = max(round(_WINDOW_S * SECOND_NS / self._step_ns), SHORTEST_TONE_SEGMENT)
        self._interval_rows = max(round(_INTERVAL_S * SECOND_NS / self._step_ns), 1)
        self._taper = hann_window(self._window_rows, periodic=False)
        self._member_of = {channel.name: member for member, channel in enumerate(self.channels)}
        self.restart()

    def restart(self) -> None:
        count = len(self.columns)
        self.arrays = [np.full((self._window_rows, count), np.nan), np.full((2, count), np.nan)]
        self.samples = []

    def evaluate(self, inputs: AlarmInputs) -> Bounds:
        time_ns = inputs.rows.time_ns
        earlier_readings, latest_tone = self.arrays
        readings = np.concatenate([earlier_readings, inputs.readings(self.columns)])
        is_due = time_ns // self._step_ns % self._interval_rows == 0
        tones = [latest_tone]
        self._add_samples(inputs)
        timebases = self._timebases(int(time_ns[0])) if is_due.any() else []
        for row in is_due.nonzero()[0]:
            tone = self._pure_tone(readings[row + 1 : row + 1 + self._window_rows].T, self._taper)
            for timebase, by_channel in timebases:
                self._add_fast_tone(tone, timebase, by_channel, int(time_ns[row]))
            tone[0] *= not self._is_too_windy(inputs.wind, row)
            tones.append(tone)
        self.arrays = [readings[len(time_ns) :], tones[-1]]
        amplitude, cycles = np.array(tones).take(is_due.cumsum(), axis=0).swapaxes(0, 1)
        amplitude = inputs.where_working(self.columns, amplitude)

        def describe(row: int, member: int) -> str:
            sensor, axis = self.members[member]
            frequency_hz = cycles[row, member] / self._window_rows / self._step_ns * SECOND_NS
            displacement_mm = 1000 * amplitude[row, member] / (2 * np.pi * frequency_hz) ** 2
            return (
                f"{sensor} shows a steady vibration in {axis} at {frequency_hz:.2f} Hz, "
                f"of {self.rule.format(amplitude[row, member])} or about {displacement_mm:.0f} mm."
            )

        return self.bounds(inputs, amplitude, describe)

    def _pure_tone(self, segments: Floats, taper: Floats) -> Floats:
        """The amplitude and the cycles (2, segments) of the strongest tone. An impure one counts as 0."""
        amplitude, purity, cycles = strongest_tone(segments, taper)
        return np.array([amplitude * (purity >= self.rule.purity), cycles])

    def _add_samples(self, inputs: AlarmInputs) -> None:
        """Keeps the samples of the rule's channels, corrected or withheld as their rows were."""
        if (within := inputs.within_rows) is None:
            return
        for raw in within.samples:
            names = tuple(name for name in raw.block.channels if name in self._member_of)
            if names and len(raw.block):
                correction = inputs.rows.columns(names) - within.rows.columns(names)
                values = raw.block.columns(names) + raw.by_sample(correction)
                self.samples.append(Block(names, raw.block.time_ns.copy(), values))

    def _timebases(self, first_ns: int) -> list[tuple[Block, NDArray[Any]]]:
        """Drops the samples that no window from this time on needs, and returns the rest by time base.

        Each comes with its values as (channels, samples) in single precision, which halves a spectrum's time.
        """
        oldest_ns = first_ns - self._window_rows * self._step_ns
        needed = ((block, block.time_ns > oldest_ns) for block in self.samples)
        self.samples = gather(block.rows(slice(rows.argmax(), None)) for block, rows in needed if rows.any())
        timebases = [timebase for block in self.samples for timebase in split_by_timebase(block)]
        return [(each, np.ascontiguousarray(each.values.T, np.float32)) for each in timebases]

    def _add_fast_tone(self, tone: Floats, timebase: Block, by_channel: NDArray[Any], end_ns: int) -> None:
        """Puts the samples' own tone in place of the rows' `tone` (2, members), where it is the stronger."""
        window_ns = self._window_rows * self._step_ns
        start, stop = timebase.time_ns.searchsorted([end_ns - window_ns, end_ns], "right")
        time_ns, segments = timebase.time_ns[start:stop], by_channel[:, start:stop]
        if len(time_ns) <= self._window_rows:
            return
        intervals_ns = np.diff(time_ns)
        is_even = not np.ptp(intervals_ns)
        interval_ns = np.mean(intervals_ns, where=is_even or intervals_ns < 1.5 * np.median(intervals_ns))
        count = round(window_ns / interval_ns)
        if count > 2 * len(time_ns):  # A short burst is no lasting tone.
            return
        if count != len(time_ns) or not is_even:
            # Each evenly spaced time takes the nearest sample, as interpolation would flatten the peaks.
            offset_ns, even_ns = time_ns - time_ns[-1], interval_ns * np.arange(1 - count, 1)
            nearest = np.interp(even_ns, offset_ns, np.arange(len(time_ns))).round().astype(int)
            segments = segments.take(nearest, axis=1)
            segments[:, np.abs(offset_ns[nearest] - even_ns) >= interval_ns] = np.nan
        own = self._pure_tone(segments, _single_precision_taper(count))
        members = [self._member_of[name] for name in timebase.channels]
        tone[:, members] = np.where(own[0] > tone[0, members], own, tone[:, members])

    def _is_too_windy(self, wind: Wind | None, row: int) -> bool:
        """Above the rule's strongest wind, a tone is put down to buffeting."""
        limit_m_s = self.rule.strongest_wind_m_s
        return bool(limit_m_s and wind and (wind.mean_m_s[row] > limit_m_s).any())


@lru_cache(maxsize=8)
def _single_precision_taper(length: int) -> NDArray[Any]:
    return hann_window(length, periodic=False).astype(np.float32)
