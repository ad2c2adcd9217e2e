"""The slow loop on simulated Sutong records: a changed bridge, a sound one, bad sensors and a slow sag."""

import shutil
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from benchmarks.figures import Figure
from benchmarks.simulated import estimate, pooled, score
from fem.modal import ModalModel
from streams.times import DAY_NS
from tests.twin.retraining import rig
from twin.jobs.init import init
from twin.jobs.retrain import Retrained, retrain
from twin.predictors import PredictorSet, load_predictors
from twin.rehearsal import rehearse, true_bridge
from twin.retraining.evidence import from_files
from twin.retraining.soundness import first_complaint
from twin.site import Site
from twin.site_file import load_site

RECORD_MINUTES, RECORD_SEED = 40, 71
STORM_MINUTES, STORM_SEEDS = 6, range(111, 115)
SOUND_WEEKS, SAGGING_WEEKS, SAG_SEED = 4, 26, 72
BAD_SENSORS = (
    ("acc-4-left.z", 1.4),
    ("acc-4-left.z", 2),
    ("gnss-deck-4.z", 0.5),
    ("strain-4-top-left.value", 2),
    ("acc-2-right.y", 0),
    ("acc-2-right.y", 1.4),
    ("acc-4-left.x", 2),
)


def sutong(folder: Path) -> Site:
    shutil.rmtree(folder, ignore_errors=True)
    return load_site(init(folder, "sutong").parent)


def records(site: Site, bridge: ModalModel) -> list[Path]:
    blocks = rig.simulated(site, bridge, "traffic", RECORD_MINUTES, RECORD_SEED)
    return rig.logged(site, blocks, site.folder / "records")


def storm_errors_m(site: Site, bridge: ModalModel, versions: Sequence[PredictorSet]) -> list[float]:
    """Of each version, with every sensor working, over the same storms."""
    storms = (list(rehearse(site, bridge, "storm", 60 * STORM_MINUTES, seed)) for seed in STORM_SEEDS)
    scores = [[score(site, estimate(site, each, storm), storm) for each in versions] for storm in storms]
    return [pooled(its)["all"].rmse_m for its in zip(*scores, strict=True)]


def one_pass(site: Site, bridge: ModalModel, *others: PredictorSet) -> tuple[Retrained, list[float]]:
    """With the errors before it, after it, and of the `others`."""
    old, result = load_predictors(site), retrain(site, records(site, bridge))
    return result, storm_errors_m(site, bridge, [old, load_predictors(site), *others])


def a_changed_bridge(folder: Path) -> Iterator[Figure]:
    site = sutong(folder / "sound")
    result, (sound_m, retrained_m) = one_pass(site, true_bridge(site, 0))
    yield Figure("Sutong unchanged: storm RMSE before a pass, mm", 1000 * sound_m)
    yield Figure(
        "Sutong unchanged: storm RMSE after it, over that before", retrained_m / sound_m, at_most=1.0
    )
    yield Figure("Sutong unchanged: structural-change alarms", bool(result.alarm), at_most=0)

    site = sutong(folder / "changed")
    bridge = rig.changed_bridge(site, rig.SOFTER_AND_HEAVIER, 0)
    result, errors_m = one_pass(site, bridge, replace(load_predictors(site), model=bridge))
    before_m, after_m, ideal_m = errors_m
    name, extra_m = "Sutong, girder 8 % softer and 3 % heavier", before_m - sound_m
    yield Figure(f"{name}: passes promoted", result.promoted, at_least=1)
    yield Figure(f"{name}: storm RMSE before a pass, mm", 1000 * before_m)
    yield Figure(f"{name}: storm RMSE after it, mm", 1000 * after_m)
    yield Figure(f"{name}: share of the extra error removed", (before_m - after_m) / extra_m, at_least=0.8)
    yield Figure(
        f"{name}: the share that the true bridge's own model removes", (before_m - ideal_m) / extra_m
    )
    yield Figure(f"{name}: structural-change alarms", bool(result.alarm), at_least=1)


def bad_sensors(folder: Path) -> Iterator[Figure]:
    site = sutong(folder / "sensors")
    blocks, current = (
        rig.simulated(site, true_bridge(site, 0), "traffic", 8, RECORD_SEED),
        load_predictors(site),
    )
    for channel, gain in BAD_SENSORS:
        bad = rig.altered(blocks, lambda values, gain=gain: gain * values, channel)
        evidence = from_files(
            site, rig.logged(site, bad, site.folder / f"{channel}-{gain}"), current, lambda *_: None
        )
        is_named = channel in (first_complaint(evidence, current) or "")
        yield Figure(
            f"Sutong, {channel} times {gain}: refused, and named in the reason", is_named, at_least=1
        )


def a_sag(folder: Path) -> Iterator[Figure]:
    """Midspan sinks after four sound weeks. The site states no alarm, so the default gap rule must see it."""
    modelled = sutong(folder / "sag").model_copy(update={"alarms": ()})
    weeks = SOUND_WEEKS + SAGGING_WEEKS
    sound = rig.ten_minute_means(modelled, true_bridge(modelled, 0), 7 * weeks, SAG_SEED)
    start_ns = int(sound[0].time_ns[0])
    onset_ns, end_ns = (start_ns + count * rig.WEEK_NS for count in (SOUND_WEEKS, weeks))
    blocks = rig.sagging(sound, ["gnss-deck-4.z"], 0.05, onset_ns, end_ns)
    for name, site in (("with", modelled), ("without", rig.without_its_model(modelled, folder / "bare"))):
        passes, results = zip(*rig.weekly(site, blocks, start_ns, weeks, site.folder), strict=True)
        events = [each for its in results for each in its.alarms if each.rule == "unexpected-shape"]
        raised_ns = next((each.time_ns for each in events if each.event == "raised"), np.inf)
        name = f"Sutong {name} its model, 50 mm of sag in 182 days"
        yield Figure(
            f"{name}: the day of the alarm", (raised_ns - onset_ns) / DAY_NS, at_least=0, at_most=182
        )
        yield Figure(
            f"{name}: weekly passes that promoted", sum(each.promoted for each in passes), at_least=1
        )
        yield Figure(f"{name}: times the alarm cleared", sum(each.event == "cleared" for each in events))


def figures(folder: Path) -> Iterator[Figure]:
    for check in (a_changed_bridge, bad_sensors, a_sag):
        yield from check(folder)
