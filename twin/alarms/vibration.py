"""The rules that watch accelerometers: comfort, vortex shedding and earthquakes."""

import numpy as np

from streams.block import SECOND_NS, Floats
from twin.alarms.rules import AccelerationRule, Earthquake, RmsAcceleration, Vortex
from twin.alarms.watches import BridgeWatch, Evidence, Outlook, Scene
from twin.moving import MovingMean

_SLOWEST_STEP_NS = SECOND_NS // 2

_TONE_WINDOW_S = 60
_TONE_EVERY_S = 5
_TONE_BINS = np.arange(-2, 3)  # the main lobe of a Hann window
_LOWEST_BIN = 3
_LEAST_PRESENT = 0.8

_JOLT_S = 2.0
_BACKGROUND_S = 600.0
_BACKGROUND_LAG_S = 30.0  # so that an earthquake is not its own background


class _AccelerationWatch(BridgeWatch):
    def __init__(self, rule: AccelerationRule, outlook: Outlook, memory_s: float) -> None:
        self._channels = rule.watched(outlook.site)
        super().__init__(rule, [(each.sensor, each.component) for each in self._channels], memory_s)
        self._columns = outlook.columns(self._channels)
        if outlook.grid.step_ns > _SLOWEST_STEP_NS:
            self.unarmed = "The data comes at less than 2 Hz, which is too slow to show vibration."


class RmsWatch(_AccelerationWatch):
    def __init__(self, rule: RmsAcceleration, outlook: Outlook) -> None:
        super().__init__(rule, outlook, rule.window_s)
        self.means = [MovingMean(2 * len(self._columns), rule.window_s, outlook.grid.step_ns)]

    def look(self, scene: Scene) -> Evidence:
        rms = np.sqrt(self.means[0].variance(scene.rows.time_ns, scene.rows.values[:, self._columns]))

        def words(row: int, member: int) -> str:
            sensor, axis = self.members[member]
            return f"The RMS acceleration at {sensor} in {axis} reached {self.rule.worded(rms[row, member])}."

        return Evidence(rms, np.where(scene.working[:, self._columns], rms, np.nan), words)


class VortexWatch(_AccelerationWatch):
    """Lock-in is one steady tone, whereas gusts and traffic shake many modes at once."""

    rule: Vortex

    def __init__(self, rule: Vortex, outlook: Outlook) -> None:
        super().__init__(rule, outlook, _TONE_WINDOW_S)
        self._step_ns = outlook.grid.step_ns
        self._window = max(round(_TONE_WINDOW_S * SECOND_NS / self._step_ns), 4 * len(_TONE_BINS))
        self._every = max(round(_TONE_EVERY_S * SECOND_NS / self._step_ns), 1)
        self._taper = np.hanning(self._window)[:, None]
        self.restart()

    def restart(self) -> None:
        """The memory is the last window of readings, and the tone that was last found in one."""
        count = len(self._columns)
        self.memory = [np.full((self._window, count), np.nan), np.full((2, count), np.nan)]

    def look(self, scene: Scene) -> Evidence:
        rule, time_ns = self.rule, scene.rows.time_ns
        readings = np.concatenate([self.memory[0], scene.rows.values[:, self._columns]])
        due, tones = time_ns // self._step_ns % self._every == 0, [self.memory[1]]
        for row in np.flatnonzero(due):
            amplitude, purity, cycles = strongest_tone(
                readings[row + 1 : row + 1 + self._window], self._taper
            )
            buffeted = (
                rule.strongest_wind_m_s
                and scene.wind
                and (scene.wind.mean_m_s[row] > rule.strongest_wind_m_s).any()
            )
            tones.append(np.array([amplitude * (purity >= rule.purity) * (not buffeted), cycles]))
        self.memory = [readings[len(time_ns) :], tones[-1]]
        amplitude, cycles = np.array(tones)[due.cumsum()].swapaxes(0, 1)

        def words(row: int, member: int) -> str:
            sensor, axis = self.members[member]
            frequency_hz = cycles[row, member] / self._window / self._step_ns * SECOND_NS
            size_mm = 1000 * amplitude[row, member] / (2 * np.pi * frequency_hz) ** 2
            return (
                f"{sensor} shows a steady vibration in {axis} at {frequency_hz:.2f} Hz, "
                f"of {rule.worded(amplitude[row, member])} or about {size_mm:.0f} mm."
            )

        amplitude = np.where(scene.working[:, self._columns], amplitude, np.nan)
        return Evidence(amplitude, amplitude, words)


def strongest_tone(window: Floats, taper: Floats) -> tuple[Floats, Floats, Floats]:
    """For each column of `window`: its strongest tone's amplitude, purity, and cycles in the window.

    Purity is the tone's share of the power over frequency, in which the rattle of traffic counts for less.
    """
    present = window == window
    count = np.maximum(present.sum(axis=0), 1)
    filled, weight = np.where(present, window, 0), present * taper
    spectrum = np.fft.rfft((filled - filled.sum(axis=0) / count) * weight, axis=0)
    power = spectrum.real**2 + spectrum.imag**2 + 1e-30
    weighted = power / np.maximum(np.arange(len(power)), _LOWEST_BIN)[:, None]
    bins = weighted[_LOWEST_BIN:-2].argmax(axis=0) + _LOWEST_BIN + _TONE_BINS[:, None]
    lobe = np.take_along_axis(power, bins, axis=0)
    tone = lobe.sum(axis=0)
    energy = np.where(count >= _LEAST_PRESENT * len(window), (weight**2).sum(axis=0), np.nan)
    return (
        2 * np.sqrt(tone / (len(window) * energy)),
        np.take_along_axis(weighted, bins, axis=0).sum(axis=0) / weighted.sum(axis=0),
        (bins * lobe).sum(axis=0) / tone,
    )


class EarthquakeWatch(_AccelerationWatch):
    """Shaking that is strong, far above what came before, and felt by several sensors at once."""

    rule: Earthquake

    def __init__(self, rule: Earthquake, outlook: Outlook) -> None:
        super().__init__(rule, outlook, _JOLT_S)
        owners = [each.sensor for each in self._channels]
        self._sensors = list(dict.fromkeys(owners))
        self._starts = np.array([owners.index(name) for name in self._sensors])
        self._agreeing = min(rule.agreeing, len(self._sensors))
        self.members = [(outlook.site.name, "shaking")]
        self.means = [
            MovingMean(2 * len(owners), _JOLT_S, outlook.grid.step_ns),
            MovingMean(len(self._sensors), _BACKGROUND_S, outlook.grid.step_ns, 0.01, _BACKGROUND_LAG_S),
        ]

    def look(self, scene: Scene) -> Evidence:
        time_ns = scene.rows.time_ns
        by_axis = self.means[0].variance(time_ns, scene.rows.values[:, self._columns])
        variance = np.fmax.reduceat(by_axis, self._starts, axis=1)
        # With no background yet, any shaking is sudden.
        usual = variance < self.rule.suddenness**2 * self.means[1].update(time_ns, variance)
        amplitude = np.sqrt(2 * variance) * ~usual
        agreed = -np.sort(-amplitude, axis=1)[:, self._agreeing - 1, None]

        def words(row: int, member: int) -> str:
            strongest = self._sensors[np.nanargmax(amplitude[row])]
            return (
                f"Sudden shaking reached {self.rule.worded(agreed[row, 0])}, and is strongest at {strongest}."
            )

        return Evidence(agreed, agreed, words)
