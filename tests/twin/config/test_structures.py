"""A site's structure: what counts as a change, what a broken script leaves, and the drawing."""

import math

import pytest

from fem.errors import StructureError
from testbed.commands import twin
from testbed.scripted_beam import SCRIPT, SITE
from twin.config.site_file import load_site
from twin.errors import NotCommissioned, SiteError
from twin.jobs.commission import commission
from twin.jobs.init import init
from twin.layout import Layout
from twin.registry.storage import load_predictors, read_current, store_predictors
from twin.registry.version import ModelVersion
from twin.views.drawing import document, draw

TABLE = """
[structure]
type = "table"
conventions = { length = "mm", force = "N", up = "y", along = "z" }
normalisation = "mass"
nodes = "nodes.csv"
frequencies = "modes.csv"
shapes = "shapes.csv"
strains = "strains.csv"
deck = { nodes = ["1..31"], width_m = 10, depth_m = 2.4, lanes_y_m = [-1.75, 1.75], mass_kg_m = 9000 }
"""


def files_under(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def write_site(folder, site=SITE):
    (folder / "site.toml").write_text(site, encoding="utf-8")
    (folder / "bridge.py").write_text(SCRIPT, encoding="utf-8")
    return load_site(folder)


@pytest.fixture(scope="module")
def solved(tmp_path_factory):
    return Layout.of(write_site(tmp_path_factory.mktemp("solved"))).solve()


@pytest.fixture
def site(tmp_path, solved):
    """The manual's example, with its model stored."""
    site = write_site(tmp_path)
    store_predictors(site, ModelVersion(model=solved, layout=Layout.of(site)))
    return site


def test_the_stored_model_knows_its_tagged_places(site):
    stored = load_predictors(site)
    assert stored.layout == Layout.of(site)
    assert stored.model.places_m["midspan"] == (30, 0, 0)
    assert stored.model.places_m["sensor gauge"] == pytest.approx((29, 0, -1.2))


def test_a_changed_script_is_a_changed_structure(site):
    before = Layout.of(site).fingerprint
    (site.folder / "bridge.py").write_text(SCRIPT.replace("0.45", "0.46"), encoding="utf-8")
    assert Layout.of(site).fingerprint != before
    with pytest.raises(NotCommissioned, match=r"bridge\.py has changed since commissioning"):
        load_predictors(site)
    (site.folder / "bridge.py").unlink()
    with pytest.raises(StructureError, match=r"site\.toml: .*bridge\.py, which is not a file"):
        load_predictors(site)


def test_each_file_of_a_table_counts(tmp_path):
    site = write_site(tmp_path, SITE[: SITE.index("[structure]")] + TABLE)
    names = ["nodes.csv", "modes.csv", "shapes.csv", "strains.csv"]
    for name in names:
        (tmp_path / name).write_text("as exported")
    for name in names:
        before = Layout.of(site)
        (tmp_path / name).write_text("exported again")
        assert before.mismatch(Layout.of(site)) == f"{name} has changed"


BROKEN = {
    "raised ZeroDivisionError at line 2: division by zero": "\n1 / 0\n" + SCRIPT,
    "did not finish in 2 s; look for a loop": "while True:\n    print('again')\n" + SCRIPT,
    "exits at line 1, with 1; let it run to its end": "raise SystemExit(1)\n" + SCRIPT,
    "mechanism": SCRIPT.replace("ops.fix(31, 0, 1, 1,", "ops.fix(31, 0, 1, 0,"),
}


@pytest.mark.parametrize("message", BROKEN)
def test_a_broken_script_leaves_the_last_good_model(site, message):
    pytest.importorskip("torch")
    limit = "time_limit_s = 2\n" * ("finish" in message)
    broken = write_site(site.folder, SITE.replace("[structure]\n", "[structure]\n" + limit))
    (site.folder / "bridge.py").write_text(BROKEN[message], encoding="utf-8")
    before = files_under(site.folder)
    with pytest.raises(StructureError, match=rf"site\.toml: .*bridge\.py .*{message}"):
        commission(broken, thoroughness=0.01)
    assert files_under(site.folder) == before
    (site.folder / "bridge.py").write_text(SCRIPT, encoding="utf-8")
    assert load_predictors(broken).version == read_current(broken).version == "0001"


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        (
            '"script"',
            '"arch"',
            "structure: there is no type 'arch'. Use one of cable-stayed, suspension, girder",
        ),
        ('type = "script"', "", "structure: 'type' is missing"),
        ('"kN"', '"kg"', "structure, conventions: force must be one of N, kN"),
        ("node = 16", "nod = 16", "point 'midspan', at: 'nod' is not a setting here. Did you mean 'node'"),
        ("element = 15", "element = 15, along = 2", "sensor 'gauge', at: along is a fraction"),
    ],
)
def test_mistakes_in_the_site_file(tmp_path, old, new, message):
    with pytest.raises(SiteError, match=message):
        write_site(tmp_path, SITE.replace(old, new))


def test_a_builder_has_no_tags(tmp_path):
    path = init(tmp_path, "girder")
    path.write_text(path.read_text().replace("at = [0.0, -6, -2.15] }", "at = { node = 1 } }"))
    with pytest.raises(StructureError, match=r"point 's2-0' is at node 1, .* at = \[x, y, z\]"):
        draw(load_site(path))


def test_the_drawing_stands_alone_in_a_browser_and_keeps_names_as_text(tmp_path, system_program):
    from playwright.sync_api import sync_playwright

    name = "<img src=x> & co"
    path = draw(write_site(tmp_path, SITE.replace('"acc"', f'"{name}"'))).path
    with sync_playwright() as playwright:
        page, requests = (
            playwright.chromium.launch(executable_path=system_program("chromium-headless-shell")).new_page(),
            [],
        )
        page.on("request", lambda request: requests.append(request.url))
        page.goto(path.as_uri())
        deck, point = (page.locator(f".view {each}").first.bounding_box() for each in (".deck", ".mark"))
        assert abs(point["x"] - deck["x"] - deck["width"] / 2) < 20
        assert name in page.locator(".mark title").all_text_contents()
        first_hz = math.pi / (2 * 60**2) * math.sqrt(210e6 * 0.45 / 9)
        assert page.locator("figcaption").first.inner_text() == f"1 {first_hz:.3f} Hz vertical"
        assert page.locator("figure .moved .deck").first.bounding_box()["height"] > 10
    assert requests == [path.as_uri()]


def test_check_tells_the_length_and_modes_to_compare_with_the_scripts_own(tmp_path):
    write_site(tmp_path)
    first_hz = math.pi / (2 * 60**2) * math.sqrt(210e6 * 0.45 / 9)
    assert f"60 m long. Its lowest modes, in Hz: {first_hz:.2f} vertical, " in twin("check", tmp_path)


def test_without_opensees_only_a_script_is_not_drawn(tmp_path, monkeypatch):
    monkeypatch.setattr(document, "has_opensees", lambda: False)
    text = draw(load_site(init(tmp_path / "forth", "forth"))).path.read_text(encoding="utf-8")
    assert "gnss-midspan-west" in text
    assert "<figure>" in text
    assert draw(write_site(tmp_path)) is None
