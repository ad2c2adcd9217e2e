"""The state of a channel, and the one rule by which a lasting change in its readings is judged.

    SOUND -> SUSPECT -> FAULTY        other sensors contradict it, or its signal is no measurement
                     -> MOVED         another sensor confirms it, so the bridge has moved
                     -> UNCONFIRMED   no other sensor can tell, so it is believed and marked

A channel is sound again when its readings return.
"""

from dataclasses import dataclass
from enum import IntEnum

from streams.block import Floats, Mask


class State(IntEnum):
    """Where a channel's residuals lead to different states, it has the highest. The numbers are stored."""

    SOUND = 0
    MOVED = 1
    SUSPECT = 2
    UNCONFIRMED = 3
    FAULTY = 4


def verdict(*, is_confirmed: bool, is_contradicted: bool) -> State:
    """One sensor that has felt a change outweighs any number that have not, for a change may be local."""
    if is_confirmed:
        return State.MOVED
    return State.FAULTY if is_contradicted else State.UNCONFIRMED


@dataclass(frozen=True, eq=False)
class References:
    """Which channels can speak of a change in which. In the matrices, row i is for a change in channel i."""

    confirming: Mask  # those whose shaking shows that the bridge moved
    contradicting: Mask  # those that a real step would shake
    neighbours: Mask  # the position sensors that a real change of position would move about as far
    redundant: Mask  # the other sensors that should read the very same
    alike: Mask  # the other sensors whose lasting change, at the same time, shows that the bridge moved
    is_acceleration: Mask
    is_position: Mask
    is_receiver: Mask
    is_vertical: Mask
    has_known_zero: Mask  # a jump to its zero ends a fault, and does not start one
    least_shift: Floats  # a smaller one may be the weather's doing at this sensor alone
    impossible_step: Floats  # a larger one is not used until it has lasted, even if nothing contradicts it

    def among(self, chosen: Mask) -> "References":
        """The same for some of the channels."""
        parts = {
            name: each[chosen][:, chosen] if each.ndim == 2 else each[chosen]
            for name, each in vars(self).items()
        }
        return References(**parts)
