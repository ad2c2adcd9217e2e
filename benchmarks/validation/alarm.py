"""The Sutong example's alarms on simulated records: a calm day, storms, and planted events."""

from collections import Counter
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import numpy as np

from benchmarks.figures import Figure
from testbed.planted_alarms import (
    SENSOR_RULE_NAMES,
    announced,
    calm,
    chatter,
    gust,
    sensor_failure,
    storm,
    swing,
    vortices,
)
from twin.config.site import Site
from twin.jobs.demo import demo_site
from twin.simulation.records import true_bridge

FIRST_SEED = 7000  # the rules were set on seeds below 100


PLANTS = {
    "exceedances": [
        partial(swing, axis="z", size=1.5, lasting_s=8),
        partial(swing, axis="z", size=-1.4, lasting_s=20),
        partial(swing, axis="z", size=3, lasting_s=5),
        partial(swing, axis="y", size=1.7, lasting_s=12),
        partial(swing, axis="y", size=-1.7, lasting_s=30),
        partial(swing, axis="y", size=2.5, lasting_s=8),
        partial(gust, sensor="wind-2", lasting_s=10),
        partial(gust, sensor="wind-6", lasting_s=18),
    ],
    "vortex events": [
        partial(vortices, frequency_hz=frequency_hz, amplitude_m=amplitude_m)
        for frequency_hz, amplitude_m in (
            (0.18, 0.12),
            (0.18, 0.3),
            (0.23, 0.1),
            (0.23, 0.25),
            (0.32, 0.05),
            (0.39, 0.04),
        )
    ],
    "dead sensors": [
        partial(sensor_failure, sensor=sensor, freezes=freezes)
        for sensor in ("acc-4-left", "gnss-deck-4", "strain-2-top-left")
        for freezes in (False, True)
    ],
}


def planted(site: Site, seed: int) -> Iterator[Figure]:
    bridge = true_bridge(site, 0)
    for kind, plants in PLANTS.items():
        delays_s = [plant(site, bridge, seed := seed + 1).delay_s(site) for plant in plants]
        yield Figure(
            f"Planted {kind}: caught, of {len(plants)}", np.isfinite(delays_s).sum(), at_least=len(plants)
        )
        bound_s = 2 if kind == "exceedances" else None
        yield Figure(f"Planted {kind}: longest delay in event time, s", max(delays_s), at_most=bound_s)
        yield Figure(f"Planted {kind}: shortest delay in event time, s", min(delays_s), at_least=-1)


def storms(site: Site, count: int, minutes: float, seed: int) -> Iterator[Figure]:
    histories = [storm(site, minutes, seed + number) for number in range(count)]
    rates = [len(announced(events)) / (minutes / 10) for events in histories]
    name = f"{count} storms of {minutes:g} min"
    yield Figure(f"{name}: alarms and escalations in 10 min, mean", float(np.mean(rates)), at_most=1)
    yield Figure(f"{name}: alarms and escalations in 10 min, worst storm", max(rates), at_most=1)
    yield Figure(f"{name}: returns within 10 min of easing", sum(map(chatter, histories)), at_most=0)


def calm_day(site: Site, hours: float, seed: int) -> Iterator[Figure]:
    events = calm(site, hours, seed)
    counts = Counter(event.rule in SENSOR_RULE_NAMES for event in announced(events))
    yield Figure(f"{hours:g} calm hours with faults: structural alarms", counts[False], at_most=0)
    yield Figure(f"{hours:g} calm hours with faults: alarms of sensors", counts[True])
    repeats = [event.is_repeat for event in events if event.event == "not-armed"]
    yield Figure(f"{hours:g} calm hours with faults: not-armed events", len(repeats))
    yield Figure(f"{hours:g} calm hours with faults: those that a recipient is sent", repeats.count(False))


def figures(folder: Path) -> Iterator[Figure]:
    site = demo_site()
    yield from planted(site, FIRST_SEED)
    yield from storms(site, 4, 30, FIRST_SEED + 100)
    yield from calm_day(site, 24, FIRST_SEED + 200)
