"""Turns the strains of one passage into crossings, with an FE model's influence lines or without."""

import math
from dataclasses import replace
from typing import Protocol

import numpy as np
from scipy.ndimage import uniform_filter1d

from fem.modal import ModalModel
from models.influence import InfluenceLines
from models.statespace.kriging import first_vertical_hz
from models.weighing.moving_loads import LineSpectra, MovingLoad, Passage
from streams.block import SECOND_NS, Block, Floats, Mask
from twin.assessments import Crossing
from twin.config.channels import Channel
from twin.config.crossings import vehicles_of
from twin.config.site import Site
from twin.layout import probe_of
from twin.registry.version import ModelVersion

_MODEL_ERROR, _CALIBRATION_ERROR = 0.12, 0.025  # of every weight, before calibration and after it
_WORST_MISFIT = 0.5  # beyond this, the strains are not those of vehicles at steady speeds
_SHORTEST_TRAIN_M, _LONGEST_BOGIE_GAP_M = 40.0, 30.0
_HEAVIEST_LORRY_TONNES = 60.0
_LULL_SHARE, _LULL_S, _MOST_LULLS = 0.3, 0.6, 3  # Between vehicles the strain falls so low for so long.
_MICRO = 1e-6


class Weigher(Protocol):
    gauges: list[Channel]
    threshold: float  # the RMS strain of the gauges from which the deck counts as loaded
    rest_s: float  # for how long it must be unloaded between passages

    def crossings(self, passage: Block) -> list[Crossing]:
        """`passage` has the gauges' strains less their level at rest, and NaN for one that did not work."""

    def influence_areas(self, passage: Block, crossing: Crossing, tonnes: float) -> dict[str, float]:
        """The `influence_area` of each gauge with which the passage's one crossing weighs this much."""


def weigher_for(site: Site, version: ModelVersion, step_s: float) -> Weigher:
    return ModelWeigher(site, version.model, step_s) if version.model else AreaWeigher(site, step_s)


def unweighed(weigher: Weigher, passage: Block) -> list[Crossing]:
    """A passage that cannot be weighed is still a crossing if it held a heavy load for a second."""
    second = round(SECOND_NS / (passage.time_ns[1] - passage.time_ns[0]))
    static = uniform_filter1d(np.nan_to_num(passage.values), second, axis=0)
    is_heavy = np.sqrt(np.mean(static**2, axis=1)).max() > 5 * weigher.threshold
    return [_with_its_peak(weigher.gauges, passage)] if is_heavy else []


def _with_its_peak(gauges: list[Channel], passage: Block, rows: slice | None = None) -> Crossing:
    """The crossing in these rows, or else in those with a tenth of the largest strain, with its peak."""
    size = np.abs(np.nan_to_num(passage.values))
    if rows is None:
        loaded = np.flatnonzero(size.max(axis=1) > 0.1 * size.max())
        rows = slice(loaded[0], loaded[-1] + 1) if len(loaded) else slice(None)
    time_ns, (row, gauge) = passage.time_ns[rows], np.unravel_index(size[rows].argmax(), size[rows].shape)
    duration_s = float(time_ns[-1] - time_ns[0]) / SECOND_NS
    return Crossing(
        int(time_ns[0]), duration_s, gauges[gauge].sensor, float(passage.values[rows][row, gauge])
    )


