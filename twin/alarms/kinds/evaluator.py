"""What all evaluators share. An evaluator computes the value that a rule's limits apply to."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Annotated, ClassVar, NamedTuple

import numpy as np
from numpy.typing import NDArray

from models.outputs import DISPLACEMENT, Quantity
from models.predictors.metadata import BnnMetadata
from streams.block import Block, Floats, Mask
from streams.stats.rolling import MovingMean, Sums
from streams.timing.grid import Grid
from streams.timing.raw_samples import WithinRows
from twin.config.channels import Channel
from twin.config.crossings import why_no_crossings
from twin.config.rules.base import Rule
from twin.config.site import Site
from twin.estimation.offsets import is_relative
from twin.registry.version import ModelVersion
from twin.results import CAVEAT_COLUMNS, LEVELS, Estimates, Indicator, Series, Wind
from twin.util.components import fingerprint_of

Columns = NDArray[np.intp]

# The keys of a rule that only decide what becomes of its values, and not how those are computed.
LATCH_KEYS = {*LEVELS, "unit", "hysteresis", "on_delay_s", "off_delay_s", "source", "capture"}
SLOWEST_VIBRATION_RATE_HZ = 2.0


@dataclass(frozen=True)
class AlarmContext:
    """The facts about the rules' inputs that stay the same from one row to the next."""

    site: Site
    grid: Grid
    series: Mapping[Quantity, tuple[Series, ...]]  # the columns of each quantity's estimates
    anemometers: tuple[str, ...]  # the columns of the wind
    relative_series: frozenset[Series]  # the series that rest on a provisional zero
    predicted_channels: frozenset[str]  # the position channels whose readings a BNN predicts
    first_mode_hz: float  # of the FE model; 0 without one
    why_no_crossings: str  # empty if the monitor lists them

    @classmethod
    def of(
        cls, site: Site, predictors: ModelVersion, grid: Grid, anemometers: tuple[str, ...]
    ) -> "AlarmContext":
        series = site.reported
        if predictors.model:
            # With a model, one known zero anchors every output.
            all_series = {one for of_quantity in series.values() for one in of_quantity}
            relative = all_series if is_relative(site) else set()
        else:
            without_zero = (channel for channel in site.position_channels if channel.zero is None)
            relative = {Series(channel.point or "", channel.component) for channel in without_zero}
        predicted = _predicted_channels(site, predictors, series[DISPLACEMENT])
        no_crossings = why_no_crossings(site, predictors.model, grid.step_s)
        first_mode_hz = float(predictors.model.frequency_hz[0]) if predictors.model else 0.0
        return cls(
            site, grid, series, anemometers, frozenset(relative), predicted, first_mode_hz, no_crossings
        )

    @property
    def why_no_vibration(self) -> str:
        """Why no rule can watch vibration on this grid, if none can."""
        if self.grid.step_s * SLOWEST_VIBRATION_RATE_HZ <= 1:
            return ""
        rate = f"{SLOWEST_VIBRATION_RATE_HZ:g} Hz"
        return f"The data comes at less than {rate}, which is too slow to show vibration."

    @property
    def fingerprint(self) -> str:
        """Stands for those of the facts that can change with the version of the predictors."""
        relative = sorted(tuple(series) for series in self.relative_series)
        return fingerprint_of(relative, sorted(self.predicted_channels))

    def columns(self, channels: Sequence[Channel]) -> Columns:
        """The columns of these channels in `AlarmInputs.rows`."""
        column_of = {channel.name: column for column, channel in enumerate(self.site.channels)}
        return np.array([column_of[channel.name] for channel in channels], np.intp)


def _predicted_channels(site: Site, predictors: ModelVersion, series: Sequence[Series]) -> frozenset[str]:
    """A BNN trained on simulation knows only the true zero. One trained on records also knows their zero."""
    return frozenset(
        channel.name
        for predictor in predictors.baseline.bnns
        if isinstance(predictor.metadata, BnnMetadata)
        for channel in site.position_channels
        if (channel.point, channel.component) in set(predictor.metadata.signature.series) & set(series)
        and (channel.zero is not None or (predictor.is_measured and channel.name in predictors.zeros))
    )


