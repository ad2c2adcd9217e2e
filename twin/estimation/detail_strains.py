"""The strain and the stress at a site's details, from whichever of its gauges work."""

from collections.abc import Mapping
from functools import lru_cache
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from fem.modal import Probe
from models.arrays import rows_by_pattern, zero_where_missing
from models.fatigue.denoising import denoised, octave_hz, octaves_of, white_noise
from models.fatigue.resonance import ResonantStrains
from models.fatigue.virtual_gauge import TypicalStrains, Use, VirtualGauge
from models.gauges import APPARENT_STRAIN, STRAIN_DRIFT
from streams.block import Block, Floats, Times
from twin.config.crossings import is_footbridge, vehicles_of
from twin.config.details import STRESS
from twin.config.site import Site
from twin.layout import probe_of
from twin.registry.version import ModelVersion, ProvisionalZero
from twin.results import Estimates

_WORST_ADDED_ERROR = 0.25  # of a range. With gauges lost beyond that, the time counts as a gap.
_MOST_NOISE = 5e-6  # or three times a gauge's stated noise. Whatever is louder is taken to be vibration.


class DetailStrain(NamedTuple):
    """Arrays are (rows, details), and NaN where the gauges that work cannot tell."""

    value: Floats
    std: Floats
    range_error: Floats  # the standard deviation of the logarithm of a range
    noise_gain: Floats  # the factor on an error that every gauge has on its own