class ModelWeigher:
    """Fits moving loads on the model's influence lines, which a calibration scales gauge by gauge."""

    def __init__(self, site: Site, model: ModalModel, step_s: float) -> None:
        self.gauges, self._step_s = site.crossings.chosen(site.strain_channels), step_s
        self._vehicles, self._lightest_tonnes = vehicles_of(site), site.crossings.lightest_tonnes
        lines = InfluenceLines.of(model, [probe_of(channel) for channel in self.gauges])
        measured = np.array([site.crossings.influence_area.get(each.sensor, np.nan) for each in self.gauges])
        factors = _MICRO * measured / _areas(lines)
        self._is_calibrated = bool(np.isfinite(factors).any())
        usual = np.nanmedian(factors) if self._is_calibrated else 1.0
        self._lines = lines.scaled(np.where(np.isfinite(factors), factors, usual))
        self._spectra: tuple[bytes, LineSpectra] | None = None  # for the gauges that worked last
        # On a long span a lorry's own strain passes quickly, and the modes add little to it.
        self._static_hz = min(max(0.8 * first_vertical_hz(model), 1.0), 0.25 / step_s)
        self._per_tonne = float(np.sqrt(np.mean(self._lines.per_tonne**2, axis=2)).max())
        self.threshold = 0.5 * self._lightest_tonnes * self._per_tonne
        self.rest_s = float(np.clip(lines.length_m / 40, 1.5, 10))

    def crossings(self, passage: Block) -> list[Crossing]:
        works = np.isfinite(passage.values[0])
        if not self._lines.per_tonne[:, :, works].any():
            return []
        fit, loads = self._fitted(passage, works)
        if fit.misfit(loads) > _WORST_MISFIT:
            return unweighed(self, passage)
        static = np.full(passage.values.shape, np.nan)
        static[:, works] = fit.static_strain(loads)
        listed = [load for load in loads if load.weight >= self._lightest_tonnes]
        crossings, sensors = [], [channel.sensor for channel in self.gauges]
        for load in listed:
            rows, (enters_s, leaves_s) = fit.rows_of(load), fit.on_deck_s(load)
            seen = _with_its_peak(self.gauges, passage, rows)
            static_peak = (np.sign(seen.peak_strain) * static[rows, sensors.index(seen.gauge)]).max()
            of_speed, of_weight = fit.errors(load, [other for other in loads if other is not load])
            of_scale = _CALIBRATION_ERROR if self._is_calibrated else _MODEL_ERROR
            crossing = replace(
                seen,
                time_ns=int(passage.time_ns[0])
                + min(round(enters_s * SECOND_NS), int(np.ptp(passage.time_ns))),
                duration_s=leaves_s - enters_s,
                speed_m_s=load.speed_m_s,
                speed_std_m_s=load.speed_m_s * of_speed,
                tonnes=load.weight,
                tonnes_std=load.weight * math.hypot(of_weight, of_scale),
                direction=load.track.direction,
                lane=load.track.lane + 1 if fit.lines.tells_lanes else math.nan,
                length_m=load.length_m,
                dynamic_amplification=abs(seen.peak_strain) / static_peak if static_peak > 0 else math.nan,
                overlaps=any(other is not load and fit.share_the_deck(load, other) for other in listed),
                calibrated=self._is_calibrated,
            )
            crossings.append(crossing)
        return crossings

    def influence_areas(self, passage: Block, crossing: Crossing, tonnes: float) -> dict[str, float]:
        """A gauge that the vehicle hardly strains, or that did not work, takes the factor of the others."""
        works, gains = np.isfinite(passage.values[0]), np.ones(len(self.gauges))
        fit, loads = self._fitted(passage, works)
        gains[works] = fit.gains(loads)
        areas = _areas(self._lines) * gains * crossing.tonnes / tonnes / _MICRO
        return {each.sensor: float(area) for each, area in zip(self.gauges, areas, strict=True) if area > 0}

    def _fitted(self, passage: Block, works: Mask) -> tuple[Passage, list[MovingLoad]]:
        if not self._spectra or self._spectra[0] != works.tobytes():
            self._spectra = works.tobytes(), LineSpectra(self._lines.at(np.flatnonzero(works)))
        fit = Passage(self._spectra[1], passage.values[:, works], self._step_s, self._static_hz)
        if self._vehicles == "trains":
            return fit, [fit.as_train()]
        lorries = fit.as_lorries()
        # A heavy transporter is longer than a lorry, so it is found in pieces.
        is_abnormal = len(lorries) > 1 and max(each.weight for each in lorries) > _HEAVIEST_LORRY_TONNES
        if self._vehicles == "lorries" and not is_abnormal:
            return fit, lorries
        train = fit.as_train()
        # Each lorry has a speed of its own, so many of them fit better than a train even where it is one.
        is_likely = train.longest_gap_m < _LONGEST_BOGIE_GAP_M and (len(lorries) > 2 or is_abnormal)
        allowed = 1.2 + 0.03 * len(lorries) if is_likely else 0.7
        is_long = is_abnormal or train.length_m > _SHORTEST_TRAIN_M
        is_train = is_long and fit.misfit([train]) < allowed * fit.misfit(lorries)
        return fit, [train] if is_train else lorries


