"""`python -m benchmarks checks|speed [TOPIC...]` runs each `TOPIC_checks.py` or `TOPIC_speed.py`.

It fails if a figure misses its target. Timings need a quiet machine.
"""

import argparse
import importlib
import sys
import tempfile
from pathlib import Path

from benchmarks.figures import show

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("kind", choices=["checks", "speed"])
parser.add_argument("topics", nargs="*", help="by default, all")
arguments = parser.parse_args()
known = sorted(path.stem.rpartition("_")[0] for path in Path(__file__).parent.glob(f"*_{arguments.kind}.py"))
if unknown := set(arguments.topics) - set(known):
    parser.error(f"there is no topic {min(unknown)}; use {', '.join(known)}")

status = 0
for topic in arguments.topics or known:
    print(f"\n{topic}", flush=True)
    with tempfile.TemporaryDirectory() as scratch:
        status |= show(importlib.import_module(f"benchmarks.{topic}_{arguments.kind}").figures(Path(scratch)))
sys.exit(status)
