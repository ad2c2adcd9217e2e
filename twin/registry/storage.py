"""Reads and writes versions, which are the numbered folders under a site's `predictors/`.

A version's folder holds a manifest, the ONNX files and, for a site with a structure, the modal model. It is
never changed once written, and it holds no pickle. If its baseline is another version, the folder also holds
that version's BNNs as `accepted-*.onnx`, so that damage to one folder cannot make another unusable.
"""

import hashlib
import json
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from io import BytesIO
from pathlib import Path
from typing import Annotated

from pydantic import Field

from fem.modal import ModalModel
from fem.static.deck import with_strain_factors
from models.predictors.metadata import PredictorMetadata
from models.stored import StoredModel
from models.uncertainty.calibration import FusionCalibration
from twin.config.site import Site
from twin.errors import CORRUPT_FILE_ERRORS, NotCommissioned, SiteError
from twin.layout import Layout
from twin.registry.learned import Learned
from twin.registry.provenance import Acceptance, Provenance
from twin.registry.registry import ModelRegistry, RegistryEvent
from twin.registry.version import Baseline, ModelVersion, ProvisionalZero, StoredPredictor
from twin.site.calibration import Calibration, recalibrated
from twin.util.atomic_write import atomic_folder
from twin.util.schema_version import too_new

FORMAT_VERSION = 1
_BASELINE_PREFIX = "accepted-"  # of the names of the baseline's ONNX files


class DamagedVersion(SiteError):
    """A stored version cannot be read."""


class Manifest(StoredModel):
    """A version's `manifest.json`."""

    format_version: Annotated[int, Field(alias="format_version")] = FORMAT_VERSION
    layout: Annotated[Layout | None, Field(alias="layout")]
    zeros: Annotated[dict[str, ProvisionalZero], Field(alias="zeros")]
    predictors: Annotated[list[PredictorMetadata], Field(alias="cards")]
    calibrations: Annotated[dict[str, Calibration], Field(alias="calibrations")] = Field(default_factory=dict)
    fusion_calibration: Annotated[FusionCalibration | None, Field(alias="earned")] = None
    provenance: Annotated[Provenance, Field(alias="provenance")] = Provenance()
    learned: Annotated[Learned, Field(alias="site_learned")] = Learned()
    # These two are the baseline. A version without an acceptance is its own baseline.
    acceptance: Annotated[Acceptance | None, Field(alias="acceptance")] = None
    baseline_bnns: Annotated[list[PredictorMetadata], Field(alias="accepted")] = Field(default_factory=list)
    # Each ONNX file has a checksum, because a damaged weight would load without any error.
    sha256: Annotated[dict[str, str], Field(alias="sha256")] = Field(default_factory=dict)


def load_predictors(site: Site) -> ModelVersion:
    """The current version, checked against the site file. It is empty if the site needs and has none."""
    return checked_against_site(site, read_current(site))


def load_version(site: Site, version: str) -> ModelVersion:
    """A version that need not be current, such as one that a journal names. "" gives the empty version."""
    return matched_to_site(site, read_version(site, version) if version else ModelVersion())


def checked_against_site(site: Site, stored: ModelVersion) -> ModelVersion:
    """As `matched_to_site`, but raises if a sensor's calibration has changed since the training."""
    if changed := recalibrated(site, stored.calibrations):
        raise SiteError(
            f"{site.path}: the unit, sign, gain, zero, point or bearing of {changed[0]} has changed since "
            f"the predictors were trained. Undo the change, or run: twin train {site.folder} FILE..."
        )
    return matched_to_site(site, stored)


def without_outdated_predictors(site: Site, stored: ModelVersion) -> ModelVersion:
    """Drops what was learned from the records of a sensor whose calibration has changed since then."""
    stored = _without_outdated_factors(site, stored)
    changed = recalibrated(site, stored.calibrations)
    if not changed:
        return stored
    return replace(
        stored.keeping(lambda predictor: not predictor.learned_from_any(changed)),
        zeros={name: zero for name, zero in stored.zeros.items() if name not in changed},
        calibrations={name: setting for name, setting in stored.calibrations.items() if name not in changed},
    )


def matched_to_site(site: Site, stored: ModelVersion) -> ModelVersion:
    """The part of a version that the site can use. Raises if its model is not of the site's structure.

    A site without a structure uses neither the model nor the predictors that were trained on its simulations.
    """
    if not site.structure:
        measured = stored.keeping(lambda predictor: predictor.is_measured)
        is_empty = not (measured.predictors or measured.baseline.bnns)
        return replace(measured, model=None, layout=None, version="" if is_empty else stored.version)
    if stored.layout is None:
        raise NotCommissioned(
            f"{site.path} has a [structure] but no model yet. Run: twin commission {site.folder}"
        )
    if change := stored.layout.mismatch(Layout.of(site)):
        raise NotCommissioned(
            f"{site.path}: {change} since commissioning. Run: twin commission {site.folder}"
        )
    return _without_outdated_factors(site, stored)


def _without_outdated_factors(site: Site, stored: ModelVersion) -> ModelVersion:
    """Drops the factor that retraining has put on a gauge, if that gauge has been recalibrated since.

    All the factors go if any other sensor has been, since they were measured against it.
    """
    if not (stored.layout and stored.layout.strain_factors and stored.model):
        return stored
    changed = stored.learned.installations.keys() - stored.learned.valid_for(site).installations.keys()
    channels = [channel for channel in site.filter_channels if channel.name in changed]
    places = {each.place for each in channels if each.traits.is_strain}
    is_every_gauge = any(not each.traits.is_strain for each in channels)
    factors = stored.layout.strain_factors
    if not (undone := {at: 1 / factor for at, factor in factors.items() if is_every_gauge or at in places}):
        return stored
    kept = {at: factor for at, factor in factors.items() if at not in undone}
    layout = stored.layout.model_copy(update={"strain_factors": kept})
    return replace(stored, model=with_strain_factors(stored.model, undone), layout=layout)


