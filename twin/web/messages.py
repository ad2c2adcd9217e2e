"""What the page is told about a series, as JSON values. Lengths are mm, times ms UTC, and missing is null."""

import math
from typing import Any

import numpy as np

from streams.block import SECOND_NS, Floats
from twin.report import wording
from twin.results import PARTS
from twin.web.track import Score, Track

Json = dict[str, Any]

SHAPE_HISTORY_NS = 60 * SECOND_NS  # how far back the page needs the points that it does not chart
PATIENCE_S = 5.0


def patience_s(step_ns: int | None) -> float:
    """How long a series may be silent before it is stale."""
    return max(PATIENCE_S, 2.5 * (step_ns or 0) / SECOND_NS)


def trace(track: Track, since: int, charted: bool) -> Json:
    """The rows from the first that changed after revision `since`. If not charted, only recent values."""
    rows = track.rows
    if not charted:
        first = np.searchsorted(rows["time_ns"], rows["time_ns"][-1] - SHAPE_HISTORY_NS)
        rows = rows[max(first - 1, 0) :]
    changed = np.flatnonzero(rows["revision"] > since)
    fresh = rows[changed[0] :] if len(changed) else rows[:0]
    columns = {"time": (fresh["time_ns"] // 1_000_000).tolist(), "value": _millimetres(fresh["value_m"])}
    if charted:
        columns["halfWidth"] = _millimetres(wording.Z_95 * fresh["std_m"])
        columns["truth"] = _millimetres(fresh["truth_m"])
        columns["caveats"] = fresh["caveats"].tolist()
        columns |= {part: _millimetres(fresh[part]) for part in PARTS}
    return {
        "columns": columns,
        "oldest": int(rows["time_ns"][0]) // 1_000_000,
        "step": track.step_ns and track.step_ns / 1e6,
        "delay": track.delay_s * 1e3,
    }


def reading(track: Track, newest_ns: int) -> Json:
    """The current value in words. A series that has fallen silent has none, however good its last one was."""
    row = track.rows[-1]
    value_m, std_m = float(row["value_m"]), float(row["std_m"])
    behind_s = (newest_ns - int(row["time_ns"])) / SECOND_NS
    if math.isnan(value_m) or behind_s > track.delay_s + patience_s(track.step_ns):
        known_ns = track.rows["time_ns"][~np.isnan(track.rows["value_m"])]
        since = f" since {wording.moment(known_ns[-1])} UTC" if len(known_ns) else ""
        return {"value": None, "detail": f"No estimate{since}", "caveats": []}
    caveats = wording.caveat_words(int(row["caveats"]))
    if track.relative_to_ns is not None:
        label = f"provisional zero of {wording.moment(track.relative_to_ns)} UTC"
        caveats.append(wording.CaveatWords(label, "Relative to where the bridge was then, not to its rest."))
    age = f", {wording.duration(round(behind_s * SECOND_NS))} earlier" if behind_s >= 1 else ""
    return {
        "value": wording.millimetres(value_m, std_m),
        "detail": f"95 % interval {wording.interval(value_m, std_m, ' mm')}{age}",
        "caveats": [words._asdict() for words in caveats],
    }


def score(total: Score) -> Json | None:
    if not total.count:
        return None
    rmse_m = math.sqrt(total.squares_m2 / total.count)
    return {
        "rmse": wording.millimetres(rmse_m, rmse_m / 2),
        "coverage": wording.percent(total.covered / total.count),
    }


def _millimetres(values_m: Floats) -> list[float | None]:
    rounded = np.round(values_m.astype(float) * 1e3, 4).tolist()
    return [value if math.isfinite(value) else None for value in rounded]
