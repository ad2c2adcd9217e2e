"""The measured figures that the manual quotes. `docs/figures.toml` keeps them, and describes itself."""

import re
import tomllib
from fnmatch import fnmatchcase
from functools import partial

import tomlkit

from testbed.paths import ROOT

PATH = ROOT / "docs" / "figures.toml"
_KEY = re.compile(r"\{(\w+)\}")


def store_measured(topic, figures, path=PATH):
    """Stores those of a topic's figures that are quoted. Returns the quoted names that it lacks."""
    document, lacking = tomlkit.parse(path.read_text(encoding="utf-8")), []
    for quoted in document["figures"].get(topic, {}).values():
        figure = next((each for each in figures if fnmatchcase(each.name, quoted["name"])), None)
        if figure is None:
            lacking.append(str(quoted["name"]))
            continue
        value = figure.parts[quoted["part"]] if "part" in quoted else figure.value
        quoted["value"] = float(f"{value:.3g}")
        quoted.pop("mark", None)
    path.write_text(tomlkit.dumps(document), encoding="utf-8")
    return lacking


def figure_tables(path=PATH):
    """For each table's name, a function that yields its rows of cells."""
    stored = tomllib.loads(path.read_text(encoding="utf-8"))
    figures = {key: quoted for of_topic in stored["figures"].values() for key, quoted in of_topic.items()}
    return {name: partial(_rows, text, figures) for name, text in stored["tables"].items()}


def _rows(text, figures):
    for line in text.splitlines():
        quoted = [figures[key] for key in _KEY.findall(line)]
        if quoted and not any("value" in each for each in quoted):
            continue
        first, *others = _KEY.sub(lambda key: _written(figures[key[1]].get("value")), line).split("|")
        marks = "".join(sorted({each.get("mark", "") for each in quoted}))
        yield [cell.strip() for cell in (first + marks, *others)]


def _written(value):
    if value is None:
        return "–"
    return f"{value:,.0f}" if value >= 1000 else f"{value:g}"
