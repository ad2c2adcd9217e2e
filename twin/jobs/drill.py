"""`twin replay --speed`: recorded files sent to a running service, as its loggers would have sent them."""

import math
import time
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Annotated, ClassVar

import httpx
import numpy as np

from streams.block import SECOND_NS, Block, RawBlock
from streams.sources.message import encode
from streams.sources.portions import between, in_portions
from streams.timing.merge import merge_in_time
from twin.config.site import Site
from twin.errors import SiteError
from twin.site.recordings import Recordings, RecordingSource
from twin.store import data_folder
from twin.store.recordings import file_name
from twin.util.formatting import moment
from twin.util.progress import Progress, ignore_progress
from twin.web.access import shared_token

_BURST_S = 0.2  # samples are sent this often, by the wall clock
_MESSAGE_VALUES = 60_000  # at 45 bytes for a value and its stamp, within the limit for a message
_LONGEST_GAP_NS = 120 * SECOND_NS  # enough for the alarms of silence. The rest of a gap is skipped.
_RESTART_TIMEOUT_S = 120.0  # a service that has answered once may be away for this long
_SEPARATOR = "\0"  # between a file's name and a column's


@dataclass(frozen=True)
class Sent:
    """What a drill has sent, and to where."""

    TAG: ClassVar[str] = "Sent"
    url: Annotated[str, "url"]
    rows: Annotated[int, "rows"]
    late_rows: Annotated[int, "late_rows"]
    notes: Annotated[list[str], "notes"]


def drill(
    site: Site,
    files: Sequence[Path],
    speed: float,
    url: str | None = None,
    from_now: bool = False,
    progress: Progress = ignore_progress,
) -> Sent:
    """Sends the files to the service at `url`, which by default is the one that runs the site.

    `speed` is a multiple of real time, and may be infinite. `from_now` moves the stamps to the present.
    At infinite speed with their own stamps, the samples are a back-fill. Otherwise they count as a drill.
    """
    check_pace(speed, from_now)
    recordings, url = Recordings(site, files), url or _url_of(site)
    token = shared_token()
    headers = {"Content-Type": "application/json"} | ({"Authorization": f"Bearer {token}"} if token else {})
    counts, query = Counter[str](), {"site": site.name, "drill": str(from_now or speed < math.inf)}
    with httpx.Client(headers=headers, params=query, timeout=60, trust_env=False) as client:
        for burst in paced(recordings, speed, from_now, progress):
            timeout_s = _RESTART_TIMEOUT_S if counts else 0
            counts.update(_post(client, url, encode(burst), timeout_s))
    notes = list(recordings.notes)
    if late := counts["late_rows"]:
        notes.append(f"{late:,} rows are older than the live estimates, and will be judged in hindsight.")
    if future := counts["future_rows"]:
        notes.append(f"{future:,} rows are ahead of the service's clock, so they were only archived.")
    return Sent(url, counts["rows"], late, notes)


def check_pace(speed: float, from_now: bool) -> None:
    if not speed > 0:
        raise SiteError(f"--speed is {speed}. Give the times real time, above 0, or inf for no pauses.")
    if from_now and speed > 1:
        raise SiteError(
            "With --from-now, a --speed above 1 would stamp samples in the future. Drop one of them."
        )


def paced(
    recordings: Recordings, speed: float, from_now: bool, progress: Progress
) -> Iterator[list[RawBlock]]:
    """Yields each burst of samples when it is due, and sleeps in between."""
    longest_gap_ns = max(_LONGEST_GAP_NS, 2 * recordings.fastest.step_ns if recordings.fastest else 0)
    shift_ns = sent_ns = None
    due_s = time.monotonic()
    for burst in bursts(recordings, _BURST_S * speed):
        end_ns = max(int(raw.block.time_ns[-1]) for raw in burst)
        gap_ns = min(end_ns - (sent_ns or end_ns), longest_gap_ns)
        due_s += gap_ns / SECOND_NS / speed
        time.sleep(max(0, due_s - time.monotonic()))
        if shift_ns is None:
            shift_ns = (time.time_ns() - end_ns) // SECOND_NS * SECOND_NS if from_now else 0
        yield [_shifted(raw, shift_ns) for raw in burst]
        sent_ns = end_ns
        progress(f"Sending, at {moment(end_ns)}", None)


def bursts(recordings: Recordings, span_s: float) -> Iterator[list[RawBlock]]:
    """Yields the loggers' own columns in order of time, `span_s` at a time or as much as a message holds."""
    readers = [partial(_with_file_in_column_names, source) for source in recordings.sources]
    span_ns = max(1, round(min(span_s, 1e9) * SECOND_NS))
    for blocks in merge_in_time(readers, names=[str(source.recording.path) for source in recordings.sources]):
        raw_blocks = [_to_raw_block(block) for block in blocks]
        for span in np.unique(np.concatenate([block.time_ns // span_ns for block in blocks])).tolist():
            yield from in_portions(between(raw_blocks, span * span_ns, (span + 1) * span_ns), _MESSAGE_VALUES)


def _with_file_in_column_names(source: RecordingSource) -> Iterator[Block]:
    """Prefixes each column with its file for the merge, since two loggers may use the same names."""
    columns: dict[str, list[str]] = defaultdict(list)
    for sensor in source.sensors:
        columns[f"{file_name(sensor)}.csv"] += sensor.columns.values()
    for block in source.raw_blocks():
        for origin, wanted in columns.items():
            if names := [name for name in block.channels if name in wanted]:
                yield Block(
                    tuple(f"{origin}{_SEPARATOR}{name}" for name in names),
                    block.time_ns,
                    block.columns(names),
                )


def _to_raw_block(block: Block) -> RawBlock:
    names = tuple(name.partition(_SEPARATOR)[2] for name in block.channels)
    return RawBlock(block.channels[0].partition(_SEPARATOR)[0], replace(block, channels=names))


def _shifted(raw: RawBlock, by_ns: int) -> RawBlock:
    return replace(raw, block=replace(raw.block, time_ns=raw.block.time_ns + by_ns))


def _url_of(site: Site) -> str:
    url_file = data_folder(site) / "url"
    if not url_file.exists():
        raise SiteError(
            f"No service runs {site.folder}. Start one with: twin run {site.folder}, or give --to URL."
        )
    return url_file.read_text(encoding="utf-8")


def _post(client: httpx.Client, url: str, message: bytes, timeout_s: float) -> dict[str, int]:
    """Returns the receipt. It retries while the service is busy, and for `timeout_s` while it is away."""
    began_s = time.monotonic()
    while True:
        try:
            response = client.post(f"{url.rstrip('/')}/api/samples", content=message)
        except (httpx.TransportError, httpx.InvalidURL) as error:
            if time.monotonic() - began_s >= timeout_s:
                raise SiteError(f"{url} does not answer ({error}). Check that twin run is there.") from None
        else:
            if response.status_code == httpx.codes.OK:
                return dict(response.json())
            if response.status_code != httpx.codes.TOO_MANY_REQUESTS:
                raise SiteError(f"{url} refuses the samples ({response.status_code}): {response.text:.500}")
        time.sleep(1)
