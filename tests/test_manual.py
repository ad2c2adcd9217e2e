"""The manual, held against the product: its examples run, and its keys, options and links exist."""

import pkgutil
import re
import shlex
import subprocess
import sys
import tomllib
from contextlib import ExitStack, contextmanager
from datetime import timedelta
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from typer.main import get_command

from testbed.commands import twin
from testbed.manual_tables import MARKED_TABLE, TABLES, fields_of, tables_in, with_current_tables
from testbed.paths import ROOT
from twin import Store, cli
from twin.config.places import Place
from twin.config.site import Site
from twin.config.site_file import load_site

DOCS = ROOT / "docs"
PAGES = [ROOT / "README.md", *sorted(DOCS.rglob("*.md"))]
FIRST_BRIDGE, WITHOUT_A_MODEL = DOCS / "tutorials/first-bridge.md", DOCS / "tutorials/without-a-model.md"
SITE_FILE = DOCS / "reference/site-file.md"
FENCE = re.compile(r"^```(\w*)\n(.*?)^```\n", re.DOTALL | re.MULTILINE)
COMMANDS = get_command(cli.app)


def read(page):
    return page.read_text(encoding="utf-8")


def blocks(page, language):
    return [text for its, text in FENCE.findall(read(page)) if its == language]


def prose(page):
    return FENCE.sub("", read(page))


def spans(text):
    return re.findall(r"`([^`]+)`", text)


def shell_lines(block):
    return [shlex.split(line, comments=True) for line in block.replace("\\\n", " ").splitlines()]


def each_page(pages=PAGES):
    return pytest.mark.parametrize("page", pages, ids=lambda page: page.stem)


def pages_with(language):
    return [page for page in PAGES if blocks(page, language) and page.parent.name != "tutorials"]


def anchors(page):
    headings = re.findall(r"^#+ (.*)", prose(page), re.MULTILINE)
    return [re.sub(r"[^\w -]", "", each).lower().replace(" ", "-") for each in headings]


@each_page()
def test_links_and_paths_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", prose(page)):
        target = page.parent / path if path else page
        assert target.exists(), path
        assert not anchor or anchors(target).count(anchor) == 1, f"{path}#{anchor}"
    for path in spans(prose(page)):
        if re.fullmatch(r"(streams|fem|models|twin|benchmarks|tests|\.ci)/[\w./]*", path):
            assert (ROOT / path).exists(), path


def test_the_readme_lists_every_page_and_the_source_names_no_other():
    pages = {page.relative_to(ROOT).as_posix() for page in PAGES[1:]}
    pattern = re.compile(r"docs/[\w/-]+\.md")
    assert set(pattern.findall(read(ROOT / "README.md"))) == pages
    folders = ("streams", "fem", "models", "twin", "benchmarks", "deploy", "helm")
    files = [file for folder in folders for file in (ROOT / folder).rglob("*")]
    for file in [
        ROOT / "CHANGELOG.md",
        *(each for each in files if each.suffix in (".py", ".toml", ".yaml")),
    ]:
        assert set(pattern.findall(read(file))) <= pages, file


def command_of(words):
    """The command that the words after `twin` name, and its arguments."""
    command, words = COMMANDS, list(words)
    while hasattr(command, "commands") and words and not words[0].startswith("-"):
        command = command.commands[words.pop(0)]
    return command, words


def options_of(command):
    own = {name for each in command.params for name in (*each.opts, *each.secondary_opts)}
    return own.union(["--help"], *map(options_of, getattr(command, "commands", {}).values()))


@each_page()
def test_commands_parse_and_their_options_exist(page):
    for program, *words in (line for block in blocks(page, "sh") for line in shell_lines(block)):
        if program == "twin":
            command, arguments = command_of(words)
            command.make_context("twin", arguments)
    for span in (each for each in spans(prose(page)) if each.startswith(("twin ", "--"))):
        command, arguments = command_of(span.removeprefix("twin ").split())
        assert {each for each in arguments if each.startswith("--")} <= options_of(command), span


@each_page(pages_with("toml"))
def test_toml_is_valid_alone_or_in_a_site_file(page):
    host = load_site(ROOT / "twin/examples/girder").model_dump(by_alias=True, include={"structure"})
    host |= tomllib.loads(blocks(SITE_FILE, "toml")[0]) | {"bearing_deg": 0}
    host["point"] = [{"name": name, "at": [18, 0, 0]} for name in ("midspan", "quarter")]
    host["sensor"] += [{"name": "wind", "kind": "anemometer", "unit": "m/s", "columns": {"x": "U", "y": "V"}}]
    for table in map(tomllib.loads, blocks(page, "toml")):
        sensors = host["sensor"] + table.get("sensor", [])
        Site.model_validate(table if "name" in table else host | table | {"sensor": sensors})


