"""`twin commission` at its defaults, of ordinary bridges and of Sutong, from their site files alone."""

import shutil
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from benchmarks.figures import Figure
from benchmarks.timing import cost
from testbed.population import FIRST_FINAL_SEED
from testbed.population.cache import Cache
from twin.config.site_file import load_site
from twin.jobs.init import EXAMPLES
from twin.registry.storage import read_current


def ordinary_figures(name: str, folder: Path) -> Iterator[Figure]:
    """The filter is usable once a version with the model is stored, before any predictor is trained."""
    shutil.rmtree(folder / "predictors")
    site, began_s = load_site(folder), time.perf_counter()
    with ThreadPoolExecutor(1) as pool:
        running = pool.submit(cost, "commission", folder)
        while not (running.done() or read_current(site).model):
            time.sleep(0.1)
        usable_s, taken = time.perf_counter() - began_s, running.result()
    yield Figure(f"twin commission, {name}: until the filter is usable, s", usable_s, at_most=15)
    yield Figure(f"twin commission, {name}: s", taken.wall_s, at_most=60, detail=str(taken))


def figures(folder: Path) -> Iterator[Figure]:
    yield from ordinary_figures("rail", shutil.copytree(EXAMPLES / "rail", folder / "rail"))
    drawn = Cache(folder).site(FIRST_FINAL_SEED, folder / "drawn").folder
    yield from ordinary_figures("a bridge of the population", drawn)

    (site := folder / "commissioned").mkdir()
    shutil.copy(EXAMPLES / "sutong" / "site.toml", site)
    taken, name = cost("commission", site), "twin commission, Sutong, with updating"
    yield Figure(f"{name}: minutes", taken.wall_s / 60, at_most=4, detail=str(taken))
    yield Figure(f"{name}: peak memory, MB", taken.peak_mb, at_most=4000)
