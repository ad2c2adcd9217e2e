"""`twin backup`: a consistent copy of a site, which may be running."""

import tempfile
from contextlib import nullcontext
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, ClassVar

from twin.config.site import Site
from twin.errors import SiteError
from twin.store import Store, data_folder
from twin.store.backup import copy_site
from twin.store.losses import describe
from twin.store.opening import files_lock, holds_a_store
from twin.util.atomic_write import sync
from twin.util.progress import Progress, ignore_progress


@dataclass(frozen=True)
class BackedUp:
    TAG: ClassVar[str] = "BackedUp"
    files: Annotated[int, "files"]
    size_bytes: Annotated[int, "bytes"]
    notes: Annotated[list[str], "notes"]  # what the copy lacks, since the site itself has lost it


def backup(site: Site, out: Path, progress: Progress = ignore_progress) -> BackedUp:
    """Makes `out` a site with all that had been acknowledged at the call. It appears only when whole."""
    data, out = data_folder(site), out.resolve()
    if out.exists() and any(out.iterdir()):
        raise SiteError(f"{out} is not empty, and two copies would mix. Name a new folder.")
    if any(out.is_relative_to(folder.resolve()) for folder in (site.folder, data)):
        raise SiteError(f"{out} lies inside the site, so it would copy itself. Name a folder elsewhere.")
    out.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(".partial", f".{out.name}.", out.parent) as scratch:
        (copy := Path(scratch, "site")).mkdir()
        with files_lock(data) if data.exists() else nullcontext():
            locks = {path: path.stat().st_ino for path in data.glob("files.lock")}
            copy_site(site.folder, copy, progress)
            # A worker that takes a site from a frozen one removes its locks, and may then merge files.
            if any(not path.exists() or path.stat().st_ino != inode for path, inode in locks.items()):
                raise SiteError(f"Another worker took {site.folder} over during the backup. Run it again.")
        copy.replace(out)
    sync(out.parent)

    copied_data = out / data.name
    losses = Store(site, copied_data, create=False).losses() if holds_a_store(copied_data) else []
    sizes = [path.stat().st_size for path in out.rglob("*") if path.is_file()]
    return BackedUp(len(sizes), sum(sizes), describe(losses))
