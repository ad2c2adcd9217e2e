"""Tables of modes, written here from a simple beam's closed forms."""

import numpy as np
import pytest
from pydantic import TypeAdapter

from fem.errors import StructureError
from fem.importers.settings import ModeTable
from fem.importers.table_model import table_model, table_spectrum
from fem.modal import TWISTING, UPWARD, Probe
from fem.places import AtNode, OnElement

L, EI, MASS, WIDTH, TWIST_HZ = 40.0, 6e10, 5e3, 8.0, 9.0
X = np.linspace(0, L, 21)
PEAK, TWIST_PEAK = np.sqrt(2 / (MASS * L)), np.sqrt(24 / (MASS * L * WIDTH**2))
# Four bending modes, then one of twist and one along the bridge, which is held at x = 0.
HZ = [n**2 * np.pi / (2 * L**2) * np.sqrt(EI / MASS) for n in (1, 2, 3, 4)] + [TWIST_HZ, 70.0]
SETTINGS = {
    "type": "table",
    "normalisation": "mass",
    "conventions": {"length": "m", "force": "N", "up": "z"},
    "deck": {"nodes": ["1..99"], "width_m": WIDTH, "depth_m": 2, "lanes_y_m": [-2, 2], "mass_kg_m": MASS},
    **{name: f"{name}.csv" for name in ("nodes", "frequencies", "shapes")},
}
POINTS = {"middle": AtNode(11), "edge": (10.3, 4.0, 0.0), "end": (L, 0.0, 0.0)}


def motion(mode, x, y):
    k = mode * np.pi / L
    if mode <= 4:
        return PEAK * np.array([0, 0, np.sin(k * x), 0, -k * np.cos(k * x), 0])
    if mode == 5:
        return TWIST_PEAK * np.sin(np.pi * x / L) * np.array([0, 0, y, 1, 0, 0])
    return PEAK * np.sin(np.pi * x / L / 2) * np.eye(6)[0]


def files(lines_y=(0.0,), columns=6, scale=1.0):
    nodes = dict(enumerate([(x, y) for y in lines_y for x in X], start=1))
    shapes = [(m, n, *scale * motion(m, *at)[:columns]) for m in range(1, 7) for n, at in nodes.items()]
    tables = {
        "nodes": [("node", "x", "y", "z"), *((node, x, y, 0) for node, (x, y) in nodes.items())],
        "frequencies": [
            ("mode", "frequency", "modal mass"),
            *((m, f, scale**2) for m, f in enumerate(HZ, 1)),
        ],
        "shapes": [("mode", "node", "ux", "uy", "uz", "rx", "ry", "rz")[: 2 + columns], *shapes],
    }
    return {name: "".join(",".join(map(str, row)) + "\n" for row in rows) for name, rows in tables.items()}


def table(folder, texts, **changes):
    for name, text in texts.items():
        (folder / f"{name}.csv").write_text(text, encoding="utf-8")
    return TypeAdapter(ModeTable).validate_python(
        SETTINGS | {name: f"{name}.csv" for name in texts} | changes
    )


def model(folder, texts, gauges=None, seed=None, **changes):
    return table_model(table(folder, texts, **changes), folder, POINTS, gauges or {}, {}, seed)


def at(found, place, quantity):
    return found.shapes[found.rows([Probe(place, quantity)])[0]]


@pytest.fixture(scope="module")
def clean(tmp_path_factory):
    return model(tmp_path_factory.mktemp("clean"), files())


def test_a_table_gives_the_beam_back(clean):
    assert clean.frequency_hz == pytest.approx(sorted(HZ))
    assert at(clean, "edge", "z")[:2] == pytest.approx(
        np.sin(np.pi * 10.3 / L) * np.r_[PEAK, 4 * TWIST_PEAK], rel=2e-3
    )
    sag = at(clean, "middle", "z") @ (clean.load_shapes[UPWARD, 10] / clean.angular_frequency**2)
    assert sag == pytest.approx(L**3 / (48 * EI) * 96 / np.pi**4 * (1 + 1 / 81), rel=1e-9, abs=0)
    assert clean.participation[2, 0] ** 2 == pytest.approx(8 / np.pi**2 * MASS * L, rel=5e-3)
    assert clean.thermal[0, clean.rows([Probe("end", "x")])] == pytest.approx(1.2e-5 * L)


