"""Chooses the broker's session for an MQTT source. A site that is moved keeps it, and a copy gets its own."""

import logging
import threading
import uuid
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Annotated

from pydantic import Field

from models.stored import StoredModel
from streams.sources.mqtt import Subscription
from streams.sources.sink import Sink
from twin.util.atomic_write import atomic_write

log = logging.getLogger(__name__)


class StoredSession(StoredModel):
    """What a site knows of one session."""

    format_version: Annotated[int, Field(alias="format_version")] = 1
    topics: Annotated[tuple[str, ...], Field(alias="topics")] = ()  # past ones too: MQTT cannot list them
    folder_inode: Annotated[int | None, Field(alias="folder_inode")] = None  # A copy's folder has another.
    own_id: Annotated[str | None, Field(alias="own_id")] = None  # of a copy, in place of the original's


class MqttSession:
    """Runs a subscription, and keeps its `StoredSession` in the file `path`.

    Nothing on the disk tells a site that has moved to another machine from a copy whose original still runs.
    So a site that finds itself in another folder first asks the broker whether its session is in use.
    """

    def __init__(self, subscription: Subscription, path: Path) -> None:
        self._subscription, self._path, self._stored = subscription, path, StoredSession()
        with suppress(FileNotFoundError, ValueError):
            self._stored = StoredSession.model_validate_json(path.read_bytes())
        self._save(topics=tuple(dict.fromkeys([*self._stored.topics, subscription.topic])))

    def run(self, sink: Sink, stop: threading.Event) -> None:
        """Reads one connection."""
        if self._stored.folder_inode not in (None, inode := self._folder_inode()):
            is_copy = self._own_subscription().is_session_in_use(stop)
            if stop.is_set():
                return
            if is_copy:
                log.warning("%s is of a copy whose original runs, so it gets its own session.", self._path)
                self._save(own_id=f"twin{uuid.uuid4().hex[:18]}")
        self._save(folder_inode=inode)
        self._own_subscription().run(sink, stop)

    def _own_subscription(self) -> Subscription:
        given = self._subscription
        former_topics = tuple(topic for topic in self._stored.topics if topic != given.topic)
        return replace(given, client_id=self._stored.own_id or given.client_id, former_topics=former_topics)

    def _folder_inode(self) -> int | None:
        return self._path.parent.stat().st_ino if self._path.exists() else None

    def _save(self, **changes: object) -> None:
        before, self._stored = self._stored, self._stored.model_copy(update=changes)
        if self._stored != before:
            with suppress(OSError), atomic_write(self._path) as scratch:  # A full disk must not stop it.
                scratch.write_text(self._stored.model_dump_json(), encoding="utf-8")
