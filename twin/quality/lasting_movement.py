"""Carries the fault detector's verdicts on lasting changes into the estimates."""

from dataclasses import replace

import numpy as np

from fem.modal import ModalModel
from models.anchoring import Anchoring, AnchoringState, Anchors
from streams.geo.fix_quality import POOR
from streams.quality.states import State
from twin.config.channels import Channel
from twin.config.site import Site
from twin.estimation.noise_scale import NoiseScale
from twin.estimation.offsets import is_relative
from twin.estimation.priors import priors_of, slow_error_of
from twin.quality.references import neighbours
from twin.quality.sensor_health import ScreenedRows
from twin.registry.learned import Learned
from twin.results import Caveat, Estimates
from twin.util.components import Component


class LastingMovement:
    """Marks the estimates that rest on an unconfirmed change. With a model, it also anchors them."""

    def __init__(self, site: Site, model: ModalModel | None, learned: Learned) -> None:
        self._is_static = np.array([channel.traits.is_quasi_static for channel in site.channels])
        series = site.displacement_series if model else site.sensed_series
        # (channels, series): the displacements that depend on each channel's level.
        self._informs = np.array(
            [[_informs(channel, *one, model is not None) for one in series] for channel in site.channels],
            bool,
        )
        channels = [
            channel
            for channel in site.position_channels
            if model
            and (channel.place, channel.component) in series
            and (channel.zero is not None or is_relative(site))
        ]
        self._columns = [site.channels.index(channel) for channel in channels]
        self._noise_scale = NoiseScale(site, channels)
        self._anchoring = Anchoring(_anchors(site, model, channels, learned)) if model and channels else None

    def apply(self, outputs: list[Estimates], screened: ScreenedRows) -> list[Estimates]:
        """`outputs` are the estimates of the `screened` rows, with displacement first."""
        if screened.is_beyond_model.any():
            outputs = [each.marked(Caveat.POOR_FIT, screened.is_beyond_model) for each in outputs]
        if screened.may_have_reshaped.any():
            outputs = [
                each.marked(Caveat.UNCONFIRMED, screened.may_have_reshaped & ~screened.is_beyond_model)
                for each in outputs
            ]
        displacement, *others = outputs
        states, zeroed = screened.states, screened.zeroed
        if self._anchoring:
            own = states[:, self._columns]
            is_left_out = (self._noise_scale(zeroed) > POOR) | (own == State.FAULTY)
            reading_m = np.where(is_left_out, np.nan, zeroed.values[:, self._columns])
            masks = (own == State.MOVED) | (own == State.UNCONFIRMED), own == State.MOVED
            if anchored := self._anchoring.run(
                zeroed.time_ns, reading_m, *masks, displacement.value, displacement.std
            ):
                displacement = replace(
                    displacement, value=anchored.value_m, std=np.sqrt(anchored.variance_m2)
                )
                displacement = displacement.marked(Caveat.UNCONFIRMED, anchored.is_unconfirmed)
        if not np.count_nonzero(states):
            return [displacement, *others]
        in_doubt = ((states == State.UNCONFIRMED) | (states == State.SUSPECT)) & self._is_static
        on_any = in_doubt.any(axis=1, keepdims=True)
        return [
            displacement.marked(Caveat.UNCONFIRMED, in_doubt @ self._informs),
            *(each.marked(Caveat.UNCONFIRMED, on_any) for each in others),
        ]

    def components(self) -> list[Component]:
        return [Component.of("anchoring", self._anchoring, AnchoringState)] if self._anchoring else []


def _informs(channel: Channel, point: str, axis: str, has_model: bool) -> bool:
    if channel.traits.is_position:
        return channel.component == axis and (has_model or channel.place == point)
    return has_model


def _anchors(site: Site, model: ModalModel, channels: list[Channel], learned: Learned) -> Anchors:
    series, priors, learned = site.displacement_series, priors_of(site), learned.valid_for(site)
    columns = np.array(
        [[tuple(one) for one in series].index((each.place, each.component)) for each in channels]
    )
    places_m, axes = (
        np.array([model.places_m[point] for point, _ in series]),
        np.array([axis for _, axis in series]),
    )
    distance_m = np.linalg.norm(places_m[columns, None] - places_m, axis=2)
    slow_errors = [
        (slow_error_of(each, priors, learned) or each.model.slow_error, each.noise) for each in channels
    ]
    return Anchors(
        columns=columns,
        noise_m=np.array([channel.noise for channel in channels]),
        slow_error_m=np.sqrt([error.variance(noise, 0) for error, noise in slow_errors]),
        is_receiver=np.array([channel.traits.is_receiver for channel in channels]),
        neighbours=neighbours(channels, model),
        distance_m=np.where(axes[columns, None] == axes, distance_m, np.inf),
    )