def test_a_table_without_warming_bows_as_a_beam_does_under_a_warmer_top(tmp_path, clean):
    curvature = 1.2e-5 / table(tmp_path, files()).deck.depth_m
    bow_m = clean.thermal[-1, clean.rows([Probe("middle", "z")])]
    assert bow_m == pytest.approx(curvature * L**2 / 8, rel=0.1)  # from a few modes on twenty elements


def test_two_edges_without_rotations_stand_for_a_spine_with_them(tmp_path, clean):
    edges = model(tmp_path, files(lines_y=(-4.0, 4.0), columns=3))
    for quantity in ("z", "rx"):
        assert at(edges, "edge", quantity)[:2] == pytest.approx(at(clean, "edge", quantity)[:2], rel=1e-2)
    assert at(edges, "edge", "ry")[0] == pytest.approx(at(clean, "edge", "ry")[0], rel=1e-2)
    (own, lever_m), (spine, spine_lever_m) = edges.lane(2.0), clean.lane(2.0)
    assert (lever_m, spine_lever_m) == (0, 2)
    expected = clean.load_shapes[UPWARD, spine] + 2 * clean.load_shapes[TWISTING, spine]
    assert edges.load_shapes[UPWARD, own] == pytest.approx(expected)


def test_other_scales_and_units(tmp_path, clean):
    peaked = model(tmp_path, files(scale=300.0), normalisation="displacement")
    in_tonnes = model(
        tmp_path, files(scale=np.sqrt(1e3)), conventions=SETTINGS["conventions"] | {"force": "kN"}
    )
    assert peaked.shapes == pytest.approx(clean.shapes)
    assert in_tonnes.shapes == pytest.approx(clean.shapes)


def as_sap(text):
    header, _, rows = text.partition("\n")
    for ours, theirs in {"node": "Joint", "mode": "StepNum", "ux": "U1", "uz": "U3", "ry": "R2"}.items():
        header = header.replace(ours, theirs)
    return f"TABLE:  Results, all\n{header}\nText,Text,m\n{rows}"


@pytest.mark.parametrize(
    "saved",
    [
        lambda text: "\ufeff" + text.replace(",", ";").replace(".", ",").replace("\n", "\r\n;;\r\n"),
        lambda text: text.upper().replace(",", "\t"),
        lambda text: "\n".join(text.replace("modal ", "").replace(",", "   ").splitlines()),
        lambda text: "\n".join([text.splitlines()[0], *text.splitlines()[:0:-1]]),
        as_sap,
    ],
)
def test_files_as_users_save_them(tmp_path, clean, saved):
    assert model(tmp_path, {name: saved(text) for name, text in files().items()}).shapes == pytest.approx(
        clean.shapes
    )


@pytest.mark.parametrize(
    ("header", "of_hz"), [("Period", lambda f: 1 / f), ("Freq (rad/s)", lambda f: 2 * np.pi * f)]
)
def test_periods_and_circular_frequencies(tmp_path, header, of_hz):
    frequencies = f"Mode,{header}\n" + "".join(f"{m}.0,{of_hz(f)}\n" for m, f in enumerate(HZ, 1))
    assert model(tmp_path, files() | {"frequencies": frequencies}).frequency_hz == pytest.approx(sorted(HZ))


def test_gauges_read_strain_shapes_or_a_spine_s_curvature(tmp_path):
    strains = "mode,element,strain\n" + "".join(f"{mode},B7,{mode}e-6\n" for mode in range(1, 7))
    found = model(
        tmp_path, files() | {"strains": strains}, {"listed": OnElement("b7"), "placed": (20.5, 0, -1)}
    )
    assert at(found, "listed", "strain") == pytest.approx(1e-6 * (1 + np.argsort(HZ)))
    assert at(found, "placed", "strain")[0] == pytest.approx(-PEAK * (np.pi / L) ** 2, rel=3e-3)


@pytest.mark.parametrize("header", ["strain (µε)", "Strain [um/m]", "strain\n-,-,microstrain"])
def test_strain_shapes_in_microstrain_are_refused(tmp_path, header):
    strains = f"mode,element,{header}\n" + "".join(f"{mode},7,{mode}\n" for mode in range(1, 7))
    with pytest.raises(StructureError, match=r"strains\.csv has strain in .*; export it as a plain ratio"):
        model(tmp_path, files() | {"strains": strains}, {"listed": OnElement(7)})


