"""Keeps drills, which play recorded or simulated samples to a service, apart from a bridge's real record."""

import logging
import threading
from contextlib import suppress

from streams.errors import MessageError
from twin.errors import SiteError
from twin.store import Store

NOTICE = "This is a drill, and not the real bridge."

log = logging.getLogger(__name__)


class DrillGuard:
    """A site takes a drill only if it has neither real samples nor a live source. Any thread may use it.

    The file `drill` marks a store whose samples are all of drills. A real sample is never refused: it removes
    the mark, so that no real alarm can pass for a drill.
    """

    def __init__(self, store: Store) -> None:
        self._store, self._mark = store, store.folder / "drill"
        self._lock = threading.Lock()
        self.is_drill = self._mark.exists()
        self._is_real = any(source.type != "http" for source in store.site.sources)
        if self.is_drill and self._is_real:
            raise SiteError(
                f"{store.folder} holds a drill, and the site now has a live source. Remove that folder, and "
                "any version that was retrained from it, so that real samples are not judged against it."
            )

    def admit(self, is_drill: bool) -> None:
        """Notes that samples are about to be used, or raises `MessageError` to refuse a drill."""
        with self._lock:
            if is_drill and not self.is_drill:
                self._begin_drill()
            elif not is_drill:
                self._end_drill()

    def _begin_drill(self) -> None:
        if self._is_real or self._store.span("raw") or self._store.span("estimates"):
            raise MessageError(
                "This site has real samples or a live source, so it takes no drill. Drill on a copy without "
                "its data folder and its sources. To back-fill real samples, use --speed inf."
            )
        self._mark.touch()
        self.is_drill = True

    def _end_drill(self) -> None:
        if self.is_drill:
            log.warning("%s: real samples now follow a drill in the same store.", self._store.site.name)
            with suppress(OSError):
                self._mark.unlink()
        self.is_drill, self._is_real = False, True
