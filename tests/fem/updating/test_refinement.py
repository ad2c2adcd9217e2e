from dataclasses import replace

import numpy as np
import pytest

from fem.modal import Probe
from fem.static.deck import with_strain_factors
from fem.static.prediction import Channels
from fem.static.shapes import Shape
from fem.updating.refinement import apparent_gains, refine
from testbed.beam import SECTIONS, beam_model

MODEL = beam_model()
GAUGES = [f"{section}-bottom-left" for section in SECTIONS]
ROWS = MODEL.rows([*(Probe(section, "z") for section in SECTIONS), *(Probe(at, "strain") for at in GAUGES)])
READS = np.eye(len(MODEL.probes))[ROWS]
CHANNELS = Channels(READS, 0 * READS, np.repeat([0, 1], 3), dict(enumerate(GAUGES, start=3)), 20.0)


def measured(stiffness, strain):
    """The first two vertical modes of a beam that is stiffer, and strains more, than the model."""
    bridge = with_strain_factors(beam_model(stiffness), dict.fromkeys(GAUGES, strain))
    modes = np.flatnonzero(np.abs(bridge.shapes[ROWS[0]]) > 1e-9)[:2]
    return [Shape(bridge.shapes[ROWS, mode], np.zeros(6), bridge.frequency_hz[mode]) for mode in modes]


def test_stiffness_and_neutral_axis_are_found_and_borne_out_by_withheld_channels():
    refined = refine(MODEL, CHANNELS, shapes := measured(1.15, 0.9))
    assert refined.is_borne_out
    assert refined.model.frequency_hz[1] == pytest.approx(shapes[0].frequency_hz, rel=0.01)
    assert list(refined.strain_factors.values()) == pytest.approx([0.9] * 3, abs=0.02)


def test_one_wrong_gain_is_told_from_a_wrong_model():
    shapes = [replace(each, values=each.values * [1, 1, 1, 1, 1, 1.6]) for each in measured(1.15, 0.9)]
    assert apparent_gains(MODEL, CHANNELS, shapes) == pytest.approx([1, 1, 1, 0.9, 0.9, 0.9 * 1.6], rel=0.05)


def test_shapes_of_no_mode_of_the_model_refine_nothing():
    assert refine(MODEL, CHANNELS, [Shape(np.ones(6), np.zeros(6), 40.0)]) is None
