"""The priors of a site's Kalman filter: its `[priors]` table, with the loads of its `[traffic]` table."""

from dataclasses import replace

import numpy as np

from models.sensors import SlowError
from models.statespace.priors import Priors
from streams.block import SECOND_NS
from twin.config.channels import Channel
from twin.config.site import Site
from twin.registry.learned import NOTHING_LEARNED, Learned

# The tonnes of a car, a bus, a lorry and a person, which err on the heavy side.
_CAR_T, _BUS_T, _LORRY_T, _PERSON_T = 2.0, 15.0, 32.0, 0.08
_WALKING_KM_H = 5.0
# A train loads a long span as this many lengths of about 100 m, each on this many axles.
_LENGTHS_A_TRAIN, _AXLES_A_LENGTH = 4, 20


def priors_of(site: Site) -> Priors:
    """Where thermometers give the warming, the filter is left only what differs from part to part."""
    priors = _with_traffic(site)
    if not knows_warming(site):
        return priors
    return replace(priors, warming_c=min(priors.warming_c, priors.uneven_warming_c))


def knows_warming(site: Site) -> bool:
    """Whether the structural thermometers, and no position sensor, give the warming since the zero shape."""
    zeros_c = [channel.zero_temperature_c for channel in site.warming_channels]
    return bool(zeros_c) and None not in zeros_c and not site.position_channels


def _with_traffic(site: Site) -> Priors:
    """All kinds of traffic are replaced by one whose load has the same mean and variance.

    With λ loads of weight W to the metre, those are Σ λ W and Σ λ W², by Campbell's theorem.
    """
    if not (traffic := site.traffic):
        return site.priors
    road_km_h, rail_km_h = np.mean(traffic.speed_km_h), np.mean(traffic.train_speed_km_h)
    tonnes, per_hour, speed_km_h = np.transpose(
        [
            (_CAR_T, np.sum(traffic.cars), road_km_h),
            (_BUS_T, np.sum(traffic.buses), road_km_h),
            (_LORRY_T, np.sum(traffic.lorries), road_km_h),
            (_AXLES_A_LENGTH * traffic.axle_tonnes, _LENGTHS_A_TRAIN * traffic.trains, rail_km_h),
            (_PERSON_T, traffic.walkers, _WALKING_KM_H),
        ]
    )
    if not per_hour.any():
        return site.priors
    mean, variance = per_hour / speed_km_h * tonnes, per_hour / speed_km_h * tonnes**2
    usual_km_h = float(np.average(speed_km_h, weights=variance))
    return replace(
        site.priors,
        vehicle_tonnes=float(variance.sum() / mean.sum()),
        vehicles_per_hour=float(mean.sum() ** 2 / variance.sum() * usual_km_h),
        speed_m_s=usual_km_h / 3.6,
    )


def noise_of(channel: Channel, learned: Learned, step_s: float) -> float:
    """The channel's white noise: the site file's, or else the learned one, or else its kind's."""
    if channel.is_noise_stated or learned.step_ns != round(step_s * SECOND_NS):
        return channel.noise
    noise = learned.noise.get(channel.name, channel.noise)
    # A receiver's multipath is sized by its noise, and a quiet receiver has no less of it.
    return max(noise, channel.noise) if channel.traits.is_receiver else noise


def slow_error_of(channel: Channel, priors: Priors, learned: Learned = NOTHING_LEARNED) -> SlowError:
    """The channel's own slow error, with the site's figures for multipath and for a gauge's drift."""
    error = channel.model.slow_error
    if channel.traits.is_receiver:
        return replace(error, per_noise=priors.multipath, time_constant_s=priors.multipath_s)
    if channel.traits.is_strain:
        std = learned.drift.get(channel.name, 1e-6 * priors.gauge_drift_um_m)
        return replace(error, std=std, time_constant_s=priors.gauge_drift_s)
    return error
