"""Which of a site's sensors can confirm or contradict which, and whose clocks can be compared."""

from collections.abc import Iterator, Sequence

import numpy as np
from numpy.typing import NDArray

from fem.modal import TWISTING, UPWARD, ModalModel, Probe
from models.statespace.kriging import kriging
from streams.block import Floats, Mask
from streams.quality.clock_offsets import ClockPair
from streams.quality.explanations import Patterns
from streams.quality.states import References
from twin.config.channels import Channel
from twin.config.sensor_kinds import AXES
from twin.quality.channel_covariance import colocated, equal_labels, redundant

# Two points are neighbours if loads move them with this correlation, and within this factor of each other.
_NEIGHBOUR_CORRELATION, _NEIGHBOUR_FACTOR = 0.7, 2.5
_LEAST_EXPLAINED = 0.85  # of a point's deflection, for other sensors to stand in for one at that point


def references(channels: Sequence[Channel], model: ModalModel | None) -> References:
    """An FE `model` links sensors at different points."""
    kinds = [channel.traits for channel in channels]
    is_acceleration = np.array([kind.is_acceleration for kind in kinds])
    is_position = np.array([kind.is_position for kind in kinds])
    is_receiver = np.array([kind.is_receiver for kind in kinds])
    is_deformation = np.array([kind.feeds_filter and not kind.is_motion for kind in kinds])
    is_other = ~equal_labels([channel.sensor for channel in channels])
    same_kind = equal_labels([channel.kind for channel in channels])
    same_axis, beside = equal_labels([channel.component for channel in channels]), colocated(channels)
    both_positions = np.outer(is_position, is_position)

    # Receivers share a base station and a sky, so they jump together, and their noise hides a jolt.
    confirming = both_positions & beside & ~np.outer(is_receiver, is_receiver)
    confirming |= is_acceleration | (same_kind & is_deformation)
    confirming |= np.outer(is_acceleration, is_position | is_deformation)

    contradicting = np.outer(is_acceleration, is_acceleration) & same_axis
    contradicting |= np.outer(is_position, [kind.follows_vibration for kind in kinds]) & beside
    # Of just two gauges, one may well lie where a load does nothing.
    contradicting |= same_kind & is_deformation & (same_kind.sum(axis=0) > 2)
    if model:
        contradicting |= np.outer(is_receiver, is_acceleration)

    is_static = is_position | is_deformation
    alike = np.where(both_positions, same_axis, np.outer(is_static, is_static))
    # A deck that tilts changes what all its level accelerometers read, and it has deformed.
    is_level = is_acceleration & [bool(channel.model.row.response) for channel in channels]
    alike |= (np.outer(is_level, is_level) & same_axis) | np.outer(is_level, is_static)
    return References(
        confirming=confirming & is_other,
        contradicting=contradicting & is_other,
        neighbours=neighbours(channels, model),
        redundant=redundant(channels) & is_other,
        alike=alike & is_other,
        is_acceleration=is_acceleration,
        is_position=is_position,
        is_receiver=is_receiver,
        is_vertical=np.array([channel.component == "z" for channel in channels], bool),
        has_known_zero=is_position & [channel.zero is not None for channel in channels],
        least_shift=np.array([channel.model.faults.min_step for channel in channels], float),
        impossible_step=np.array([channel.model.faults.impossible_step for channel in channels], float),
    )


def neighbours(channels: Sequence[Channel], model: ModalModel | None) -> Mask:
    """(channels, channels): the pairs of position channels that any deflection of the bridge moves alike."""
    is_position = np.array([channel.traits.is_position for channel in channels], bool)
    near = colocated(channels)
    if model and is_position.any():
        probes = _probes(model, [channel for channel in channels if channel.traits.is_position])
        covariance = kriging(model, probes, np.zeros((0, len(model.probes)))).strain_covariance
        std = np.sqrt(np.diag(covariance))
        ratio = std / std[:, None]
        are_alike = np.maximum(ratio, ratio.T) < _NEIGHBOUR_FACTOR
        near[np.ix_(is_position, is_position)] |= are_alike & (
            covariance > _NEIGHBOUR_CORRELATION * np.outer(std, std)
        )
    same_axis = equal_labels([channel.component for channel in channels])
    return np.asarray(
        near & same_axis & np.outer(is_position, is_position) & ~np.eye(len(channels), dtype=bool)
    )


