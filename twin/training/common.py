"""What training on simulated records and training on measured ones have in common."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import partial
from importlib.util import find_spec
from typing import TYPE_CHECKING

import numpy as np

from models.arrays import Integers, pick
from models.errors import ExportMismatch
from models.evaluation.scores import dynamic_part
from models.predictors.metadata import MfnnMetadata, PredictorMetadata, Signature
from models.training.datasets import Examples, TooLittleData
from streams.block import Block, Floats
from streams.timing import whole_record
from streams.timing.align import Rows
from streams.timing.grid import Grid
from twin.config.site import Site
from twin.errors import SiteError
from twin.estimation.filters import KinematicPhysics, ModalPhysics
from twin.registry.version import ModelVersion, StoredPredictor
from twin.results import Series
from twin.site import alignment
from twin.util.progress import Progress

if TYPE_CHECKING:
    from models.training.loop import TrainingBudget

HOP = 5  # the rows that the MHA-BiLSTM corrects at once; at 10 Hz that uses up the second of delay allowed
_SETTLING_ROWS = 150  # of the filter at the start of a record, and of the high-pass at its end
_FEWEST_STEPS = 10
NEEDS_TORCH = "Training needs torch: pip install 'bridgetwin[train]'"


def has_training_extra() -> bool:
    """Whether the packages of the `train` extra are installed."""
    return bool(find_spec("torch") and find_spec("onnx"))


def need_training_extra() -> None:
    if not has_training_extra():
        raise SiteError(NEEDS_TORCH)


def aligned(site: Site, grid: Grid, slices: Iterable[Sequence[Block]]) -> Iterator[Rows]:
    """Puts the samples on the grid, as a monitor would."""
    return whole_record.aligned(alignment.aligner_for(site, grid), slices)


def weather_channels(site: Site) -> tuple[str, ...]:
    """The channels that a BNN reads: the weather and the horizontal wind."""
    return tuple(channel.name for channel in site.environment_channels if channel.component != "z")


def without(rows: Block, channels: Iterable[str], start: int = 0) -> Block:
    """The rows as they would be if these channels had failed at row `start`."""
    values = rows.values.copy()
    values[start:, np.isin(rows.channels, list(channels))] = np.nan
    return Block(rows.channels, rows.time_ns, values)


def aided_estimate_m(physics: ModalPhysics | KinematicPhysics, rows: Block) -> Floats:
    """The filter's estimate (rows, series) where position sensors support it, and NaN elsewhere.

    On measured records it stands in for the truth, when the filter is run again without those sensors.
    """
    physics.filter.restart()
    estimate, _ = physics.run(rows)
    return np.where(estimate.unaided, np.nan, estimate.value)


def filter_error_examples(
    site: Site,
    physics: ModalPhysics | KinematicPhysics,
    rows: Block,
    truth_m: Floats,
    signature: Signature,
    step_s: float,
    group: int,
) -> Examples:
    """Runs the filter on the rows to make examples for the MHA-BiLSTM.

    The inputs are the filter's readings and its estimate, and the target is the dynamic part of its error.
    `truth_m` has a column for each of the signature's series.
    """
    physics.filter.restart()
    estimate, readings = physics.run(rows)
    value_m = pick(estimate.value, series_columns(site, signature))
    error_m = (truth_m - value_m)[_SETTLING_ROWS:]
    # At a high rate the network's window is short, and it cannot see an error that is slower.
    lowest_hz = max(site.estimate.lowest_hz, 1 / (_SETTLING_ROWS * step_s))
    target_m = dynamic_part(np.nan_to_num(error_m), step_s, lowest_hz)
    target_m[np.isnan(error_m)] = np.nan
    target_m[-_SETTLING_ROWS:] = np.nan
    inputs = np.hstack([readings.columns(signature.channels), value_m])[_SETTLING_ROWS:]
    time_ns = rows.time_ns[_SETTLING_ROWS:]
    return Examples(time_ns, inputs.astype(np.float32), target_m.astype(np.float32), group)


def series_columns(site: Site, signature: Signature) -> Integers:
    """The columns of the site's estimate that hold the signature's series."""
    estimated = site.displacement_series
    return np.array([estimated.index(Series._make(series)) for series in signature.series])


@dataclass
class Trained:
    """The outcome of a training: the new predictors, notes for the user, and the version that stores them."""

    predictors: list[StoredPredictor] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    version: str = ""

    def attempt(self, name: str, training: Callable[[], tuple[PredictorMetadata, bytes]]) -> None:
        """Runs one predictor's training, and keeps the predictor or notes why there is none."""
        try:
            self.predictors.append(StoredPredictor(*training()))
        except (TooLittleData, ExportMismatch) as reason:
            self.notes.append(f"No {name}: {reason}.")


def previous_predictor(
    start: ModelVersion, name: str, signature: Signature | None = None
) -> StoredPredictor | None:
    """The predictor that a new one is fine-tuned from: the one of that name, and that signature if given."""
    for predictor in start.predictors:
        if predictor.name == name and signature in (None, predictor.metadata.signature):
            return predictor
    return None


def mfnn_start(previous: StoredPredictor | None) -> tuple[MfnnMetadata, bytes] | None:
    """A stored MFNN in the form that `train_mfnn` starts from."""
    if previous and isinstance(previous.metadata, MfnnMetadata):
        return previous.metadata, previous.onnx
    return None


def training_budget(site: Site, progress: Progress, name: str, steps: float) -> "TrainingBudget":
    from models.training.loop import TrainingBudget

    on_progress = partial(progress, f"Training the {name}")
    return TrainingBudget(
        max(int(steps), _FEWEST_STEPS), on_progress=on_progress, device=site.estimate.device
    )
