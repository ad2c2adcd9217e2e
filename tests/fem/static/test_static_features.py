from dataclasses import replace

import numpy as np
import pytest
from scipy.signal import lfilter

from fem.modal import UPWARD
from fem.static.deck import Deck
from fem.static.history import thermal_response
from fem.static.shapes import resonance_shapes, traffic_shape
from streams.times import HOUR_NS
from testbed.beam import beam_model, static


def test_a_local_loss_adds_the_deflection_that_virtual_work_gives():
    """The middle tenth holds 1 − 0.9³ of the integral of M² under a load at midspan."""
    deck = Deck(beam_model())
    weakened = deck.modified(1 - 0.15 * deck.share_within(270, 330))
    before, after = (static(model, "midspan", "z", UPWARD, 300.0) for model in (deck.model, weakened))
    assert deck.span_ends_m.tolist() == [0, 600]
    assert after / before - 1 == pytest.approx((1 - 0.9**3) * 0.15 / 0.85, rel=0.15)


def test_a_pier_between_two_stations_is_found_where_it_stands():
    model = beam_model()
    x_m, shapes = model.stations_m[:, 0], np.zeros_like(model.load_shapes)
    shapes[UPWARD, :, 0] = np.sin(np.pi * np.interp(x_m, [0, 304, 600], [0, 1, 2]))
    assert Deck(replace(model, load_shapes=shapes)).span_ends_m == pytest.approx([0, 304, 600], abs=0.2)


def test_the_decks_stiffness_moves_only_its_vertical_modes():
    deck = Deck(beam_model())
    stiffer = deck.modified(np.full(61, 1.21))
    assert stiffer.frequency_hz[:2] == pytest.approx([0.18, 1.1 * 0.25], rel=0.002)


def test_a_resonance_gives_its_shape_despite_an_offset_between_clocks():
    rng, line_hz = np.random.default_rng(0), np.arange(10, 600) / 120
    shape, kinds = np.array([1.0, -0.5, 30.0, 20.0]), np.array([0, 0, 1, 1])
    mode = (rng.normal(size=(20, len(line_hz), 2)) @ [1, 1j]) / (2.4**2 - line_hz**2 + 0.1j * line_hz)
    lines = mode[..., None] * shape * np.exp(0.4j * kinds)
    shapes = resonance_shapes(lines + 0.01 * rng.normal(size=lines.shape), line_hz, kinds).values()
    found = min(shapes, key=lambda each: abs(each.frequency_hz - 2.4))
    assert found.values / found.values[0] == pytest.approx(shape, rel=0.005)


@pytest.mark.parametrize("weight", [10, 100])
def test_the_sharing_of_traffic_does_not_depend_on_its_weight(weight):
    rng = np.random.default_rng(0)
    crossings = rng.normal(size=(60, 40, 1)) * (np.arange(60) % 2)[:, None, None]
    lines = weight * crossings * [1.0, 0.6] + rng.normal(size=(60, 40, 2))
    values = traffic_shape(lines + 0j, np.full(2, 9.0), (0.1, 0.5)).values
    assert values[1] / values[0] == pytest.approx(0.6, rel=0.01)


def test_the_response_to_temperature_is_found_despite_lag_and_drift():
    hour = np.arange(24 * 4)
    air_c = 6 * np.sin(2 * np.pi * hour / 24) + 2 * np.sin(2 * np.pi * hour / 9)
    means = 3 * lfilter([0.3], [1, -0.7], air_c) + 0.2 * hour
    slopes, _ = thermal_response(HOUR_NS * hour, air_c, means[:, None])
    assert slopes[np.isfinite(slopes)] == pytest.approx([3, 3, 3], rel=0.05)
