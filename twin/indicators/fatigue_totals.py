"""What has been counted at one detail in the life of a site, and the damage and life that follow from it."""

import math
from dataclasses import dataclass, field
from datetime import UTC, datetime, time
from typing import Annotated, ClassVar

import numpy as np

from models.fatigue import damage
from models.fatigue.damage import CLASS_RANGES, YEAR_S, CycleCount, Interval
from streams.block import SECOND_NS, Floats, Mask, Times
from twin.assessments import Fatigue
from twin.config.details import Detail

_LARGEST_ERROR = 2.0  # of the logarithm of a range, which already spans a factor of 50 either way
_MOST_BLIND_SHARE = 0.1
_SHORTEST_GAP_NS, _MOST_GAPS = SECOND_NS, 1000  # Late samples cannot fill a shorter gap, nor an older one.


@dataclass(frozen=True)
class LateCycles:
    """A detail's count of samples that came late. It has the fields of `DetailTotals`, as plain values."""

    TAG: ClassVar[str] = "LateCycles"
    detail: Annotated[str, "detail"]
    edges_ns: Annotated[list[int], "edges_ns"]
    closed: Annotated[list[int], "closed"]
    residue: Annotated[list[float], "residue"]
    counted_s: Annotated[float, "counted_s"]
    blind_s: Annotated[float, "blind_s"]
    cubes: Annotated[float, "cubes"]
    errors: Annotated[float, "errors"]


@dataclass
class DetailTotals:
    TAG: ClassVar[str] = "DetailTotals"
    count: Annotated[CycleCount, "count"] = field(default_factory=CycleCount)
    first_ns: Annotated[int | None, "first_ns"] = None
    last_ns: Annotated[int, "last_ns"] = 0  # of the last sample that was counted
    counted_s: Annotated[float, "counted_s"] = 0.0
    # The part of that time in which the sensors could not measure a vehicle's whole range.
    blind_s: Annotated[float, "blind_s"] = 0.0
    # The sums of each stretch's cubed range, and of that times the range's error. They weight it by damage.
    cubes: Annotated[float, "cubes"] = 0.0
    errors: Annotated[float, "errors"] = 0.0
    # The start and the end of each span that has been counted, in order.
    edges_ns: Annotated[Times, "edges_ns"] = field(default_factory=lambda: np.empty(0, np.int64))

    def add(self, time_ns: Times, strain: Floats, step_s: float, relative: float, absolute: float) -> None:
        """Counts a stretch of samples, without any that are older than those already counted.

        Its ranges err by the share `relative`, which may be infinite, and by the strain `absolute`.
        """
        if not len(strain := strain[time_ns > self.last_ns]):
            return
        time_ns = time_ns[time_ns > self.last_ns]
        self._note_counted(time_ns, time_ns + round(step_s * SECOND_NS))
        self.first_ns, self.last_ns = self.first_ns or int(time_ns[0]), int(time_ns[-1])
        self.count.add(strain)
        self.counted_s += len(strain) * step_s
        if math.isinf(relative):
            self.blind_s += len(strain) * step_s
        elif size := float(np.ptp(strain)):
            self.cubes += size**3
            self.errors += size**3 * min(math.hypot(relative, absolute / size), _LARGEST_ERROR)

    def has_counted(self, time_ns: Times) -> Mask:
        return np.asarray(np.searchsorted(self.edges_ns, time_ns, side="right") % 2 == 1)

    def as_late(self, detail: str) -> LateCycles:
        arrays = (array.tolist() for array in (self.edges_ns, self.count.closed, self.count.residue))
        edges_ns, closed, residue = arrays
        return LateCycles(
            detail, edges_ns, closed, residue, self.counted_s, self.blind_s, self.cubes, self.errors
        )

    def add_late(self, late: LateCycles) -> None:
        """Adds a count of gaps, unless it has been added before. Its open cycles join the present ones."""
        starts_ns, ends_ns = np.reshape(late.edges_ns, (-1, 2)).T
        if self.has_counted(starts_ns).any():
            return
        self._note_counted(starts_ns, ends_ns)
        self.first_ns, self.last_ns = int(self.edges_ns[0]), max(self.last_ns, int(ends_ns[-1]) - 1)
        self.count.closed += late.closed
        self.count.add(np.array(late.residue))
        self.counted_s += late.counted_s
        self.blind_s += late.blind_s
        self.cubes += late.cubes
        self.errors += late.errors

    def _note_counted(self, starts_ns: Times, ends_ns: Times) -> None:
        starts_ns = np.sort(np.concatenate([self.edges_ns[::2], starts_ns]))
        ends_ns = np.sort(np.concatenate([self.edges_ns[1::2], ends_ns]))
        gaps = np.flatnonzero(starts_ns[1:] - ends_ns[:-1] >= _SHORTEST_GAP_NS)[-_MOST_GAPS:]
        inner_ns = np.column_stack([ends_ns[gaps], starts_ns[gaps + 1]]).ravel()
        self.edges_ns = np.concatenate([starts_ns[:1], inner_ns, ends_ns[-1:]])

    def fatigue(self, detail: Detail, until_ns: int, now_ns: int) -> Fatigue | None:
        """The totals up to `until_ns`. Gaps, and the years since `opened`, get the counted traffic."""
        if self.first_ns is None:
            return None
        cycles, range_pa, curve = self.count.cycles(), CLASS_RANGES * detail.pa_per_strain, detail.curve
        is_blind = self.blind_s > _MOST_BLIND_SHARE * self.counted_s or not self.cubes
        counted = damage.miner_sum(
            curve, range_pa, cycles, math.inf if is_blind else self.errors / self.cubes
        )
        per_year = damage.damage_rate(
            counted, damage.effective_cycles(curve, range_pa, cycles), self.counted_s
        )

        gap_s = max((until_ns - self.first_ns) / SECOND_NS - self.counted_s, 0)
        opened_s = datetime.combine(detail.opened, time(), UTC).timestamp() if detail.opened else math.inf
        earlier_years = max(self.first_ns / SECOND_NS - opened_s, 0) / YEAR_S
        # Nothing is known of a gap, so at the interval's low end it had no traffic.
        whole = 1 + gap_s / self.counted_s
        loaded = np.array([1, 1, 1] if detail.triggered else [whole, 1, whole])
        per_year = Interval._make((loaded / whole * per_year).tolist())
        earlier = np.multiply(per_year, earlier_years) if earlier_years else detail.initial_damage or 0
        total = Interval._make((earlier + loaded * counted).tolist())
        return Fatigue(
            detail.name,
            now_ns,
            float(cycles.sum()),
            self.count.largest_range * detail.pa_per_strain / 1e6,
            float(np.cbrt(cycles @ range_pa**3 / max(cycles.sum(), 0.5))) / 1e6,
            *total,
            *damage.remaining_years(total, per_year),
            counted_days=self.counted_s / 86_400,
            gap_days=gap_s / 86_400,
        )