def read_current(site: Site) -> ModelVersion:
    """The current version as it was stored, or the empty version if there is none."""
    registry = ModelRegistry(site.folder)
    if not (registry.folder / "current").exists():
        return ModelVersion()
    return read_version(site, registry.current)


def read_version(site: Site, version: str) -> ModelVersion:
    """A version as it was stored, whatever the site file now says."""
    folder = ModelRegistry(site.folder).folder / version
    with _reporting_damage(folder):
        manifest = read_manifest(site, version)

        def read_predictor(metadata: PredictorMetadata, prefix: str = "") -> StoredPredictor:
            name = prefix + StoredPredictor(metadata, b"").name
            onnx = (folder / f"{name}.onnx").read_bytes()
            if manifest.sha256.get(name) not in (None, hashlib.sha256(onnx).hexdigest()):
                raise ValueError(f"{name}.onnx is not the file that was stored")
            return StoredPredictor(metadata, onnx)

        stored = ModelVersion(
            predictors=tuple(read_predictor(metadata) for metadata in manifest.predictors),
            model=ModalModel.load(folder / "model.npz") if manifest.layout else None,
            layout=manifest.layout and manifest.layout.model_copy(update={"folder": site.folder}),
            zeros=manifest.zeros,
            version=version,
            calibrations=manifest.calibrations,
            fusion_calibration=manifest.fusion_calibration,
            provenance=manifest.provenance,
            learned=manifest.learned,
        )
        if manifest.acceptance is None:
            return stored
        bnns = [read_predictor(metadata, _BASELINE_PREFIX) for metadata in manifest.baseline_bnns]
        return replace(stored, separate_baseline=Baseline.of(bnns, manifest.acceptance))


def read_manifest(site: Site, version: str) -> Manifest:
    folder = ModelRegistry(site.folder).folder / version
    with _reporting_damage(folder):
        stored = json.loads((folder / "manifest.json").read_bytes())
        if stored["format_version"] > FORMAT_VERSION:
            raise too_new(folder)
        return Manifest.model_validate(stored)


@contextmanager
def _reporting_damage(folder: Path) -> Iterator[None]:
    """Turns any error of reading or parsing into a `DamagedVersion` that says what to do."""
    try:
        yield
    except SiteError:
        raise
    except CORRUPT_FILE_ERRORS as error:
        reason = str(error).partition("\n")[0]
        raise DamagedVersion(
            f"{folder} is damaged ({reason}). Go back to an earlier version with twin versions rollback, "
            f"or delete {folder.with_name('current')} and train again."
        ) from error


def store_predictors(site: Site, new: ModelVersion, provenance: Provenance | None = None) -> str:
    """Writes the next version and makes it current. A run that dies leaves the current one in place."""
    provenance = provenance or Provenance()
    version = write_version(site, new, provenance)
    registry = ModelRegistry(site.folder)
    with registry.writing():
        registry.put_in_use(RegistryEvent(event="promoted", version=version, by=provenance.made_by))
    return version


def write_version(site: Site, new: ModelVersion, provenance: Provenance) -> str:
    """Writes the next version without putting it in use, and returns its name.

    The folder gets its number only when it is whole on the disk.
    """
    baseline = new.separate_baseline
    baseline_bnns = baseline.bnns if baseline else ()
    graphs = {predictor.name: predictor.onnx for predictor in new.predictors}
    graphs |= {_BASELINE_PREFIX + bnn.name: bnn.onnx for bnn in baseline_bnns}
    manifest = Manifest(
        layout=new.layout,
        zeros=new.zeros,
        predictors=[predictor.metadata for predictor in new.predictors],
        calibrations=new.calibrations,
        provenance=_with_ancestry(provenance, new),
        fusion_calibration=new.fusion_calibration,
        learned=new.learned,
        acceptance=baseline.acceptance if baseline else None,
        baseline_bnns=[bnn.metadata for bnn in baseline_bnns],
        sha256={name: hashlib.sha256(graph).hexdigest() for name, graph in graphs.items()},
    )
    files = {f"{name}.onnx": graph for name, graph in graphs.items()}
    if new.model:
        model_file = BytesIO()
        new.model.save(model_file)
        files["model.npz"] = model_file.getvalue()

    registry = ModelRegistry(site.folder)
    with registry.writing():
        version = f"{max(map(int, registry.versions()), default=0) + 1:04}"
        if manifest.acceptance and not manifest.acceptance.version:
            manifest.acceptance = manifest.acceptance.model_copy(update={"version": version})
        files["manifest.json"] = manifest.model_dump_json().encode() + b"\n"
        with atomic_folder(registry.folder / version) as scratch:
            for name, content in files.items():
                (scratch / name).write_bytes(content)
        return version


def _with_ancestry(provenance: Provenance, new: ModelVersion) -> Provenance:
    """Adds the time and the parent, whose name and provenance `new` still carries."""
    update: dict[str, object] = {"created_ns": time.time_ns(), "parent": new.version}
    if provenance.made_by != "commission" and provenance.commissioned_factors is None:
        update["commissioned_factors"] = new.provenance.commissioned_factors
    return provenance.model_copy(update=update)