@dataclass(frozen=True, eq=False)
class AlarmInputs:
    """Consecutive rows of the grid, with everything that was estimated from them."""

    rows: Block  # all the site's channels, less their zeros and without their faulty readings
    estimates: Mapping[Quantity, Estimates]
    wind: Wind | None
    working: Mask | None  # (rows, channels): neither overdue nor faulty. It is None if all channels work.
    within_rows: WithinRows | None = None  # the samples behind the rows, where there are any
    indicators: Sequence[Indicator] = ()  # those that these rows have completed
    is_beyond_model: Mask | None = None  # (rows, 1): the bridge has a shape that no load explains
    states: NDArray[np.uint8] | None = None  # (rows, channels), of `streams.quality.states.State`

    def readings(self, columns: Columns) -> Floats:
        return self.rows.values.take(columns, axis=1)

    def where_working(self, columns: Columns, values: Floats) -> Floats:
        """Returns `values` (rows, columns), with NaN wherever that column's channel does not work."""
        return values if self.working is None else np.where(self.working[:, columns], values, np.nan)


class Bounds(NamedTuple):
    """The interval in which each member's value surely lies, as (rows, members), with NaN where unknown.

    An alarm is raised by a high lower bound, and cleared only by a low upper bound. A rule is not armed
    while its upper bound is unknown, or while its margin is too wide; see `twin.alarms.arming`.
    """

    lower: Floats
    upper: Floats
    describe: Callable[[int, int], str]  # gives the alarm's message for a row and a member
    margin: Floats | float = 0.0  # half the interval's width, where the value has an error bar
    # Where the upper bound is unknown although data comes, and the end of a sentence that says why.
    unfit: Mask | None = None
    why_unfit: str = ""

    @classmethod
    def uniform(cls, value: float, rows: int, members: int) -> "Bounds":
        values = np.full((rows, members), value)
        return cls(values, values, lambda row, member: "")


def watched_size(value: Floats, direction: str) -> Floats:
    """How far each value lies in the `direction` that a rule watches: "positive", "negative" or "both"."""
    return np.abs(value) if direction == "both" else -value if direction == "negative" else value


def with_caveats(message: str, caveats: int) -> str:
    """Adds a sentence to an alarm's message that names these bits of `Caveat`, if there are any."""
    labels = [name.replace("_", " ") for name, flag in CAVEAT_COLUMNS.items() if caveats & flag]
    return f"{message} Caveat: {', '.join(labels)}." if labels else message


class Member(NamedTuple):
    """One of the things that a rule applies to, such as a series or a channel."""

    subject: str  # the point or sensor that an alarm event names
    part: str  # what tells it from the subject's other members, such as an axis


class Evaluator:
    """The members of one rule, and the wording of its messages."""

    TAG: ClassVar[str]  # It is part of the keys under which alarms are saved, so it must never change.
    clear_message = "It is back within its limit."

    def __init__(self, rule: Rule, members: Sequence[Member], window_s: float = 0.0) -> None:
        """`window_s` is the length of the data that goes into one value."""
        self.rule = rule
        self.members, self.window_s = members, window_s
        self.lookback_s = window_s + rule.on_delay_s  # how long before an alarm its cause may have begun
        self.unarmed_reason = ""  # why it cannot evaluate all that the rule names, if it cannot
        self.unarmed_members: Mask | None = None  # those that this reason concerns, unless it concerns all

    def limit_message(self, level: int) -> str:
        """The sentence that follows an alarm's message. `level` is an index into `LEVELS`."""
        return f" The {LEVELS[level]} limit is {self.rule.format(self.rule.limits[level])}."


@dataclass
class EvaluatorState:
    TAG: ClassVar[str] = "EvaluatorState"
    means: Annotated[list[Sums], "means"]
    arrays: Annotated[list[Floats], "arrays"]
    samples: Annotated[list[Block], "samples"] = field(default_factory=list)


class SignalEvaluator(Evaluator):
    """An evaluator of the bridge's response or of the weather, as opposed to the sensors' own condition.

    A subclass keeps what it remembers between calls in `means`, `arrays` and `samples`, which are saved.
    They outlast an edit of the rule's `LATCH_KEYS`, and so must not depend on those.
    """

    means: Sequence[MovingMean] = ()
    arrays: Sequence[Floats] = ()
    reports_wide_intervals = True  # whether an interval that is too wide for a limit makes it not armed
    why_too_wide = "the error bar is too wide, and a limit lies inside it"

    def __init__(self, rule: Rule, members: Sequence[Member], window_s: float = 0.0) -> None:
        super().__init__(rule, members, window_s)
        self.samples: list[Block] = []

    def evaluate(self, inputs: AlarmInputs) -> Bounds:
        raise NotImplementedError

    def restart(self) -> None:
        """Forgets whatever a gap in the rows makes invalid."""

    @property
    def state(self) -> EvaluatorState:
        return EvaluatorState([mean.state for mean in self.means], list(self.arrays), self.samples)

    @state.setter
    def state(self, state: EvaluatorState) -> None:
        self.arrays, self.samples = state.arrays, state.samples
        for mean, sums in zip(self.means, state.means, strict=True):
            mean.state = sums
