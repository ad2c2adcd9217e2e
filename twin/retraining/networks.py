"""Fine-tunes a candidate's simulated networks, on new simulations of its model and on the site's records."""

from dataclasses import replace

from fem.modal import ModalModel
from models.predictors.metadata import MhaBiLstmMetadata
from models.training.datasets import FOLDS
from streams.timing.grid import choose_grid
from twin.estimation.rate import rate_hz
from twin.estimation.scale import vertical_motion_channels
from twin.registry.version import ModelVersion, StoredPredictor
from twin.retraining.candidate import Candidate
from twin.retraining.dataset import RetrainingData
from twin.simulation.records import solve_bridges
from twin.training.common import previous_predictor
from twin.training.from_simulation import train_on_simulations
from twin.training.measured_truth import with_measured_truth
from twin.training.synthetic_data import TRAINING
from twin.util.progress import Progress

_FINE_TUNING = 0.15  # the share of the work of commissioning
_MEASURED_PIECES = 4


def fine_tune_networks(
    candidate: Candidate, data: RetrainingData, current: ModelVersion, progress: Progress
) -> None:
    """Does nothing where no sensor could judge them, or where neither the model nor the records are new."""
    site, start = data.site, candidate.version
    layout, twin = start.layout, start.model
    if not (layout and twin) or all(predictor.is_measured for predictor in start.predictors):
        return
    if not (data.references or vertical_motion_channels(site)):
        return
    has_networks_rate = data.grid.step_ns == choose_grid(None, rate_hz(site, start))[0].step_ns
    pieces = data.most_active(data.training_stretches, _MEASURED_PIECES) if has_networks_rate else []
    if twin is current.model and not pieces:
        return
    zeroed = [data.zeros.apply_final_offsets(piece) for piece in pieces]
    measured = with_measured_truth(site, twin, start.learned, zeroed, data.grid.step_s)

    progress("Solving the twin's variants", None)
    bridges = list(solve_bridges(layout, [(TRAINING, number) for number in range(FOLDS)]))
    bridges += [_antithetic_in_wind(bridge, twin) for bridge in bridges]
    thoroughness = _FINE_TUNING * site.retrain.thoroughness
    trained = train_on_simulations(site, twin, bridges, thoroughness, progress, start, measured)
    candidate.notes += trained.notes
    if trained.predictors:
        candidate.version = start.with_predictors_added(_blended(each, start) for each in trained.predictors)


def _antithetic_in_wind(bridge: ModalModel, twin: ModalModel) -> ModalModel:
    """The same bridge, with aerodynamic coefficients that differ from the twin's by the opposite amounts.

    A few random bridges lean to one side by chance, and a BNN would learn that bias.
    """
    return replace(
        bridge,
        wind_area=2 * twin.wind_area - bridge.wind_area,
        wind_area_slope=2 * twin.wind_area_slope - bridge.wind_area_slope,
    )


def _blended(tuned: StoredPredictor, start: ModelVersion) -> StoredPredictor:
    """A fine-tuned MHA-BiLSTM keeps its highest level of motion, and most of its correction's weight.

    A few new records lack the strongest motion of commissioning, and say less about the right weight.
    """
    previous = previous_predictor(start, tuned.name, tuned.metadata.signature)
    old, new = previous.metadata if previous else None, tuned.metadata
    if not (isinstance(old, MhaBiLstmMetadata) and isinstance(new, MhaBiLstmMetadata)):
        return tuned
    update = {
        "highest_level": max(old.highest_level, new.highest_level),
        "weight": old.weight + _FINE_TUNING * (new.weight - old.weight),
    }
    return StoredPredictor(new.model_copy(update=update), tuned.onnx)
