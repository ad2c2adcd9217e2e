"""Sensor health: says which of a site's channels are faulty, and keeps their readings out of the estimate."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from fem.modal import ModalModel
from streams.align import Rows
from streams.block import Block, Mask
from streams.grid import Grid
from streams.health.faults import FAULTS, MESSAGES, Fault, HealthChange
from streams.health.jumps import JumpTerms
from streams.health.screen import Screen, ScreenState, Terms
from twin import fixes
from twin.sensors import POSITION_KINDS, Channel
from twin.site import Site

_HOUR_S, _NEVER = 3600.0, np.inf


class _Habits(NamedTuple):
    """Of a kind of channel, as in `Terms`."""

    stuck_s: float = _NEVER
    dead_s: float = _NEVER
    least_jump: float = _NEVER
    fastest: float = 0.0
    jump_unseen: float = _NEVER
    impossible: float = _NEVER


_HABITS = {
    "accelerometer": _Habits(0.5, 30, least_jump=0.02),
    "gnss": _Habits(2, 30, least_jump=0.05, fastest=0.2, jump_unseen=1.0, impossible=0.5),
    "displacement": _Habits(5, 24 * _HOUR_S, least_jump=0.005, fastest=0.2),
    "strain": _Habits(2, 6 * _HOUR_S, least_jump=15e-6, fastest=100e-6),
    "anemometer": _Habits(60, 24 * _HOUR_S),
    "temperature": _Habits(2 * _HOUR_S, 24 * _HOUR_S),
    "pressure": _Habits(6 * _HOUR_S, 24 * _HOUR_S),
}


@dataclass(frozen=True, eq=False)
class Screened:
    rows: Block
    zeroed: Block
    codes: NDArray[np.uint8]  # (rows, channels): 0 for a sound one, else 1 + its fault's place in `FAULTS`
    changes: tuple[HealthChange, ...]


@dataclass
class HealthState:
    codes: NDArray[np.uint8]
    screen: ScreenState | None = None


class Health:
    def __init__(self, site: Site, grid: Grid, model: ModalModel | None = None) -> None:
        self._channels, self._grid = site.channels, grid
        self._terms = _terms(site, has_model=model is not None)
        names = [channel.name for channel in site.channels]
        self._doubt = fixes.Doubt(names, [channel.noise or 1 for channel in site.channels], names)
        self._is_signal = np.array([channel.kind != "quality" for channel in site.channels])
        self._siblings = _same([channel.sensor for channel in site.channels]) & self._is_signal
        self.state = HealthState(np.zeros(len(names), np.uint8))

    @property
    def state(self) -> HealthState:
        return self._state

    @state.setter
    def state(self, state: HealthState) -> None:
        self._state = state
        self._screen = Screen(self._terms, state.screen, self._grid.step_s) if state.screen else None

    @property
    def faults(self) -> dict[str, Fault]:
        """Of the channels that have one now."""
        codes = zip(self._channels, self.state.codes.tolist(), strict=True)
        return {channel.name: FAULTS[code - 1] for channel, code in codes if code}

    def restart(self) -> None:
        """After a gap in all data. A fault outlasts it."""

    def screen(self, rows: Block, zeroed: Block) -> Screened:
        """`rows` are the aligner's next, and `zeroed` the same less their zeros."""
        first = self._grid.index(int(rows.time_ns[0]))
        if self._screen is None:
            self.state.screen = ScreenState.at(first, len(self._channels))
            self._screen = Screen(self._terms, self.state.screen, self._grid.step_s)
        rough = self._doubt(rows) > fixes.POOR
        spiked, clipped = (rows.spiked, rows.clipped) if isinstance(rows, Rows) else (rough & False,) * 2
        codes, correction = np.zeros(rough.shape, np.uint8), np.empty(rough.shape)
        spell = self._screen.spell_rows
        for start in range(-(first % spell), len(rows), spell):
            its = slice(max(start, 0), start + spell)
            found = self._screen.run(
                first + its.start, zeroed.values[its], spiked[its], clipped[its], rough[its]
            )
            correction[its] = np.where(found.withheld, np.nan, found.bias)
            if (faults := np.array(found.faults)).any():
                codes[its] = self._codes(faults)
        return Screened(
            Block(rows.channels, rows.time_ns, rows.values - correction),
            Block(rows.channels, rows.time_ns, zeroed.values - correction),
            codes,
            self._changes(rows, codes),
        )

    def _codes(self, faults: Mask) -> NDArray[np.uint8]:
        """A sensor that is silent as a whole has an alarm of its own."""
        silent = faults[0].copy()
        faults[0] &= ~silent @ self._siblings.T
        codes = np.where(faults.any(axis=0) & self._is_signal, faults.argmax(axis=0) + 1, 0)
        return np.where(silent & ~faults[0], 0, codes).astype(np.uint8)

    def _changes(self, rows: Block, codes: NDArray[np.uint8]) -> tuple[HealthChange, ...]:
        before, self.state.codes = np.concatenate([self.state.codes[None], codes[:-1]]), codes[-1].copy()
        changes = []
        for row, column in zip(*np.nonzero(codes != before), strict=True):
            channel, fault = self._channels[column], (None, *FAULTS)[codes[row, column]]
            time_ns = int(rows.time_ns[row])
            changes.append(HealthChange(time_ns, channel.sensor, channel.name, fault, MESSAGES[fault]))
        return tuple(changes)


def _terms(site: Site, has_model: bool) -> Terms:
    channels = site.channels
    habits = [_HABITS.get(each.kind) or _HABITS.get(each.component, _Habits()) for each in channels]
    stuck_s, dead_s, least_jump, fastest, jump_unseen, impossible = np.array(habits).T
    kinds = np.array([channel.kind for channel in channels])
    return Terms(
        noise=np.array([channel.noise or 1e-3 for channel in channels]),
        stuck_s=stuck_s,
        dead_s=dead_s,
        rests_at_zero=kinds == "anemometer",
        least_jump=least_jump,
        fastest=fastest,
        jump_unseen=jump_unseen,
        jumps=JumpTerms(
            witnesses=_witnesses(channels, has_model),
            impossible=impossible,
            is_biased=kinds == "accelerometer",
            is_rooted=np.isin(kinds, POSITION_KINDS) & [channel.zero is not None for channel in channels],
        ),
    )


def _witnesses(channels: tuple[Channel, ...], has_model: bool) -> Mask:
    """(channels, channels): those of other sensors that would feel a real step in each."""
    kinds = np.array([channel.kind for channel in channels])
    shakes, bends, is_gnss = (kinds == kind for kind in ("accelerometer", "strain", "gnss"))
    places = np.isin(kinds, POSITION_KINDS)
    beside = _same([f"{channel.point}\n{channel.component}" for channel in channels])
    # Receivers share a base station and a sky, so they jump together; and their noise hides a jolt.
    found = np.outer(shakes, shakes) | (np.outer(places, shakes | (places & ~is_gnss)) & beside)
    found |= np.outer(bends, bends | shakes) & (np.count_nonzero(bends) > 2)
    if has_model:
        found |= np.outer(is_gnss, shakes)
    return np.asarray(found & ~_same([channel.sensor for channel in channels]))


def _same(labels: list[str]) -> Mask:
    _, number = np.unique(labels, return_inverse=True)
    return np.asarray(number[:, None] == number)
