"""The peak deflection of the population's single spans, from three tiltmeters and one accelerometer."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import count, islice
from pathlib import Path

import numpy as np
import polars as pl

from benchmarks.figures import Figure
from testbed.population import FIRST_FINAL_SEED
from testbed.population.bridge import Bridge, Loads
from testbed.population.randomness import stream
from testbed.population.records import write_record
from testbed.population.scoring import Scores
from testbed.population.sensors import Instruments
from testbed.population.site_files import write_site
from twin.config.site_file import load_site
from twin.jobs.replay import replay
from twin.layout import Layout
from twin.registry.storage import store_predictors
from twin.registry.version import ModelVersion

MINUTES = 5
FIRST_SEED = FIRST_FINAL_SEED + 1000  # The first final seeds have since served development.


def single_spans(first_seed: int) -> Iterator[Bridge]:
    """The road and rail bridges of one span, with tiltmeters near both ends and at a third of it."""
    for bridge in map(Bridge.draw, count(first_seed)):
        frame, rng = bridge.design.frame, stream("tiltmeters", bridge.seed)
        if len(frame.spans_m) == 1 and frame.use != "foot":
            instruments = Instruments("tiltmeters", fibres=bridge.instruments.fibres)
            points = [instruments._point(frame, at * frame.length_m, 0.0) for at in (0.08, 0.33, 0.92, 0.5)]
            instruments._add(rng, "tilt", points[:3], ["y"], 10)
            instruments._add(rng, "accelerometer", points[3:], ["z"], bridge.rate_hz)
            yield replace(bridge, instruments=instruments)


def scores_of(bridge: Bridge, folder: Path, minutes: float = MINUTES) -> Scores:
    """Of the filter alone, under everyday traffic."""
    site = load_site(write_site(bridge, folder))
    layout = Layout.of(site)
    store_predictors(site, ModelVersion(model=layout.solve(), layout=layout))
    loads = Loads.draw(bridge, minutes, event="none")
    response = loads.response(bridge)
    record = write_record(folder / "record", loads, response, bridge.read(response, loads))
    replay(site, record.files, folder / "out")
    return Scores.of(pl.read_parquet(folder / "out" / "displacement.parquet"), record)


def figures(folder: Path, first_seed: int = FIRST_SEED, bridges: int = 20) -> Iterator[Figure]:
    scores = []
    for bridge in islice(single_spans(first_seed), bridges):
        scores.append(scores_of(bridge, folder / str(bridge.seed)))
        frame = bridge.design.frame
        print(f"{bridge.seed}: {frame.form}, {frame.length_m:g} m, {scores[-1].peak_error:+.1%}", flush=True)
    errors, name = 100 * np.array([each.peak_error for each in scores]), "Simulated, three tiltmeters"
    detail = ", ".join(f"{error:+.1f}" for error in errors)
    yield Figure(
        f"{name}: error of the peak, median, %", float(np.median(np.abs(errors))), at_most=5, detail=detail
    )
    yield Figure(f"{name}: error of the peak, worst, %", np.abs(errors).max())
    yield Figure(
        f"{name}: coverage under load, median, %",
        100 * np.median([one.under_load.coverage for one in scores]),
    )