def test_warming_and_masses_come_from_their_files(tmp_path, clean):
    texts = weighed(3 * MASS)
    texts["warming"] = "case,node,ux,uy,uz,rx,ry,rz\n" + "".join(
        f"{case},{node},0,0,{uz},0,0,0\n"
        for case, uz in (("Deck", 1e-3), ("cables", -2e-3))
        for node in range(1, 22)
    )
    found = model(tmp_path, texts)
    assert found.thermal[:, found.rows([Probe("middle", "z")])[0]] == pytest.approx([1e-3, -2e-3, 0, 0])
    assert found.participation[2, 0] == pytest.approx(1.5 * clean.participation[2, 0])


def test_factors_move_the_modes_of_their_kind(tmp_path):
    factors = {"torsional_stiffness": 0.04, "mass": 4}
    found = table_spectrum(table(tmp_path, files()), tmp_path, POINTS, {}, factors, 3)
    assert found.kinds == ("torsional", "vertical", "vertical")
    assert found.frequency_hz == pytest.approx([0.1 * TWIST_HZ, HZ[0] / 2, HZ[1] / 2])
    assert found.symmetry == pytest.approx([1, 1, -1])


def test_varied_bridges_scatter_as_a_beam_of_three_segments_does(tmp_path):
    settings = table(tmp_path, files())
    first_hz = [
        table_model(settings, tmp_path, POINTS, {}, {}, seed).frequency_hz[0] for seed in [*range(60), 0]
    ]
    # Each third holds a share of the energy, and half of its change reaches the frequency.
    shares = np.array([0.1955, 0.609, 0.1955])
    assert np.std(first_hz) / HZ[0] == pytest.approx(0.05 / 2 * np.sqrt(2 * shares @ shares), rel=0.2)
    assert first_hz[0] == first_hz[-1]


def spoilt(name, old, new):
    return files() | {name: files()[name].replace(old, new, 1)}


def weighed(mass):
    return files() | {"nodes": files()["nodes"].replace("z\n", "z,mass\n").replace(",0\n", f",0,{mass}\n")}


@pytest.mark.parametrize(
    ("texts", "message"),
    [
        (files(scale=np.sqrt(1e3)), "holds up to 1e.03 times a mode's mass.* check normalisation"),
        (files(columns=3), "does not show the deck's twist"),
        (spoilt("shapes", "uz", "w"), "shapes.csv has no column 'uz'"),
        (spoilt("shapes", "\n2,1,", "\n9,1,"), 'line 23, column mode: "9" is not a known mode'),
        (spoilt("shapes", "\n2,1,", "\n2,2,"), "line 23, column node: .* comes again with other values"),
        (spoilt("frequencies", "\n", "\n7,80,1\n"), "has no row for mode 7, node 1"),
        (spoilt("frequencies", "9.0", "0"), "line 6, column frequency: .* is a mechanism's"),
        (files() | {"frequencies": "mode,period\n1,3e5\n"}, "line 2, column period: .* is a mechanism's"),
        (files() | {"frequencies": "mode,period\n1,0\n"}, "line 2, column period: .* must be above zero"),
        (weighed(2 * MASS / 1e3), "masses of nodes.csv hold up to 0.001.* in units of 1 kg"),
        (spoilt("shapes", "rx", "rx (deg)"), "shapes.csv has rx in deg; export it in radians"),
        (spoilt("nodes", "4.0", "four"), 'line 4, column x: "four" is not a plain number'),
        (spoilt("nodes", "4.0", "4,0"), "line 4: it has 5 cells"),
        (spoilt("nodes", "\n3,", "\n333,"), "nodes.csv has no node 3"),
        (spoilt("nodes", "x", "x [mm]"), "is in mm, but conventions.length is m"),
        (spoilt("nodes", "4.0,0.0", "4.0,3.0"), "uneven near x = 2 m"),
        (files() | {"nodes": "node,x,y,z\n"}, "no rows"),
    ],
)
def test_a_faulty_table_is_named_with_its_fault(tmp_path, texts, message):
    with pytest.raises(StructureError, match=message):
        model(tmp_path, texts)
