"""The stage that follows one bearing: its travel, its movement for each degree, and whether it sticks."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from types import SimpleNamespace
from typing import Annotated, ClassVar

import numpy as np

from models.bearings import LAGS_S, Travel, thermal_fit
from models.outputs import Quantity
from streams.block import SECOND_NS, Block, Floats
from streams.stats.periods import OpenPeriod
from streams.times import HOUR_NS
from twin.config.bearings import BEARING_MOVEMENT, BEARING_STICKING, BEARING_TRAVEL, SLIDING, Bearing
from twin.config.site import Site
from twin.indicators.stage import IndicatorStage
from twin.results import PERIOD_NS, Estimates, Indicator
from twin.site.calibration import calibrations
from twin.util.components import Component
from twin.util.formatting import Z_95

_DAY = 24 * HOUR_NS // PERIOD_NS  # in periods
_KEPT = 4 * _DAY
_FEWEST_FITS, _BASELINE_FITS = 24, 7 * 24  # hourly fits, of which the baseline is the median


@dataclass
class ThermalState:
    TAG: ClassVar[str] = "BearingThermal"
    means: Annotated[Floats, "means"]  # (periods, channels): position, then temperatures, up to `end_ns`
    baseline: Annotated[Floats, "baseline"]  # (fits, 2, lags): the first fits' slopes and unexplained shares
    end_ns: Annotated[int, "end_ns"] = 0


class BearingStage(IndicatorStage):
    def __init__(self, bearing: Bearing, site: Site) -> None:
        self._name, self._movement = bearing.name, bearing.movement_channel(site.channels)
        self._thermometers = [channel.name for channel in bearing.temperature_channels(site.channels)]
        self._thermal = _ThermalMovement(bearing, len(self._thermometers))
        self._period, self._travel = SimpleNamespace(state=OpenPeriod()), SimpleNamespace(state=Travel())
        self._calibration = calibrations(site)[self._movement.name].model_dump_json()

    def run(
        self, rows: Block, estimates: Mapping[Quantity, Estimates], samples: Sequence[Block]
    ) -> list[Indicator]:
        values = rows.columns([self._movement.name, *self._thermometers])
        indicators: list[Indicator] = []
        for end_ns, _, closed in self._period.state.add(PERIOD_NS, rows.time_ns, values):
            position_m, *temperatures_c = (column[np.isfinite(column)] for column in closed.T)
            if len(position_m):
                travel = self._travel.state
                travel.add(position_m, self._movement.noise)
                std_m = travel.error_m / Z_95
                indicators.append(
                    Indicator(end_ns, BEARING_TRAVEL, self._name, SLIDING, travel.total_m, std_m)
                )
            means = [column.mean() if len(column) else np.nan for column in (position_m, *temperatures_c)]
            indicators += self._thermal.add(end_ns, means)
        return indicators

    @property
    def experience(self) -> float:
        return float(self._travel.state.total_m)

    def components(self) -> list[Component]:
        """Its travel and its usual movement are for life. The rest holds while its sensors are read alike."""
        key, travel = f"bearings/{self._name}", self._travel
        sensor = (self._movement.name, self._calibration)

        def set_totals(totals_m: list[float]) -> None:
            travel.state.total_m, travel.state.error_m = totals_m

        def set_baseline(baseline: Floats) -> None:
            self._thermal.state.baseline = baseline

        return [
            Component.of(f"{key}/period", self._period, OpenPeriod, sensor, self._thermometers),
            Component.of(f"{key}/stroke", travel, Travel, sensor),
            Component(
                f"{key}/travel",
                "",
                list[float],
                lambda: [travel.state.total_m, travel.state.error_m],
                set_totals,
            ),
            Component.of(f"{key}/thermal", self._thermal, ThermalState, sensor, self._thermometers),
            Component(f"{key}/baseline", "", Floats, lambda: self._thermal.state.baseline, set_baseline),
        ]


class _ThermalMovement:
    """Fits the last day once an hour, and compares that with the stated movement or with the first week's."""

    def __init__(self, bearing: Bearing, thermometers: int) -> None:
        self._bearing = bearing
        self.state = ThermalState(np.full((_KEPT, 1 + thermometers), np.nan), np.empty((0, 2, len(LAGS_S))))

    def add(self, end_ns: int, means: list[float]) -> Iterator[Indicator]:
        state, name = self.state, self._bearing.name
        missed = min(max((end_ns - state.end_ns) // PERIOD_NS - 1, 0), _KEPT)
        state.means = np.vstack([state.means, np.full((missed, len(means)), np.nan), means])[-_KEPT:]
        is_new_hour, state.end_ns = end_ns // HOUR_NS > state.end_ns // HOUR_NS, end_ns
        # A mean of fewer thermometers would step, so those that missed much of the last day are left out.
        known = np.isfinite(state.means[-_DAY:, 1:]).sum(axis=0)
        position_m, is_used = state.means[:, 0], known >= 0.9 * known.max()
        temperature_c = state.means[:, 1:][:, is_used].mean(axis=1)
        if not (is_new_hour and (fit := thermal_fit(position_m, temperature_c, PERIOD_NS / SECOND_NS, _DAY))):
            return
        if len(state.baseline) < _BASELINE_FITS:
            state.baseline = np.concatenate([state.baseline, [[fit.m_per_c, fit.unexplained]]])
        usual, unexplained = np.median(state.baseline, axis=0)
        lag = int(unexplained.argmin())
        slope, std = float(fit.m_per_c[lag]), float(fit.std_m_per_c[lag])
        yield Indicator(end_ns, BEARING_MOVEMENT, name, SLIDING, slope, std)

        if stated := self._bearing.mm_per_c:
            expected = 1e-3 * stated
        elif len(state.baseline) >= _FEWEST_FITS and unexplained[lag] < 0.5:  # It has been seen to follow.
            expected = abs(float(usual[lag]))  # A replaced sensor may have the other sign.
        else:
            return
        yield Indicator(end_ns, BEARING_STICKING, name, SLIDING, 1 - abs(slope) / expected, std / expected)
