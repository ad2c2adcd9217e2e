"""Builds live sources from a site's `[[source]]` tables."""

import hashlib
import os
from pathlib import Path
from typing import Annotated

from pydantic import BeforeValidator, Field, PlainSerializer, ValidationError

from models.stored import StoredModel
from streams.readers.formats.gill import GillParser
from streams.readers.formats.nmea import NmeaParser
from streams.sources.folder import FileOffset, WatchedFolder
from streams.sources.message import MessageReader
from streams.sources.mqtt import Subscription
from streams.sources.sink import SourceReader
from streams.sources.tcp import LineStream
from twin.config.site import Site
from twin.config.sources import AnySource, FolderSource, HttpSource, MessageSource, MqttSource, TcpSource
from twin.errors import SiteError
from twin.service.identity import site_identity
from twin.service.ingest import SourceIngest
from twin.service.mqtt_session import MqttSession
from twin.store import data_folder
from twin.util.atomic_write import atomic_write
from twin.util.state_codec import from_tagged, to_tagged

_MQTT_PORT, _MQTT_TLS_PORT = 1883, 8883

_TaggedOffset = Annotated[
    FileOffset,
    BeforeValidator(lambda given: from_tagged(FileOffset, given) if isinstance(given, dict) else given),
    PlainSerializer(to_tagged),
]


class StoredOffsets(StoredModel, revalidate_instances="always"):
    """How far each file of a watched folder has been read."""

    format_version: Annotated[int, Field(alias="format_version")] = 1
    files: Annotated[dict[str, _TaggedOffset], Field(alias="files")]


def all_sources(site: Site) -> list[AnySource]:
    """Returns the site's sources. Every site takes samples by POST, even without a table for that."""
    if any(isinstance(source, HttpSource) for source in site.sources):
        return list(site.sources)
    return [*site.sources, HttpSource(name="http", type="http")]


def message_reader(site: Site, ingest: SourceIngest) -> MessageReader:
    paths = ingest.source.json_paths if isinstance(ingest.source, MessageSource) else None
    return MessageReader(ingest.columns, site.files, paths)


def source_reader(site: Site, ingest: SourceIngest) -> SourceReader | None:
    """Returns the function that the source's thread runs, or None for HTTP, which needs no thread."""
    match source := ingest.source:
        case MqttSource():
            subscription = _subscription(site, source, ingest)
            path = data_folder(site) / "subscriptions" / f"{_digest(subscription.client_id)}.json"
            return MqttSession(subscription, path).run
        case TcpSource():
            parser = NmeaParser if source.format == "nmea" else GillParser
            return LineStream(source.host, source.port, source.name, parser).run
        case FolderSource():
            return _watched_folder(site, source, ingest).run
    return None


def _subscription(site: Site, source: MqttSource, ingest: SourceIngest) -> Subscription:
    place = f"{site.path}: source '{source.name}'"
    password = os.environ.get(source.password_env) if source.password_env else None
    if source.password_env and not password:
        raise SiteError(f"{place} takes its password from {source.password_env}, which is not set. Set it.")
    ca_file = source.ca_file and site.folder / source.ca_file
    if ca_file and not ca_file.is_file():
        raise SiteError(f"{place}: {ca_file} does not exist. Correct ca_file.")
    return Subscription(
        host=source.host,
        port=source.port or (_MQTT_TLS_PORT if source.tls else _MQTT_PORT),
        topic=source.topic,
        client_id=source.client_id or _client_id(site, source),
        reader=message_reader(site, ingest),
        tls=source.tls,
        ca_file=ca_file,
        username=source.username,
        password=password,
    )


def _client_id(site: Site, source: MqttSource) -> str:
    """Returns an id that is the same at every start, so that the broker resumes the session."""
    return "twin" + _digest(site_identity(site), source.name, source.topic)


def _watched_folder(site: Site, source: FolderSource, ingest: SourceIngest) -> WatchedFolder:
    folder = (site.folder / source.path.expanduser()).resolve()
    data = data_folder(site).resolve()
    if data.is_relative_to(folder):
        raise SiteError(
            f"{site.path}: source '{source.name}' would watch the service's own files in {data}. "
            "Give it a folder that holds only the loggers' files."
        )
    path = data / "bookmarks" / f"{_digest(source.name, source.path)}.json"

    def load() -> dict[str, FileOffset]:
        try:
            return StoredOffsets.model_validate_json(path.read_bytes()).files
        except (FileNotFoundError, TypeError, ValidationError):
            return {}  # every file is read again, which loses nothing

    def save(files: dict[str, FileOffset]) -> None:
        with atomic_write(path, durable=True) as scratch:
            scratch.write_text(StoredOffsets(files=files).model_dump_json(), encoding="utf-8")

    return WatchedFolder(folder, source.pattern, ingest.columns, site.files, load, save, source.poll_s)


def _digest(*parts: str | Path) -> str:
    """Returns 18 characters, so that with its prefix a client id is within MQTT's portable limit of 23."""
    return hashlib.sha256("\n".join(map(str, parts)).encode()).hexdigest()[:18]
