"""What Sutong stores in a day, and how soon `twin run` is ready with a year of that.

The year is made from the measured run. Its index has every row that a year would give. Its files are as
many as a year's, but are hard links to those of the run, so only its last minutes can be read.
"""

import os
import time
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import httpx
import numpy as np

from benchmarks.figures import Figure
from benchmarks.service_process import TwinRun, cpu_s
from benchmarks.speed.service import logged, start_of, sutong
from streams.block import SECOND_NS, Block, RawBlock
from streams.sources.portions import between
from streams.timing.grid import sampling
from testbed.servers import until
from testbed.service import service
from twin.config.site import Site
from twin.site.conversion import to_channels
from twin.store import Store, compaction, gigabytes_a_day
from twin.store.history import STORED_WIDTHS_S
from twin.store.index import DAY_S

RECORD_S, DAYS = 1200, 365
# Each channel's range, either side of 0 and in its logger's unit, is divided into 2²³ counts.
RANGES = {"accelerometer": 2 * 9.80665, "strain": 5000, "gnss": 100, "anemometer": 100, "weather": 2000}


def at_24_bits(site: Site, raw_blocks: list[RawBlock]) -> list[RawBlock]:
    steps = {column: RANGES[one.kind] / 2**23 for one in site.sensors for column in one.columns.values()}

    def rounded(block: Block) -> Block:
        step = np.array([steps[column] for column in block.channels])
        return Block(block.channels, block.time_ns, np.rint(block.values / step).astype(int) * step)

    return [replace(raw, block=rounded(raw.block)) for raw in raw_blocks]


def run_and_merge(site: Site, raw_blocks: list[RawBlock]) -> Store:
    """Sends a second at a time, and then merges the files as the end of the day would."""
    with service(site) as (_, runner):
        for edge_ns in (start_of(raw_blocks) + SECOND_NS * np.arange(RECORD_S)).tolist():
            runner.ingests[0].submit(between(raw_blocks, edge_ns, edge_ns + SECOND_NS)).unused_rows.result()
    store = Store(site)
    for merge in compaction.due_merges(store, time.time() / DAY_S + 1):
        compaction.merge(store, *merge)
    while compaction.drop_second_copies(store):
        pass
    [(stored,)] = store.index.rows("SELECT sum(rows) FROM parts WHERE kind = 'raw'")
    assert stored == sum(np.isfinite(raw.block.values).sum() for raw in raw_blocks)
    return store


def daily_gb(store: Store) -> dict[str, float]:
    """Each checkpoint replaces the one before, but the journal keeps as large a snapshot every hour."""
    sizes = dict.fromkeys(("raw", "estimates", "journal", "other"), 0.0)
    for path in store.folder.rglob("*"):
        if path.is_file() and path.suffix not in (".checkpoint", ".spare"):
            kind = path.relative_to(store.folder).parts[0]
            sizes[kind if kind in sizes else "other"] += path.stat().st_size / 1e9 * DAY_S / RECORD_S
    sizes["journal"] += 24 * len(store.journal.checkpoint()[1].state) / 1e9
    return sizes


