"""Stress ranges, fatigue damage and crossings: over the population, on two cases, and on a real train.

`python -m benchmarks.validation.fatigue 0 15` scores those seeds of the population, for development.

The true damage is counted by the `rainflow` package. Each detail's category is its true largest range, so
that every detail takes damage, and the knee and the cut-off of the S-N curve both lie among its ranges.
"""

import gzip
import shutil
import sys
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from datetime import timedelta
from pathlib import Path

import numpy as np
import polars as pl
import rainflow
import tomlkit
from scipy.signal import butter, sosfiltfilt

from benchmarks.figures import Figure
from benchmarks.real_records import RECORDS
from models.fatigue.sn_curves import SnCurve
from testbed.population import FIRST_FINAL_SEED
from testbed.population.bridge import TRAINING, Bridge, Loads
from testbed.population.cache import Cache, draw
from testbed.population.site_files import place_of, write_site
from twin.config.site import Site
from twin.config.site_file import load_site
from twin.errors import SiteError
from twin.jobs.calibrate import calibrate
from twin.jobs.commission import commission
from twin.jobs.replay import replay

CASES = RECORDS.parent / "cases" / "bridges"
UNGAUGED = {"rail": {"p16": [16, 0, -1.1]}, "road": {f"p{x}": [x, 0, -1.4] for x in (20, 60, 116)}}
CASE_DECKS_M = {"rail": 24, "road": 136}
MODULUS_MPA, MINUTES = 210e3, 5
FIRST_SEED = FIRST_FINAL_SEED + 1000  # The first final seeds have since served development.
MEASURABLE_MPA = 2.0  # 10 µm/m, which is five times the reference drift of a gauge
HEAVY_TONNES, SAME_S = 3.5, 1.0  # what counts as a crossing, and how near in time a listed one must be


@dataclass(frozen=True)
class DetailScore:
    true_range_mpa: float
    range_error: float
    damage_factor: float  # the larger of estimate / truth and truth / estimate
    is_held: bool  # whether the 95 % interval of the damage holds the truth
    is_bounded: bool  # whether that has an upper end


def with_details(folder: Path, places: Mapping[str, object], true_mpa: Mapping[str, np.ndarray]) -> Site:
    """Adds the details to the site in the folder, and solves its model."""
    document = tomlkit.parse((folder / "site.toml").read_text(encoding="utf-8"))
    document["detail"] = [
        {"name": name, "at": at, "category_mpa": _category_mpa(true_mpa[name])} for name, at in places.items()
    ]
    (folder / "site.toml").write_text(tomlkit.dumps(document), encoding="utf-8")
    commission(site := load_site(folder), filter_only=True)
    return site


def _category_mpa(true_mpa: np.ndarray) -> float:
    return max(float(np.ptp(true_mpa)), 0.1)


def detail_scores(out: Path, true_mpa: Mapping[str, np.ndarray]) -> Iterator[DetailScore]:
    for row in pl.read_csv(out / "fatigue.csv").iter_rows(named=True):
        truth = true_mpa[row["detail"]]
        ranges_mpa, counts = np.transpose(rainflow.count_cycles(truth.tolist()))
        damage = max(counts @ SnCurve.eurocode(_category_mpa(truth)).damage(ranges_mpa), 1e-30)
        ratio = max(row["damage"] / damage, 1e-3)
        yield DetailScore(
            float(np.ptp(truth)),
            row["largest_range_mpa"] / np.ptp(truth) - 1,
            max(ratio, 1 / ratio),
            row["damage_low"] <= damage <= row["damage_high"],
            row["damage_high"] < np.inf,
        )