def _areas(lines: InfluenceLines) -> Floats:
    """The area (gauges,) under each gauge's influence lines, without signs, as a mean over the lanes."""
    areas = lines.step_m * np.abs(lines.per_tonne).sum(axis=1).mean(axis=0)
    return np.where(areas > 0, areas, np.nan)


class AreaWeigher:
    """Without a model, a passage is one crossing, and its weight is speed × ∫ strain dt / influence area.

    The apparent speed comes from the delay between the strains' centroids at the first and the last gauge
    along x. Whatever the axles, it is a fixed multiple of the true speed: 3 on a simple span. That cancels
    in a calibrated weight, but the speed itself is known only with the calibration's `speed_factor`.
    """

    threshold, rest_s = 4e-6, 2.0

    def __init__(self, site: Site, step_s: float) -> None:
        self.gauges, self._step_s = site.crossings.chosen(site.strain_channels), step_s
        self._most_lulls = {"trains": 0, "lorries": math.inf, None: _MOST_LULLS}[vehicles_of(site)]
        self._speed_factor = site.crossings.speed_factor or math.nan
        self._x_m = np.array([site.positions_m.get(each.place, (np.nan,))[0] for each in self.gauges])
        self._areas = np.array(
            [site.crossings.influence_area.get(each.sensor, np.nan) for each in self.gauges]
        )

    def crossings(self, passage: Block) -> list[Crossing]:
        velocity = self._apparent_velocity_m_s(passage.values)
        speed_m_s, tonne_areas = self._speed_factor * abs(velocity), self._tonne_areas(passage)
        used = np.isfinite(tonne_areas * self._areas)
        tonnes = tonne_areas[used].sum() / self._areas[used].sum() if used.any() else math.nan
        if 0 < self._lulls(passage.values) <= self._most_lulls:  # With more, it is taken for a train.
            return [replace(_with_its_peak(self.gauges, passage), overlaps=True)]
        crossing = replace(
            _with_its_peak(self.gauges, passage),
            speed_m_s=speed_m_s,
            speed_std_m_s=speed_m_s * _MODEL_ERROR,
            direction=float(np.sign(velocity)),
            tonnes=tonnes,
            tonnes_std=tonnes * _MODEL_ERROR,
            calibrated=bool(used.any()),
        )
        return [crossing]

    def influence_areas(self, passage: Block, crossing: Crossing, tonnes: float) -> dict[str, float]:
        areas = self._tonne_areas(passage) / tonnes
        return {each.sensor: float(area) for each, area in zip(self.gauges, areas, strict=True) if area > 0}

    def _lulls(self, strain: Floats) -> int:
        """How often the strain falls away between the passage's first load and its last."""
        size = np.linalg.norm(uniform_filter1d(np.nan_to_num(strain), 3, axis=0), axis=1)
        loaded = np.flatnonzero(size > _LULL_SHARE * size.max())
        return int(np.sum(np.diff(loaded) * self._step_s > _LULL_S))

    def _tonne_areas(self, passage: Block) -> Floats:
        speed_m_s = abs(self._apparent_velocity_m_s(passage.values))
        return np.asarray(speed_m_s * self._step_s * np.abs(passage.values.sum(axis=0)) / _MICRO)

    def _apparent_velocity_m_s(self, strain: Floats) -> float:
        x_m = np.where(np.isfinite(strain[0]), self._x_m, np.nan)
        if len(np.unique(x_m[np.isfinite(x_m)])) < 2:
            return math.nan
        pair = strain[:, [np.nanargmin(x_m), np.nanargmax(x_m)]]
        # The rows at rest are cut off, since their noise would have a long lever.
        loaded = np.flatnonzero(np.abs(pair).max(axis=1) >= 0.05 * np.abs(pair).max())
        margin = 1 + (loaded[-1] - loaded[0]) // 10
        pair = pair[max(loaded[0] - margin, 0) : loaded[-1] + margin + 1]
        # A strain that changes its sign leaves too little area for a centroid.
        if (np.abs(sums := pair.sum(axis=0)) <= 0.5 * np.abs(pair).sum(axis=0)).any():
            return math.nan
        [rows] = np.diff(np.arange(len(pair)) @ pair / sums)
        return (
            float((np.nanmax(x_m) - np.nanmin(x_m)) / (rows * self._step_s)) if abs(rows) >= 1 else math.nan
        )
