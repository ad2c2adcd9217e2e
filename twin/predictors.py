"""A site's stored predictors: numbered versions under `predictors/`, of which one is current.

A version is a folder with a manifest, the ONNX files and, for a site with a structure, the modal model. It is
never changed once written, and it holds no pickle.
"""

import hashlib
import json
import tempfile
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np
from pydantic import BaseModel

from fem.modal import ModalModel
from models.cards import Card, MhaBiLstmCard
from twin.calibration import Calibration, recalibrated
from twin.errors import DAMAGE, NotCommissioned, SiteError
from twin.layout import Layout
from twin.site import Site
from twin.staging import staged

FORMAT_VERSION = 1


@dataclass(frozen=True, eq=False)
class Predictor:
    card: Card
    onnx: bytes

    @property
    def name(self) -> str:
        situation = [self.card.situation] if isinstance(self.card, MhaBiLstmCard) else []
        return "-".join([self.card.kind, self.card.label.origin, *situation])

    @property
    def is_measured(self) -> bool:
        return self.card.label.origin == "measured"

    @property
    def held_out_rmse_m(self) -> float:
        """Over all its series."""
        return float(np.sqrt(np.mean(self.card.held_out_rmse_m**2)))


class ProvisionalZero(BaseModel):
    value: float
    time_ns: int


@dataclass(frozen=True, eq=False)
class PredictorSet:
    predictors: tuple[Predictor, ...] = ()
    model: ModalModel | None = None
    layout: Layout | None = None  # what the model was built from
    # Measured predictors learned displacement relative to these, so the monitor must go on using them.
    zeros: dict[str, ProvisionalZero] = field(default_factory=dict)
    version: str = ""
    calibrations: dict[str, Calibration] = field(default_factory=dict)  # that those and `zeros` rest on


class _Manifest(BaseModel):
    format_version: int = FORMAT_VERSION
    layout: Layout | None
    zeros: dict[str, ProvisionalZero]
    cards: list[Card]
    calibrations: dict[str, Calibration] = {}
    sha256: dict[str, str] = {}  # of each ONNX file, in which a changed weight would go unnoticed


def load_predictors(site: Site) -> PredictorSet:
    """The current version, checked against the site file; an empty set if the site needs and has none."""
    stored = read_current(site)
    if changed := recalibrated(site, stored.calibrations):
        raise SiteError(
            f"{site.path}: the unit, sign, gain, zero, point or bearing of {changed[0]} has changed since "
            f"the predictors were trained. Undo the change, or run: twin train {site.folder} FILE..."
        )
    return fitted(site, stored)


def still_valid(site: Site, stored: PredictorSet) -> PredictorSet:
    """Without what was learned from records, if the site file now reads those otherwise."""
    if not (changed := recalibrated(site, stored.calibrations)):
        return stored
    return replace(
        stored,
        predictors=tuple(each for each in stored.predictors if not each.is_measured),
        zeros={name: zero for name, zero in stored.zeros.items() if name not in changed},
        calibrations={name: its for name, its in stored.calibrations.items() if name not in changed},
    )


def fitted(site: Site, stored: PredictorSet) -> PredictorSet:
    """What of `stored` the site uses. Its model must be of the site's structure."""
    if not site.structure:
        measured = tuple(each for each in stored.predictors if each.is_measured)
        version = stored.version if measured else ""
        return replace(stored, predictors=measured, model=None, layout=None, version=version)
    if stored.layout is None:
        raise NotCommissioned(
            f"{site.path} has a [structure] but no model yet. Run: twin commission {site.folder}"
        )
    if change := stored.layout.lacks(Layout.of(site)):
        raise NotCommissioned(
            f"{site.path}: {change} since commissioning. Run: twin commission {site.folder}"
        )
    return stored


def read_current(site: Site) -> PredictorSet:
    pointer = site.folder / "predictors" / "current"
    if not pointer.exists():
        return PredictorSet()
    return _read_version(site, pointer.read_text(encoding="utf-8-sig", errors="replace").strip())


def load_version(site: Site, version: str) -> PredictorSet:
    """A version that need not be current, as for an old journal. "" stands for none."""
    return fitted(site, _read_version(site, version) if version else PredictorSet())


def _read_version(site: Site, version: str) -> PredictorSet:
    folder, pointer = (site.folder / "predictors" / name for name in (version, "current"))
    try:
        stored = _read(folder)
    except SiteError:
        raise
    except DAMAGE as error:
        reason = str(error).partition("\n")[0]
        raise SiteError(
            f"{folder} is damaged ({reason}). Write an earlier version's number in "
            f"{pointer}, or delete that file and train again."
        ) from error
    return replace(stored, layout=stored.layout and stored.layout.model_copy(update={"folder": site.folder}))


def _read(folder: Path) -> PredictorSet:
    stored = json.loads((folder / "manifest.json").read_bytes())
    if stored["format_version"] > FORMAT_VERSION:
        raise SiteError(f"{folder} was written by a newer bridgetwin. Upgrade to open it.")
    manifest = _Manifest.model_validate(stored)
    predictors = []
    for card in manifest.cards:
        name = Predictor(card, b"").name
        onnx = (folder / f"{name}.onnx").read_bytes()
        if manifest.sha256.get(name) not in (None, hashlib.sha256(onnx).hexdigest()):
            raise ValueError(f"{name}.onnx is not the file that was stored")
        predictors.append(Predictor(card, onnx))
    model = ModalModel.load(folder / "model.npz") if manifest.layout else None
    return PredictorSet(
        tuple(predictors), model, manifest.layout, manifest.zeros, folder.name, manifest.calibrations
    )


def store_predictors(site: Site, new: PredictorSet) -> str:
    """Writes the next version and makes it current. A run that dies leaves the current one in place."""
    root = site.folder / "predictors"
    root.mkdir(exist_ok=True)
    with tempfile.TemporaryDirectory(dir=root, prefix=".") as scratch:
        folder = Path(scratch) / "version"
        folder.mkdir()
        manifest = _Manifest(
            layout=new.layout,
            zeros=new.zeros,
            cards=[each.card for each in new.predictors],
            calibrations=new.calibrations,
            sha256={each.name: hashlib.sha256(each.onnx).hexdigest() for each in new.predictors},
        )
        (folder / "manifest.json").write_text(manifest.model_dump_json() + "\n", encoding="utf-8")
        for predictor in new.predictors:
            (folder / f"{predictor.name}.onnx").write_bytes(predictor.onnx)
        if new.model:
            new.model.save(folder / "model.npz")
        last = max((int(each.name) for each in root.iterdir() if each.name.isdigit()), default=0)
        version = folder.rename(root / f"{last + 1:04}").name
    with staged(root / "current") as pointer:
        pointer.write_text(version + "\n")
    return version
