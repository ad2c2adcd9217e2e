"""The gauges' factors, from equations that agree and from equations that no factors can satisfy."""

import numpy as np
import pytest

from models.learning.strain_scale import Equations, posterior
from models.statespace.priors import DEFAULT_PRIORS
from models.statespace.strain_scale import StrainScale


def learned(slopes):
    """One gauge, which gives these fractions of the displacement that each reference measures to 2 %."""
    equations = Equations(np.arange(len(slopes)), np.array(slopes)[:, None], np.full(len(slopes), 0.02**2))
    scale = posterior(StrainScale.unknown(1, DEFAULT_PRIORS), equations, reference_std=0.012)
    return scale.factor[0], scale.covariance[0, 0] ** 0.5


def test_references_that_agree_fix_the_scale():
    factor, std = learned([0.9] * 6)
    assert factor == pytest.approx(1 / 0.9, rel=0.005)
    assert std < 0.012


def test_references_that_disagree_leave_it_as_uncertain_as_they_scatter():
    _, std = learned([0.8, 1.2] * 3)
    assert std == pytest.approx(0.2, rel=0.3)
