"""A table of modes without a file of warming, against a script of the same bridge."""

from dataclasses import replace

import numpy as np
import pytest

from testbed.population.bridge import Bridge
from testbed.population.site_files import write_site
from twin.config.site_file import load_site
from twin.layout import Layout

TIED_ARCH, SUSPENSION = 11, 41  # seeds


def rise_m_per_c(bridge, folder, is_table):
    model = Layout.of(
        load_site(write_site(replace(bridge, is_table=is_table), folder / str(is_table)))
    ).solve()
    return model.thermal[:3, [probe.quantity == "z" for probe in model.probes]].sum(axis=0)


def held_lengthwise(bridge):
    frame = bridge.design.frame
    supports = [replace(support, held=tuple({0, *support.held})) for support in frame.supports]
    return replace(bridge, design=type(bridge.design)(replace(frame, supports=supports)))


@pytest.mark.parametrize(("seed", "tolerance"), [(TIED_ARCH, 0.05), (SUSPENSION, 0.2)])
def test_an_arch_between_abutments_rises_and_a_suspended_deck_sinks(tmp_path, seed, tolerance):
    bridge = held_lengthwise(Bridge.draw(seed)) if seed == TIED_ARCH else Bridge.draw(seed)
    of_script, of_table = (rise_m_per_c(bridge, tmp_path, is_table) for is_table in (False, True))
    assert np.abs(of_table - of_script).max() < tolerance * np.abs(of_script).max()


def test_a_tied_arch_expands_without_rising(tmp_path):
    assert np.abs(rise_m_per_c(Bridge.draw(TIED_ARCH), tmp_path, is_table=True)).max() < 1e-6
