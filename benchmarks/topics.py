"""Runs topics, each in a process of its own, and keeps their figures as JSON in `build/benchmarks/`."""

import importlib
import io
import json
import os
import sys
import tempfile
import time
import traceback
from collections.abc import Iterator, Sequence
from concurrent.futures import as_completed
from contextlib import redirect_stdout
from dataclasses import asdict, dataclass, field
from datetime import UTC, datetime
from pathlib import Path

from benchmarks.figures import Figure
from benchmarks.processes import CORES_VARIABLE, process_pool

RECORDS = Path(__file__).parents[1] / "build" / "benchmarks"
# Every speed topic runs alone too. The first two of these are timed, and the others fill every core.
_ALONE = ("validation.fencing", "validation.fleet", "validation.events", "validation.population")
# Of the topics that run side by side, these start first, so that no core is left with one at the end.
_LONGEST = tuple(
    f"validation.{name}" for name in ("sutong", "retraining", "alarm", "service", "wrong_twins", "joint")
)


@dataclass
class TopicRun:
    topic: str  # its module in `benchmarks`, such as "speed.replay"
    began: str
    seconds: float = 0.0
    verdict: str = "BROKEN"
    figures: list[Figure] = field(default_factory=list)


def topics_of(kind: str) -> list[str]:
    paths = Path(__file__).with_name(kind).glob("[!_]*.py")
    return sorted(path.stem for path in paths if not path.stem.endswith("_child"))


def run_topics(topics: Sequence[str], cores: int) -> Iterator[TopicRun]:
    """Yields each topic's run as it ends. One that runs beside others prints its figures only then."""
    alone = [topic for topic in topics if topic.startswith("speed.") or topic in _ALONE or len(topics) == 1]
    together = sorted((topic for topic in topics if topic not in alone), key=lambda one: one not in _LONGEST)
    with process_pool(cores, tasks_each=1) as pool:
        for ended in as_completed([pool.submit(_run_and_keep_the_output, topic) for topic in together]):
            run, printed = ended.result()
            print(printed, end="", flush=True)
            yield run
    for topic in alone:
        with process_pool(1) as pool:
            yield pool.submit(_run, topic, cores).result()


def _run_and_keep_the_output(topic: str) -> tuple[TopicRun, str]:
    with redirect_stdout(io.StringIO()) as printed:
        return _run(topic, cores=1), printed.getvalue()


def _run(topic: str, cores: int) -> TopicRun:
    os.environ[CORES_VARIABLE] = str(cores)
    print(f"\n{topic}", flush=True)
    run, start_s = TopicRun(topic, datetime.now(UTC).isoformat()), time.perf_counter()
    try:
        with tempfile.TemporaryDirectory() as scratch:
            for figure in importlib.import_module(f"benchmarks.{topic}").figures(Path(scratch)):
                print(figure, flush=True)
                run.figures.append(figure)
        missed = sum(not figure.met for figure in run.figures)
        run.verdict = f"{missed} MISSED" if missed else "met"
    except KeyboardInterrupt:
        raise
    except BaseException:  # even pytest's skip for a missing server, as the other topics are still wanted
        traceback.print_exc(file=sys.stdout)
    run.seconds = time.perf_counter() - start_s
    RECORDS.mkdir(parents=True, exist_ok=True)
    (RECORDS / f"{topic}.json").write_text(json.dumps(asdict(run), indent=1, default=float), encoding="utf-8")
    return run
