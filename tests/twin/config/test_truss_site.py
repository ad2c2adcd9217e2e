"""The truss builder, through the example site."""

import re
from dataclasses import replace

import numpy as np
import pytest

from fem.analysis.linear_model import FactoredModel
from fem.analysis.tangent import elastic_model, thermal_loads
from fem.builders.truss_geometry import LOAD_N
from fem.joints.beams import beam_deflections_m
from testbed.scripted_beam import SCRIPT, SITE
from twin.config.site_file import load_site
from twin.errors import SiteError
from twin.jobs.init import EXAMPLES
from twin.jobs.update import update, updated_layout
from twin.joints import joint_eta
from twin.layout import Layout

EXAMPLE = (EXAMPLES / "truss/site.toml").read_text(encoding="utf-8")


def site_of(folder, text=EXAMPLE, eta=None):
    stated = text if eta is None else text.replace('type = "truss"', f'type = "truss"\neta = {eta}')
    (folder / "site.toml").write_text(stated, encoding="utf-8")
    return load_site(folder)


def test_the_joints_take_eta_from_the_network_and_a_stored_layout_keeps_it(tmp_path):
    layout = Layout.of(site_of(tmp_path))
    assert layout.structure.eta == round(joint_eta(**layout.structure.truss.in_mm).eta, 3)
    assert Layout.model_validate_json(layout.model_dump_json()).mismatch(layout) is None
    assert Layout.of(site_of(tmp_path, eta=0)).mismatch(layout) == "[structure] has changed"


def test_the_shortest_sampled_truss_takes_eta_from_the_network_too(tmp_path):
    structure = Layout.of(site_of(tmp_path, EXAMPLE.replace("ns = 10", "ns = 4"))).structure
    assert structure.eta == round(joint_eta(**structure.truss.in_mm).eta, 3)


def test_a_site_never_runs_on_an_extrapolated_eta(tmp_path):
    thin = EXAMPLE.replace("tk_m = 0.055", "tk_m = 0.03")
    with pytest.raises(
        SiteError, match=r"tk = 30 mm \(sampled from 50 to 70\).* --method shell --ns 10 --h1 1200"
    ):
        site_of(tmp_path, thin)
    assert site_of(tmp_path, thin, eta=0.2).structure.eta == 0.2


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("dp_m = 0.9", "dp_m = 3", "structure, truss: dp = 3000 mm runs the members into each other"),
        ("h1_m = 1.2", "h1_m = 1200", "h1 = 1200000 mm .* its unit"),
        ("ns = 10", "ns = 2", "ns = 2 .sampled from 4 to 20.* --method shell --ns 2"),
        ("panel_m = 12", "", "'panel_m' is missing"),
        ('type = "truss"', 'type = "truss"\neta = 45', "eta must be from -1 to 1"),
    ],
)
def test_mistakes_in_the_site_file(tmp_path, old, new, message):
    with pytest.raises(SiteError, match=message):
        site_of(tmp_path, EXAMPLE.replace(old, new))


def test_the_bridge_deflects_as_the_calibrated_truss_and_expands_freely(tmp_path):
    # With next to no bracing, the trusses act alone.
    bridge = Layout.of(site_of(tmp_path)).structure.scaled({"bracing_stiffness": 1e-3})
    frame = bridge.frame()
    model = elastic_model(frame)
    middles, load = [frame.girders[side][5] for side in (0, -1)], np.zeros(model.mass.shape)
    load[middles, 2] = LOAD_N
    loads = np.array([load, *thermal_loads(frame, model)])
    loaded, warmed, _, _, sunned = FactoredModel(model).displacements(loads)
    plane_m = beam_deflections_m(bridge.truss, [bridge.eta])[0]
    assert loaded[middles, 2] == pytest.approx(plane_m, rel=1e-3)
    joints = [arm.root for arm in frame.arms]
    np.testing.assert_allclose(warmed[joints, :3], 1.2e-5 * (model.nodes_m[joints] - [0, -7, 0]), atol=1e-9)
    assert np.abs(sunned).max() < 1e-12


def test_eta_changes_no_mass_and_no_factor_takes_it_past_1(tmp_path):
    bridge = Layout.of(site_of(tmp_path)).structure
    masses_kg = [elastic_model(replace(bridge, eta=eta).frame()).mass[:, 2].sum() for eta in (-0.1, 0, 1)]
    assert masses_kg == pytest.approx([masses_kg[0]] * 3)
    assert bridge.scaled({"eta": 100}).eta == pytest.approx(1)


def test_updating_recovers_a_planted_eta(tmp_path):
    true = Layout.of(site_of(tmp_path, eta=0.7)).spectrum(10)
    modes = "".join(
        f'[[mode]]\nfrequency_hz = {hz}\ntype = "{kind}"\norder = {order}\n'
        for kind in ("vertical", "lateral")
        for order, hz in enumerate(true.frequency_hz[np.array(true.kinds) == kind][:2], 1)
    )
    alone = re.sub("parameters = .*", 'parameters = ["eta"]', EXAMPLE)
    site = site_of(tmp_path, alone + modes)
    assert abs(Layout.of(site).structure.eta - 0.7) > 0.2
    low, high = update(site).fit.parameters[0].interval
    layout, _ = updated_layout(site)
    assert layout.structure.scaled(layout.factors).eta == pytest.approx(0.7, abs=0.02)
    assert low < 0.7 / Layout.of(site).structure.eta < high


def test_a_users_script_calls_the_same_function(tmp_path):
    sizes_mm = dict(site_of(tmp_path).structure.truss.in_mm)
    lines = f"from twin.joints import joint_eta\njoint = joint_eta(**{sizes_mm})\n"
    (tmp_path / "bridge.py").write_text(lines + SCRIPT.replace("0.45", "0.45 * joint.eta"), encoding="utf-8")
    first_hz = np.pi / (2 * 60**2) * np.sqrt(210e6 * 0.45 * joint_eta(**sizes_mm).eta / 9)
    assert Layout.of(site_of(tmp_path, SITE)).spectrum(3).frequency_hz[0] == pytest.approx(first_hz, rel=1e-3)
