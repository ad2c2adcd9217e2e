"""`twin calibrate`: scales the gauges' influence lines by one vehicle of known weight."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path
from typing import Annotated, ClassVar

import tomlkit

from streams.block import SECOND_NS, Block
from streams.times import to_ns
from twin.assessments import Crossing
from twin.config.crossings import why_no_crossings
from twin.config.site import Site
from twin.config.site_editor import editing
from twin.errors import SiteError
from twin.indicators.weighing import weigher_for
from twin.jobs.replay import run
from twin.monitor.monitor import Monitor
from twin.registry.storage import load_predictors
from twin.site.recordings import Recordings
from twin.util.formatting import listed, moment

_FURTHEST_S = 30.0  # between the time that is given and the crossing
_ROUNDS = 3  # Scaling the gauges one by one changes the fit a little, so it is repeated.
_MOST_FACTOR = 3.0  # by which a model may misjudge the weight


@dataclass(frozen=True)
class Calibrated:
    TAG: ClassVar[str] = "Calibrated"
    time_ns: Annotated[int, "time_ns"]  # of the crossing
    speed_m_s: Annotated[float | None, "speed_m_s"]
    tonnes_before: Annotated[float | None, "tonnes_before"]  # as it was weighed before this calibration
    influence_area: Annotated[dict[str, float], "influence_area"]


def calibrate(
    site: Site,
    files: Sequence[Path],
    tonnes: float,
    at: datetime | None = None,
    speed_km_h: float | None = None,
) -> Calibrated:
    """Writes `influence_area` into the site file. Load the site again to use it.

    The vehicle is the one that crosses nearest to `at`, or else the only one in the files. Its speed is
    of use only without a model, where it gives the `speed_factor`.
    """
    if not 0 < tonnes < math.inf:
        raise SiteError(f"--tonnes must be the vehicle's gross weight, above 0, not {tonnes}.")
    if speed_km_h is not None and not 0 < speed_km_h < math.inf:
        raise SiteError(f"--speed-km-h must be above 0, not {speed_km_h}.")
    version, recordings = load_predictors(site), Recordings(site, files)
    monitor = Monitor(site, version, recordings.fastest)
    if not (finder := monitor.indicators.crossings):  # Failing any other reason, the rows are too slow.
        raise SiteError(f"{site.path}: {why_no_crossings(site, version.model, math.inf)}")
    finder.passages = []
    for _ in run(monitor, recordings):
        pass
    found = [(each, passage) for passage in finder.passages for each in finder.weigher.crossings(passage)]
    first, passage = _chosen(site, found, at, files[0])
    if not 1 / _MOST_FACTOR < first.tonnes / tonnes < _MOST_FACTOR and version.model and not first.calibrated:
        raise SiteError(
            f"{files[0]}: the model weighs the crossing at {moment(first.time_ns)} at {first.tonnes:.3g} t, "
            f"which is too far from {tonnes:g} t. Check --at, --tonnes, and the gauges' units and places."
        )

    crossing, weigher = first, finder.weigher
    step_s = float(passage.time_ns[1] - passage.time_ns[0]) / SECOND_NS
    for _ in range(_ROUNDS):
        areas = weigher.influence_areas(passage, crossing, tonnes)
        settings = site.crossings.model_copy(update={"influence_area": areas, "speed_factor": 1.0})
        weigher = weigher_for(site.model_copy(update={"crossings": settings}), version, step_s)
        crossing = min(weigher.crossings(passage), key=lambda each: abs(each.time_ns - first.time_ns))
    areas = {name: float(f"{area * crossing.tonnes / tonnes:.4g}") for name, area in areas.items()}

    speed_m_s = first.speed_m_s if first.speed_m_s > 0 else None
    with editing(site) as document:
        table = document.setdefault("crossings", tomlkit.table())
        table["influence_area"] = areas
        if speed_km_h and not version.model:
            speed_m_s = speed_km_h / 3.6
            table["speed_factor"] = float(f"{speed_m_s / crossing.speed_m_s:.4g}")
    return Calibrated(first.time_ns, speed_m_s, first.tonnes if first.tonnes > 0 else None, areas)


def _chosen(
    site: Site, found: list[tuple[Crossing, Block]], at: datetime | None, path: Path
) -> tuple[Crossing, Block]:
    times = listed(moment(crossing.time_ns) for crossing, _ in found) + " UTC"
    if not found:
        raise SiteError(
            f"{path}: no crossing was found. It needs some seconds at rest before it and after it."
        )
    if at is None and len(found) > 1:
        raise SiteError(f"{path}: there are crossings at {times}. Choose one with --at.")
    if at:
        at_ns = to_ns(at, site.files.timezone)
        found = sorted(found, key=lambda pair: abs(pair[0].time_ns - at_ns))
        if abs(found[0][0].time_ns - at_ns) > _FURTHEST_S * SECOND_NS:
            raise SiteError(
                f"{path}: nothing crosses within {_FURTHEST_S:g} s of --at. There are crossings at {times}."
            )
    crossing = found[0][0]
    if crossing.overlaps:
        raise SiteError(
            f"{path}: the crossing at {moment(crossing.time_ns)} shared the deck. Choose a lone one."
        )
    if math.isnan(crossing.direction):
        raise SiteError(
            f"{path}: the crossing at {moment(crossing.time_ns)} has no speed. It must be steady and, "
            "with no model, two gauges along the lane need at = [x, y, z]."
        )
    return found[0]
