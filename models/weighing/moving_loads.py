"""Fits moving loads to the strains of a passage: Moses' algorithm (1979), without axle detectors.

A load p that is at the deck's end at the time τ and moves at the speed v strains a gauge with the influence
line I by p I(v (t − τ)). The Fourier transform of that is p Î(f / v) / v · exp(−2πi f τ). The fit uses only
frequencies below the first mode, where the response is static. At a given speed it is linear in the loads,
which are solved for by non-negative least squares. The speed is the one that leaves the least residual.

A train is one long row of loads. Lorries are short rows with a speed each. They are found one at a time by a
matched filter, and each is then fitted again to what the others leave.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.linalg import cholesky, solve_triangular, toeplitz
from scipy.optimize import minimize_scalar, nnls

from models.arrays import Floats
from models.influence import InfluenceLines

Spectra = NDArray[np.complex128]

SPEEDS_M_S = np.geomspace(2, 100, 50)
_SPEED_STEP = float(np.log(SPEEDS_M_S[1] / SPEEDS_M_S[0]))
_LORRY_M = np.linspace(-10, 10, 11)  # where a lorry's loads may stand, about its centre
_FASTEST_LORRY_M_S = 42.0
_END_ERROR_M = 2.0  # A vehicle's fitted ends lie about this far within its first and last axles.
_LORRY_SPREAD_M = 3.5  # the standard deviation of the places of a typical lorry's loads
_MOST_FREQUENCIES, _MOST_TRAIN_LOADS, _MOST_LORRIES = 200, 300, 40  # these bound the time that a fit takes
_LIGHTEST_TONNES, _LIGHTEST_SHARE = 0.8, 0.03  # the search ends at this weight, or this share of the heaviest
_MOST_REFITS, _SETTLED = 12, 0.98  # All are fitted again in turn, until that leaves this share of the misfit.
_INDEPENDENT_ERRORS = 6  # the residual is mostly the model's error, and so counts as only this many


class Track(NamedTuple):
    lane: int
    direction: int  # +1 toward +x, and −1 toward −x


@dataclass(frozen=True, eq=False)
class MovingLoad:
    track: Track
    speed_m_s: float
    at_s: Floats  # when each of its loads enters the deck
    tonnes: Floats
    explained: float  # by how much it lowers the sum of squared residuals

    @property
    def weight(self) -> float:
        return float(self.tonnes.sum())

    @property
    def centre_s(self) -> float:
        return float(self.at_s @ self.tonnes / self.weight) if self.weight else float(self.at_s.mean())

    @property
    def _scattered(self) -> float:
        """The tonnes that the fit may scatter beyond either end."""
        return max(min(0.08 * self.weight, 8.0), 0.015 * self.weight)

    @property
    def ends_s(self) -> tuple[float, float]:
        """When its first and its last axle enter."""
        first, last = np.searchsorted(
            np.cumsum(self.tonnes), [self._scattered, self.weight - self._scattered]
        )
        return float(self.at_s[first]), float(self.at_s[min(last, len(self.at_s) - 1)])

    @property
    def length_m(self) -> float:
        first_s, last_s = self.ends_s
        return (last_s - first_s) * self.speed_m_s

    @property
    def longest_gap_m(self) -> float:
        """The longest stretch between its ends that carries less than two tonnes."""
        shares = np.arange(self._scattered, self.weight - self._scattered, 2.0)
        at_s = self.at_s[np.searchsorted(np.cumsum(self.tonnes), shares)]
        return float(np.diff(at_s).max(initial=0)) * self.speed_m_s


class LineSpectra:
    """The Fourier transforms Î of a bridge's influence lines, about the middle of the deck."""

    def __init__(self, lines: InfluenceLines) -> None:
        self.length_m, size = lines.length_m, 16 * lines.per_tonne.shape[1]
        wavenumber = np.fft.rfftfreq(size, lines.step_m)
        self._step = wavenumber[1]
        self._table = np.fft.rfft(lines.per_tonne, size, axis=1) * lines.step_m
        self._table *= np.exp(1j * np.pi * wavenumber * self.length_m)[:, None]
        self._table[:, -2:] = 0
        first = lines.per_tonne[0]
        self.tells_lanes = bool(np.abs(lines.per_tonne - first).max() > 0.05 * np.abs(first).max())
        lanes = range(len(lines.per_tonne) if self.tells_lanes else 1)
        self.tracks = [Track(lane, direction) for lane in lanes for direction in (1, -1)]

    def of_one_tonne(self, track: Track, speed_m_s: Floats | float, frequency_hz: Floats) -> Spectra:
        """The transform (..., frequencies, gauges) of the strain under a tonne that enters at the time 0."""
        speed = np.asarray(speed_m_s)[..., None]
        table, wavenumber = self._table[track.lane], frequency_hz / speed
        position = np.minimum(wavenumber / self._step, len(table) - 2)
        below = position.astype(int)
        share = (position - below)[..., None]
        centred = table[below] * (1 - share) + table[below + 1] * share
        delay = np.exp(-1j * np.pi * wavenumber * self.length_m) / speed
        return np.asarray((centred if track.direction > 0 else centred.conj()) * delay[..., None])


