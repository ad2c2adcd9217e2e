"""What a modal model is built from: the structure, and the places where it is probed."""

import hashlib

from pydantic import BaseModel

from fem.cable_stayed import CableStayed
from fem.modal import ModalModel, Probe
from twin.errors import SiteError
from twin.sensors import MOTION_KINDS, Channel, Position
from twin.site import Site


class Layout(BaseModel, frozen=True):
    structure: CableStayed
    points: dict[str, Position]
    gauges: dict[str, Position]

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
            points={place: site.positions_m[place] for place in moving},
            gauges={each.place: site.positions_m[each.place] for each in site.channels_of("strain")},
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
        return hashlib.sha256(self.model_dump_json().encode()).hexdigest()[:12]

    def solve(self, bridge_seed: int | tuple[int, ...] | None = None) -> ModalModel:
        """The twin, or with a seed a bridge that differs from it as a real one would. Needs OpenSees."""
        from fem.frame import vary
        from fem.reduction import reduce

        frame = self.structure.frame()
        return reduce(frame if bridge_seed is None else vary(frame, bridge_seed), self.points, self.gauges)


def probe_of(channel: Channel) -> Probe:
    return Probe._make((channel.place, "strain" if channel.kind == "strain" else channel.component))
