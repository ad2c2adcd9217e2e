"""Where one source's samples enter a site: they are matched to its sensors, and queued for the journal."""

import base64
import json
import logging
import math
import threading
import time
from collections import Counter, deque
from collections.abc import Callable, Sequence
from concurrent.futures import Future
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import UTC, datetime
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple

from streams.block import Block, RawBlock
from streams.errors import MessageError, Unwanted
from streams.readers.columns import Header
from twin.config.site import Site
from twin.config.sources import AnySource
from twin.service.settings import DEFAULT_SETTINGS, ServiceSettings
from twin.service.system_alarms import SystemAlarms
from twin.site.stated_units import unit_problem
from twin.util.formatting import listed

# These limits apply to each source.
MOST_WAITING_VALUES = 2_000_000
MOST_WAITING_BATCHES = 1_000
# This one applies to each site.
MOST_SET_ASIDE_BYTES_A_DAY = 100_000_000

_LOG_EVERY_S = 60.0
_COUNTERS = ("deliveries", "samples", "late_rows", "future_rows", "set_aside")  # they name metrics

log = logging.getLogger(__name__)


@dataclass(eq=False)
class IngestBatch:
    """The samples of one message, or one read of a file, on their way to the site's loop."""

    ingest: "SourceIngest"
    blocks: list[tuple[tuple[str, ...], Block]]  # each with the names of the sensors that read it
    raw_blocks: Sequence[RawBlock] = ()  # the samples as they came
    source_offset: str = ""  # the position in the source after them, which is journalled with them
    is_drill: bool = False
    # The loop resolves these two. The first says whether the samples are safe on the disk. The second counts
    # the rows that came too late for the estimate, and those that are stamped in the future.
    kept: Future[bool] = field(default_factory=Future)
    unused_rows: Future[tuple[int, int]] = field(default_factory=Future)

    @property
    def value_count(self) -> int:
        return sum(block.values.size for _, block in self.blocks)


@dataclass(frozen=True)
class IngestQueue:
    """The receiving end of a site's batches, which is its loop or its Kafka gateway."""

    put: Callable[[IngestBatch], None]
    is_durable: Callable[[], bool]  # whether batches can be written to the disk at present
    system_alarms: SystemAlarms
    set_aside_folder: Path
    admit: Callable[[bool], None] = lambda is_drill: None  # as `DrillGuard.admit`


class _ColumnMatch(NamedTuple):
    sensors: tuple[str, ...]  # those that read any of a block's columns
    columns: tuple[str, ...]  # the columns that they read, as the site file spells them
    positions: list[int]  # of those columns in the block


def lateness_of(site: Site, source: AnySource) -> float:
    """Returns how many seconds the estimate waits for a source's samples."""
    if source.lateness_s is not None:
        return source.lateness_s
    return site.estimate.lateness_s + (source.poll_s if source.type == "folder" else 0)


