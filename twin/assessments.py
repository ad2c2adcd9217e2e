"""A detail's fatigue and a vehicle's crossing. Each is stored as indicators that share a time."""

import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from typing import Any

from models.outputs import Quantity
from twin.results import Indicator

_DAY_S = 86_400.0
FATIGUE_DAMAGE = Quantity("fatigue_damage", "1", "%", 100.0)
REMAINING_LIFE = Quantity("remaining_life", "s", "years", 1 / (365.25 * _DAY_S))
STRESS_RANGE = Quantity("stress_range", "Pa", "MPa", 1e-6)
STRESS_CYCLES = Quantity("stress_cycles", "1", "cycles", 1.0)
COUNTING_TIME = Quantity("counting_time", "s", "days", 1 / _DAY_S)
VEHICLE_WEIGHT = Quantity("vehicle_weight", "kg", "t", 1e-3)
VEHICLE_SPEED = Quantity("vehicle_speed", "m/s", "km/h", 3.6)
VEHICLE_LENGTH = Quantity("vehicle_length", "m", "m", 1.0)
CROSSING_TIME = Quantity("crossing_time", "s", "s", 1.0)
CROSSING_STRAIN = Quantity("crossing_strain", "m/m", "µm/m", 1e6)
DYNAMIC_AMPLIFICATION = Quantity("dynamic_amplification", "1", "%", 100.0)
CROSSING_MARK = Quantity("crossing_mark", "1", "", 1.0)

DECK = "deck"  # the place of a crossing's indicators, but for its peak strain, which has its gauge's

# For each field: its indicator's quantity and component, and the size of the field's unit in SI units.
Fields = dict[str, tuple[Quantity, str, float]]
FATIGUE_FIELDS: Fields = {
    "cycles": (STRESS_CYCLES, "total", 1),
    "largest_range_mpa": (STRESS_RANGE, "largest", 1e6),
    "equivalent_range_mpa": (STRESS_RANGE, "equivalent", 1e6),
    "damage": (FATIGUE_DAMAGE, "estimate", 1),
    "damage_low": (FATIGUE_DAMAGE, "low", 1),
    "damage_high": (FATIGUE_DAMAGE, "high", 1),
    "life_years": (REMAINING_LIFE, "estimate", 365.25 * _DAY_S),
    "life_low_years": (REMAINING_LIFE, "low", 365.25 * _DAY_S),
    "life_high_years": (REMAINING_LIFE, "high", 365.25 * _DAY_S),
    "counted_days": (COUNTING_TIME, "counted", _DAY_S),
    "gap_days": (COUNTING_TIME, "gaps", _DAY_S),
}
CROSSING_FIELDS: Fields = {
    "speed_m_s": (VEHICLE_SPEED, "mean", 1),
    "tonnes": (VEHICLE_WEIGHT, "gross", 1000),
    "direction": (CROSSING_MARK, "direction", 1),
    "lane": (CROSSING_MARK, "lane", 1),
    "length_m": (VEHICLE_LENGTH, "axles", 1),
    "duration_s": (CROSSING_TIME, "on deck", 1),
    "dynamic_amplification": (DYNAMIC_AMPLIFICATION, "factor", 1),
    "overlaps": (CROSSING_MARK, "overlaps", 1),
    "calibrated": (CROSSING_MARK, "calibrated", 1),
}
QUANTITIES = (CROSSING_STRAIN, *(field[0] for field in (FATIGUE_FIELDS | CROSSING_FIELDS).values()))


@dataclass(frozen=True)
class Fatigue:
    """A detail's totals from the first sample up to this time. What has no bound is infinite."""

    detail: str
    time_ns: int
    cycles: float
    largest_range_mpa: float
    equivalent_range_mpa: float  # the constant range with the same Σ n Δσ³ in as many cycles
    damage: float  # 1 is the end of its life. It includes the gaps, and the time before monitoring.
    damage_low: float
    damage_high: float
    life_years: float  # that remain, if the traffic stays as it was counted
    life_low_years: float
    life_high_years: float
    counted_days: float
    gap_days: float

    def indicators(self) -> list[Indicator]:
        return list(_indicators(self, self.detail, FATIGUE_FIELDS))

    @classmethod
    def among(cls, indicators: Iterable[Indicator]) -> list["Fatigue"]:
        """Rebuilds the results from their indicators, in order of time."""
        return [
            cls(detail, time_ns, **_values(own, FATIGUE_FIELDS, math.inf))
            for (time_ns, detail), own in _grouped(indicators, FATIGUE_FIELDS).items()
        ]


