"""The compiled steps of a bank of Kalman filters, one for each regime of load.

This is multiple-model estimation (Magill, 1965). At each step, for each regime r,

    ν = y − H x                                      the innovation
    x ← x + K ν                                      the update; `kalman_gain` computes K and S
    log pᵣ ← λ log pᵣ − α (νᵀ S⁻¹ ν + log |S|) / 2    the regime's probability, with a fading memory
    x̄ = Σ pᵣ xᵣ                                      the estimate
    x ← A (x + μ (x̄ − x))                            the mixing, and the prediction

The mixing is a simpler form of that in the interacting multiple-model filter (Blom and Bar-Shalom, 1988):
only the means interact. A reading is tested by its normalised innovation squared (NIS), ν² / S.
"""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from models.arrays import Floats, Integers, Mask
from models.filters.elimination import solve_in_place
from models.filters.kalman_gain import HeldGain
from models.statespace.assembly import ModalSystem
from models.statespace.load_priors import EARTHQUAKE
from streams.compiled import compiled

_LIKELIHOOD_MEMORY_S = 2.0  # sets λ
_LIKELIHOOD_WEIGHT = 0.4  # α; the model's errors repeat from step to step, so steps are not independent
_LOWEST_LOG_WEIGHT = -30.0  # relative to the likeliest regime, so that any regime can return quickly
_TYPICAL_SIGMAS = 3.0  # a state that is larger than this for a regime counts against that regime
_UNCERTAIN_SIGMAS = 2.0  # but not the part of its estimate that may be mere noise
_MIXING_S = 1.0  # sets μ; an unlikely regime follows the estimate, to be ready when it becomes likely

_GATE_SIGMAS = 8.0  # a reading further than this from every regime's prediction is an outlier
_SPIKE_S = 1.0  # outliers that last longer than this widen the error bars
_LONGEST_REJECTION_S = 10.0  # and after this they are accepted, because the bridge may really have moved


class Bank(NamedTuple):
    """What the steps need of a `ModalSystem`."""

    observation: Floats  # H
    transition: Floats  # the entries of A that are not zero
    transition_places: NDArray[np.uint32]  # (entries, 2), their rows and columns
    regime_states: Integers
    regime_state_variance: Floats
    earthquake: int  # the number of that regime
    step_s: float

    @classmethod
    def of(cls, system: ModalSystem) -> "Bank":
        transition = system.space.transition
        # In the order of the columns, so that one product need not wait for the sum of the one before.
        columns, rows = transition.T.nonzero()
        return cls(
            np.ascontiguousarray(system.space.observation),
            transition[rows, columns],
            np.column_stack([rows, columns]).astype(np.uint32),
            system.regime_states,
            np.ascontiguousarray(system.regime_state_variance),
            EARTHQUAKE,
            float(system.step_s),
        )


class StepInputs(NamedTuple):
    """Arrays are (rows, channels), in units of each channel's white noise."""

    readings: Floats  # NaN where there is none
    extra_noise: Floats  # the variance that a reading has beyond its channel's usual one
    usual_interval: Floats  # the mean steps between samples


class StepResults(NamedTuple):
    """The rows are the first axis of each array."""

    mean: Floats  # of the states, after the update
    probabilities: Floats  # of the regimes
    likeliest: Integers  # the regime, before the step
    nis: Floats  # of each channel, scaled so that its mean is per sample, and without brief spikes


@compiled
def run_steps(
    bank: Bank,
    held: HeldGain,
    inputs: StepInputs,
    means: Floats,
    log_weights: Floats,
    outlier_count: Floats,
    results: StepResults,
) -> None:
    """Fills the `results` for rows that share a gain. The three arrays before those change in place."""
    (regimes, states), channels = means.shape, len(outlier_count)
    innovations, misfits, mixed = (
        np.empty((regimes, channels)),
        np.empty(regimes),
        np.empty((regimes, states)),
    )
    is_used, affected = np.empty(channels, np.bool_), np.empty(channels, np.int64)
    among, change = np.empty((channels, channels)), np.empty((channels, 1))
    for row in range(len(inputs.readings)):
        likeliest = 0
        for regime in range(regimes):
            likeliest = regime if log_weights[regime] > log_weights[likeliest] else likeliest
        results.likeliest[row] = likeliest
        _innovate(bank.observation, means, inputs.readings[row], innovations)
        _gate(bank, held, inputs, results, row, innovations, outlier_count, is_used)
        _condition(held, is_used, inputs.extra_noise[row], innovations, misfits, affected, among, change)
        _weigh(bank, held, innovations, misfits, means, likeliest, log_weights, results.probabilities[row])
        _update(held.gain, innovations, means, results.probabilities[row], results.mean[row])
        _mix_and_predict(bank, results.mean[row], means, mixed)


@compiled
def _innovate(observation: Floats, means: Floats, readings: Floats, innovations: Floats) -> None:
    for channel in range(len(readings)):
        for regime in range(len(means)):
            predicted = 0.0
            for state in range(means.shape[1] if math.isfinite(readings[channel]) else 0):
                predicted += observation[channel, state] * means[regime, state]
            innovations[regime, channel] = readings[channel] - predicted


