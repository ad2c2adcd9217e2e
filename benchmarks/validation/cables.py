"""Cable force from frequencies, and the alarms on a stay that slackens and on a bearing that sticks."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np

from benchmarks.figures import Figure
from streams.block import SECOND_NS
from streams.timing.grid import Grid
from testbed.population import FIRST_FINAL_SEED
from testbed.sliding_bearing import STEP_S, TABLES, bearing_record
from testbed.stay_cable import Stay, monitored
from testbed.synthetic_site import START_NS, results_of, write_site
from twin.config.bearings import BEARING_MOVEMENT, BEARING_TRAVEL
from twin.config.cables import MEASURED_CABLE_FORCE

FIRST_SEED = FIRST_FINAL_SEED + 1000  # The first final seeds have since served development.
LENGTHS_M = np.geomspace(20, 580, 30).round()


def taut_string_error(stay: Stay) -> float:
    """That of the usual formula T = 4 m L² f², given the true first frequency."""
    return 4 * stay.mass_kg_m * (stay.length_m * stay.modes[0][0]) ** 2 / stay.force_n - 1


def forces(folder: Path, first_seed: int) -> Iterator[Figure]:
    stays = [Stay.draw(seed, length_m) for seed, length_m in enumerate(LENGTHS_M, first_seed)]
    records = {
        f"stay{number}": stay.record(first_seed + number, 620, 100) for number, stay in enumerate(stays)
    }
    for states_ends, name in ((True, "ends stated"), (False, "ends not stated")):
        tables = (stay.tables(cable, states_ends) for cable, stay in zip(records, stays, strict=True))
        indicators, _ = monitored(write_site(folder / name, *tables), records, 100)
        true_n = {cable: stay.force_n for cable, stay in zip(records, stays, strict=True)}
        found = [one for one in indicators if one.quantity == MEASURED_CABLE_FORCE]
        errors = np.array([abs(one.value / true_n[one.place] - 1) for one in found])
        covered = np.mean([abs(one.value - true_n[one.place]) <= 1.96 * one.std for one in found])
        name, detail = f"Simulated stays of 20 to 580 m, {name}", f"{len(found)} results"
        yield Figure(f"{name}: with a result, of 30", len({one.place for one in found}), at_least=30)
        yield Figure(f"{name}: median error, %", 100 * float(np.median(errors)), detail=detail)
        yield Figure(f"{name}: worst error, %", 100 * errors.max(), at_most=2 if states_ends else None)
        yield Figure(f"{name}: coverage, %", 100 * covered, at_least=88)
    errors = np.abs([taut_string_error(stay) for stay in stays])
    yield Figure("The taut string's formula: median error, %", 100 * float(np.median(errors)))
    yield Figure("The taut string's formula: worst error, %", 100 * errors.max())


def slackening(folder: Path, first_seed: int) -> Iterator[Figure]:
    """After an hour, every other stay loses a tenth of its force. All vary by 1 % with the traffic."""
    delays_s, false_alarms = [], 0
    for seed, length_m in enumerate(LENGTHS_M[1::3], first_seed):
        stay, rng, loses = Stay.draw(seed, length_m), np.random.default_rng(seed), seed % 2
        shares = rng.normal(0, 0.01, 8) + 0.1 * loses * (np.arange(8) >= 3)
        record = np.concatenate(
            [stay.slackened(share).record(seed + 50 * part, 1200, 50) for part, share in enumerate(shares)]
        )
        _, events = monitored(write_site(folder / f"slack-{seed}", stay.tables()), {"stay": record}, 50)
        raised_s = [
            (event.time_ns - START_NS) / SECOND_NS - 3600 for event in events if event.event == "raised"
        ]
        delays_s += [min(raised_s, default=np.inf)] * loses
        false_alarms += sum(time_s < 0 or not loses for time_s in raised_s)
    yield Figure("Simulated stays that lose a tenth: alarms, of 5", np.isfinite(delays_s).sum(), at_least=5)
    yield Figure("Simulated stays that lose a tenth: longest delay, min", max(delays_s) / 60)
    yield Figure("Simulated stays: false alarms", false_alarms, at_most=0)


def bearings(folder: Path, first_seed: int, count: int = 10) -> Iterator[Figure]:
    """Each slides for 25 days, and then sticks for five. The only thermometer is in the air."""
    site, delays_h, false_alarms, travel, movement = write_site(folder / "bearing", TABLES), [], 0, [], []
    stuck_ns = START_NS + 25 * 86_400 * SECOND_NS
    for seed in range(first_seed, first_seed + count):
        record = bearing_record(seed, 30, sticks_on_day=25)
        indicators, events = results_of(site, record.block, 1000, Grid(STEP_S * SECOND_NS))
        raised_h = [(event.time_ns - stuck_ns) / 3.6e12 for event in events if event.event == "raised"]
        false_alarms += sum(hours < 0 for hours in raised_h)
        delays_h.append(min((hours for hours in raised_h if hours >= 0), default=np.inf))
        travel.append(
            [one.value for one in indicators if one.quantity == BEARING_TRAVEL][-1] / record.travel_m
        )
        slopes = [
            one.value for one in indicators if one.quantity == BEARING_MOVEMENT and one.time_ns < stuck_ns
        ]
        movement.append(1e3 * np.median(slopes) / record.mm_per_c)
    name = "Simulated bearings"
    yield Figure(f"{name} that stick: alarms, of {count}", np.isfinite(delays_h).sum(), at_least=count)
    yield Figure(f"{name} that stick: longest delay, h", max(delays_h))
    yield Figure(f"{name}: false alarms in {25 * count} days", false_alarms, at_most=0)
    yield Figure(f"{name}: worst error of the travel, %", 100 * np.abs(np.subtract(travel, 1)).max())
    yield Figure(
        f"{name}: median error of mm/°C, %", 100 * float(np.median(np.abs(np.subtract(movement, 1))))
    )


def figures(folder: Path, first_seed: int = FIRST_SEED) -> Iterator[Figure]:
    yield from forces(folder, first_seed)
    yield from slackening(folder, first_seed)
    yield from bearings(folder, first_seed)
