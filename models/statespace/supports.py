"""The movement of supports, as states of the modal Kalman filter.

In an earthquake each support has a motion e of its own, beside the ground's. Displacements are relative to
the ground, which is the mean of the foundations that carry an accelerometer, or else of all the supports. So
a support moves by d = e − mean(e), and the structure responds as `fem.modal.Supports` says. Each e is white
noise through the filter

    (s + ω₁) (s + ω₂) (s² + √2 ω₃ s + ω₃²) e = w

Its acceleration is flat from ω₂ to ω₃. Below ω₂ the waves are longer than the bridge, so the supports differ
in proportion to the frequency, and below ω₁ the ground itself has little acceleration.

A causal filter cannot tell the slow part of a double integral, and if it tries, it amplifies any shaking that
is faster than it expects. So the states have ω₁ = ω₂, and the slower movement is a term of the variance. In
hindsight, `models.filters.support_integration` adds it.

Supports also settle. Each that a position sensor would see settle has a slow Gauss-Markov state, and
`models.filters.settlement` finds what is faster.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy.linalg import solve_continuous_lyapunov

from fem.modal import ModalModel, Probe, Supports
from models.arrays import Floats, Integers, Mask
from models.sensors import Observation
from models.statespace.output_axes import AXES

_STATES = 4  # of one pattern: its displacement, and three derivatives of that
DISPLACEMENT, _, ACCELERATION, _JERK = np.eye(_STATES)  # each picks one of them

# A probe moves with a support if it follows this much of it, and is this much stiffer than the softest probe.
_FOLLOWS, _RIGID = 0.9, 0.01
NEAR_M = 3.0  # within this, a place counts as on the deck or at a support
# A pattern of shaking has states if it moves the probes by this fraction of what the largest pattern does.
_LEAST_PATTERN = 0.1
_MOST_SHARED = 2  # patterns on each axis
_SHEAR_WAVE_M_S = 300.0  # ω₂ is that of a wave of this speed which is four times as long as the bridge
_LOWER_HZ, _HIGHEST_MIDDLE_HZ, _UPPER_HZ = 0.2, 1.0, 5.0
_UPPER_SHARE = 0.15  # of the rate; ω₃ is no higher, so that the samples tell all of the acceleration
_LEAST_SEEN = 0.3  # position sensors see a support settle if one of them moves by this fraction of it


@dataclass(frozen=True, eq=False)
class SupportShaking:
    """The patterns in which supports shake differently, for an own acceleration of 1 m/s² RMS.

    The first three arrays are those of `fem.modal.Supports`, with the patterns as their first axis.
    """

    influence: Floats
    participation: Floats
    flexibility: Floats
    movement: Floats  # (patterns, 3, supports)
    dynamics: Floats  # F of ẋ = F x + w
    noise_density: Floats  # of w
    slow_variance: float  # of each pattern's displacement that is too slow for the states


def support_shaking(model: ModalModel, observations: Sequence[Observation], step_s: float) -> SupportShaking:
    """A model that does not know its supports has no patterns."""
    supports = model.supports or _no_supports(model)
    movement = _patterns(model, supports, observations)
    quarter_wave_hz = _SHEAR_WAVE_M_S / (4 * max(np.ptp(model.stations_m[:, 0]), 1))
    middle_hz = float(np.clip(quarter_wave_hz, _LOWER_HZ, _HIGHEST_MIDDLE_HZ))
    whole = _Process(_LOWER_HZ, middle_hz, min(_UPPER_HZ, _UPPER_SHARE / step_s))
    followed, each = replace(whole, lower_hz=middle_hz), np.eye(len(movement))
    return SupportShaking(
        influence=np.tensordot(movement, supports.influence),
        participation=np.tensordot(movement, supports.participation),
        flexibility=np.tensordot(movement, supports.flexibility),
        movement=movement,
        dynamics=np.asarray(np.kron(each, followed.dynamics), float),
        noise_density=np.asarray(np.kron(each, followed.noise_density), float),
        slow_variance=whole.variance_m2 - followed.variance_m2,
    )


@dataclass(frozen=True, eq=False)
class SupportReadings:
    """What the accelerometers on supports tell of the patterns, whatever the ground does.

    Readings and states are in the units of the filter's `StateSpace`.
    """

    channels: Integers
    readout: Floats  # (channels, states), the displacement of each one's support, in its unit times s²
    to_states: Floats  # (states, channels), the least change of the patterns that gives such displacements
    resolved_variance: Floats  # (regimes, outputs), the part of the slow variance that they can remove


def resolve_patterns(of_patterns: Floats, of_ground: Floats) -> Floats:
    """The least-squares map (patterns, channels) from readings with these two readouts to the patterns."""
    without_ground = np.eye(len(of_ground)) - of_ground @ np.linalg.pinv(of_ground)
    left, sizes, right = np.linalg.svd(without_ground @ of_patterns, full_matrices=False)
    seen = sizes > _LEAST_PATTERN
    return np.asarray(right[seen].T / sizes[seen] @ left[:, seen].T)


@dataclass(frozen=True)
class _Process:
    """One pattern's motion, by its three corner frequencies."""

    lower_hz: float
    middle_hz: float
    upper_hz: float

    @property
    def dynamics(self) -> Floats:
        lower, middle, upper = 2 * np.pi * np.array([self.lower_hz, self.middle_hz, self.upper_hz])
        _, *coefficients = np.convolve(np.poly([-lower, -middle]), [1, np.sqrt(2) * upper, upper**2])
        return np.vstack([np.eye(_STATES)[1:], np.negative(coefficients[::-1])])

    @property
    def noise_density(self) -> Floats:
        return np.asarray(np.diag(_JERK) / (ACCELERATION @ self._covariance @ ACCELERATION))

    @property
    def variance_m2(self) -> float:
        return float(DISPLACEMENT @ self._covariance @ DISPLACEMENT * self.noise_density.max())

    @property
    def _covariance(self) -> Floats:
        """The stationary covariance under noise of unit density."""
        return np.asarray(solve_continuous_lyapunov(self.dynamics, -np.diag(_JERK)))