@dataclass(frozen=True)
class Crossing:
    """One lorry or train. What could not be told is NaN."""

    time_ns: int  # when its first axle enters the deck
    duration_s: float  # until its last has left
    gauge: str  # that was strained most
    peak_strain: float  # there, from the level at rest, with whatever else was on the deck
    speed_m_s: float = math.nan
    speed_std_m_s: float = math.nan
    tonnes: float = math.nan
    tonnes_std: float = math.nan
    direction: float = math.nan  # +1 toward +x, and −1 toward −x
    lane: float = math.nan  # counted from 1 in the model's order, where the gauges tell the lanes apart
    length_m: float = math.nan  # from its first axle to its last
    dynamic_amplification: float = math.nan  # the peak over the static peak
    overlaps: bool = False  # whether another was on the deck with it
    calibrated: bool = False  # whether `twin calibrate` has scaled the weights
    hindsight: bool = False  # whether it was weighed in hindsight, with any samples that came late

    def indicators(self, known_ns: int) -> list[Indicator]:
        stds = {"speed_m_s": self.speed_std_m_s, "tonnes": self.tonnes_std}
        peak = Indicator(self.time_ns, CROSSING_STRAIN, self.gauge, "peak", self.peak_strain)
        own = [*_indicators(self, DECK, CROSSING_FIELDS, **stds), peak]
        return [replace(one, delay_ns=known_ns - self.time_ns, hindsight=self.hindsight) for one in own]

    @classmethod
    def among(cls, indicators: Iterable[Indicator]) -> list["Crossing"]:
        """Rebuilds the results from their indicators, in order of time."""
        indicators = list(indicators)
        peaks = {each.time_ns: each for each in indicators if each.quantity == CROSSING_STRAIN}
        crossings = []
        for (time_ns, _), own in _grouped(indicators, CROSSING_FIELDS).items():
            values, stds = (_values(own, CROSSING_FIELDS, math.nan, part) for part in ("value", "std"))
            values |= {name: values[name] == 1 for name in ("overlaps", "calibrated")}
            values |= {"speed_std_m_s": stds["speed_m_s"], "tonnes_std": stds["tonnes"]}
            peak = peaks[time_ns]
            values |= {"gauge": peak.place, "peak_strain": peak.value, "hindsight": peak.hindsight}
            crossings.append(cls(time_ns, **values))
        return crossings


def _indicators(result: Fatigue | Crossing, place: str, fields: Fields, **stds: float) -> Iterator[Indicator]:
    """Yields an indicator for each field that has a finite value."""
    for name, (quantity, component, unit) in fields.items():
        if math.isfinite(value := float(getattr(result, name))):
            std = float(stds.get(name, math.nan))
            yield Indicator(result.time_ns, quantity, place, component, unit * value, unit * std)


def _grouped(indicators: Iterable[Indicator], fields: Fields) -> dict[tuple[int, str], dict[str, Indicator]]:
    """The indicators of these fields, by their time and place, and then by the field's name."""
    names = {(quantity, component): name for name, (quantity, component, _) in fields.items()}
    groups: dict[tuple[int, str], dict[str, Indicator]] = {}
    for each in sorted(indicators, key=lambda each: each.time_ns):
        if name := names.get((each.quantity, each.component)):
            groups.setdefault((each.time_ns, each.place), {})[name] = each
    return groups


def _values(own: dict[str, Indicator], fields: Fields, missing: float, part: str = "value") -> dict[str, Any]:
    return {
        name: getattr(own[name], part) / unit if name in own else missing
        for name, (*_, unit) in fields.items()
    }