class Passage:
    """The strains (rows, gauges) of a stretch of time that begins and ends with the deck at rest."""

    def __init__(self, lines: LineSpectra, strain: Floats, step_s: float, static_hz: float) -> None:
        self.lines, self._rows, self._step_s = lines, len(strain), step_s
        self._duration_s = len(strain) * step_s
        self._all_hz: Floats = np.arange(len(strain) // 2 + 1, dtype=float) / self._duration_s
        static_hz = min(static_hz, _MOST_FREQUENCIES / self._duration_s)
        self._hz = self._all_hz[self._all_hz < static_hz]
        self._all_measured = np.fft.rfft(strain, axis=0) * step_s
        self._measured = self._all_measured[: len(self._hz)]
        # Each frequency but 0 stands for its negative too. The taper keeps the band's edge from ringing.
        self._taper = np.cos(np.pi / 2 * (self._hz / static_hz).clip(0.6, 1) / 0.4 - 0.75 * np.pi) ** 2
        self._weights = self._taper * np.where(self._hz > 0, 1, 0.5)
        self._speeds = SPEEDS_M_S[0.4 * lines.length_m / self._duration_s < SPEEDS_M_S]

    def misfit(self, loads: list[MovingLoad]) -> float:
        """The RMS of what these loads leave unexplained, over that of the strains."""
        return float(np.sqrt(self._squares(self._residual(loads)) / self._squares(self._measured)))

    def as_train(self) -> MovingLoad:
        """The one row of loads, of any length, that fits best."""
        explained = np.zeros((len(self.lines.tracks), len(self._speeds)))
        for number, track in enumerate(self.lines.tracks):
            cross, power = self._projected(track, self._speeds, self._measured)
            explained[number] = np.sum(
                np.abs(cross) ** 2 / (power + 1e-4 * power.max(axis=1)[:, None]), axis=1
            )

        def fitted(track: Track, speed_m_s: float) -> MovingLoad:
            latest_s = max(self._duration_s - 0.5 * self.lines.length_m / speed_m_s, 0)
            first_s = -0.5 * self.lines.length_m / speed_m_s
            count = min(int(2.5 * len(self._hz)), _MOST_TRAIN_LOADS)
            return self._loads_at(track, speed_m_s, np.linspace(first_s, latest_s, count), self._measured)

        # Loads of either sign can explain much at a wrong speed, so the likeliest few are fitted properly.
        padded = np.pad(explained, ((0, 0), (1, 1)))
        peaks = np.argwhere((explained >= padded[:, :-2]) & (explained >= padded[:, 2:]))
        likeliest = sorted(peaks.tolist(), key=lambda peak: -explained[peak[0], peak[1]])[:4]
        best = max(
            (fitted(self.lines.tracks[a], self._speeds[b]) for a, b in likeliest), key=lambda x: x.explained
        )
        found = minimize_scalar(
            lambda change: -fitted(best.track, best.speed_m_s * np.exp(change)).explained,
            bounds=(-1.5 * _SPEED_STEP, 1.5 * _SPEED_STEP),
            options={"xatol": 4e-3},
        )
        return fitted(best.track, best.speed_m_s * float(np.exp(found.x)))

    def as_lorries(self) -> list[MovingLoad]:
        """The short rows of loads that fit best, in the order in which they enter."""
        found: list[MovingLoad] = []
        speeds = self._speeds[self._speeds <= max(_FASTEST_LORRY_M_S, self._speeds[0])]
        search = _MatchedFilter(self.lines, speeds, self._hz, self._weights, self._duration_s)
        while len(found) < _MOST_LORRIES:
            residual = self._residual(found)
            new = max(
                (self._lorry(*guess, residual) for guess in search.best(residual)), key=lambda x: x.explained
            )
            lightest = max(_LIGHTEST_TONNES, _LIGHTEST_SHARE * max((x.weight for x in found), default=0))
            if new.weight < lightest or new.explained < 0.05 * self._squares(residual):
                break
            found.append(new)
            if near := [number for number, each in enumerate(found[:-1]) if self.share_the_deck(each, new)]:
                self._refit(found, [*near, len(found) - 1])
        for _ in range(_MOST_REFITS if len(found) > 1 else 0):
            before = self.misfit(found)
            self._refit(found, list(range(len(found))))
            if self.misfit(found) > _SETTLED * before:
                break
        return sorted((each for each in found if each.weight), key=lambda each: each.ends_s)

    def on_deck_s(self, load: MovingLoad) -> tuple[float, float]:
        """When it enters the deck, and when it has left."""
        first_s, last_s = load.ends_s
        return first_s, last_s + self.lines.length_m / load.speed_m_s

    def share_the_deck(self, one: MovingLoad, other: MovingLoad) -> bool:
        enters_s, leaves_s = zip(self.on_deck_s(one), self.on_deck_s(other), strict=True)
        return max(enters_s) < min(leaves_s) + _END_ERROR_M / one.speed_m_s + _END_ERROR_M / other.speed_m_s

    def errors(self, load: MovingLoad, others: list[MovingLoad]) -> tuple[float, float]:
        """The relative standard deviations of its speed and of its weight, from the residual around it."""
        residual, change = self._residual(others), 0.05
        in_time = self._in_time(self._residual([load, *others]) * self._taper[:, None])
        own = self._in_time(self._spectrum(load, self._hz) * self._taper[:, None])
        during = self.rows_of(load)
        misfit = np.sum(in_time[during] ** 2) / np.sum(own[during] ** 2) / _INDEPENDENT_ERRORS
        middle_s = self.lines.length_m / 2 / load.speed_m_s
        slower, faster = (
            self._loads_at(
                load.track, load.speed_m_s * factor, load.at_s + middle_s * (1 - 1 / factor), residual
            )
            for factor in np.exp([-change, change])
        )
        at_best = self._loads_at(load.track, load.speed_m_s, load.at_s, residual)
        curvature = max((1 - (slower.explained + faster.explained) / 2 / at_best.explained) / change**2, 1e-4)
        of_speed = min(misfit / curvature, 1.0)
        return float(np.sqrt(of_speed)), float(np.sqrt(of_speed + misfit))

    def rows_of(self, load: MovingLoad) -> slice:
        """The rows in which it is on the deck."""
        first, last = (
            int(np.clip(each_s / self._step_s, 0, self._rows - 1)) for each_s in self.on_deck_s(load)
        )
        return slice(first, last + 1)

    def static_strain(self, loads: list[MovingLoad]) -> Floats:
        """The strains without vibration: as measured below the first mode, and as fitted above it."""
        spectra = sum((self._spectrum(load, self._all_hz) for load in loads), 0 * self._all_measured)
        band = slice(len(self._hz))
        spectra[band] += self._taper[:, None] * (self._measured - spectra[band])
        return self._in_time(spectra)

    def gains(self, loads: list[MovingLoad]) -> Floats:
        """Each gauge's measured strain over its fitted one, drawn toward 1 where that is small."""
        residual = self._residual(loads)
        fitted = self._measured - residual
        power = self._weights @ np.abs(fitted) ** 2
        return np.asarray(1 + self._weights @ (fitted.conj() * residual).real / (power + 0.05 * power.max()))

    def _refit(self, found: list[MovingLoad], which: list[int]) -> None:
        for number in which:
            load, residual = found[number], self._residual(found[:number] + found[number + 1 :])
            found[number] = self._lorry(load.track, load.speed_m_s, load.centre_s, residual)

    def _lorry(self, track: Track, speed_m_s: float, centre_s: float, residual: Spectra) -> MovingLoad:
        """The best short row of loads near this speed and time."""
        # It is seen best where the strain is largest, so that time stays put while the speed changes.
        strain = self._in_time(self.lines.of_one_tonne(track, speed_m_s, self._hz) * self._taper[:, None])
        energy = np.sum(strain**2, axis=1)
        seen_m = min(
            speed_m_s * self._step_s * (np.arange(self._rows) @ energy) / energy.sum(), self.lines.length_m
        )

        def fitted(change: float) -> MovingLoad:
            speed = speed_m_s * float(np.exp(change))
            at_s = centre_s + seen_m / speed_m_s + (_LORRY_M - seen_m) / speed
            return self._loads_at(track, speed, at_s, residual)

        bounds = (-2 * _SPEED_STEP, 2 * _SPEED_STEP)
        return fitted(
            minimize_scalar(lambda x: -fitted(x).explained, bounds=bounds, options={"xatol": 3e-3}).x
        )

    def _loads_at(self, track: Track, speed_m_s: float, at_s: Floats, residual: Spectra) -> MovingLoad:
        """Solves for the loads that enter at these evenly spaced times."""
        cross, power = self._projected(track, speed_m_s, residual)
        phases = np.exp(2j * np.pi * np.outer(at_s, self._hz))
        target, lags = (phases @ cross).real, (phases @ (power * phases[0].conj())).real
        lags[0] *= 1 + 1e-5
        root = cholesky(toeplitz(lags), check_finite=False)
        tonnes, _ = nnls(
            root, solve_triangular(root, target, trans="T", check_finite=False), maxiter=30 * len(at_s)
        )
        return MovingLoad(track, speed_m_s, at_s, tonnes, float(tonnes @ target))

    def _projected(
        self, track: Track, speed_m_s: Floats | float, residual: Spectra
    ) -> tuple[Spectra, Floats]:
        """At each frequency, a tonne's product with the residual and with itself, summed over the gauges."""
        unit = self.lines.of_one_tonne(track, speed_m_s, self._hz)
        cross, power = np.vecdot(unit, residual), np.vecdot(unit, unit).real
        return self._weights * cross, self._weights * power

    def _spectrum(self, load: MovingLoad, hz: Floats) -> Spectra:
        acting = load.tonnes > 0
        of_loads = np.exp(-2j * np.pi * np.outer(hz, load.at_s[acting])) @ load.tonnes[acting]
        return np.asarray(of_loads[:, None] * self.lines.of_one_tonne(load.track, load.speed_m_s, hz))

    def _residual(self, loads: list[MovingLoad]) -> Spectra:
        return np.asarray(self._measured - np.sum([self._spectrum(load, self._hz) for load in loads], axis=0))

    def _squares(self, spectra: Spectra) -> float:
        return float(self._weights @ np.sum(np.abs(spectra) ** 2, axis=1))

    def _in_time(self, spectra: Spectra) -> Floats:
        return np.fft.irfft(spectra, self._rows, axis=0) / self._step_s


class _MatchedFilter:
    """Correlates strains with those of a typical lorry on every track, at every speed and time."""

    def __init__(
        self, lines: LineSpectra, speeds_m_s: Floats, hz: Floats, weights: Floats, duration_s: float
    ) -> None:
        self._lines, self._speeds, self._duration_s = lines, speeds_m_s, duration_s
        spread = np.exp(-2 * (np.pi * _LORRY_SPREAD_M * hz / speeds_m_s[:, None]) ** 2)[..., None]
        lorries = np.array([lines.of_one_tonne(track, speeds_m_s, hz) * spread for track in lines.tracks])
        size = np.sqrt(np.sum(np.abs(lorries) ** 2, axis=-1) @ weights)
        self._filters = lorries.conj() * weights[:, None] / size[..., None, None]

    def best(self, residual: Spectra) -> list[tuple[Track, float, float]]:
        """For each track, the speed and the time of entering at which the correlation is highest."""
        times = 4 * len(residual)
        scores = np.fft.ifft(np.einsum("tsfg,fg->tsf", self._filters, residual), times).real
        guesses = []
        for track, of_track in zip(self._lines.tracks, scores, strict=True):
            speed, time = np.unravel_index(of_track.argmax(), of_track.shape)
            # The transform is periodic. Of its equal times, take the one with mid-deck in the passage.
            half_s = self._lines.length_m / 2 / self._speeds[speed]
            enters_s = (time / times * self._duration_s + half_s) % self._duration_s - half_s
            guesses.append((track, float(self._speeds[speed]), float(enters_s)))
        return guesses
