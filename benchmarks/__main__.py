"""`python -m benchmarks validation|speed [TOPIC...]` runs the modules of that folder.

It fails if a figure misses its target or a topic breaks. Each topic's figures are kept, as JSON, in
`build/benchmarks/`, and those that the manual quotes also in `docs/figures.toml`. Timings need a quiet
machine.
"""

import argparse
import os
import sys
import tempfile
import time
from pathlib import Path

from benchmarks.timing import compile_the_loops
from benchmarks.topics import RECORDS, run_topics, topics_of
from testbed.quoted_figures import store_measured


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("kind", choices=["validation", "speed"])
    parser.add_argument("topics", nargs="*", help="by default, all")
    parser.add_argument("--cores", type=int, default=os.cpu_count(), help="for validation; by default, all")
    arguments = parser.parse_args()
    known = topics_of(arguments.kind)
    if unknown := set(arguments.topics) - set(known):
        parser.error(f"there is no topic {min(unknown)}; use {', '.join(known)}")

    runs, start_s = [], time.perf_counter()
    with tempfile.TemporaryDirectory() as shared:
        os.environ.setdefault("TWIN_POPULATION_CACHE", shared)
        if arguments.kind == "validation":  # where processes fill the cores
            os.environ.update(OMP_NUM_THREADS="1", OPENBLAS_NUM_THREADS="1")
        else:
            compile_the_loops(Path(shared))
        topics = [f"{arguments.kind}.{topic}" for topic in arguments.topics or known]
        for run in run_topics(topics, arguments.cores):
            runs.append(run)
            for name in store_measured(run.topic, run.figures):
                print(f"The manual quotes a figure that was not measured: {name}", flush=True)

    print(f"\n{(time.perf_counter() - start_s) / 60:.1f} minutes; the figures are in {RECORDS}")
    for run in sorted(runs, key=lambda run: run.topic):
        print(f"{run.topic:<26} {run.seconds:5.0f} s  {run.verdict}")
    sys.exit(any(run.verdict != "met" for run in runs))


if __name__ == "__main__":
    main()
