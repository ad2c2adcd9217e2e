"""A site's stored predictors: numbered versions under `predictors/`, of which one is current.

A version is a folder with a manifest, the ONNX files and, for a site with a structure, the modal model. It is
never changed once written, and it holds no pickle.
"""

import json
import tempfile
import zipfile
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
from pydantic import BaseModel, ValidationError

from fem.modal import ModalModel
from models.cards import Card, MhaBiLstmCard
from twin.errors import NotCommissioned, SiteError
from twin.layout import Layout
from twin.site import Site
from twin.tables import staged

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


class _Manifest(BaseModel):
    format_version: int = FORMAT_VERSION
    layout: Layout | None
    zeros: dict[str, ProvisionalZero]
    cards: list[Card]


def load_predictors(site: Site) -> PredictorSet:
    """The current version, checked against the site file; an empty set if the site needs and has none."""
    stored = read_current(site)
    if not site.structure:
        measured = tuple(each for each in stored.predictors if each.card.label.origin == "measured")
        return PredictorSet(measured, zeros=stored.zeros, version=stored.version if measured else "")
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
    folder = pointer.with_name(pointer.read_text().strip() or "missing")
    try:
        stored = json.loads((folder / "manifest.json").read_bytes())
        if stored["format_version"] > FORMAT_VERSION:
            raise SiteError(f"{folder} was written by a newer bridgetwin. Upgrade to open it.")
        manifest = _Manifest.model_validate(stored)
        named = [Predictor(card, b"") for card in manifest.cards]
        predictors = tuple(
            Predictor(each.card, (folder / f"{each.name}.onnx").read_bytes()) for each in named
        )
        model = ModalModel.load(folder / "model.npz") if manifest.layout else None
    except (OSError, json.JSONDecodeError, ValidationError, KeyError, zipfile.BadZipFile) as error:
        raise SiteError(
            f"{folder} is damaged ({str(error).splitlines()[0]}). Write an earlier version's number in "
            f"{pointer}, or delete that file and train again."
        ) from error
    return PredictorSet(predictors, model, manifest.layout, manifest.zeros, folder.name)


def store_predictors(site: Site, new: PredictorSet) -> str:
    """Writes the next version and makes it current. A run that dies leaves the current one in place."""
    root = site.folder / "predictors"
    root.mkdir(exist_ok=True)
    with tempfile.TemporaryDirectory(dir=root, prefix=".") as scratch:
        folder = Path(scratch) / "version"
        folder.mkdir()
        manifest = _Manifest(layout=new.layout, zeros=new.zeros, cards=[each.card for each in new.predictors])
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
