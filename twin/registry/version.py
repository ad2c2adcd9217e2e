"""One version of a site's FE model and predictors, as it is held in memory. This module does no I/O.

A running site follows two pointers. The *current* version gives the estimates. The *baseline* is the version
from whose BNNs the gap alarm measures, and it stays put while retraining changes the current one, so that a
slow sag is not learned away. Each version names its own baseline. The name of the current version therefore
fixes both pointers, which is all that a journal records and all that a promotion or a rollback changes.
"""

import hashlib
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field, fields, replace
from functools import cached_property
from typing import Annotated

import numpy as np
from pydantic import Field

from fem.modal import ModalModel
from models.predictors.metadata import MhaBiLstmMetadata, PredictorMetadata
from models.stored import StoredModel
from models.uncertainty.calibration import FusionCalibration
from twin.layout import Layout
from twin.registry.learned import Learned
from twin.registry.provenance import Acceptance, Provenance
from twin.site.calibration import Calibration


@dataclass(frozen=True, eq=False)
class StoredPredictor:
    """A trained network: its ONNX graph, and the metadata that says what it reads and gives."""

    metadata: PredictorMetadata
    onnx: bytes

    @property
    def name(self) -> str:
        """The name is unique within a version, as in "bnn-measured" or "mha_bilstm-simulated-alone"."""
        parts: list[str] = [self.metadata.kind, self.metadata.signature.origin]
        if isinstance(self.metadata, MhaBiLstmMetadata):
            parts.append(self.metadata.situation)
        return "-".join(parts)

    @property
    def is_measured(self) -> bool:
        """Whether it was trained on the bridge's own records, and not on simulated ones."""
        return self.metadata.signature.origin == "measured"

    def learned_from_any(self, channels: Iterable[str]) -> bool:
        """Whether it may rest on records of any of these channels. Its assumed zeros name its references."""
        signature = self.metadata.signature
        used = {*signature.channels, *signature.assumed_zeros}
        return self.is_measured and not (signature.assumed_zeros and used.isdisjoint(channels))

    @property
    def is_bnn(self) -> bool:
        return self.metadata.kind == "bnn"

    @property
    def held_out_rmse_m(self) -> float:
        """The RMS error on held-out data, pooled over all the series that it predicts."""
        return float(np.sqrt(np.mean(self.metadata.held_out_rmse_m**2)))


class ProvisionalZero(StoredModel):
    """The reading that serves as a channel's zero until the site file gives one, and when it was taken."""

    value: Annotated[float, Field(alias="value")]
    time_ns: Annotated[int, Field(alias="time_ns")]


@dataclass(frozen=True, eq=False)
class ModelVersion:
    """The predictors and, for a site with a structure, the modal model. The default is an empty version."""

    predictors: tuple[StoredPredictor, ...] = ()
    model: ModalModel | None = None
    layout: Layout | None = None  # what the model was built from
    # Measured predictors learned displacement relative to these, so the monitor must go on using them.
    zeros: dict[str, ProvisionalZero] = field(default_factory=dict)
    version: str = ""
    # How the site file read each channel when the measured predictors and `zeros` were taken from it.
    calibrations: dict[str, Calibration] = field(default_factory=dict)
    fusion_calibration: FusionCalibration | None = None
    provenance: Provenance = field(default_factory=Provenance)
    separate_baseline: "Baseline | None" = None  # None while the version is its own baseline
    learned: Learned = field(default_factory=Learned)

    @property
    def baseline(self) -> "Baseline":
        """What the gap alarm measures from while this version is current."""
        return self.separate_baseline or Baseline.of(self.bnns, Acceptance(version=self.version))

    @property
    def bnns(self) -> tuple[StoredPredictor, ...]:
        return tuple(predictor for predictor in self.predictors if predictor.is_bnn)

    @property
    def bnn_digest(self) -> str:
        """A short hash that is equal for two versions only if their BNNs are."""
        return hashlib.sha256(b"".join(sorted(bnn.onnx for bnn in self.bnns))).hexdigest()[:12]

    @cached_property
    def model_digest(self) -> str:
        """A short hash that is equal for two versions only if their modal models are, or else empty."""
        if self.model is None:
            return ""
        digest = hashlib.sha256(repr([tuple(map(str, probe)) for probe in self.model.probes]).encode())
        digest.update(
            repr(sorted((name, *map(float, at)) for name, at in self.model.places_m.items())).encode()
        )
        of_supports = self.model.supports.by_key().values() if self.model.supports else ()
        for array in (*(getattr(self.model, each.name) for each in fields(self.model)), *of_supports):
            if isinstance(array, np.ndarray):
                digest.update(np.ascontiguousarray(array, float).tobytes())
        return digest.hexdigest()[:32]

    @property
    def filter_digest(self) -> str:
        """The same for all that the filter's states depend on: the model, and the sensors' learned errors."""
        errors = (self.learned.noise, self.learned.drift)
        return self.model_digest + (
            hashlib.sha256(repr(errors).encode()).hexdigest()[:8] if any(errors) else ""
        )

    def with_predictors_added(self, added: Iterable[StoredPredictor]) -> "ModelVersion":
        """Each added predictor takes the place of any that has the same name."""
        by_name = {predictor.name: predictor for predictor in (*self.predictors, *added)}
        return replace(self, predictors=tuple(by_name.values()))

    def keeping(self, is_kept: Callable[[StoredPredictor], bool]) -> "ModelVersion":
        """Drops the predictors that fail the test, from this version and from its baseline."""
        baseline = self.separate_baseline
        return replace(
            self,
            predictors=tuple(filter(is_kept, self.predictors)),
            separate_baseline=baseline and baseline.with_bnns(filter(is_kept, baseline.bnns)),
        )


@dataclass(frozen=True, eq=False)
class Baseline:
    """The pointer to the version that the gap alarm measures from, and the record of who set it.

    The alarm needs only that version's BNNs, so its other predictors and its model are left out.
    """

    version: ModelVersion
    acceptance: Acceptance

    @classmethod
    def of(cls, bnns: Iterable[StoredPredictor], acceptance: Acceptance) -> "Baseline":
        return cls(ModelVersion(tuple(bnns), version=acceptance.version), acceptance)

    @property
    def bnns(self) -> tuple[StoredPredictor, ...]:
        return self.version.bnns

    def with_bnns(self, bnns: Iterable[StoredPredictor]) -> "Baseline":
        return Baseline.of(bnns, self.acceptance)
