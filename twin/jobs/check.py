"""`twin check`: validates a site, and files against it."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Annotated, ClassVar

import numpy as np

from streams.block import Block, Floats
from streams.geo.fix_quality import POOR
from streams.quality.faults import MESSAGES, Fault
from streams.stats.bandwidth import Bandwidth
from streams.times import iso
from streams.timing.grid import USUAL_RATE_HZ, choose_grid
from streams.timing.sampling_summary import ChannelSummary, SamplingSummary
from streams.timing.whole_record import aligned
from twin.config.site import Site
from twin.errors import NotCommissioned
from twin.estimation.filters import system_of
from twin.estimation.learning import SiteLearning
from twin.estimation.model_fit import ModelFit
from twin.estimation.noise_scale import NoiseScale
from twin.estimation.offsets import FURTHEST_M, OffsetEstimator
from twin.estimation.rate import at_rate_of
from twin.jobs.trial_replay import TrialReplay
from twin.quality.colocated_sensors import ClockOffset, ColocatedComparison
from twin.quality.sensor_health import HealthChecks
from twin.registry.storage import load_predictors
from twin.registry.version import ModelVersion
from twin.site.alignment import aligner_for
from twin.site.recordings import Recordings
from twin.store import gigabytes_a_day
from twin.util.formatting import listed

_MODES_SHOWN = 6


@dataclass(frozen=True)
class ModeSummary:
    """One mode of the FE model. Its `kind` is its main motion, such as "vertical"."""

    TAG: ClassVar[str] = "ModeSummary"
    frequency_hz: Annotated[float, "frequency_hz"]
    kind: Annotated[str, "kind"]


@dataclass(frozen=True)
class FaultSummary:
    """A fault that a channel had at some time in the files."""

    TAG: ClassVar[str] = "FaultSummary"
    channel: Annotated[str, "channel"]
    fault: Annotated[Fault, "fault"]
    start: Annotated[str, "start"]  # when it first appeared


@dataclass
class CheckResult:
    """What `twin check` found. `twin check --json` prints it."""

    TAG: ClassVar[str] = "Checked"
    series: Annotated[int, "series"]
    version: Annotated[str, "version"] = ""
    predictors: Annotated[list[str], "predictors"] = field(default_factory=list)
    channels: Annotated[list[ChannelSummary], "channels"] = field(default_factory=list)
    clocks: Annotated[list[ClockOffset], "clocks"] = field(default_factory=list)
    faults: Annotated[list[FaultSummary], "faults"] = field(default_factory=list)
    gigabytes_a_day: Annotated[float | None, "gigabytes_a_day"] = None
    drawing: Annotated[str | None, "drawing"] = None
    deck_length_m: Annotated[float | None, "deck_length_m"] = None
    modes: Annotated[list[ModeSummary], "modes"] = field(default_factory=list)  # the model's lowest
    fit: Annotated[ModelFit | None, "fit"] = None  # of the model to the files
    notes: Annotated[list[str], "notes"] = field(default_factory=list)


def check(site: Site, files: Sequence[Path] = ()) -> CheckResult:
    """Checks a site, and any `files` against it.

    What cannot work raises an error. What a person should look at is in the notes.
    """
    checked = CheckResult(series=len(site.displacement_series))
    stored = ModelVersion()
    try:
        stored = load_predictors(site)
        site = at_rate_of(site, stored)
        if stored.layout and stored.layout.factors:
            factors = ", ".join(f"{name} × {value:.3f}" for name, value in stored.layout.factors.items())
            checked.notes.append(f"The model in use is the site file's, as updated: {factors}.")
        checked.version = stored.version
        checked.predictors = [predictor.name for predictor in stored.predictors]
    except NotCommissioned as reason:
        checked.notes.append(str(reason))
    checked.notes += [*_notes_on_unset(site), *_notes_on_unfused(site)]
    recordings = Recordings(site, files) if files else None
    is_commissioned = stored.model or not site.structure
    trial = TrialReplay(site, stored, recordings.fastest if recordings else None) if is_commissioned else None
    if recordings:
        _check_files(site, stored, recordings, trial, checked)
        checked.notes += trial.notes() if trial else []
    if site.structure:
        _draw(site, checked)
    return checked


def _draw(site: Site, checked: CheckResult) -> None:
    from twin.views.drawing import draw

    if not (drawing := draw(site)):
        checked.notes.append("Running the script needs OpenSees: pip install 'bridgetwin[fem]'")
        return
    checked.drawing = str(drawing.path)
    spectrum = drawing.spectrum
    checked.deck_length_m = float(np.ptp(spectrum.deck_x_m))
    checked.modes = list(map(ModeSummary, spectrum.frequency_hz[:_MODES_SHOWN].tolist(), spectrum.kinds))
    checked.notes += spectrum.notes


def _check_files(
    site: Site, stored: ModelVersion, recordings: Recordings, trial: TrialReplay | None, checked: CheckResult
) -> None:
    """Reads the whole record once, and adds what it shows to `checked`."""
    model, learning = stored.model, None
    grid, _ = choose_grid(recordings.fastest, site.estimate.rate_hz if model else None)
    if model:
        learning = SiteLearning(
            site, model, system_of(site, model, grid.step_s, stored.learned), stored.learned
        )
    aligner = aligner_for(site, grid)
    sampling = SamplingSummary({channel.name: channel.sensor for channel in site.measured_channels})
    bandwidth = Bandwidth({channel.name: 1.0 for channel in site.acceleration_channels})
    zeros = OffsetEstimator(site, {})
    health = HealthChecks(site, grid, model)
    comparison = ColocatedComparison(site, grid)
    noise_scale = NoiseScale(site, site.channels)
    first_seen_ns: dict[tuple[str, Fault], int] = {}
    nearest_to_zero, least_noise_scale = np.full((2, len(site.channels)), np.nan)

    def raw_slices() -> Iterator[list[Block]]:
        for blocks in recordings.slices():
            for block in blocks:
                sampling.add(block)
                bandwidth.add(block)
            if trial:
                trial.feed(blocks)
            yield blocks

    for rows in aligned(aligner, raw_slices()):
        scale = np.where(np.isfinite(rows.values), noise_scale(rows), np.nan)
        nearest_to_zero = np.fmin(nearest_to_zero, np.fmin.reduce(np.abs(rows.values)))
        least_noise_scale = np.fmin(least_noise_scale, np.fmin.reduce(scale))
        comparison.add(Block(rows.channels, rows.time_ns, np.where(scale > POOR, np.nan, rows.values)))
        screened = health.screen(rows, zeros.apply(rows))
        if learning:
            learning.add(screened.zeroed)
        for change in screened.changes:
            if change.fault:
                first_seen_ns.setdefault((change.channel, change.fault), change.time_ns)
    comparison.finish()

    checked.channels, checked.clocks = sampling.channels(), comparison.offsets()
    checked.faults = [
        FaultSummary(channel, fault, iso(time_ns)) for (channel, fault), time_ns in first_seen_ns.items()
    ]
    checked.fit = learning.verdict if learning else None
    checked.gigabytes_a_day = gigabytes_a_day(site, recordings.sampling)
    checked.notes += [
        *recordings.notes,
        *_notes_on_empty(site, set(recordings.channels) - {channel.name for channel in checked.channels}),
        *_notes_on_receivers(site, nearest_to_zero, least_noise_scale),
        *_notes_on_zones(sampling),
        *comparison.notes(),
        *(f"{fault.channel}, first at {fault.start}: {MESSAGES[fault.fault]}" for fault in checked.faults),
    ]
    if (needed_hz := bandwidth.needed_hz()) > max(site.estimate.rate_hz or 0, USUAL_RATE_HZ):
        checked.notes.append(
            f"The estimates are too slow for this bridge. Set rate_hz = {needed_hz:g} under [estimate]."
        )
    if aligner.set_aside:
        checked.notes.append(
            f"Rows left out for a time stamp far from their neighbours': {aligner.set_aside:,}."
        )


def _notes_on_unset(site: Site) -> Iterator[str]:
    receivers = (channel for channel in site.channels if channel.traits.is_receiver)
    if unzeroed := [channel.sensor for channel in receivers if channel.zero is None]:
        yield f"No zero is set for {listed(unzeroed)}, so first readings stand in. Set one with: twin zero"
    if site.bearing_deg is None and (turned := [sensor.name for sensor in site.sensors if sensor.is_turned]):
        yield f"No bearing_deg is set, so for {listed(turned)} x is north and y is west."


def _notes_on_unfused(site: Site) -> Iterator[str]:
    """Without a model, only the sensors at one point help each other."""
    with_acceleration = {channel.point for channel in site.acceleration_channels}
    with_position = {channel.point for channel in site.position_channels}
    if not site.structure and with_acceleration - with_position and with_position - with_acceleration:
        unfused = with_acceleration ^ with_position
        lone = [sensor.name for sensor in site.sensors if sensor.point in unfused and sensor.traits.is_motion]
        yield f"Not fused, each being alone at its point: {listed(lone)}. Give neighbours the same point."


def _notes_on_empty(site: Site, names: set[str]) -> Iterator[str]:
    """`names` are the channels that the files have, but without one usable value."""
    empty = [channel for channel in site.measured_channels if channel.name in names]
    if receivers := [channel.name for channel in empty if channel.traits.is_receiver]:
        yield f"These hold no usable fix; check their unit, origin, fix_codes and noise: {listed(receivers)}."
    if others := [channel.name for channel in empty if not channel.traits.is_receiver]:
        yield f"These hold no possible value; check their unit: {listed(others)}."


def _notes_on_receivers(site: Site, nearest_to_zero: Floats, least_noise_scale: Floats) -> Iterator[str]:
    """The arrays hold each channel's reading nearest to its zero, and the noise scale of its best fix."""
    far, poor = [], []
    for channel, nearest_m, scale in zip(site.channels, nearest_to_zero, least_noise_scale, strict=True):
        if not channel.traits.is_receiver:
            continue
        if channel.zero is not None and nearest_m > FURTHEST_M:
            far.append(channel.name)
        if scale > POOR:
            poor.append(channel.name)
    if far:
        yield f"Over {FURTHEST_M:.0f} m from their zero, so not used: {listed(far)}. Check unit and zero."
    if poor:
        yield (
            f"Every fix of {listed(poor)} is poor, and none can give a zero. Check fix_codes, "
            "or if the receiver does no better, raise its noise."
        )


def _notes_on_zones(sampling: SamplingSummary) -> Iterator[str]:
    earliest, later = sampling.zone_shifts()
    for hours, sensors in later.items():
        yield f"These begin and end {hours:g} h after {earliest}: {listed(sensors)}. Check timezone."