@each_page(pages_with("python"))
def test_python_runs(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    exec(compile("\n".join(blocks(page, "python")), page.name, "exec"), {})


def test_the_python_page_names_what_exists():
    said = spans(prose(DOCS / "how-to/python.md"))
    for name in (each.partition("(")[0] for each in said if re.match(r"\w+\.\w", each)):
        assert pkgutil.resolve_name(name if name.startswith("twin.") else f"twin.jobs.{name}")


def swing_m(time_s):
    return 0.03 * np.sin(2 * np.pi * 0.5 * time_s)


def write_logs(folder):
    """Three minutes of each file that the tutorial shows the start of."""
    folder.mkdir()
    acceleration, gnss = (
        pl.read_csv(each.encode(), try_parse_dates=True) for each in blocks(WITHOUT_A_MODEL, "csv")
    )
    for name, head, scale, noise in (
        ("acc", acceleration, -(np.pi**2) / 9.80665, 1e-4),
        ("gnss", gnss, 1, 0.005),
    ):
        (start, *levels), step = head.row(0), head[1, 0] - head[0, 0]
        time = pl.datetime_range(start, start + timedelta(minutes=3), step, eager=True)
        motion = scale * swing_m(step.total_seconds() * np.arange(len(time)))
        readings = np.random.default_rng(0).normal(np.add.outer(levels, motion), noise)
        pl.DataFrame([time, *map(pl.Series, readings)], schema=head.columns).write_csv(folder / f"{name}.csv")


@contextmanager
def in_another_terminal(words):
    program = [sys.executable, "-c", "import twin.cli; twin.cli.main()", *words]
    with subprocess.Popen(program, stdout=subprocess.PIPE, text=True) as service:
        try:
            assert "http://127.0.0.1:" in service.stdout.readline()
            yield
        finally:
            service.terminate()
        assert service.wait() == 0


def follow(page):
    """Saves each block that begins with a file's name, and runs each `twin` command. Gives their output."""
    printed = {}
    for language, block in FENCE.findall(read(page)):
        if named := re.match(r"# (\w+/[\w.]+)(, continued)?", block):
            with Path(named[1]).open("a" if named[2] else "w", encoding="utf-8") as file:
                file.write(block)
        with ExitStack() as terminals:
            for program, *words in shell_lines(block) if language == "sh" else ():
                if program == "twin" and words[0] == "run":
                    terminals.enter_context(in_another_terminal(words))
                elif program == "twin":
                    printed[words[0]] = twin("", *words)
    return printed


def test_the_first_tutorial(tmp_path, monkeypatch):
    pytest.importorskip("torch")
    monkeypatch.chdir(tmp_path)
    printed = follow(FIRST_BRIDGE)

    found = pl.read_parquet("results/displacement.parquet").filter(point="mid", axis="z")["load_m"]
    truth = pl.read_parquet("trains/truth.parquet").filter(point="midspan", axis="z")["value_m"]
    assert found.min() == pytest.approx(truth.min() - truth.median(), rel=0.1)
    assert pl.read_csv("results/crossings.csv").height
    assert pl.read_csv("results/fatigue.csv")["cycles"].item() > 0

    raised = pl.read_csv("results/alarms.csv").filter(rule="sag", event="raised")["id"].to_list()
    live = Store(load_site("span"), create=False).events()
    assert raised[0] in [each.id for each in live]
    assert re.search(r"0002 .* retrain", printed["versions"])
    assert "Structural change" not in printed["retrain"]
    assert "flange-weld" in read(Path("december.html"))


def test_the_tutorial_without_a_model(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_logs(Path("logs"))
    follow(WITHOUT_A_MODEL)

    drafted, shown = map(tomllib.loads, (read(Path("river/site.toml")), blocks(WITHOUT_A_MODEL, "toml")[0]))
    assert shown["sensor"][0] in drafted["sensor"]
    found = pl.read_parquet("results/displacement.parquet").filter(axis="z").tail(1000)
    time_s = (found["time"] - found["time"].dt.truncate("1h")).dt.total_milliseconds().to_numpy() / 1000
    assert found["value_m"].to_numpy() == pytest.approx(swing_m(time_s), abs=0.005)  # the noise of one fix


@each_page([page for page in PAGES if MARKED_TABLE.search(read(page))])
def test_the_generated_tables_are_current(page):
    assert read(page) == with_current_tables(read(page)), "Run: make docs"


def test_every_generated_table_stands_once():
    assert sorted(name for page in PAGES for name in MARKED_TABLE.findall(read(page))) == sorted(TABLES)


def is_spelt(default, text):
    """A list of one may be written as its item."""
    value = tomllib.loads(f"value = {text}")["value"]
    return default in ([tuple(value)] if isinstance(value, list) else [value, (value,)])


def test_the_structure_page_has_every_key_and_its_default():
    said = spans(prose(DOCS / "how-to/structure.md"))
    stated = [each.split(" = ", 1) for each in said if re.match(r"\w+ = ", each)]
    tables, defaults = [*tables_in(fields_of(Site)["structure"].annotation), *tables_in(Place)], []
    for table in tables:  # which grows by the tables within
        for key, field in fields_of(table).items():
            tables += [each for each in tables_in(field.annotation) if each not in tables]
            default = None if field.is_required() else field.get_default(call_default_factory=True)
            if default is None or tables_in(field.annotation):
                assert key in said, key
            else:
                assert any(name == key and is_spelt(default, text) for name, text in stated), key
                defaults.append((key, default))
    for name, text in stated:
        assert any(name == key and is_spelt(default, text) for key, default in defaults), name
