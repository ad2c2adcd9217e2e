"""A simulated week of late samples, against a hindsight replay of its archive and the planted exceedances.

A receiver at midspan sends live, and a logger at a bearing uploads every hour. Both sample every 5 s. The
service's own clock, journal, monitor, store and revisions run on a simulated clock, without their threads.
"""

import time
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import polars as pl

from benchmarks.figures import Figure
from streams.block import SECOND_NS, Block
from testbed.service import alarm_history, journal_results
from testbed.simulated_service import SimulatedService
from testbed.synthetic_site import HEIGHT_M, LASER, START_NS, SURVEYED_GNSS, write_site
from twin.monitor.hindsight import hindsight
from twin.registry.storage import load_predictors
from twin.results import ANNOUNCEMENTS
from twin.store import compaction, parts
from twin.store.archived_channels import archived_channels
from twin.store.index import DAY_S

HOUR_S, STEP_S, SAG_S = 3600, 5, 180
SAG = '[[alarm]]\nname = "sag"\nkind = "displacement"\nunit = "mm"\ncritical = 100\n'

# Each is the hour at which it begins, and the hours for which it lasts.
LINK_OUTAGES = {"Height": [(5.3, 0.25), (40.5, 24), (100.2, 3)], "Laser": [(20.5, 5), (120.5, 24)]}
DOWNTIMES = [(12.4, 0.02), (30.7, 2), (52.1, 0.05), (90.9, 0.3), (130.0, 0.02), (150.6, 6)]
# The receiver's clock is wrong from this hour, for so many seconds, by so many seconds.
CLOCK_FAULTS = [(8.5, 60, 42), (26.2, 600, 3600), (75.5, 60, -42), (110.3, 120, -1_717_200_000)]


class Week:
    def __init__(self, folder: Path, hours: int, seed: int) -> None:
        self.service = SimulatedService(
            write_site(folder, SURVEYED_GNSS, LASER.replace("midspan", "bearing"), SAG)
        )
        self.end_s, random = hours * HOUR_S, np.random.default_rng(seed)
        self.time_s = time_s = np.arange(0, self.end_s, STEP_S)
        # One sag every two hours. None begins during a clock fault, whose samples have no true time.
        starts_s = np.arange(1, hours - 2, 2) * HOUR_S + random.uniform(0, 1.5 * HOUR_S, (hours - 2) // 2)
        self.sags = [
            (start_s, str(random.choice(["Height", "Laser"])))
            for start_s in starts_s.tolist()
            if not any(-SAG_S < start_s - hour * HOUR_S < lasts_s for hour, lasts_s, _ in CLOCK_FAULTS)
        ]
        daily_m = 0.02 * np.sin(2 * np.pi * time_s / 86_400)
        value_m = {
            name: daily_m + random.normal(0, noise_m, len(time_s))
            for name, noise_m in (("Height", 0.008), ("Laser", 2e-4))
        }
        for start_s, column in self.sags:
            value_m[column] -= (
                random.uniform(0.2, 0.3) * np.sin(np.pi * np.clip((time_s - start_s) / SAG_S, 0, 1)) ** 2
            )
        self.values = {"Height": HEIGHT_M + value_m["Height"], "Laser": 1000 * value_m["Laser"]}
        self.sent_s = dict.fromkeys(self.values, 0)

    def run(self) -> None:
        """The receiver sends each sample by itself near a clock fault, and otherwise a minute at a time."""
        service, now_s, is_down, stops = self.service, 0, False, 0
        while now_s < self.end_s:
            is_near_a_fault = any(
                -120 < now_s - hour * HOUR_S < lasts_s + 120 for hour, lasts_s, _ in CLOCK_FAULTS
            )
            now_s += STEP_S if is_near_a_fault else 60 - now_s % 60
            was_down, is_down = is_down, _is_during(DOWNTIMES, now_s)
            if is_down:
                if not was_down and (stops := stops + 1) % 2:  # Every other stop is a kill.
                    service.stop()
                continue
            if was_down:
                service.now_s = now_s
                service.start()
            service.wait_until(now_s)
            self._send("Height", now_s)
            if now_s % HOUR_S == 0:
                self._send("Laser", now_s)
                service.revise()
        for now_s in range(self.end_s, self.end_s + HOUR_S, 60):
            service.wait_until(now_s)
        service.revise()

    def _send(self, column: str, now_s: int) -> None:
        """After an outage a sender gives its newest minute first, and then its backlog in order."""
        if _is_during(LINK_OUTAGES[column], now_s):
            return
        from_s, self.sent_s[column] = self.sent_s[column], now_s
        newest_s = max(from_s, now_s - 60) if column == "Height" else now_s
        backlog = [(start_s, min(start_s + HOUR_S, newest_s)) for start_s in range(from_s, newest_s, HOUR_S)]
        for start_s, end_s in [(newest_s, now_s), *backlog]:
            rows = slice(start_s // STEP_S, end_s // STEP_S)
            stamps_s = self.time_s[rows].copy()
            for hour, lasts_s, error_s in CLOCK_FAULTS if column == "Height" else ():
                stamps_s[_is_during([(hour, lasts_s / HOUR_S)], self.time_s[rows])] += error_s
            if len(stamps_s):
                self.service.deliver(
                    Block((column,), START_NS + stamps_s * SECOND_NS, self.values[column][rows, None])
                )


def _is_during(spans_h: list[tuple[float, float]], time_s: np.ndarray | int) -> np.ndarray:
    return np.any(
        [(time_s >= start * HOUR_S) & (time_s < (start + lasts) * HOUR_S) for start, lasts in spans_h], axis=0
    )


def figures(folder: Path, hours: int = 168, seed: int = 1000) -> Iterator[Figure]:
    week = Week(folder, hours, seed)
    week.run()
    service, period = week.service, (START_NS, START_NS + week.end_s * SECOND_NS)
    announced = [event for event in service.events("sag") if event.event in ANNOUNCEMENTS]
    times_s = np.array([(event.time_ns - START_NS) / SECOND_NS for event in announced])
    counts = np.array(
        [np.sum((times_s >= start_s) & (times_s < start_s + SAG_S)) for start_s, _ in week.sags]
    )
    late = f"{len(counts)} planted; {sum(event.late for event in announced)} of the alarms were late"
    yield Figure(
        "Planted exceedances that were not raised exactly once", np.sum(counts != 1), at_most=0, detail=late
    )
    yield Figure("Alarms with no planted exceedance", len(announced) - counts.sum(), at_most=0)

    for merge in compaction.due_merges(service.store, time.time() / DAY_S + 1):
        compaction.merge(service.store, *merge)
    applier = service.durable.applier
    slices = archived_channels(service.store, *period)
    results = hindsight(service.site, load_predictors(service.site), slices, applier.last_snapshot.fastest)
    replayed = parts.estimate_frame([one for each in results for one in each.outputs])
    replayed = replayed.filter(pl.col("time").cast(pl.Int64) < period[1])
    both = replayed.join(service.store.estimates(*period).filter("hindsight"), ["time", "point"], "full")
    errors_mm = 1000 * (both["value_m"] - both["value_m_right"]).abs()
    yield Figure(
        "Estimates that only the replay or only the revisions have",
        errors_mm.null_count(),
        at_most=0,
        detail=f"of {len(both)}",
    )
    yield Figure(
        "Largest difference from a hindsight replay of the archive, mm", errors_mm.max(), at_most=0.1
    )
    differs = service.store.events() != alarm_history(journal_results(service.site))
    yield Figure("The journal's alarm history differs from the store's", differs, at_most=0)
