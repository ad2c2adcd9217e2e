"""The Forth example as a builder, a script and a table, and each kind of site through the commands."""

import json
from collections.abc import Iterator
from dataclasses import asdict
from pathlib import Path

import numpy as np
import polars as pl
import tomlkit

from benchmarks.figures import Figure
from benchmarks.simulated_records import beside_the_truth
from benchmarks.timing import cost
from fem.analysis.linear_model import FactoredModel
from fem.analysis.modal_response import static_flexibility
from fem.analysis.tangent import elastic_model, tangent_model
from fem.modal import ModalModel
from fem.structure.frame import Frame
from twin.config.site_file import load_site
from twin.jobs.init import init
from twin.layout import Layout

# OpenSees finds the dead-load state itself here, with large displacements, where the builder states it.
SCRIPT = """
import json
import openseespy.opensees as ops

def build(cable_modulus):
    data = json.load(open("members.json"))
    ops.model("basic", "-ndm", 3, "-ndf", 6)
    for node, (place, mass, held) in enumerate(zip(data["nodes_m"], data["mass"], data["held"])):
        ops.node(node, *place, "-mass", *mass)
        if any(held):
            ops.fix(node, *map(int, held))
    for root, tip in data["arms"]:
        ops.rigidLink("beam", root, tip)
    tags = iter(range(1, 10**6))
    for ends, axes, section in zip(data["beam_ends"], data["beam_axes"], data["beam_sections"]):
        ops.geomTransf("PDelta", tag := next(tags), *axes[2])
        ops.element("elasticBeamColumn", tag, *ends, *section, tag)
    for cable in data["cables"]:
        ops.uniaxialMaterial("Elastic", steel := next(tags), cable_modulus * cable["elastic_modulus_pa"])
        stress_pa = cable["tension_n"] / cable["area_m2"]
        ops.uniaxialMaterial("InitStressMaterial", tag := next(tags), steel, stress_pa)
        ops.element("corotTruss", tag, *cable["ends"], cable["area_m2"], tag)
    for spring in data["springs"]:
        materials = {way: next(tags) for way, each in enumerate(spring["stiffness"], 1) if each}
        for way, tag in materials.items():
            ops.uniaxialMaterial("Elastic", tag, spring["stiffness"][way - 1])
        springs = ("-mat", *materials.values(), "-dir", *materials)
        ops.element("zeroLength", next(tags), *spring["ends"], *springs)
"""


def figures(folder: Path) -> Iterator[Figure]:
    sites = {name: init(folder / name, "forth").parent for name in ("forth", "script", "table")}
    sites["girder"] = init(folder / "girder", "girder").parent
    layout = Layout.of(load_site(sites["forth"]))
    _as_script(sites["script"], layout.frame())
    _as_table(sites["table"], layout.frame())

    built = layout.solve()
    for name in ("script", "table"):
        model = Layout.of(load_site(sites[name])).solve()
        off = np.abs(model.frequency_hz[:10] / built.frequency_hz[:10] - 1).max()
        yield Figure(
            f"Forth as a {name}: worst of ten frequencies, off the builder's, %", 100 * off, at_most=1
        )
        off = np.linalg.norm(_sag(model) - _sag(built)) / np.linalg.norm(_sag(built))
        yield Figure(f"Forth as a {name}: displacement under an even load, off by, %", 100 * off, at_most=2)
        if name == "script":
            off = np.linalg.norm(_warmed(model) - _warmed(built)) / np.linalg.norm(_warmed(built))
            yield Figure(
                "Forth as a script: displacement under even warming, off by, %", 100 * off, at_most=2
            )
    for name, site in sites.items():
        yield from _through_the_commands(name, site, "traffic" if name == "girder" else "storm")


def _sag(model: ModalModel) -> np.ndarray:
    return model.deck_length_m @ static_flexibility(model)[1]


def _warmed(model: ModalModel) -> np.ndarray:
    return model.thermal[:3].sum(axis=0)


def _with_structure(site: Path, frame: Frame, **settings: object) -> None:
    document = tomlkit.parse((site / "site.toml").read_text(encoding="utf-8")).unwrap()
    deck = {
        key: document["structure"]["deck"][key] for key in ("width_m", "depth_m", "lanes_y_m", "aerodynamics")
    }
    deck["nodes"] = [f"{frame.deck[0]}..{frame.deck[-1]}"]
    if settings["type"] == "table":
        deck["mass_kg_m"] = 16_000
    document["structure"] = {
        "conventions": {"length": "m", "force": "N", "up": "z"},
        "deck": deck,
        **settings,
    }
    for measured in ("mode", "update"):
        document.pop(measured, None)
    (site / "site.toml").write_text(tomlkit.dumps(document), encoding="utf-8")


def _as_script(site: Path, frame: Frame) -> None:
    members = {name: values.tolist() for name, values in vars(elastic_model(frame)).items()}
    members |= {name: list(map(asdict, getattr(frame, name))) for name in ("cables", "springs")}
    (site / "members.json").write_text(json.dumps(members), encoding="utf-8")
    (site / "bridge.py").write_text(SCRIPT, encoding="utf-8")
    parameters = {"cable_modulus": 1.0}
    _with_structure(
        site, frame, type="script", file="bridge.py", uses=["members.json"], parameters=parameters
    )


def _as_table(site: Path, frame: Frame) -> None:
    model = tangent_model(frame)
    angular_frequency, shapes = FactoredModel(model).modes(100)
    mode, node = np.indices(shapes.shape[:2]).reshape(2, -1)
    tables = {
        "nodes": ("node,x,y,z,mass", np.c_[np.unique(node), model.nodes_m, model.mass[:, 0]]),
        "frequencies": ("mode,frequency", np.c_[np.unique(mode), angular_frequency / (2 * np.pi)]),
        "shapes": ("mode,node,ux,uy,uz,rx,ry,rz", np.c_[mode, node, shapes.reshape(-1, 6)]),
    }
    for name, (header, rows) in tables.items():
        np.savetxt(site / f"{name}.csv", rows, "%.7g", ",", header=header, comments="")
    _with_structure(
        site, frame, type="table", normalisation="mass", **{name: f"{name}.csv" for name in tables}
    )


def _through_the_commands(name: str, site: Path, scenario: str) -> Iterator[Figure]:
    record, out = site / "record", site / "out"
    cost("commission", site, "--thoroughness", 0.05)
    cost("simulate", site, "--scenario", scenario, "--minutes", 5, "--seed", 1, "--out", record)
    cost("replay", site, record / "sensors", "--out", out)
    both = beside_the_truth(record, out)
    error, true = pl.col("value_m") - pl.col("truth_m"), pl.col("truth_m")
    spread = true - true.mean().over("point", "axis")
    for axes in ("xyz", "z"):
        r2, coverage = (
            both.filter(pl.col("axis").is_in(list(axes)))
            .select(
                r2=1 - (error**2).sum() / (spread**2).sum(),
                covered=(error.abs() <= 1.96 * pl.col("std_m")).mean(),
            )
            .row(0)
        )
        yield Figure(f"{name}, one simulated {scenario} record, {axes}: R²", r2)
        yield Figure(f"{name}, one simulated {scenario} record, {axes}: coverage", coverage)
