"""What a `Monitor` returns."""

from dataclasses import dataclass, replace
from enum import IntFlag
from typing import Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

from streams.block import Floats, Mask, Times

PARTS = ("filter", "mha_bilstm", "bnn", "mfnn")


class Series(NamedTuple):
    point: str
    axis: str


class Caveat(IntFlag):
    """What a reader must know before trusting a value."""

    EXTRAPOLATED = 1  # a predictor that counts is outside the range that it was trained on
    LACKS_SLOW_PART = 2  # nothing has lately measured or predicted the steady displacement
    LACKS_DYNAMIC_PART = 4  # only the slow displacement is known


@dataclass(frozen=True, eq=False)
class Estimates:
    """Displacement at consecutive times. Arrays are (times, series), and NaN where there is no estimate."""

    time_ns: Times
    series: tuple[Series, ...]
    value_m: Floats
    std_m: Floats
    parts_m: dict[str, Floats]  # each estimator's own series, by its name in `PARTS`
    caveats: NDArray[np.uint8]  # bits of `Caveat`
    relative_to_ns: tuple[int | None, ...]  # for each series, the date of its provisional zero, if it has one
    delay_s: float  # no value uses a sample later than its own time plus this
    version: str  # of the predictors; empty where there are none

    @property
    def present(self) -> Mask:
        return np.isfinite(self.value_m)

    def rows(self, which: Mask) -> "Estimates":
        arrays = {name: getattr(self, name)[which] for name in ("time_ns", "value_m", "std_m", "caveats")}
        return replace(self, parts_m={name: part[which] for name, part in self.parts_m.items()}, **arrays)


@dataclass(frozen=True)
class AlarmEvent:
    time_ns: int
    rule: str
    level: Literal["notice", "warning", "critical"]
    event: Literal["raised", "cleared"]
    subject: str
    message: str


@dataclass(frozen=True)
class Results:
    """Each series is in time order, but series with different delays come in different `Estimates`."""

    estimates: tuple[Estimates, ...] = ()
    alarms: tuple[AlarmEvent, ...] = ()
