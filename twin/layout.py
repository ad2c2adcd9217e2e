"""What a modal model is built from: the structure, and the places where it is probed."""

import hashlib
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path

from pydantic import BaseModel, Field

from fem.errors import StructureError
from fem.frame import Frame, vary
from fem.modal import ModalModel, Probe
from fem.spectrum import Spectrum
from twin.errors import SiteError
from twin.places import Place
from twin.sensors import MOTION_KINDS, Channel
from twin.site import Site
from twin.structure import Structure

Seed = int | tuple[int, ...]


class Layout(BaseModel, frozen=True):
    structure: Structure
    points: dict[str, Place]
    gauges: dict[str, Place]
    factors: dict[str, float] = {}  # on the structure's parameters, as updating found them
    folder: Path = Field(default=Path(), exclude=True)  # the site's

    @classmethod
    def of(cls, site: Site) -> "Layout":
        if not site.structure:
            raise SiteError(
                f"{site.path} has no [structure], and this needs a model of the bridge. Add one, "
                "or learn from measured records with: twin train"
            )
        moving = [point.name for point in site.points] + [
            each.place for each in site.channels_of(*MOTION_KINDS)
        ]
        return cls(
            structure=site.structure,
            points={place: site.places[place] for place in moving},
            gauges={each.place: site.places[each.place] for each in site.channels_of("strain")},
            folder=site.folder,
        )

    def lacks(self, wanted: "Layout") -> str | None:
        """Why a model of this layout cannot serve for `wanted`, if it cannot."""
        if wanted.structure != self.structure:
            return "[structure] has changed"
        for own, needed in ((self.points, wanted.points), (self.gauges, wanted.gauges)):
            for place, position in needed.items():
                if own.get(place) != position:
                    return f"'{place}' was added or moved"
        return None

    @property
    def fingerprint(self) -> str:
        return hashlib.sha256(self.model_dump_json(exclude=self._unused).encode()).hexdigest()[:12]

    @property
    def _unused(self) -> set[str]:
        return {name for name in ("factors",) if not getattr(self, name)}

    @property
    def parameters(self) -> tuple[str, ...]:
        return tuple(self.structure.PARAMETERS)

    def with_factors(self, factors: Mapping[str, float]) -> "Layout":
        """With these factors on the site file's parameters, in place of any that it had."""
        return self.model_copy(update={"factors": {name: float(each) for name, each in factors.items()}})

    def frame(self, bridge_seed: Seed | None = None) -> Frame:
        frame = self.structure.scaled(self.factors).frame()
        return frame if bridge_seed is None else vary(frame, bridge_seed)

    def solve(self, bridge_seed: Seed | None = None) -> ModalModel:
        """The twin, or with a seed a bridge that differs from it as a real one would."""
        from fem.reduction import reduce

        with self._naming_the_site():
            return reduce(self.frame(bridge_seed), self.points, self.gauges)

    def spectrum(self, modes: int = 30) -> Spectrum:
        """The lowest modes alone, which is several times quicker."""
        from fem.reduction import frame_spectrum

        with self._naming_the_site():
            return frame_spectrum(self.frame(), self.points, self.gauges, modes)

    @contextmanager
    def _naming_the_site(self) -> Iterator[None]:
        try:
            yield
        except StructureError as error:
            raise StructureError(f"{self.folder / 'site.toml'}: {error}") from None


def probe_of(channel: Channel) -> Probe:
    return Probe._make((channel.place, "strain" if channel.kind == "strain" else channel.component))
