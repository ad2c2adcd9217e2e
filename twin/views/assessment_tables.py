"""The tables of fatigue and of crossings, as the page and the report both show them."""

import heapq
import math
from collections.abc import Iterable
from dataclasses import dataclass

from streams.times import DAY_NS
from twin.assessments import Crossing, Fatigue
from twin.config.site import Site
from twin.results import Indicator
from twin.util.formatting import Z_95, counted, duration, moment

_LISTED = 10
_LONGEST_LIFE_YEARS = 1000
TYPICAL_DAYS = 7  # Traffic repeats by the week.


@dataclass(frozen=True)
class TextTable:
    id: str
    title: str
    note: str
    headings: tuple[str, ...]
    rows: list[tuple[str, ...]]


class AssessmentSummary:
    """Keeps each detail's latest totals, and the heaviest and the latest crossings."""

    def __init__(self) -> None:
        self.fatigue: dict[str, Fatigue] = {}
        self.heaviest: list[Crossing] = []
        self.latest: list[Crossing] = []
        self.count = self.unweighed = 0

    def add(self, indicators: Iterable[Indicator]) -> None:
        """Takes the next indicators. Those that share a time come together."""
        indicators = list(indicators)
        self.fatigue |= {each.detail: each for each in Fatigue.among(indicators)}
        crossings = Crossing.among(indicators)
        weighed = [each for each in crossings if math.isfinite(each.tonnes)]
        self.count += len(crossings)
        self.unweighed += len(crossings) - len(weighed)
        self.heaviest = heapq.nlargest(_LISTED, self.heaviest + weighed, key=lambda each: each.tonnes)
        self.latest = (self.latest + crossings)[-_LISTED:]

    def tables(self, site: Site, period: str = "") -> list[TextTable]:
        """Those that have something to show."""
        count = counted(self.count, "crossing") + period
        if self.unweighed:
            count += f", {self.unweighed} of them not weighed"
        tables = [
            fatigue_table([self.fatigue[each.name] for each in site.details if each.name in self.fatigue]),
            crossing_table(
                "heaviest", "Heaviest crossings", f"Of {count}. The ± is a 95 % interval.", self.heaviest
            ),
            crossing_table("crossings", "Latest crossings", f"Of {count}.", self.latest[::-1]),
        ]
        return [table for table in tables if table.rows]


def fatigue_table(totals: list[Fatigue]) -> TextTable:
    """The most damaged detail comes first."""
    note = "Damage of 100 % ends a detail's life. Brackets hold 95 % intervals."
    note += " The life that is left assumes that the traffic stays as it was counted."
    if any(each.counted_days < TYPICAL_DAYS for each in totals):
        note += " Less than a week has been counted, so that traffic may not be typical."
    rows: list[tuple[str, ...]] = [
        (
            each.detail,
            f"{each.largest_range_mpa:.1f}",
            f"{each.cycles:,.0f}",
            "{} ({} to {})".format(*map(damage_percent, (each.damage, each.damage_low, each.damage_high))),
            _life_with_interval(each),
            duration(round(each.counted_days * DAY_NS)),
            moment(each.time_ns),
        )
        for each in sorted(totals, key=lambda each: -each.damage)
    ]
    headings = (
        "Detail",
        "Largest range, MPa",
        "Cycles",
        "Damage, %",
        "Life left, years",
        "Counted for",
        "Up to, UTC",
    )
    return TextTable("fatigue", "Fatigue", note, headings, rows)


def _life_with_interval(totals: Fatigue) -> str:
    best, low, high = map(life_years, (totals.life_years, totals.life_low_years, totals.life_high_years))
    return best if low == high else f"{best} ({low} to {high})"


def crossing_table(table_id: str, title: str, note: str, crossings: list[Crossing]) -> TextTable:
    headings = ("Entered, UTC", "Weight, t", "Speed, km/h", "Toward", "Peak, µm/m", "Amplification", "Notes")
    return TextTable(table_id, title, note, headings, [_crossing_row(each) for each in crossings])


def _crossing_row(crossing: Crossing) -> tuple[str, ...]:
    is_weighed, decimals = math.isfinite(crossing.tonnes), int(crossing.tonnes < 100)
    weight = f"{crossing.tonnes:,.{decimals}f} ± {Z_95 * crossing.tonnes_std:,.{decimals}f}"
    notes = {
        "shared the deck": crossing.overlaps,
        "not calibrated": is_weighed and not crossing.calibrated,
        "not weighed": not is_weighed,
        "in hindsight": crossing.hindsight,
    }
    return (
        moment(crossing.time_ns),
        weight if is_weighed else "—",
        _known(3.6 * crossing.speed_m_s, ".0f"),
        {1.0: "+x", -1.0: "−x"}.get(crossing.direction, "—"),
        f"{1e6 * crossing.peak_strain:.0f} at {crossing.gauge}".replace("-", "−", crossing.peak_strain < 0),
        _known(crossing.dynamic_amplification, ".2f"),
        ", ".join(note for note, applies in notes.items() if applies),
    )


def _known(value: float, layout: str) -> str:
    return format(value, layout) if math.isfinite(value) else "—"


def damage_percent(damage: float) -> str:
    if math.isinf(damage):
        return "unknown"
    decimals = max(1 - math.floor(math.log10(100 * damage)), 0) if damage else 0
    return f"{100 * damage:,.{decimals}f}" if decimals <= 7 else "under 0.000001"


def life_years(years: float) -> str:
    return f"over {_LONGEST_LIFE_YEARS:,}" if years > _LONGEST_LIFE_YEARS else f"{years:.{int(years < 10)}f}"
