"""Movements in which the supports differ: an earthquake that travels along the bridge, and settlement."""

from dataclasses import dataclass, replace

import numpy as np
from scipy import fft

from fem.loads.ground import Earthquake
from fem.loads.random import Waves
from fem.loads.settings import Settlement
from fem.modal import Floats

INCOHERENCE = 0.3  # η of Luco and Wong (1986)
_PHASE_PERIODS_RAD_S = (10.0, 60.0)  # the random phase changes this slowly with ω, so the shaking stays brief
_LOWEST_HZ = 0.05  # below this the supports move alike, whatever a record's baseline error
_MARGIN_S = 10


@dataclass(frozen=True)
class UnevenShaking:
    """The mean motion of the supports, and how each departs from it, with the columns (3 × supports)."""

    mean: Earthquake
    acceleration: Floats  # in m/s², at the rows of the mean
    displacement: Floats  # in m

    @classmethod
    def of(
        cls, rng: np.random.Generator, quake: Earthquake, supports_x_m: Floats, wave_speed_m_s: float
    ) -> "UnevenShaking":
        """Delays the motion by x / c, and turns its phase by a random θ(ω) from each support to the next.

        With a standard deviation of √2 η ω d / c for a distance d, the coherency is exp(−(η ω d / c)²).
        """
        delays_s = (supports_x_m - supports_x_m[0]) / wave_speed_m_s
        before, after = (round((_MARGIN_S + late_s) * quake.rate_hz) for late_s in (0, delays_s[-1]))
        padded = np.pad(quake.acceleration.T, ((0, 0), (before, after)))
        rows = padded.shape[1]
        omega = 2 * np.pi * fft.rfftfreq(rows, 1 / quake.rate_hz)
        spread = np.minimum(np.sqrt(2) * INCOHERENCE * np.outer(np.diff(delays_s, prepend=0), omega), np.pi)
        turns = [[Waves.random(rng, *_PHASE_PERIODS_RAD_S).at(omega) for _ in delays_s] for _ in range(3)]
        phase = np.cumsum(spread * np.array(turns), axis=1) - np.outer(delays_s, omega)
        spectra = fft.rfft(padded)[:, None] * np.exp(1j * phase)

        mean = spectra.mean(axis=1)
        # The displacement, through a high-pass ω⁴ / (ω⁴ + ω₀⁴).
        apart = (spectra - mean[:, None]).reshape(-1, len(omega))
        apart *= -(omega**2) / (omega**4 + (2 * np.pi * _LOWEST_HZ) ** 4)
        return cls(
            replace(quake, onset_s=quake.onset_s - _MARGIN_S, acceleration=fft.irfft(mean, rows).T),
            fft.irfft(-(omega**2) * apart, rows).T,
            fft.irfft(apart, rows).T,
        )

    def at(self, time_s: Floats) -> tuple[Floats, Floats]:
        """Returns the departures' displacement and acceleration at these times, each (rows, 3, supports)."""
        displacement, acceleration = (
            self.mean.sampled(values, time_s).reshape(len(time_s), 3, -1)
            for values in (self.displacement, self.acceleration)
        )
        return displacement, acceleration


def settled_m(settlement: Settlement, supports_x_m: Floats, record_s: float, time_s: Floats) -> Floats:
    """Returns the supports' displacement (rows, 3, supports). One of them sinks along half a cosine."""
    start_s, end_s = settlement.period_s or (record_s / 3, 2 * record_s / 3)
    done = np.sin(np.pi / 2 * np.clip((time_s - start_s) / (end_s - start_s), 0, 1)) ** 2
    displacement = np.zeros((len(time_s), 3, len(supports_x_m)))
    displacement[:, 2, np.abs(supports_x_m - settlement.x_m).argmin()] = -settlement.depth_m * done
    return displacement
