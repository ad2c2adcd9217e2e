"""The one sequential test by which a residual sets or clears a channel's flag: Page's CUSUM (1954).

Each period or window gives the log-likelihood ratio L of "it deviates" against "it is sound". The evidence
against the present flag is S ← max(0, S ± L), and the flag switches when S reaches h. A sound channel then
goes for at least eʰ tests between false alarms (Lorden, 1971).
"""

import math

import numpy as np

from streams.block import Floats, Mask
from streams.compiled import compiled

PERIOD_S = 2.0  # no test is made more often
# For each test, which is once in 60 years for one residual of one channel. A site has hundreds of those.
_FALSE_ALARM_RATE = 1e-9
THRESHOLD = float(-np.log(_FALSE_ALARM_RATE))
# No residual's distribution is known beyond a probability of 10⁻⁵, so one period or window cannot decide.
MOST_EVIDENCE = float(np.log(1e5))


def period_rows(step_s: float) -> int:
    """The number of rows in one period of the fast checks."""
    return max(1, round(PERIOD_S / step_s))


@compiled
def cusum(is_flagged: Mask, evidence: Floats, log_ratio: Floats) -> None:
    """Takes one log-likelihood ratio for each channel, and updates the first two arrays in place."""
    for channel in range(len(evidence)):
        against = -log_ratio[channel] if is_flagged[channel] else log_ratio[channel]
        evidence[channel] = max(evidence[channel] + min(max(against, -MOST_EVIDENCE), MOST_EVIDENCE), 0.0)
        if evidence[channel] >= THRESHOLD:
            is_flagged[channel], evidence[channel] = not is_flagged[channel], 0.0


def gaussian_log_ratio(sigmas: Floats, sound: float, deviant: float) -> Floats:
    """For a residual of unit variance, whose mean is at most `sound` or at least `deviant`."""
    return (deviant - sound) * (sigmas - (sound + deviant) / 2)


def poisson_log_ratio(count: Floats, sound: float, deviant: float) -> Floats:
    """For a count whose mean is `sound` or `deviant`."""
    return np.asarray(count * math.log(deviant / sound) - (deviant - sound))


def binomial_log_ratio(hits: Floats, trials: Floats, sound: float, deviant: float) -> Floats:
    """For trials that each hit with the probability `sound` or `deviant`."""
    of_a_miss = math.log((1 - deviant) / (1 - sound))
    return np.asarray(hits * math.log(deviant / sound) + (trials - hits) * of_a_miss)


def outcome_log_ratio(failed: Mask, passed: Mask, is_flagged: Mask) -> Floats:
    """For a check that a sound channel all but never fails. One with no outcome ends a run of the others."""
    return MOST_EVIDENCE * np.where(failed, 1.0, np.where(passed, -1.0, np.where(is_flagged, 1.0, -1.0)))
