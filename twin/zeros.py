"""Provisional zeros, for the channels to which the site file gives none."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from streams.block import Block, Floats, Times
from twin.predictors import ProvisionalZero
from twin.sensors import POSITION_KINDS
from twin.site import Site


def is_relative(site: Site) -> bool:
    """Whether a site with a model has position sensors, but none that knows its zero."""
    positions = site.channels_of(*POSITION_KINDS)
    return bool(site.structure and positions) and all(channel.zero is None for channel in positions)


@dataclass
class ZerosState:
    value: Floats  # (channels,), NaN until a channel's first reading
    time_ns: Times


class Zeros:
    """Takes each such channel's first reading as its zero, unless `inherited` has one."""

    def __init__(self, site: Site, inherited: Mapping[str, ProvisionalZero]) -> None:
        self._names = [channel.name for channel in site.channels]
        # Strain relative to the unloaded bridge would contradict GNSS relative to some moment.
        again = ("strain",) if is_relative(site) else ()
        unknown = np.array([channel.zero is None or channel.kind in again for channel in site.channels])
        self.state = ZerosState(np.where(unknown, np.nan, 0), np.zeros(len(unknown), np.int64))
        for column in np.flatnonzero(unknown):
            if zero := inherited.get(self._names[column]):
                self.state.value[column], self.state.time_ns[column] = zero.value, zero.time_ns
        self._provisional = unknown

    def apply(self, rows: Block) -> Block:
        state, present = self.state, np.isfinite(rows.values)
        for column in np.flatnonzero(np.isnan(state.value) & present.any(axis=0)):
            first = present[:, column].argmax()
            state.value[column], state.time_ns[column] = rows.values[first, column], rows.time_ns[first]
        return Block(rows.channels, rows.time_ns, rows.values - state.value)

    def taken(self) -> dict[str, ProvisionalZero]:
        state = self.state
        return {
            self._names[column]: ProvisionalZero(
                value=state.value[column], time_ns=int(state.time_ns[column])
            )
            for column in np.flatnonzero(self._provisional & np.isfinite(state.value))
        }