def positions_beside_accelerometers(channels: Sequence[Channel]) -> NDArray[np.intp]:
    """(2, pairs): each position channel that has an accelerometer beside it, and the first of those."""
    kinds = [channel.traits for channel in channels]
    beside = np.outer([kind.is_position for kind in kinds], [kind.is_acceleration for kind in kinds])
    beside &= colocated(channels)
    positions = np.flatnonzero(beside.any(axis=1))
    return np.array([positions, beside[positions].argmax(axis=1)])


def clock_pairs(channels: Sequence[Channel], model: ModalModel | None) -> Iterator[ClockPair]:
    """Each accelerometer with the position sensor beside it, and with those that imply its deflection."""
    beside = colocated(channels) & np.array([channel.traits.is_position for channel in channels], bool)
    gauges = np.flatnonzero([channel.traits.is_strain for channel in channels])
    heights = np.flatnonzero([channel.model.row.position_axis == "z" for channel in channels])
    inferring, words = (gauges, "the strain gauges") if len(gauges) else (heights, "the position sensors")
    vertical = [column for column, channel in enumerate(channels) if "z" in channel.model.row.acceleration]
    inferred = dict(_deflection_weights(model, channels, inferring, vertical)) if model else {}
    for column, channel in enumerate(channels):
        if has_position := bool(channel.traits.is_acceleration and beside[column].any()):
            position = int(beside[column].argmax())
            reference = channels[position].sensor
            yield ClockPair(column, np.array([position]), np.ones(1), False, channel.sensor, reference)
        if model and column in inferred and beside[column, inferring].any():
            others = inferring[~beside[column, inferring]]
            for _, weights in _deflection_weights(model, channels, others, [column]):
                yield ClockPair(column, others, weights, True, channel.sensor, words, is_second=True)
        elif column in inferred:
            yield ClockPair(column, inferring, inferred[column], True, channel.sensor, words, has_position)


def patterns(channels: Sequence[Channel], model: ModalModel, noise: Floats) -> Patterns:
    """The steady readings under a weight at each place of the deck, and after each support has settled."""
    probes = _probes(model, channels)
    influence = model.load_shapes / model.angular_frequency**2 @ model.shapes[probes].T
    influence += model.load_flexibility[..., probes]
    lanes = map(model.lane, model.lanes_y_m if len(model.lanes_y_m) else [0.0])
    loads = [influence[UPWARD, rows] + lever_m * influence[TWISTING, rows] for rows, lever_m in lanes]
    # A change of temperature shifts all the sensors of a kind alike, which is as harmless as a load.
    kinds = [channel.kind for channel in channels]
    loads.append(np.unique(equal_labels(kinds), axis=0) & [not each.traits.is_motion for each in channels])
    settlements = model.supports.influence[AXES.index("z")][:, probes] if model.supports else loads[0][:0]
    return Patterns(np.vstack(loads) / noise, settlements / noise)


def _deflection_weights(
    model: ModalModel, channels: Sequence[Channel], given: NDArray[np.intp], wanted: Sequence[int]
) -> Iterator[tuple[int, Floats]]:
    """Each `wanted` channel whose deflection the `given` ones explain, with their weights."""
    if not (len(given) and wanted):
        return
    probes = np.array(_probes(model, channels))
    found = kriging(model, probes[given].tolist(), np.eye(len(model.probes))[probes[wanted]])
    for column, weights, error_variance in zip(wanted, found.weights.T, found.error_variance, strict=True):
        explained = weights @ found.strain_covariance @ weights
        if explained > _LEAST_EXPLAINED * (explained + error_variance):
            yield column, weights


def _probes(model: ModalModel, channels: Sequence[Channel]) -> list[int]:
    return model.rows([Probe._make((channel.place, channel.model.row.main_quantity)) for channel in channels])