def add_a_year(store: Store) -> None:
    """Adds a year of batches, which lie before the run in time, and moves the checkpoint after them."""
    end_ns, numbers, today = store.span("raw")[0], store.journal.numbers(), time.time() / DAY_S
    a_day = len(numbers) * DAY_S // RECORD_S
    first, batch_ns = numbers[-1] + 1, DAY_S * SECOND_NS // a_day
    last, start_ns = first + DAYS * a_day, end_ns - DAYS * DAY_S * SECOND_NS
    query = "SELECT kind, path, sum(bytes), count(*) FROM parts GROUP BY path ORDER BY sum(bytes)"
    largest = {kind: rest for kind, *rest in store.index.rows(query)}

    def listed_files() -> Iterator[tuple[object, ...]]:
        for day, day_first in enumerate(range(first, last, a_day)):
            date = np.datetime64(start_ns, "ns").astype("datetime64[D]") + day
            for kind, (source, size, count) in largest.items():
                a_file = min(a_day, count * compaction.SMALL_BYTES // size + 1)
                (store.folder / kind / str(date)).mkdir(exist_ok=True)
                for low in range(day_first, day_first + a_day, a_file):
                    high = min(low + a_file, day_first + a_day)
                    path = f"{kind}/{date}/{low:09}-{high - 1:09}.{source.partition('.')[2]}"
                    os.link(store.folder / source, store.folder / path)
                    for batch in range(low, high):
                        at_ns, share = start_ns + (batch - first) * batch_ns, size * (batch == low)
                        yield path, kind, batch, at_ns, at_ns + batch_ns - 1, 1, share, today - DAYS + day

    times = "WITH RECURSIVE t(ns) AS (SELECT ?1 UNION ALL SELECT ns + ?2 FROM t WHERE ns + ?2 < ?3)"
    with store.index.transaction() as database:
        database.executescript(
            "PRAGMA cache_size = -1000000; PRAGMA journal_mode = OFF; PRAGMA synchronous = OFF"
        )
        database.executemany("INSERT INTO parts VALUES (?, ?, ?, ?, ?, ?, ?, ?)", listed_files())
        database.execute(f"{times} INSERT INTO batches SELECT ns, 0 FROM t", (first, 1, last))
        database.execute("CREATE TEMP TABLE series AS SELECT * FROM extremes GROUP BY name, component")
        for width_s in STORED_WIDTHS_S:
            database.execute(
                f"{times} INSERT INTO extremes SELECT {width_s}, name, component, ns, low, high, std, "
                "stored_day FROM series CROSS JOIN t",
                (start_ns, width_s * SECOND_NS, end_ns - 3600 * SECOND_NS),
            )
        database.execute('CREATE TEMP TABLE ten AS SELECT * FROM statistics GROUP BY "of", name, component')
        database.execute(
            f'{times} INSERT INTO statistics SELECT ns, ns + ?2, "of", name, component, count, mean, std, '
            "low, high, stored_day FROM t CROSS JOIN ten",
            (start_ns, 600 * SECOND_NS, end_ns - 3600 * SECOND_NS),
        )
    journal, outline = store.journal, store.journal.path(numbers[1]).read_bytes()
    for number in range(first, last):
        if number == first or number % 1000 == 0:  # A file may have only so many links.
            (source := journal.path(number)).parent.mkdir(exist_ok=True)
            source.write_bytes(outline)
        else:
            os.link(source, journal.path(number))
    journal.write_checkpoint(last, journal.checkpoint()[1])


def start_figures(site: Site, name: str, lost: str = "nothing") -> Iterator[Figure]:
    for path in site.folder.glob(f"data/journal/{lost}"):
        path.unlink()
    began_s = time.monotonic()
    with TwinRun(site.folder) as run, httpx.Client(base_url=run.url, trust_env=False) as client:
        until(lambda: client.get("health/ready").is_success)
        taken_s, busy_s = time.monotonic() - began_s, cpu_s(run.pid)
    assert "WARNING" not in run.log, run.log
    yield Figure(f"Sutong, {name}: ready after, s", taken_s, at_most=5, detail=f"{busy_s:.1f} s of CPU")


def size_figures(site: Site) -> Iterator[Figure]:
    raw_blocks = at_24_bits(site, logged(site, "traffic", RECORD_S))
    sizes = daily_gb(run_and_merge(site, raw_blocks))
    total_gb, detail = sum(sizes.values()), ", ".join(f"{kind} {gb:.2f}" for kind, gb in sizes.items())
    yield Figure("Sutong at 24 bits: GB a day", total_gb, at_most=3.5, detail=detail)
    forecast = gigabytes_a_day(site, sampling(to_channels(site, raw.block) for raw in raw_blocks))
    yield Figure("Sutong at 24 bits: twin check's GB a day over the measured", forecast / total_gb, 0.9, 1.2)


def figures(folder: Path) -> Iterator[Figure]:
    yield from size_figures(site := sutong(folder / "sutong"))
    yield from start_figures(site, "a new store")
    add_a_year(Store(site))
    yield from start_figures(site, "a year's store")
    yield from start_figures(site, "a year's store without its checkpoint", "*.checkpoint")
    # The last start has just put a snapshot in the journal. Up to an hour may have to be applied after one.
    yield from start_figures(site, "a year's store without the spare either, just after a snapshot", "*.*")
