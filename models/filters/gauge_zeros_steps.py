"""The compiled arithmetic of `models.filters.gauge_zeros`, which has the method and makes the decisions."""

import math
from typing import NamedTuple

import numpy as np

from models.arrays import Floats
from models.filters.elimination import solve_in_place
from streams.compiled import compiled

_LOWEST_LOG_WEIGHT = -30.0  # relative to the likeliest level, so that any level can return


class Filters(NamedTuple):
    """The Kalman filter of each level of drift, which is the first axis of each array."""

    means: Floats
    biases: Floats
    covariances: Floats
    log_weights: Floats


@compiled
def predict(filters: Filters, decay: Floats, process_noise: Floats) -> None:
    """The time update, in place."""
    means, biases, covariances, _ = filters
    for level in range(len(means)):
        for row in range(len(decay)):
            means[level, row] *= decay[row]
            biases[level, row] *= decay[row]
            for column in range(len(decay)):
                covariances[level, row, column] *= decay[row] * decay[column]
                covariances[level, row, column] += process_noise[level, row, column]


@compiled
def update(
    filters: Filters,
    observation: Floats,
    noise: Floats,
    reading: Floats,
    mean_strain: Floats,
    forgetting: float,
) -> None:
    """The measurement update, in place.

    `noise` is Cov(v), and `mean_strain` is m. A gauge whose `reading` is NaN is left out.
    """
    means, biases, covariances, log_weights = filters
    (gauges, states), largest = observation.shape, -math.inf
    for level in range(len(means)):
        cross = observation @ covariances[level]
        among = cross @ observation.T
        # Each row has H P, then the innovation, and then the bias's own innovation.
        sides = np.empty((gauges, states + 2))
        for gauge in range(gauges):
            innovation, of_bias = reading[gauge], mean_strain[gauge]
            is_read = math.isfinite(reading[gauge])
            for state in range(states):
                sides[gauge, state] = cross[gauge, state] * is_read
                innovation -= observation[gauge, state] * means[level, state]
                of_bias -= observation[gauge, state] * biases[level, state]
            sides[gauge, states], sides[gauge, states + 1] = innovation if is_read else 0.0, of_bias * is_read
            for other in range(gauges):
                are_read = is_read and math.isfinite(reading[other])
                among[gauge, other] = (
                    among[gauge, other] + noise[gauge, other] if are_read else gauge == other
                )
        weighted = sides.copy()
        log_determinant = solve_in_place(among, weighted, gauges)
        products = sides.T @ weighted
        for row in range(states):
            means[level, row] += products[row, states]
            biases[level, row] += products[row, states + 1]
            for column in range(states):
                covariances[level, row, column] -= (products[row, column] + products[column, row]) / 2
        log_weights[level] = (
            forgetting * log_weights[level] - (products[states, states] + log_determinant) / 2
        )
        largest = max(largest, log_weights[level])
    for level in range(len(means)):
        log_weights[level] = max(log_weights[level] - largest, _LOWEST_LOG_WEIGHT)


@compiled
def mixture(filters: Filters, observation: Floats) -> tuple[Floats, Floats, Floats, Floats, Floats]:
    """The probability of each level, and with those the mean and covariance of the states and of the zeros.

    The covariance of the zeros also has the scatter among the levels.
    """
    means, _, covariances, log_weights = filters
    (levels, states), total = means.shape, 0.0
    weights, mean, zeros = np.empty(levels), np.empty(states), np.empty(len(observation))
    covariance, whole = np.empty((states, states)), np.empty((states, states))
    for level in range(levels):
        weights[level] = math.exp(log_weights[level])
        total += weights[level]
    mean.fill(0)
    for level in range(levels):
        weights[level] /= total
        for state in range(states):
            mean[state] += weights[level] * means[level, state]
    covariance.fill(0)
    whole.fill(0)
    for level in range(levels):
        for row in range(states):
            offset = means[level, row] - mean[row]
            for column in range(states):
                own, scatter = covariances[level, row, column], offset * (means[level, column] - mean[column])
                covariance[row, column] += weights[level] * own
                whole[row, column] += weights[level] * (own + scatter)
    zeros.fill(0)
    for gauge in range(len(zeros)):
        for state in range(states):
            zeros[gauge] += observation[gauge, state] * mean[state]
    return weights, mean, covariance, zeros, observation @ whole @ observation.T