def true_crossings(table: pl.DataFrame, deck_m: float, record_s: float) -> pl.DataFrame:
    """The heavy ones that lie wholly in the record, each marked `lone` if no other shared the deck."""
    heavy = table.filter(pl.col("tonnes") >= HEAVY_TONNES).with_columns(
        leaves_s=pl.col("start_s") + (deck_m + pl.col("length_m")) / pl.col("speed_m_s") + pl.col("stands_s")
    )
    enters_s, leaves_s = heavy["start_s"].to_numpy(), heavy["leaves_s"].to_numpy()
    shared = (np.maximum.outer(enters_s, enters_s) < np.minimum.outer(leaves_s, leaves_s)).sum(axis=1) > 1
    return heavy.with_columns(lone=~shared).filter(
        pl.col("start_s") > 5, pl.col("leaves_s") < record_s - 5, pl.col("stands_s") == 0
    )


def matched(out: Path, truth: pl.DataFrame, start: object) -> pl.DataFrame:
    """The true crossings, each with the `weighed` tonnes and the mark of the one listed at its time."""
    schema = {"time": pl.Datetime("ms", "UTC"), "tonnes": pl.Float64, "overlaps": pl.Boolean}
    listed = pl.read_csv(out / "crossings.csv", schema_overrides=schema).select(
        "overlaps", start_s=(pl.col("time") - start).dt.total_milliseconds() / 1e3, weighed="tonnes"
    )
    return truth.sort("start_s").join_asof(
        listed.sort("start_s"), on="start_s", strategy="nearest", tolerance=SAME_S
    )


def calibrated(
    site: Site, files: Sequence[Path], truth: pl.DataFrame, start: object
) -> tuple[Site, float | None]:
    """Calibrates on the heaviest lone crossing that the command accepts, and gives its `start_s`."""
    for row in truth.filter("lone").sort("tonnes", descending=True).head(3).iter_rows(named=True):
        try:
            calibrate(site, files, row["tonnes"], start + timedelta(seconds=row["start_s"]))
        except SiteError:
            continue
        return load_site(site.folder), row["start_s"]
    return site, None


def stress_figures(name: str, scores: Sequence[DetailScore]) -> Iterator[Figure]:
    errors, count = [100 * abs(each.range_error) for each in scores], f"{len(scores)} details"
    detail = f"{count}; median {np.median(errors):.1f}"
    yield Figure(f"{name}: mean error of the largest range, %", np.mean(errors), at_most=10, detail=detail)
    factors = [each.damage_factor for each in scores]
    detail = f"median {np.median(factors):.2f}, worst tenth {np.percentile(factors, 90):.2f}"
    yield Figure(
        f"{name}: damage factor, geometric mean", np.exp(np.log(factors).mean()), at_most=1.3, detail=detail
    )
    yield Figure(
        f"{name}: damage in its interval, %", 100 * np.mean([each.is_held for each in scores]), at_least=88
    )


def crossing_figures(name: str, table: pl.DataFrame) -> Iterator[Figure]:
    lone, shared = table.filter("lone"), table.filter(~pl.col("lone"), pl.col("overlaps").is_not_null())
    found = 100 * lone["overlaps"].is_not_null().mean()
    yield Figure(f"{name}: lone crossings found, %", found, at_least=95, detail=f"of {len(lone)}")
    errors = 100 * (lone["weighed"] / lone["tonnes"] - 1).abs().drop_nulls()
    detail = f"{len(errors)} weighed; worst tenth {errors.quantile(0.9):.1f}"
    yield Figure(f"{name}: median error of their weight, %", errors.median(), at_most=5, detail=detail)
    if len(shared):
        detail = f"of {len(shared)} found among {len(table) - len(lone)}"
        yield Figure(
            f"{name}: overlapping crossings marked, %", 100 * shared["overlaps"].mean(), detail=detail
        )


def case_figures(name: str, folder: Path) -> Iterator[Figure]:
    """The calibrating vehicle is one of the record's, and is not scored."""
    folder.mkdir()
    for file in ("site.toml", "bridge.py"):
        shutil.copyfile(CASES / name / file, folder / file)
    truth, files = pl.read_parquet(CASES / name / "truth.parquet"), [CASES / name / "record.parquet"]
    true_mpa = {each: MODULUS_MPA * 1e-6 * truth[f"{each}_microstrain"].to_numpy() for each in UNGAUGED[name]}
    vehicles = pl.read_csv(CASES / name / "crossings.csv").with_columns(stands_s=0)
    vehicles, start = true_crossings(vehicles, CASE_DECKS_M[name], 300), truth["time"][0]
    site, used_s = calibrated(with_details(folder, UNGAUGED[name], true_mpa), files, vehicles, start)
    replay(site, files, folder / "out")
    yield from stress_figures(f"Simulated, {name}", list(detail_scores(folder / "out", true_mpa)))
    scored = matched(folder / "out", vehicles.filter(pl.col("start_s") != used_s), start)
    yield from crossing_figures(f"Simulated, {name}", scored)


