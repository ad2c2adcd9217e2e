import subprocess
import sys

import numpy as np
from numpy.testing import assert_allclose
from scipy.linalg import solve_discrete_are

from models.filters.kalman_gain import GainSegment
from models.filters.riccati import RiccatiMap
from models.statespace.system import StateSpace

_RNG = np.random.default_rng(0)
A, H = 0.6 * _RNG.normal(size=(5, 5)), _RNG.normal(size=(2, 5))
Q, R = np.cov(_RNG.normal(size=(5, 9))), np.cov(_RNG.normal(size=(2, 9)))
ONE_STEP = RiccatiMap(A, H.T @ np.linalg.inv(R) @ H, Q)


def test_a_doubled_map_equals_as_many_plain_steps():
    riccati_map, plain = ONE_STEP, np.eye(5)
    for step in range(1, 33):
        gain = plain @ H.T @ np.linalg.inv(H @ plain @ H.T + R)
        plain = A @ (plain - gain @ H @ plain) @ A.T + Q
        if step == riccati_map.steps:
            assert_allclose(riccati_map.advance(np.eye(5)), plain, rtol=1e-9)
            riccati_map = riccati_map.doubled()
    assert riccati_map.steps == 64


def test_a_map_of_many_steps_solves_the_algebraic_equation():
    riccati_map = ONE_STEP
    for _ in range(14):
        riccati_map = riccati_map.doubled()
    assert_allclose(riccati_map.advance(1e3 * np.eye(5)), solve_discrete_are(A.T, H.T, Q, R), rtol=1e-9)


FORKS = """
import multiprocessing
import numpy as np
from models.filters.riccati import Doublings, RiccatiMap

doublings = Doublings(RiccatiMap(*np.array([1.0, 0, 1]).reshape(3, 1, 1)), 8)  # a random walk

def double(steps=(4, 8)):
    print([doublings.advance(np.zeros((1, 1)), each).item() for each in steps], flush=True)

double((1, 2))
child = multiprocessing.get_context("fork").Process(target=double, daemon=True)
child.start()
child.join(30)
"""


def test_doublings_go_on_in_a_forked_process():
    ran = subprocess.run([sys.executable, "-c", FORKS], capture_output=True, text=True, check=True)
    assert ran.stdout.splitlines() == ["[1.0, 2.0]", "[4.0, 8.0]"]


def test_a_single_step_among_the_channels_equals_the_map_of_one_step():
    """The first channel reports at every fourth step, and the second is silent."""
    space = StateSpace(A, H, H, H, H, np.eye(5)[None], Q[None], R[None], np.zeros((1, 2)))
    segment = GainSegment(space, space.prior, np.array([0.25, 0]))
    riccati_map = RiccatiMap(A, 0.25 * np.outer(H[0], H[0]) / segment.averaged_noise[0, 0, 0], Q)
    stepped = segment.next_covariance()
    # That is a quarter of what a reading takes from P, which is I here.
    assert_allclose(
        stepped[0], A @ (np.eye(5) - 0.25 * np.outer(H[0], H[0]) / (H[0] @ H[0] + R[0, 0])) @ A.T + Q
    )
    assert_allclose(stepped, riccati_map.advance(space.prior), rtol=1e-9)