class DetailStrains:
    """A detail with a gauge of its own has that gauge's strain. Any other needs the FE model."""

    def __init__(self, site: Site, version: ModelVersion) -> None:
        gauges = site.strain_channels
        self.gauges = [channel.name for channel in gauges]
        self._series, self._version = site.reported[STRESS], version.version
        self._pa_per_strain = np.array([detail.pa_per_strain for detail in site.details])
        self._error = np.hypot([channel.noise for channel in gauges], STRAIN_DRIFT)
        self._most_noise = np.maximum([3 * channel.noise for channel in gauges], _MOST_NOISE)
        self._own = [
            next((number for number, each in enumerate(gauges) if detail.is_read_by(each, site.places)), None)
            for detail in site.details
        ]
        self._typical, self._resonant = None, None
        if version.model and version.layout:
            probes = [*map(probe_of, gauges)]
            probes += [
                probes[own] if own is not None and detail.gauge else Probe(detail.place, "strain")
                for detail, own in zip(site.details, self._own, strict=True)
            ]
            # Retraining corrects the model at the gauges and not at the details, so that is undone here.
            factors = np.array([1 / version.layout.strain_factors.get(probe.place, 1.0) for probe in probes])
            self._typical = TypicalStrains(version.model, probes, factors, _uses(site))
            self._resonant = ResonantStrains(version.model, probes, factors)
        self._weights_at = lru_cache(maxsize=256 * len(site.details))(self._resonant_weights)
        self._virtual_gauge = lru_cache(maxsize=64 * len(site.details))(self._fitted)

    def run(
        self,
        zeroed: Block,
        zeros: Mapping[str, ProvisionalZero],
        delay_s: float,
        at_rest: Floats | None = None,
    ) -> Estimates:
        """The stress at these rows."""
        zero_ns = min((zeros[name].time_ns for name in self.gauges if name in zeros), default=None)
        gauges = zeroed.columns(self.gauges)
        strains = self.of(gauges, np.full(gauges.shape, np.nan) if at_rest is None else at_rest)
        return self.stress(zeroed.time_ns, strains, delay_s, zero_ns)

    def stress(self, time_ns: Times, strains: DetailStrain, delay_s: float, zero_ns: int | None) -> Estimates:
        value, std = strains.value * self._pa_per_strain, strains.std * self._pa_per_strain
        caveats, zeros_ns = np.zeros(value.shape, np.uint8), (zero_ns,) * len(self._series)
        return Estimates(
            time_ns, self._series, value, std, {}, caveats, zeros_ns, delay_s, self._version, quantity=STRESS
        )

    def of(self, gauges: Floats, at_rest: Floats) -> DetailStrain:
        """The details' strains from the gauges' (rows, gauges), which are NaN where one does not work.

        What they read `at_rest` is NaN where it is unknown, and stays only in a detail's own gauge.
        """
        result = DetailStrain(*np.full((4, len(gauges), len(self._own)), np.nan))
        is_unknown, at_rest = np.isnan(at_rest).sum(axis=1) > 0, zero_where_missing(at_rest)
        for pattern, rows in rows_by_pattern(np.isfinite(gauges)):
            works = tuple(pattern.tolist())
            strain = zero_where_missing(gauges[rows] - at_rest[rows])
            for detail, own in enumerate(self._own):
                if virtual := self._virtual_gauge(detail, works):
                    value = strain @ virtual.weights
                    variance = np.sum(strain @ virtual.covariance * strain, axis=1)
                    variance += virtual.weights**2 @ self._error**2
                    if own is None:
                        variance += is_unknown[rows] * (APPARENT_STRAIN * virtual.weights.sum()) ** 2
                    result.value[rows, detail] = value if own is None else value + at_rest[rows, own]
                    result.std[rows, detail] = np.sqrt(variance)
                    result.range_error[rows, detail] = virtual.range_error
                    result.noise_gain[rows, detail] = np.linalg.norm(virtual.weights)
        return result

    def refinement(self, gauges: Floats, step_s: float) -> tuple[Floats, Floats]:
        """What to add to `of` (samples, details) to give vibration its own weights and to remove the noise.

        The second result (details,) is the RMS of that noise.
        """
        change, noises = np.zeros((len(gauges), len(self._own))), np.zeros(len(self._own))
        known = np.isfinite(gauges)
        changes = 1 + np.flatnonzero((known[1:] != known[:-1]).any(axis=1))
        for start, stop in pairwise([0, *changes, len(gauges)]):
            works, rows = tuple(known[start].tolist()), slice(start, stop)
            strain = zero_where_missing(gauges[rows])
            middles_hz = octave_hz(len(strain), step_s)
            octaves, _ = octaves_of(strain, len(middles_hz))
            noise = np.minimum(white_noise(strain), self._most_noise)
            for detail in range(len(self._own)):
                if len(middles_hz) and (virtual := self._virtual_gauge(detail, works)):
                    weights = np.array([self._weights_at(detail, works, virtual, hz) for hz in middles_hz])
                    clean = denoised(np.matvec(octaves, weights), np.linalg.norm(weights * noise, axis=1))
                    change[rows, detail] = clean - octaves.sum(axis=0) @ virtual.weights
                    noises[detail] = max(noises[detail], np.linalg.norm(virtual.weights * noise))
        return change, noises

    def _resonant_weights(
        self, detail: int, works: tuple[bool, ...], virtual: VirtualGauge, hz: float
    ) -> Floats:
        if not self._resonant or ((own := self._own[detail]) is not None and works[own]):
            return virtual.weights
        return self._resonant.weights(len(works) + detail, virtual.weights, np.array(works), hz)

    def _fitted(self, detail: int, works: tuple[bool, ...]) -> VirtualGauge | None:
        if (own := self._own[detail]) is not None and works[own]:
            return VirtualGauge.reading(own, len(works))
        if not self._typical or not (
            virtual := self._typical.virtual_gauge(len(works) + detail, np.array(works), self._error)
        ):
            return None
        best = virtual if all(works) else self._virtual_gauge(detail, (True,) * len(works))
        return virtual if best and virtual.range_error <= best.range_error + _WORST_ADDED_ERROR else None


def _uses(site: Site) -> list[Use]:
    """The kinds of traffic that the site file states, or else both lorries and trains."""
    if vehicles := vehicles_of(site):
        return ["rail" if vehicles == "trains" else "road"]
    return ["foot"] if is_footbridge(site) else ["road", "rail"]


def gauged_stress(site: Site, version: ModelVersion) -> DetailStrains | None:
    """The stress from gauges, or None without details or gauges. Without gauges the filter gives it."""
    return DetailStrains(site, version) if site.details and site.strain_channels else None
