"""Opens a store's index, whatever has happened to it."""

import shutil
import tempfile
import weakref
from collections.abc import Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager, suppress
from pathlib import Path

from twin.config.site import Site
from twin.errors import SiteError
from twin.journal.input_log import Journal
from twin.store.healing import Healer, Survey
from twin.store.index import FORMAT_VERSION, StoreIndex
from twin.util.locks import locked
from twin.util.sqlite_file import copy_database, is_damaged, set_aside

INDEX_NAME = "store.sqlite"
_QUEUES = ("outbox.sqlite", "outbox.spare.sqlite", "influx.sqlite", "influx.spare.sqlite")


class FilesInUse(Exception):
    """A backup, or other work on the store's files, is under way."""


def files_lock(folder: Path, wait: bool = True) -> AbstractContextManager[None]:
    """Whoever removes or replaces files of the store holds this, and so does whoever needs them to stay."""
    return locked(folder / "files.lock", None if wait else FilesInUse())


def revisions_lock(folder: Path) -> AbstractContextManager[None]:
    """Whoever stores a revision holds this, and so does the last pass of a backup."""
    return locked(folder / "revisions.lock")


def holds_a_store(folder: Path) -> bool:
    return any((folder / name).exists() for name in (INDEX_NAME, "raw", "records", "revised", "journal"))


def set_aside_damaged_databases(folder: Path) -> None:
    """Renames the SQLite files that a service could not start with. It must hold the site's lock.

    For the index it then raises a `SiteError`, once. A backup of it may hold history that no file has.
    """
    for name in _QUEUES:
        if is_damaged(folder / name):
            set_aside(folder / name)
    if is_damaged(index := folder / INDEX_NAME):
        raise SiteError(
            f"{index} is damaged, and is now {set_aside(index).name}. Start again, and it is rebuilt from "
            "the files. If you have a backup of it, however old, put that in its place first."
        )


def index_for_writing(folder: Path) -> StoreIndex:
    """Creates the index, or migrates it."""
    folder.mkdir(parents=True, exist_ok=True)
    (index := StoreIndex(folder / INDEX_NAME)).prepare()
    return index


def index_for_reading(site: Site, folder: Path, journal: Journal) -> tuple[StoreIndex, bool]:
    """Returns the store's own index if that agrees with the files, and otherwise a healed copy of it.

    The second result says whether it is a copy. A reader so sees all there is, and changes nothing.
    """
    if not holds_a_store(folder):
        raise SiteError(f"{folder} holds no stored data. It is written by: twin run SITE")
    own = StoreIndex(path := folder / INDEX_NAME)
    version = 0 if is_damaged(path) else own.version()
    if version == FORMAT_VERSION and Survey(folder, own, journal, journal.stored_before()).is_in_order:
        return own, False

    scratch = Path(tempfile.mkdtemp(prefix="twin-index-"))
    copy = StoreIndex(scratch / INDEX_NAME)
    weakref.finalize(copy, shutil.rmtree, scratch, ignore_errors=True)
    with _files_held(folder):
        stored_before = journal.stored_before()
        if version:
            copy_database(path, scratch / INDEX_NAME)
        copy.prepare()
        Healer(site, folder, journal, Survey(folder, copy, journal, stored_before), scratch).mend(copy)
    return copy, True


@contextmanager
def _files_held(folder: Path) -> Iterator[None]:
    with ExitStack() as stack:
        with suppress(OSError):  # The disk is read-only, so nothing can change.
            stack.enter_context(files_lock(folder))
        yield
