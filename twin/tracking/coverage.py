"""Says what the test for structural change could not watch, and whether it is armed at all."""

import numpy as np

from fem.tracking.localisation import FeSensitivity
from fem.tracking.observations import ModeHistory
from fem.tracking.robust_averages import median
from streams.block import Mask
from streams.times import DAY_NS
from twin.config.site import Site
from twin.tracking.database import ModeDatabase
from twin.tracking.static_table import StaticTable
from twin.util.formatting import listed, moment

_RECENT_NS = 3 * DAY_NS  # This allows for a logger that uploads daily, and for a weekend without traffic.
_NEW_BASELINE_NS = 14 * DAY_NS
_NOTED_MISFIT = 0.05


def unarmed_reason(modes_db: ModeDatabase, history: ModeHistory, has_static: Mask) -> str:
    """Returns why nothing is being tested, or "". `has_static` marks the windows with static evidence."""
    archive_ns = modes_db.read_value("archive_ns")
    if not (len(history) or archive_ns):
        return "No whole hour of vibration has been tracked yet."
    if not (is_tested := np.isfinite(history.log_hz).any(axis=1) | has_static).any():
        return "No mode has been found, and the gauges give no evidence yet."
    last_ns = int(history.time_ns[is_tested].max())
    if max(int(history.time_ns.max()), archive_ns or last_ns) - last_ns > _RECENT_NS:
        return f"Neither modes nor gauges have been tested since {moment(last_ns)[:16]} UTC."
    return ""


def static_notes(table: StaticTable, history: ModeHistory, has_static: Mask) -> list[str]:
    """Names the sensors that have lost their baseline, and says if the gauges are watching alone."""
    if not len(history):
        return []
    notes = []
    if changed := table.changed_channels(history.first_within(_NEW_BASELINE_NS, len(history))):
        notes.append(
            f"The site file gives {listed(changed)} another gain or place than before, so that baseline "
            "begins again, and a change across the edit is not seen there. Undoing the edit restores it."
        )
    recent = slice(history.first_within(_RECENT_NS, len(history)), None)
    if has_static[recent].any() and np.isnan(history.log_hz[recent]).all():
        notes.append("The last three days have no modes, so only the static evidence has been tested.")
    return notes


def modal_notes(
    site: Site, modes_db: ModeDatabase, history: ModeHistory, model: FeSensitivity | None
) -> list[str]:
    """Words what has limited the test of the frequencies."""
    notes = []
    if site.structure and history.mode_count.any() and (model is None or np.isnan(model.log_hz).all()):
        why = (
            "None is clearly one of its modes" if model else "That needs twin commission and bridgetwin[fem]"
        )
        notes.append(f"The modes are not compared with the FE model. {why}.")
    elif model and abs(misfit := median(median(history.log_hz) - model.log_hz)) > _NOTED_MISFIT:
        side = "above" if misfit > 0 else "below"
        notes.append(
            f"The frequencies lie {100 * abs(misfit):.0f} % {side} those of the FE model as it was first "
            "commissioned. If it has not been fitted since, run: twin update"
        )
    if np.isnan(history.temperature_c[-1]):
        notes.append("With no temperature, only sudden or large falls of the frequencies are reported.")
    if history.time_ns[-1] < history.time_ns[0]:
        notes.append(
            "The latest records are older than the baseline, so a loss of stiffness would show as a rise. "
            "That may go unreported. Move the folder tracking away, and give all the files in one call."
        )
    not_judged = modes_db.read_value("not_judged")
    if count := sum(stop - first for first, stop in not_judged):
        newest = ", including the newest," if not_judged[-1][1] == len(history) else ""
        notes.append(
            f"{count:,} of {len(history):,} windows{newest} had frost, or weather unlike any before. "
            "They were learned from and not judged, so only a large change would have been reported in them."
        )
    return notes