@compiled
def _gate(
    bank: Bank,
    held: HeldGain,
    inputs: StepInputs,
    results: StepResults,
    row: int,
    innovations: Floats,
    outlier_count: Floats,
    is_used: Mask,
) -> None:
    """Rejects the readings that no regime explains, unless they are so many that the bridge is the cause."""
    likeliest, present, outliers = results.likeliest[row], 0, 0
    for channel in range(len(is_used)):
        is_used[channel], results.nis[row, channel] = math.isfinite(inputs.readings[row, channel]), 0
        if is_used[channel]:
            is_outlier = True
            for regime in range(len(innovations)):
                variance = held.innovation_variance[regime, channel] + inputs.extra_noise[row, channel]
                square = innovations[regime, channel] ** 2
                is_outlier &= square > _GATE_SIGMAS**2 * variance
                if regime == likeliest:
                    results.nis[row, channel] = square / variance * inputs.usual_interval[row, channel]
            outlier_count[channel] = (outlier_count[channel] + 1) * is_outlier
            present, outliers = present + 1, outliers + is_outlier
    # In an earthquake, several readings at once may move faster than the model.
    if outliers > (1.0 if likeliest == bank.earthquake else max(3.0, present / 4)):
        return
    for channel in range(len(is_used)):
        if is_used[channel] and outlier_count[channel]:
            duration_s = outlier_count[channel] * inputs.usual_interval[row, channel] * bank.step_s
            is_used[channel] = duration_s > _LONGEST_REJECTION_S
            results.nis[row, channel] *= duration_s > _SPIKE_S


@compiled
def _condition(
    held: HeldGain,
    is_used: Mask,
    extra_noise: Floats,
    innovations: Floats,
    log_determinants: Floats,
    affected: Integers,
    among: Floats,
    change: Floats,
) -> None:
    """Adapts the innovations and log |S| to missing or noisier readings. The last three are work arrays.

    A missing channel gets the innovation that the others imply, and one with `extra_noise` is drawn towards
    that. The held gain then acts exactly as a gain designed for this step would.
    """
    count = 0
    for channel in range(len(is_used)):
        for regime in range(0 if is_used[channel] else len(innovations)):
            innovations[regime, channel] = 0
        if held.live[channel] and (not is_used[channel] or extra_noise[channel] > 0):
            affected[count], count = channel, count + 1
    for regime in range(len(innovations)):
        for number in range(count):
            channel, total = affected[number], 0.0
            for other in range(len(is_used)):
                total += held.precision[regime, channel, other] * innovations[regime, other]
            change[number, 0] = total
            for other in range(count):
                among[number, other] = held.precision[regime, channel, affected[other]]
            among[number, number] += is_used[channel] / max(extra_noise[channel], 1e-12)
        log_determinants[regime] = held.log_determinant[regime] + solve_in_place(among, change, count)
        for number in range(count):
            innovations[regime, affected[number]] -= change[number, 0]


@compiled
def _weigh(
    bank: Bank,
    held: HeldGain,
    innovations: Floats,
    log_determinants: Floats,
    means: Floats,
    likeliest: int,
    log_weights: Floats,
    probabilities: Floats,
) -> None:
    (regimes, channels), largest, total = innovations.shape, -math.inf, 0.0
    forgetting = math.exp(-bank.step_s / _LIKELIHOOD_MEMORY_S)
    for regime in range(regimes):
        misfit, penalty = log_determinants[regime], 0.0
        for channel in range(channels):
            weighted = 0.0
            for other in range(channels):
                weighted += held.precision[regime, channel, other] * innovations[regime, other]
            misfit += innovations[regime, channel] * weighted
        # Innovations tell mostly of fast vibration, so a gale on a quiet deck shows only in the states' size.
        # An estimate that is noise would keep the regime that makes it, so its uncertainty is taken off.
        for number in range(len(bank.regime_states)):
            state = bank.regime_states[number]
            square = (
                means[likeliest, state] ** 2 - _UNCERTAIN_SIGMAS**2 * held.state_variance[likeliest, state]
            )
            penalty += max(square / bank.regime_state_variance[regime, number] - _TYPICAL_SIGMAS**2, 0.0)
        log_weights[regime] = forgetting * log_weights[regime] - _LIKELIHOOD_WEIGHT * misfit / 2 - penalty
        largest = max(largest, log_weights[regime])
    for regime in range(regimes):
        log_weights[regime] = max(log_weights[regime] - largest, _LOWEST_LOG_WEIGHT)
        probabilities[regime] = math.exp(log_weights[regime])
        total += probabilities[regime]
    for regime in range(regimes):
        probabilities[regime] /= total


@compiled
def _update(gain: Floats, innovations: Floats, means: Floats, probabilities: Floats, mean: Floats) -> None:
    for state in range(len(mean)):
        mean[state] = 0
    for regime in range(len(means)):
        for channel in range(innovations.shape[1]):
            innovation = innovations[regime, channel]
            for state in range(len(mean)):
                means[regime, state] += gain[regime, channel, state] * innovation
        for state in range(len(mean)):
            mean[state] += probabilities[regime] * means[regime, state]


@compiled
def _mix_and_predict(bank: Bank, mean: Floats, means: Floats, mixed: Floats) -> None:
    mixing, places, transition = (
        -math.expm1(-bank.step_s / _MIXING_S),
        bank.transition_places,
        bank.transition,
    )
    for regime in range(len(means)):
        for state in range(len(mean)):
            mixed[regime, state] = means[regime, state] + mixing * (mean[state] - means[regime, state])
            means[regime, state] = 0
        for entry in range(len(transition)):
            means[regime, places[entry, 0]] += transition[entry] * mixed[regime, places[entry, 1]]
