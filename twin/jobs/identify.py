"""`twin identify`: modes from ambient vibration."""

from collections.abc import Sequence
from pathlib import Path

from fem.identification.automated_ssi import DEFAULT_BAND_HZ
from twin.config.site import Site
from twin.errors import SiteError
from twin.tracking.identification import Identified, identify_recordings
from twin.util.atomic_write import atomic_write
from twin.util.progress import Progress, ignore_progress
from twin.views.stabilisation_diagram import stabilisation_svg


def identify(
    site: Site,
    files: Sequence[Path],
    sensors: Sequence[str] = (),
    band_hz: tuple[float, float] = DEFAULT_BAND_HZ,
    plot: Path | None = None,
    progress: Progress = ignore_progress,
) -> Identified:
    """Identifies modes in the named `sensors`, or else in the accelerometers.

    The stabilisation diagram is written to `plot`, if that is given.
    """
    if not 0 < band_hz[0] < band_hz[1] < float("inf"):
        raise SiteError(f"--lowest-hz must be above 0 and below --highest-hz ({band_hz[1]:g}).")
    identified, identification = identify_recordings(site, files, sensors, band_hz, progress)
    if plot:
        with atomic_write(plot) as scratch:
            scratch.write_text(stabilisation_svg(identification), encoding="utf-8")
    return identified
