"""The monthly report of a year of ten-minute data from 200 channels, and what it finds in them."""

import re
import time
from collections.abc import Iterator
from pathlib import Path

from benchmarks.figures import Figure
from testbed.slow_year import MONTH, fill_store, gauge_names, gauge_site, readings
from twin.jobs.monthly_report import monthly_report

GAUGES, SEED = 199, 2000


def figures(folder: Path) -> Iterator[Figure]:
    """Ten gauges step by what 5 °C would move them, and ten drift by twice that in the year."""
    names, site = gauge_names(GAUGES), gauge_site(folder, GAUGES)
    table = readings(GAUGES, 365, SEED, dict.fromkeys(names[:10], 5), dict.fromkeys(names[10:20], 10))
    table.write_csv(folder / "year.csv", float_precision=5)
    fill_store(site, table)
    for source, files in (("the store", []), ("a CSV file", [folder / "year.csv"])):
        start_s = time.process_time()
        monthly_report(site, folder / "report.html", MONTH, files)
        name = f"A year of 200 channels, from {source}"
        yield Figure(f"{name}: processor time, s", time.process_time() - start_s, at_most=60)
        page = (folder / "report.html").read_text(encoding="utf-8")
        marked = set(re.findall(r'<h4>([\w-]+)[ ,][^<]*<span class="tag">', page))
        yield Figure(f"{name}: the report's size, MB", len(page) / 1e6)
        yield Figure(f"{name}: simulated steps and drifts marked, of 20", len(marked & set(names[:20])), 18)
        yield Figure(f"{name}: sound gauges marked, of 179", len(marked - set(names[:20])), at_most=2)
