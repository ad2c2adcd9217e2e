"""What a modal model is built from: the structure, and the places where it is probed."""

import hashlib
import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Annotated

from pydantic import ConfigDict, Field

from fem.analysis.spectrum import Spectrum
from fem.builders.truss import TrussBridge
from fem.errors import StructureError
from fem.importers.settings import ModeTable, Script
from fem.modal import ModalModel, Probe
from fem.static.deck import Deck, DeckChange, with_strain_factors
from fem.structure.frame import Frame, vary
from fem.structure.parameters import Builder
from models.stored import StoredModel
from twin.config.channels import Channel
from twin.config.places import Place
from twin.config.site import Site
from twin.config.structure import Structure
from twin.errors import SiteError

Seed = int | tuple[int, ...]


class Layout(StoredModel):
    """Everything that decides a modal model. Equal layouts give equal models, so one is stored with each."""

    model_config = ConfigDict(frozen=True)

    structure: Annotated[Structure, Field(alias="structure")]
    # The places whose displacements and rotations are probed, and then those whose strain is.
    points: Annotated[dict[str, Place], Field(alias="points")]
    gauges: Annotated[dict[str, Place], Field(alias="gauges")]
    # The factors on the structure's parameters that model updating found.
    factors: Annotated[dict[str, float], Field(alias="factors")] = Field(default_factory=dict)
    # For each gauge, the factor on the strain of its section that retraining found.
    strain_factors: Annotated[dict[str, float], Field(alias="strain_factors")] = Field(default_factory=dict)
    # What retraining has changed in the stiffness of the solved model.
    deck_change: Annotated[DeckChange | None, Field(alias="deck_change")] = None
    # The SHA-256 digest of each file of a script or a table of modes.
    digests: Annotated[dict[str, str], Field(alias="digests")] = Field(default_factory=dict)
    folder: Path = Field(default=Path(), exclude=True)  # the site's folder

    @classmethod
    def of(cls, site: Site) -> "Layout":
        """The layout that the site file describes, with no factors."""
        if not site.structure:
            raise SiteError(
                f"{site.path} has no [structure], and this needs a model of the bridge. Add one, "
                "or learn from measured records with: twin train"
            )
        points = [point.name for point in site.points]
        points += [channel.place for channel in site.filter_channels if not channel.traits.is_strain]
        gauges = {channel.place: site.places[channel.place] for channel in site.strain_channels}
        gauges |= {cable.place: cable.at for cable in site.modelled_cables}
        gauges |= {detail.place: detail.at for detail in site.details if detail.at}
        return cls(
            structure=_with_eta(site.structure),
            points={place: site.places[place] for place in points},
            gauges=gauges,
            digests=_digests(site.structure, site.folder),
            folder=site.folder,
        )

    def mismatch(self, wanted: "Layout") -> str | None:
        """Why a model of this layout cannot serve for `wanted`, if it cannot."""
        if wanted.structure != self.structure:
            return "[structure] has changed"
        if changed := set(wanted.digests.items()) ^ set(self.digests.items()):
            return f"{min(changed)[0]} has changed"
        for present, needed in ((self.points, wanted.points), (self.gauges, wanted.gauges)):
            for place, position in needed.items():
                if present.get(place) != position:
                    return f"'{place}' was added or moved"
        return None

    @property
    def fingerprint(self) -> str:
        """A short hash that names the files solved from this layout."""
        unused = {
            name
            for name in ("factors", "strain_factors", "deck_change", "digests")
            if not getattr(self, name)
        }
        return hashlib.sha256(self.model_dump_json(exclude=unused).encode()).hexdigest()[:12]

    @property
    def parameters(self) -> tuple[str, ...]:
        """The names of the parameters on which updating may put a factor."""
        structure = self.structure
        return tuple(structure.parameters if isinstance(structure, Script) else structure.PARAMETERS)

    def with_factors(self, factors: Mapping[str, float]) -> "Layout":
        """The same layout with these factors on the site file's parameters, in place of any that it had."""
        return self.model_copy(update={"factors": {name: float(factor) for name, factor in factors.items()}})

    def frame(self, bridge_seed: Seed | None = None) -> Frame:
        """The members of a parametric structure. With a seed they vary as those of a real bridge would."""
        if not isinstance(self.structure, Builder):
            raise StructureError(
                f"this needs a builder's members, which a {self.structure.type} does not give"
            )
        frame = self.structure.scaled(self.factors).frame()
        return frame if bridge_seed is None else vary(frame, bridge_seed)

    def solve(self, bridge_seed: Seed | None = None) -> ModalModel:
        """The twin's modal model or, with a seed, that of a bridge that differs as a real one would."""
        model = self._solved(bridge_seed)
        if self.deck_change:
            model = self.deck_change.applied(Deck(model))
        return with_strain_factors(model, self.strain_factors)

    def _solved(self, bridge_seed: Seed | None) -> ModalModel:
        from fem.analysis.reduction import reduce
        from fem.importers.script_model import script_model
        from fem.importers.table_model import table_model

        request = (self.folder, self.points, self.gauges, self.factors, bridge_seed)
        with naming_the_site(self.folder):
            if isinstance(self.structure, Script):
                return script_model(self.structure, *request)
            if isinstance(self.structure, ModeTable):
                return table_model(self.structure, *request)
            return reduce(self.frame(bridge_seed), self.points, self.gauges)

    def spectrum(self, modes: int = 30) -> Spectrum:
        """The lowest modes alone, without the static correction that takes most of a solve's time."""
        from fem.analysis.reduction import frame_spectrum
        from fem.importers.script_model import script_spectrum
        from fem.importers.table_model import table_spectrum

        request = (self.folder, self.points, self.gauges, self.factors, modes)
        with naming_the_site(self.folder):
            if isinstance(self.structure, Script):
                return script_spectrum(self.structure, *request)
            if isinstance(self.structure, ModeTable):
                return table_spectrum(self.structure, *request)
            return frame_spectrum(self.frame(), self.points, self.gauges, modes)


@contextmanager
def naming_the_site(folder: Path) -> Iterator[None]:
    """Puts the path of the site file before the message of any `StructureError`."""
    try:
        yield
    except StructureError as error:
        raise StructureError(f"{folder / 'site.toml'}: {error}") from None


def _with_eta(structure: Structure) -> Structure:
    """A truss that states no η takes the joint network's prediction."""
    if not isinstance(structure, TrussBridge) or structure.eta is not None:
        return structure
    from twin.joints.eta import SHIPPED, joint_eta

    return replace(structure, eta=round(joint_eta("network", SHIPPED, **structure.truss.in_mm).eta, 3))


def _digests(structure: Structure, folder: Path) -> dict[str, str]:
    with naming_the_site(folder):
        sources = [] if isinstance(structure, Builder) else structure.sources(folder)
    return {
        Path(os.path.relpath(path, folder)).as_posix(): hashlib.sha256(path.read_bytes()).hexdigest()
        for path in sources
    }


def probe_of(channel: Channel) -> Probe:
    """The probe of the FE model that a channel of the filter is built to measure."""
    return Probe._make((channel.place, channel.model.row.main_quantity))