def _vehicles(bridge: Bridge, number: int) -> pl.DataFrame:
    rows = [
        (each.enters_s, each.speed_m_s, each.tonnes, each.axles_m[-1], each.stands_s)
        for each in Loads.draw(bridge, MINUTES, number).vehicles
    ]
    columns = dict.fromkeys(("start_s", "speed_m_s", "tonnes", "length_m", "stands_s"), pl.Float64)
    return true_crossings(
        pl.DataFrame(rows, columns, orient="row"), bridge.design.frame.length_m, 60 * MINUTES
    )


def population_figures(seeds: Sequence[int], folder: Path) -> Iterator[Figure]:
    """Each bridge is calibrated on one vehicle of another day's record."""
    cache, gauged, ungauged, crossings = Cache(folder), [], [], []
    refused = 0
    for seed in seeds:
        bridge, record, out = draw(seed), cache.record(seed, MINUTES), folder / f"{seed}" / "out"
        places = {name: place_of(bridge, name) for name in bridge.instruments.fibres if "detail" in name}
        true_mpa = {
            name: MODULUS_MPA * record.truth[f"{name} strain"].to_numpy().astype(float) for name in places
        }
        site, used_s = with_details(write_site(bridge, out.parent), places, true_mpa), None
        if site.strain_channels and bridge.design.frame.use != "foot":
            other = cache.record(seed, MINUTES, TRAINING)
            site, used_s = calibrated(site, other.files, _vehicles(bridge, TRAINING), other.truth["time"][0])
            refused += used_s is None
        replay(site, record.files, out)
        scores = list(detail_scores(out, true_mpa))
        (gauged if site.strain_channels else ungauged).append(scores)
        frame = bridge.design.frame
        line = f"{seed}: {frame.use} {frame.form}, {bridge.instruments.mix}, {record.event}:"
        for each in scores:
            line += f" {each.true_range_mpa:.1f} MPa {each.range_error:+.0%} x{each.damage_factor:.2f}"
            line += "," if each.is_held else " (not held),"
        if used_s is not None:
            crossings.append(table := matched(out, _vehicles(bridge, 1), record.truth["time"][0]))
            lone = table.filter("lone")
            line += f" weighed / true {(lone['weighed'] / lone['tonnes']).round(2).to_list()}"
        print(line, flush=True)

    for name, bridges in (("all", gauged + ungauged), ("with gauges", gauged), ("without gauges", ungauged)):
        if scores := [each for of_bridge in bridges for each in of_bridge]:
            yield from stress_figures(f"Simulated, {len(bridges)} bridges, {name}", scores)
            held = 100 * np.mean([all(each.is_held for each in of_bridge) for of_bridge in bridges])
            yield Figure(
                f"Simulated, {name}: bridges on which every detail's interval holds, %", held, at_least=88
            )
    unbounded = sum(not each.is_bounded for of_bridge in gauged + ungauged for each in of_bridge)
    yield Figure("Simulated: details whose interval has no upper end", unbounded)
    yield Figure("Simulated: bridges that could not be calibrated, whose crossings are not scored", refused)
    measurable = [each for of_bridge in gauged for each in of_bridge if each.true_range_mpa > MEASURABLE_MPA]
    yield from stress_figures(f"Simulated, with gauges, ranges over {MEASURABLE_MPA:g} MPa", measurable)
    yield from crossing_figures(f"Simulated, {len(crossings)} calibrated bridges", pl.concat(crossings))


