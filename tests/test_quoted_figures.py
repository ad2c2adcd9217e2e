"""A measured figure reaches its table in the manual, and takes the mark of an old one away."""

import re
import tomllib

from benchmarks.figures import Figure
from benchmarks.topics import topics_of
from testbed.quoted_figures import PATH, figure_tables, store_measured

QUOTED = '''
[tables]
speed = """
What | Measured
replay | {pace} times, {memory} MB
takeover | {takeover} s
"""

[figures."speed.replay"]
pace = { name = "replay of * min", value = 270, mark = "†" }
memory = { name = "replay of * min", part = "peak_mb" }
takeover = { name = "takeover, s" }
'''


def test_a_run_updates_the_figures_that_it_measured_and_names_the_rest(tmp_path):
    (path := tmp_path / "figures.toml").write_text(QUOTED, encoding="utf-8")
    assert list(figure_tables(path)["speed"]())[1:] == [["replay †", "270 times, – MB"]]

    measured = [Figure("other", 1), Figure("replay of 10 min", 1234.5, parts={"peak_mb": 401.26})]
    assert store_measured("speed.other", measured, path) == []
    assert path.read_text(encoding="utf-8") == QUOTED
    assert store_measured("speed.replay", measured, path) == ["takeover, s"]
    assert list(figure_tables(path)["speed"]())[1:] == [["replay", "1,230 times, 401 MB"]]


def test_every_quoted_figure_has_its_topic_and_stands_in_a_table():
    stored = tomllib.loads(PATH.read_text(encoding="utf-8"))
    topics = {f"{kind}.{topic}" for kind in ("speed", "validation") for topic in topics_of(kind)}
    assert stored["figures"].keys() <= topics
    keys = [key for figures in stored["figures"].values() for key in figures]
    assert sorted(keys) == sorted(re.findall(r"\{(\w+)\}", "".join(stored["tables"].values())))
