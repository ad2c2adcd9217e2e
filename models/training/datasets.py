"""The arrays that a network is fitted to, and their split into folds for cross-validation."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from models.arrays import Floats, Integers, Mask
from models.predictors.metadata import InputSpace

FOLDS = 5


class TooLittleData(Exception):
    """One predictor cannot be learned from these records, though others may be. The message says why."""


@dataclass(frozen=True, eq=False)
class Examples:
    """One network's inputs and targets over one record, row by row. A missing value is NaN.

    The inputs may be readings or features of them, and the target a displacement or a filter's error.
    """

    time_ns: Integers  # (rows,)
    inputs: Floats  # (rows, inputs)
    target_m: Floats  # (rows, series)
    group: int  # records of one group, such as those of one simulated bridge, are held out together

    def every(self, rows: int) -> "Examples":
        """Copies one row in so many, so that the others can be freed."""
        kept = np.arange(0, len(self.time_ns), rows)
        return Examples(self.time_ns[kept], self.inputs[kept], self.target_m[kept], self.group)


def folds(records: Sequence[Examples]) -> list[Integers]:
    """Assigns each row of each record to one of `FOLDS` folds.

    Neighbouring rows are correlated, so a fold is made of whole groups. With too few groups, it is one
    consecutive part of each record.
    """
    groups = sorted({record.group for record in records})
    if len(groups) >= FOLDS:
        return [np.full(len(record.time_ns), groups.index(record.group) % FOLDS) for record in records]
    return [np.arange(len(record.time_ns)) * FOLDS // len(record.time_ns) for record in records]


@dataclass(frozen=True, eq=False)
class ExampleTable:
    """The rows of several records that have a target and every usable input."""

    inputs: Floats  # (rows, inputs), 0 in the columns that are not usable
    target_m: Floats  # (rows, series)
    fold: Integers  # (rows,)
    usable: Mask  # (inputs,): those that are present in over half the rows, and vary

    @classmethod
    def of(cls, records: Sequence[Examples], fewest_rows: int) -> "ExampleTable":
        inputs = np.concatenate([record.inputs for record in records])
        target_m = np.concatenate([record.target_m for record in records])
        present = np.isfinite(inputs)
        labelled = np.isfinite(target_m).any(axis=1) & present.any(axis=1)
        usable = 2 * present[labelled].sum(axis=0) > labelled.sum()
        rows = labelled & present[:, usable].all(axis=1)
        if rows.sum() < fewest_rows:
            raise TooLittleData(
                f"{rows.sum()} rows have both its inputs and a displacement; it needs {fewest_rows}"
            )
        usable &= np.ptp(np.nan_to_num(inputs[rows]), axis=0) > 0
        if not usable.any():
            raise TooLittleData("its inputs never change")
        fold = np.concatenate(folds(records))[rows]
        return cls(np.where(usable, inputs[rows], 0), target_m[rows], fold, usable)

    @property
    def scale(self) -> Floats:
        """Each input's standard deviation, or 1 if it is not usable."""
        return np.where(self.usable, self.inputs.std(axis=0), 1)

    @property
    def standardised(self) -> Floats:
        return np.asarray((self.inputs - self.inputs.mean(axis=0)) / self.scale)

    def input_space(self, sensitivity: Floats, is_load: Mask) -> InputSpace:
        """Summarises the inputs, for the metadata. `sensitivity` (inputs, series) is to standardised ones."""
        return InputSpace(
            mean=self.inputs.mean(axis=0),
            covariance=np.atleast_2d(np.cov(self.inputs.T)) + np.diag(~self.usable),
            lowest=self.inputs.min(axis=0),
            highest=self.inputs.max(axis=0),
            sensitivity=sensitivity.T * self.usable / self.scale,
            is_load=(is_load & self.usable).astype(float),
        )