_STRINGER = """\
import openseespy.opensees as ops

ops.model("basic", "-ndm", 3, "-ndf", 6)
for node in range(43):
    ops.node(node + 1, 0.1 * node, 0.0, 0.0, "-mass", 30.0, 30.0, 30.0, 1.0, 0.0, 0.0)
ops.fix(1, 1, 1, 1, 1, 0, 0)
ops.fix(43, 0, 1, 1, 1, 0, 0)
ops.geomTransf("Linear", 1, 0.0, 0.0, 1.0)
for tag in range(1, 43):
    ops.element("elasticBeamColumn", tag, tag, tag + 1, 0.015, 210e9, 81e9, 1e-4, 5e-4, 5e-4, 1)
"""


def lerelva_figures(folder: Path) -> Iterator[Figure]:
    """The model is a simple beam of an assumed 4.2 m and an assumed section, which nothing was fitted to."""
    folder.mkdir()
    with gzip.open(RECORDS / "lerelva" / "train.txt.gz") as file:
        time_s, middle, *others = np.loadtxt(file).T
    time = pl.Series(np.round(1e9 * (1.45e9 + time_s)).astype(np.int64)).cast(pl.Datetime("ns", "UTC"))
    pl.DataFrame({"time": time, "middle": middle, "b": others[0], "c": others[1]}).write_parquet(
        folder / "train.parquet"
    )

    def gauge(name: str, x_m: float) -> dict:
        return {
            "name": name,
            "kind": "strain",
            "at": [x_m, 0, -0.22],
            "unit": "m/m",
            "columns": {"value": name},
        }

    deck = {"nodes": ["1..43"], "width_m": 1, "depth_m": 0.45, "lanes_y_m": [0]}
    conventions = {"length": "m", "force": "N", "up": "z"}
    site = {"name": "lerelva", "sensor": [gauge("b", 1.1), gauge("c", 3.1)]}
    model = {
        "structure": {"type": "script", "file": "bridge.py", "conventions": conventions, "deck": deck},
        "point": [{"name": "middle", "at": [2.1, 0, 0]}],
        "crossings": {"vehicles": "trains"},
    }
    (folder / "bridge.py").write_text(_STRINGER, encoding="utf-8")
    (folder / "site.toml").write_text(tomlkit.dumps(site | model), encoding="utf-8")
    true_mpa = MODULUS_MPA * sosfiltfilt(butter(4, 30, fs=1024, output="sos"), middle)
    replay(
        with_details(folder, {"middle": [2.1, 0, -0.22]}, {"middle": true_mpa}),
        [folder / "train.parquet"],
        folder / "out",
    )
    (score,) = detail_scores(folder / "out", {"middle": true_mpa})
    detail = f"a regression: +22; damage factor {score.damage_factor:.2f}; in its interval: {score.is_held}"
    yield Figure(
        "Lerelva, the middle gauge withheld: error of the range, %", 100 * score.range_error, detail=detail
    )

    site["sensor"].append(gauge("middle", 2.1))
    (folder / "plain").mkdir()
    (folder / "plain" / "site.toml").write_text(tomlkit.dumps(site), encoding="utf-8")
    replay(load_site(folder / "plain"), [folder / "train.parquet"], folder / "plain" / "out")
    for name, out in (("with the model", folder / "out"), ("with no model", folder / "plain" / "out")):
        listed = pl.read_csv(out / "crossings.csv")
        detail = str(listed.select("time", "duration_s", "speed_m_s").rows())
        yield Figure(f"Lerelva, {name}: crossings listed, of one train", len(listed), 1, 1, detail)


def figures(folder: Path) -> Iterator[Figure]:
    if CASES.is_dir():
        for name in UNGAUGED:
            yield from case_figures(name, folder / name)
        yield from lerelva_figures(folder / "lerelva")
    yield from population_figures(range(FIRST_SEED, FIRST_SEED + 32), folder)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        print(*population_figures(range(int(sys.argv[1]), int(sys.argv[2]) + 1), Path(scratch)), sep="\n")
