"""Made-up results for the tests of the tables, the report and the page."""

from dataclasses import replace

import numpy as np

from twin.results import Estimates, Results, Series
from twin.store.revision_writer import PeriodWriter
from twin.store.revisions import Revisions

START_NS = 1_767_225_600_000_000_000  # 2026-01-01 00:00 UTC
MID_Z = Series("mid", "z")


def times(seconds):
    return START_NS + np.round(np.asarray(seconds) * 1e9).astype(np.int64)


def results(seconds, value_m, series=(MID_Z,), std_m=0.005, caveats=0, **fields):
    value_m = np.array(value_m, float).reshape(len(seconds), len(series))
    estimates = Estimates(
        time_ns=times(seconds),
        series=tuple(series),
        value=value_m,
        std=np.broadcast_to(std_m, value_m.shape).astype(float),
        parts={"filter": value_m},
        caveats=np.broadcast_to(caveats, value_m.shape).astype(np.uint8),
        relative_to_ns=(None,) * len(series),
        delay_s=0.5,
        version="",
    )
    return Results((replace(estimates, **fields),))


def revise_as(store, values_m, indicators=()):
    """Stores a revision that has one estimate in each of its periods, given by its time in seconds."""
    seconds = np.array(list(values_m))
    outputs = tuple(
        replace(one, hindsight=True) for one in results(seconds, np.array([*values_m.values()])).outputs
    )
    start_ns, end_ns = int(times(seconds[0] // 600 * 600)), int(times(seconds[-1] // 600 * 600 + 600))
    writer = PeriodWriter(written := Revisions(store.folder / "scratch"), start_ns, end_ns)
    writer.add(Results(outputs, indicators=tuple(replace(one, hindsight=True) for one in indicators)))
    writer.finish()
    store.adopt(written, start_ns, end_ns)