def _patterns(model: ModalModel, supports: Supports, observations: Sequence[Observation]) -> Floats:
    """The movement (patterns, 3, supports) in each pattern.

    A support that carries an accelerometer has a pattern of its own. The rest share the principal components
    of what they do to the probes.
    """
    carried = carrying_supports(model, observations)
    is_ground = _instrumented_foundations(model, supports, observations, carried)
    is_ground |= not is_ground.any()
    relative = np.eye(len(is_ground)) - is_ground / max(is_ground.sum(), 1)
    is_translation = [probe.quantity in AXES for probe in model.probes]
    movements = []
    for axis, name in enumerate(AXES):
        on_axis = np.array([name in one.model.row.acceleration for one in observations], bool)
        has_own = carried[on_axis].any(axis=0) & (relative.diagonal() > 0)
        others = relative[:, ~has_own]
        at_probes = supports.influence[axis][:, is_translation].T @ others
        _, sizes, directions = np.linalg.svd(at_probes, full_matrices=False)
        shared = directions[sizes > _LEAST_PATTERN * max(sizes.max(initial=0), 1)][:_MOST_SHARED] @ others.T
        movements += [np.outer(np.eye(3)[axis], each) for each in (*relative.T[has_own], *shared)]
    return np.reshape(movements, (len(movements), 3, len(relative)))


def _no_supports(model: ModalModel) -> Supports:
    of_probes = np.zeros((3, 0, len(model.probes)))
    return Supports(np.zeros((0, 3)), of_probes, np.zeros((3, 0, len(model.frequency_hz))), of_probes)


def carrying_supports(model: ModalModel, observations: Sequence[Observation]) -> Mask:
    """(channels, supports): the support, if any, whose own acceleration each channel reads."""
    supports = model.supports
    if supports is None:
        return np.zeros((len(observations), 0), bool)
    flexibility = np.sum((model.shapes / model.angular_frequency) ** 2, axis=1)
    softest = flexibility[[probe.quantity in AXES for probe in model.probes]].max(initial=0)
    carried = np.zeros((len(observations), len(supports.places_m)), bool)
    for channel, observation in enumerate(observations):
        for axis in observation.model.row.acceleration:
            (probe,) = model.rows([Probe._make((observation.place, axis))])
            follows = supports.influence[AXES.index(axis), :, probe] > _FOLLOWS
            # A whole deck follows its fixed bearing along the bridge, but traffic shakes it as well.
            is_near = np.abs(supports.places_m[:, 0] - model.places_m[observation.place][0]) < NEAR_M
            carried[channel] |= follows & is_near & (flexibility[probe] <= _RIGID * softest)
    return carried


def settlement_influence(model: ModalModel, observations: Sequence[Observation]) -> Floats:
    """The influence (supports, probes) of the supports whose settlement a position sensor would see."""
    heights = [Probe._make((one.place, "z")) for one in observations if one.model.row.position_axis == "z"]
    return split_by_sight(model, heights)[0]


def split_by_sight(model: ModalModel, heights: Sequence[Probe]) -> tuple[Floats, Floats]:
    """The influence (supports, probes) of those whose settlement shows at these heights, and of the rest."""
    influence = (
        model.supports.influence[AXES.index("z")] if model.supports else np.zeros((0, len(model.probes)))
    )
    is_seen = np.abs(influence[:, model.rows(heights)]).max(axis=1, initial=0) > _LEAST_SEEN
    return influence[is_seen], influence[~is_seen]


def depth_below_deck(model: ModalModel, places_m: Floats) -> Floats:
    """How far each of the places (n, 3) lies below the deck's nearest station."""
    deck_m = model.stations_m[model.deck_length_m > 0]
    return np.asarray(deck_m[np.abs(deck_m[:, 0] - places_m[:, :1]).argmin(axis=1), 2] - places_m[:, 2])


def _instrumented_foundations(
    model: ModalModel, supports: Supports, observations: Sequence[Observation], carried: Mask
) -> Mask:
    """(supports,): those well below the deck that have an accelerometer at their foot."""
    heights_m = np.array([model.places_m.get(one.place, (0, 0, np.inf))[2] for one in observations])
    at_the_foot = carried & (heights_m[:, None] < supports.places_m[:, 2] + NEAR_M)
    return np.asarray(at_the_foot.any(axis=0) & (depth_below_deck(model, supports.places_m) > NEAR_M))
