"""The migration of states that the first release saved. tests/released shows that they carry on exactly."""

import shutil

import pytest

import twin
from streams.timing.grid import Grid
from testbed.paths import ROOT
from tests.released import stored
from twin.layout import Layout
from twin.monitor import state_version_1
from twin.monitor.saved_state import provisional_zeros
from twin.registry.version import ModelVersion
from twin.util import state_codec


@pytest.fixture(scope="module")
def river(tmp_path_factory):
    """The site, and a state of format version 1 with standing alarms and provisional zeros."""
    folder = tmp_path_factory.mktemp("released")
    stored.unpack("river", folder)
    saved = (folder / "river.saved").read_bytes()
    assert state_codec.read(saved).format_version == 1
    return twin.load_site(folder / "river-stopped"), saved


def restored(site, saved):
    monitor = twin.Monitor(site, twin.load_predictors(site))
    monitor.restore(saved)
    return monitor


def test_no_component_is_left_out(river):
    site, saved = river
    components = twin.Monitor(site, twin.load_predictors(site)).components()
    states = state_version_1.migrate(state_codec.read(saved).state, site, components, is_match=True)
    taken = {f"zeros/{name}" for name in provisional_zeros(site, saved)}
    # Version 1 had none of these, so they begin afresh.
    new = ("zeros/", "alarms/arming/", "alarms/late", "current/coasting", "crossings/", "statistics/strain")
    new += ("alarms/outages",)
    new += tuple(f'alarms/{part}/["unexpected-shape"' for part in ("latches", "evaluators"))
    assert set(states) == {
        component.key
        for component in components
        if component.key in taken or not component.key.startswith(new)
    }


def test_retraining_reads_the_same_zeros_from_both_versions(river):
    site, saved = river
    zeros = provisional_zeros(site, saved)
    assert zeros
    assert provisional_zeros(site, restored(site, saved).save()) == zeros


def test_with_another_site_file_only_the_alarms_and_the_zeros_carry_over(river, tmp_path):
    site, saved = river
    path = shutil.copytree(site.folder, tmp_path / "river") / "site.toml"
    path.write_text(path.read_text(encoding="utf-8").replace("after_s = 5", "after_s = 6"), encoding="utf-8")
    edited = twin.load_site(path)
    monitor = twin.Monitor(edited, twin.load_predictors(edited))
    assert not monitor.continues_the_rows_of(saved)
    assert not monitor.take_over(saved).alarms
    assert monitor.clock_ns is None

    def standing(of):
        return [(alarm.alarm_id, alarm.level, alarm.acknowledged) for alarm in of.active_alarms]

    assert standing(monitor) == standing(restored(site, saved)) != []
    assert provisional_zeros(edited, monitor.save()) == provisional_zeros(site, saved)


def test_the_fingerprint_of_a_truss_has_its_predicted_eta():
    site = twin.load_site(ROOT / "twin" / "examples" / "truss")
    assert site.structure.eta is None
    version = ModelVersion(layout=Layout.of(site), version="0001")
    released = "cb7d4e78d4f926cc1a820a8956d679c4eb6f2319dca205e22ba9b6a2b64e680b"  # computed by 97fdb57
    assert state_version_1.fingerprint(site, Grid(100_000_000, 0), version, None) == released