class SourceIngest:
    """The `Sink` of one source. Each has its own limits, so a flood from one never shuts another out."""

    def __init__(
        self, site: Site, source: AnySource, queue: IngestQueue, settings: ServiceSettings = DEFAULT_SETTINGS
    ) -> None:
        self.source = source
        self.sensors = [
            sensor for sensor in site.sensors if not source.sensors or sensor.name in source.sensors
        ]
        names = (name for sensor in self.sensors for name in sensor.columns.values())
        self.columns = list(dict.fromkeys(names))
        self.counts = Counter(dict.fromkeys(_COUNTERS, 0))
        self.unread_since_s: deque[float] = deque()  # when each message came that has yet to be submitted
        self._site, self._queue, self._settings = site, queue, settings
        self._weather_sensors = {sensor.name for sensor in self.sensors if sensor.traits.is_weather}
        self._match = lru_cache(maxsize=4096)(self._match_columns)
        self._has_room = threading.Condition()  # it also guards `counts` and the set-aside file
        self._waiting_values = self._waiting_batches = 0
        self._warning, self._warning_logged_s = "", -math.inf

    @property
    def lateness_s(self) -> float:
        return lateness_of(self._site, self.source)

    @property
    def durable(self) -> bool:
        return self._queue.is_durable()

    @property
    def is_full(self) -> bool:
        return self._waiting_values >= MOST_WAITING_VALUES or self._waiting_batches >= MOST_WAITING_BATCHES

    @property
    def is_lagging(self) -> bool:
        """Whether a message has waited too long to be read."""
        oldest_allowed_s = time.monotonic() - self._settings.unread_lag_s
        return any(came_s < oldest_allowed_s for came_s in self.unread_since_s.copy())

    @property
    def recent_warning(self) -> str | None:
        """What was lately wrong with the source's input."""
        return self._warning if time.monotonic() - self._warning_logged_s < 2 * _LOG_EVERY_S else None

    def check(self, raw: RawBlock) -> None:
        self._match(raw.origin, raw.block.channels, raw.units)

    def deliver(self, raw_blocks: Sequence[RawBlock]) -> Future[bool]:
        return self.submit(raw_blocks).kept

    def submit(
        self, raw_blocks: Sequence[RawBlock], source_offset: str = "", is_drill: bool = False
    ) -> IngestBatch:
        """Works like `Sink.deliver`, and returns the whole batch."""
        batch = IngestBatch(self, [], raw_blocks, source_offset, is_drill)
        for raw in raw_blocks:
            try:
                match = self._match(raw.origin, raw.block.channels, raw.units)
            except Unwanted:
                if raw is raw_blocks[-1] and not batch.blocks:
                    raise
                continue
            block = Block(match.columns, raw.block.time_ns, raw.block.values[:, match.positions])
            batch.blocks.append((match.sensors, block))
        if batch.blocks:
            self._queue.admit(is_drill)
        with self._has_room:
            self._has_room.wait_for(lambda: not self.is_full)
            self._waiting_values += batch.value_count
            self._waiting_batches += 1
        batch.unused_rows.add_done_callback(lambda _: self._count_finished(batch))
        self._queue.put(batch)
        return batch

    def set_aside(self, reason: str, payload: bytes = b"", count: int = 1) -> None:
        """Counts unusable input, and keeps it in a file.

        A misnamed column is corrected in a minute, but its samples would never be sent again.
        """
        self._warn(f"input is set aside. {reason:.500}")
        now = datetime.now(UTC)
        line = {"time": now.isoformat(), "source": self.source.name, "reason": reason[:500], "count": count}
        path = self._queue.set_aside_folder / f"{now.date()}.jsonl"
        with self._has_room, suppress(OSError):
            self.counts["set_aside"] += count
            path.parent.mkdir(exist_ok=True)
            with path.open("a", encoding="utf-8") as file:
                if file.tell() + 2 * len(payload) < MOST_SET_ASIDE_BYTES_A_DAY:
                    file.write(json.dumps(line | {"base64": base64.b64encode(payload).decode()}) + "\n")

    def report(self, problem: str | None) -> None:
        name, alarms = self.source.name, self._queue.system_alarms
        if problem is None:
            alarms.clear("source", name)
        else:
            message = f"Source '{name}' is out: {problem}."
            alarms.set("source", name, "warning", message, after_s=self._settings.source_outage_s)

    def _count_finished(self, batch: IngestBatch) -> None:
        late_rows, future_rows = batch.unused_rows.result()
        with self._has_room:
            self._waiting_values -= batch.value_count
            self._waiting_batches -= 1
            if batch.blocks:
                self.counts.update(
                    deliveries=1, samples=batch.value_count, late_rows=late_rows, future_rows=future_rows
                )
            self._has_room.notify_all()
        sensors = (name for names, _ in batch.blocks for name in names)
        alarms, name = self._queue.system_alarms, self.source.name
        if batch.blocks and not future_rows:
            alarms.clear("source", f"{name}'s clock")
        if future_rows:
            problem = f"Source '{name}' is ahead of this machine's clock, so no rule judges its samples."
            alarms.set("source", f"{name}'s clock", "warning", problem, self._settings.source_outage_s)
            self._warn("stamps are ahead of this machine's clock, and only archived. Check both clocks.")
        elif late_rows and not self._weather_sensors.issuperset(sensors):  # weather is of use however late
            self._warn("samples come too late for the live estimate. They are judged in hindsight instead.")

    def _warn(self, problem: str) -> None:
        self._warning = f"Source '{self.source.name}': {problem}"
        if time.monotonic() - self._warning_logged_s >= _LOG_EVERY_S:
            self._warning_logged_s = time.monotonic()
            log.warning("%s: %s", self._site.name, self._warning)

    def _match_columns(
        self, origin: str, headings: tuple[str, ...], units: tuple[str | None, ...]
    ) -> _ColumnMatch:
        header = Header(headings, units)
        path = Path("/", origin if origin.strip("/.") else "unnamed")
        sensor_names: list[str] = []
        positions: dict[str, int] = {}
        for sensor in self.sensors:
            if not self.source.sensors and not sensor.reads(path):
                continue
            for key, name in sensor.columns.items():
                candidates = header.find(name)
                if not candidates:
                    continue
                if len(candidates) > 1:
                    raise MessageError(f'{origin}: two columns fit "{name}". Give each a name of its own.')
                unit = header.columns[candidates[0]].unit
                if problem := unit_problem(sensor, key, unit, self._site.path):
                    raise MessageError(f"{origin}: {name} {problem}")
                sensor_names.append(sensor.name)
                positions[name] = candidates[0]
        if not sensor_names:
            raise Unwanted(
                f"{origin}: no sensor reads {listed(headings)} from here. "
                f"Correct columns, file or the source's sensors in {self._site.path}."
            )
        return _ColumnMatch(tuple(dict.fromkeys(sensor_names)), tuple(positions), list(positions.values()))
