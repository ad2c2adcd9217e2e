import gc
import os
import shutil
from pathlib import Path

import pytest
from hypothesis import settings

settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=25)
settings.load_profile("seeded")

# A worker takes one file at a time. These take long, so one that began last would hold up the whole run.
LONGEST_FILES = (
    "test_fleet.py",
    "test_sutong.py",
    "test_manual.py",
    "test_commands.py",
    "test_deployed_page.py",
    "test_baseline.py",
    "test_girder_and_forth.py",
    "test_properties.py",
    "test_score.py",
    "test_chart_programs.py",
    "test_compose.py",
    "test_control_room.py",
    "test_live_page.py",
    "test_with_a_model.py",
    "test_crashes.py",
)


@pytest.hookimpl(wrapper=True)
def pytest_collection():
    """Collecting imports much and leaves little garbage, so looking for it would only take time."""
    gc.disable()
    try:
        return (yield)
    finally:
        gc.freeze()
        gc.enable()


def pytest_collection_modifyitems(items):
    items.sort(key=lambda item: item.path.name not in LONGEST_FILES)


@pytest.fixture(scope="session")
def reference_data():
    """The folder of other people's records, which the project may not hold."""
    folder = Path(os.environ.get("TWIN_REFERENCE_DATA", Path(__file__).parents[2] / "shared"))
    if not (folder / "field").is_dir():
        pytest.skip("no reference records: set TWIN_REFERENCE_DATA to their folder")
    return folder


@pytest.fixture(scope="session")
def system_program():
    """Finds a program on PATH. Where it is missing the test skips, except in CI, where it fails."""

    def find(name):
        path = shutil.which(name) or shutil.which(name, path="/usr/sbin")
        if path is None:
            (pytest.fail if os.environ.get("CI") else pytest.skip)(f"{name} is not installed")
        return path

    return find


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item):
    """CI installs every server, so there a skip would hide a test that no longer runs."""
    report = yield
    if report.skipped and os.environ.get("CI") and item.get_closest_marker("services"):
        report.outcome, report.longrepr = "failed", f"CI may not skip this test. {report.longrepr[2]}"
    return report
