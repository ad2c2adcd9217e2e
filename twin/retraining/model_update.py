"""Updates the candidate's FE model to the modes and the static evidence, and learns its sensors' errors."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from fem.modal import ModalModel
from fem.static.shapes import Shape
from fem.updating.pairing import Measured
from fem.updating.refinement import refine
from models.statespace.gauge_system import has_separate_zeros
from twin.config.site import Site
from twin.errors import SiteError
from twin.layout import Layout
from twin.registry.learned import installations
from twin.registry.version import ModelVersion
from twin.retraining.candidate import Candidate
from twin.retraining.dataset import RetrainingData
from twin.tracking.model_updating import fit_afresh, is_believable, multiplied
from twin.tracking.static_channels import as_modelled
from twin.training.site_learner import SiteLearner
from twin.util.progress import Progress

# A new model replaces the current one only if it differs by one of these shares.
_LEAST_FREQUENCY_SHIFT = 0.002  # in any of the lowest modes
_LEAST_STRAIN_CHANGE = 0.02  # as the RMS over the gauges
_LOWEST_MODES = 20
_MASS_UNCERTAINTY = 0.05


def update_model(
    candidate: Candidate,
    data: RetrainingData,
    modes: Sequence[Measured],
    shapes: Sequence[Shape],
    progress: Progress,
) -> None:
    """Gives the candidate an updated model, or notes why the model stays as it is.

    The site file's parameters are fitted to the frequencies, and that model is then refined on the `shapes`.
    Both begin from the commissioned model, and not from the current one, so that small updates cannot add up.
    """
    current, notes = candidate.version, candidate.notes
    if not (current.layout and current.model):
        return
    layout = current.layout.model_copy(update={"strain_factors": {}, "deck_change": None})
    factors, modes_hz = _fitted_factors(candidate, data.site, layout, modes, progress)
    layout = layout.with_factors(factors)
    model = current.model if layout == current.layout else layout.solve()

    progress("Refining the model on the static evidence", None)
    refined = refine(model, as_modelled(data.site, model), shapes)
    if refined and refined.withheld_before > 0 and not refined.is_borne_out:
        notes.append(
            "The deck's stiffness and the gauges' gains stay as they are. Fitting them to the strains under "
            "traffic and to the mode shapes did not help to predict the sensors that were left out."
        )
    if refined and refined.is_borne_out:
        model = refined.model
        layout = layout.model_copy(
            update={"strain_factors": refined.strain_factors, "deck_change": refined.deck}
        )
    elif not modes_hz:
        return

    old, new = current.layout.strain_factors, layout.strain_factors
    squared_changes = [np.log(new.get(gauge, 1.0) / old.get(gauge, 1.0)) ** 2 for gauge in {*old, *new}]
    fits_modes = _largest_frequency_shift(current.model, model) < _LEAST_FREQUENCY_SHIFT
    if fits_modes and np.mean(squared_changes or [0.0]) < _LEAST_STRAIN_CHANGE**2:
        notes.append("The model stays as it is: it still fits the modes and the gauges.")
        return
    # The gauges' factors hold only while the sensors are installed as they are now.
    learned = current.learned.valid_for(data.site).model_copy(
        update={"installations": installations(data.site)}
    )
    candidate.version = replace(current, model=model, layout=layout, learned=learned)
    candidate.modes_hz = modes_hz


def learn_sensor_errors(candidate: Candidate, data: RetrainingData) -> None:
    """Gives the candidate the gauges' scale and the noise that the training records show.

    The drift stays as it is, because the gate's segments are too short to judge it. On a short span so does
    the gauges' noise: the monitor measures that as it runs, and did worse when it was given a figure too.
    """
    version = candidate.version
    if not version.model:
        return
    learner = SiteLearner(data.site, version.model, data.grid)
    for stretch in data.training_stretches:
        learner.add(data.zeros.apply_final_offsets(stretch))
    learned, gauges = learner.learned, data.site.strain_channels
    followed = {gauge.name for gauge in gauges if has_separate_zeros(version.model, data.grid.step_s)}
    noise = {channel: rms for channel, rms in learned.noise.items() if channel not in followed}
    if not (learned := learned.model_copy(update={"noise": noise, "drift": {}})).is_empty:
        candidate.version = replace(version, learned=learned.over(version.learned.valid_for(data.site)))


def _fitted_factors(
    candidate: Candidate, site: Site, layout: Layout, modes: Sequence[Measured], progress: Progress
) -> tuple[dict[str, float], tuple[tuple[float, float], ...]]:
    """The factors on the site file's parameters, and each mode's measured and fitted frequency.

    Where no fit can be believed, the factors stay as they are and there are no frequencies.
    """
    base, why_not = commissioned_factors(candidate.version) or {}, "No mode stands out from the noise."
    if modes:
        try:
            fit = fit_afresh(_with_tight_mass_prior(site, layout), modes, site.update.method, progress, base)
        except SiteError as error:
            why_not = str(error)
        else:
            if is_believable(fit):
                modes_hz = tuple((mode.measured_hz, mode.model_hz) for mode in fit.modes)
                return multiplied(base, fit.factors), modes_hz
            why_not = (
                f"At its best the model misses the modes by {fit.misfit_ratio:.1f} times what their errors "
                "explain. Let other parameters change, in [update]."
            )
    candidate.notes.append(f"The model's parameters stay as they are. {why_not}")
    return layout.factors, ()


def commissioned_factors(current: ModelVersion) -> dict[str, float] | None:
    """The factors on the FE parameters as they were at commissioning, or None for a site with no model."""
    recorded = current.provenance.commissioned_factors
    return current.layout.factors if recorded is None and current.layout else recorded


def _with_tight_mass_prior(site: Site, layout: Layout) -> Site:
    """Allows the masses little change, unless the site file states their uncertainty.

    Frequencies cannot tell more mass from less stiffness, but a bridge in service gains little mass.
    """
    settings = site.update
    stated = settings.uncertainty if "uncertainty" in settings.model_fields_set else {}
    if not isinstance(stated, dict):
        return site
    masses = [name for name in settings.parameters or layout.parameters if name.endswith("mass")]
    uncertainty = dict.fromkeys(masses, _MASS_UNCERTAINTY) | stated
    return site.model_copy(update={"update": settings.model_copy(update={"uncertainty": uncertainty})})


def _largest_frequency_shift(old: ModalModel, new: ModalModel) -> float:
    count = min(_LOWEST_MODES, len(old.frequency_hz), len(new.frequency_hz))
    return float(np.abs(new.frequency_hz[:count] / old.frequency_hz[:count] - 1).max())
