"""What all stages that compute indicators have in common."""

from collections.abc import Mapping, Sequence

from models.outputs import Quantity
from streams.block import Block
from twin.registry.version import ModelVersion
from twin.results import Estimates, Indicator
from twin.util.components import Component


class IndicatorStage:
    sampled_channels: Sequence[str] = ()  # those that it needs at their own rate

    def run(
        self, rows: Block, estimates: Mapping[Quantity, Estimates], samples: Sequence[Block]
    ) -> Sequence[Indicator]:
        """Takes consecutive rows, less their zeros and faults, and returns the indicators that they complete.

        `samples` are the raw ones of those rows, treated alike. The indicators must not depend on how the
        rows are cut.
        """
        raise NotImplementedError

    def finish(self, last_row_ns: int) -> Sequence[Indicator]:
        """Returns the indicators that were waiting for more rows, where none follows this one."""
        return ()

    @property
    def experience(self) -> float:
        """A figure that grows as it gathers its baseline or its total. The state with more is the better."""
        return 0

    def use(self, version: ModelVersion) -> None:
        """Uses this version's model from the next row on."""

    def components(self) -> list[Component]:
        """Its state, which outlasts every edit of the site file that its own fingerprints leave out."""
        raise NotImplementedError
