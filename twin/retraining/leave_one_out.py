"""Compares two versions by how well each predicts a withheld sensor from the others."""

from collections.abc import Iterator, Sequence

import numpy as np

from models.evaluation.paired_comparison import paired_rms
from models.learning.leave_one_out import Withheld
from models.statespace.kriging import first_vertical_hz
from streams.block import Floats, Mask
from twin.estimation.filters import system_of
from twin.estimation.learning import SiteLearning
from twin.estimation.model_fit import RunningFit
from twin.registry.provenance import Comparison
from twin.registry.version import ModelVersion
from twin.retraining.dataset import RetrainingData

# Within minutes, a gauge's gain or a receiver's multipath errs the same way throughout. So a comparison that
# includes the slow displacement is at least this uncertain, however steady it looks.
LEAST_SLOW_STANDARD_ERROR = 0.02
_CLEAR_OF_NOISE = 10.0  # as a ratio of powers; a channel that reads little but noise would dilute the rest
_LEAST_ERROR = 0.1  # as a share of a reading
_NAMES = ("each sensor, from the others", "each kind of sensor, from the other kinds")


def leave_one_out(
    data: RetrainingData, current: ModelVersion, candidate: ModelVersion
) -> Iterator[Comparison]:
    """Compares the models, each with its own scale of the gauges, on the held-out stretches.

    Both get the candidate's noise, because a wrong one spoils these predictions far more than the estimates,
    unless the noise is all that differs.

    An error is a share of the RMS reading of its kind of sensor along its axis, so every kind counts alike.
    """
    if not (current.model and candidate.model):
        return
    is_same_model = candidate.model is current.model and candidate.learned.ratios == current.learned.ratios
    if is_same_model and candidate.learned == current.learned:
        return
    site, channels = data.site, data.site.filter_channels
    learnings, fits = [], []
    for version, model in ((current, current.model), (candidate, candidate.model)):
        system = system_of(site, model, data.grid.step_s, (version if is_same_model else candidate).learned)
        learnings.append(SiteLearning(site, model, system, version.learned))
        if not learnings[-1].fit:
            return
        # Both versions get the segments and the band of the current one.
        fits.append(RunningFit(site, system, learnings[0].segmenter, first_vertical_hz(current.model)))

    by_segment, noise_power = [], np.zeros(len(channels))
    for stretch in data.held_out_stretches:
        for segment in learnings[0].segments(data.zeros.apply_final_offsets(stretch)):
            withheld = [fit.withheld(each.scaled(segment)) for each, fit in zip(learnings, fits, strict=True)]
            factors = [each.factors for each in learnings]
            by_segment.append(
                [_powers(pair, factors, fits[0].in_band) for pair in zip(*withheld, strict=True)]
            )
            noise_power += np.nan_to_num(segment.noise_power) * fits[0].in_band.sum(axis=0)
    if not by_segment:
        return
    powers = np.array(by_segment)  # (segments, groupings, 4, channels)
    is_read = powers[:, 0, 0].sum(axis=0) > _CLEAR_OF_NOISE * noise_power
    _, alike = np.unique_inverse([f"{channel.kind} {channel.component}" for channel in channels])
    kinds = {channel.kind for channel, read in zip(channels, is_read, strict=True) if read}
    for number, name in enumerate(_NAMES[: len(kinds)]):
        _, reading, *residuals = powers[:, number].swapaxes(0, 1)
        usual = (np.bincount(alike, reading.mean(axis=0)) / np.bincount(alike))[alike]
        before, after = (np.sqrt(each[:, is_read] / usual[is_read]).ravel() for each in residuals)
        if comparison := paired_comparison(name, before, after, False, LEAST_SLOW_STANDARD_ERROR):
            yield comparison.model_copy(update={"is_relative": True})


def _powers(versions: Sequence[Withheld], factors: Sequence[Floats], in_band: Mask) -> Floats:
    """Returns (4, channels): the reading's power, and the weighted powers of it and of each residual.

    Each line is weighted by how well it can be predicted. Those that no model could predict, such as slow
    strains from accelerations, would otherwise hide the difference between the versions.
    """
    weights = in_band / (np.max([each.expected_share for each in versions], axis=0) + _LEAST_ERROR**2)
    reading = np.abs(versions[0].reading / factors[0]) ** 2
    residuals = [
        np.abs((each.reading - each.prediction) / by) ** 2 for each, by in zip(versions, factors, strict=True)
    ]
    powers = [in_band * reading, weights * reading, *(weights * each for each in residuals)]
    return np.asarray(np.sum(powers, axis=1))


def paired_comparison(
    name: str, current_m: Floats, candidate_m: Floats, is_simulated: bool, least_standard_error: float = 0.0
) -> Comparison | None:
    """Takes both versions' errors in order of time. Simulated comparisons all get the same weight."""
    paired = paired_rms(current_m, candidate_m)
    if paired is None:
        return None
    return Comparison(
        name=name,
        is_simulated=is_simulated,
        current_m=paired.current_m,
        candidate_m=paired.candidate_m,
        standard_error=0.0 if is_simulated else max(paired.standard_error, least_standard_error),
    )
