"""The routes that give the report and the data of an incident or a period as files."""

import mimetypes
import re
import tempfile
import threading
import zipfile
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from pathlib import Path
from typing import Annotated, BinaryIO

from fastapi import APIRouter, Depends, HTTPException, Query
from fastapi.responses import StreamingResponse
from pydantic import AwareDatetime

from streams.block import SECOND_NS
from streams.times import iso
from twin.errors import SiteError
from twin.store import Store
from twin.store.export import export_period
from twin.store.incidents import Incident, find_incident, recorded_period
from twin.store.part_tables import Content
from twin.views.report.stored import report_incident, report_period
from twin.web.api import range_ns
from twin.web.running import NamedSite

LARGEST_BYTES = 250_000_000  # of the stored files that one download is made from

_ONE_AT_A_TIME = threading.Lock()  # since they share the process with the monitor
_REFUSALS: dict[int | str, dict[str, object]] = {413: {"description": "Use the command instead"}}

router = APIRouter(prefix="/api")


def _subject(
    running: NamedSite,
    id: Annotated[str | None, Query(description="An incident; or give `start` and `end`.")] = None,
    start: AwareDatetime | None = None,
    end: AwareDatetime | None = None,
) -> tuple[Incident | None, tuple[int, int]]:
    if id is None and start and end:
        return None, range_ns(start, end)
    if id is None or start or end:
        raise HTTPException(422, "Give either id, or start and end.")
    incident = find_incident(running.archive, id)
    if not (incident and (period := recorded_period(running.archive, incident))):
        raise HTTPException(404, f"No data of the event '{id}' is stored.")
    return incident, period


Subject = Annotated[tuple[Incident | None, tuple[int, int]], Depends(_subject)]


@router.get("/report", response_class=StreamingResponse, responses=_REFUSALS)
def report(running: NamedSite, subject: Subject) -> StreamingResponse:
    """The HTML report that `twin report` writes."""
    store, (incident, period) = running.archive, subject

    def write(folder: Path, file: BinaryIO) -> None:
        path = folder / "report.html"
        if incident:
            report_incident(store, incident, path)
        else:
            report_period(store, *period, path)
        file.write(path.read_bytes())

    return _download(store, period, "report", "html", write)


@router.get("/export", response_class=StreamingResponse, responses=_REFUSALS)
def export(running: NamedSite, subject: Subject) -> StreamingResponse:
    """A zip file of what `twin export` writes."""
    store, (_, period) = running.archive, subject

    def write(folder: Path, file: BinaryIO) -> None:
        export_period(store, period, folder)
        with zipfile.ZipFile(file, "w") as archive:  # Parquet is compressed already.
            for path in sorted(folder.rglob("*.*")):
                archive.write(path, path.relative_to(folder))

    return _download(store, period, "export", "zip", write)


def _refuse_if_too_large(store: Store, period: tuple[int, int], command: str) -> None:
    contents: list[Content] = ["estimates", "wind", "raw"] if command == "export" else ["estimates", "wind"]
    if (size_bytes := sum(store.size_bytes(content, *period) for content in contents)) > LARGEST_BYTES:
        options = f"--start {iso(period[0])} --end {iso(period[1] + SECOND_NS - 1)} --out NAME"
        problem = f"This period holds {size_bytes / 1e6:.0f} MB, which is too much to make here."
        raise HTTPException(413, f"{problem} Run: twin {command} SITE {options}")


def _download(
    store: Store, period: tuple[int, int], command: str, suffix: str, write: Callable[[Path, BinaryIO], None]
) -> StreamingResponse:
    """`write` gets a scratch folder, and the file to send. That file has no name, so it cannot be left."""
    _refuse_if_too_large(store, period, command)
    with ExitStack() as until_written:
        file = until_written.enter_context(tempfile.TemporaryFile())
        try:
            with _ONE_AT_A_TIME, tempfile.TemporaryDirectory() as folder:
                write(Path(folder), file)
        except SiteError as error:
            raise HTTPException(404, str(error).replace(str(store.folder), "The store")) from None
        until_written.pop_all()

    def chunks() -> Iterator[bytes]:
        with file:
            file.seek(0)
            yield from iter(lambda: file.read(1 << 18), b"")

    name = re.sub(r"[^A-Za-z0-9-]+", "_", f"{store.site.name}-{iso(period[0]).replace(':', '')}")
    headers = {"Content-Disposition": f'attachment; filename="{name}.{suffix}"'}
    return StreamingResponse(chunks(), headers=headers, media_type=mimetypes.types_map[f".{suffix}"])
