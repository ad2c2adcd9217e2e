"""A site's identity, by which a broker knows it. A site that is moved keeps it, and a copy gets its own."""

import logging
import uuid
from contextlib import suppress
from pathlib import Path
from typing import Annotated

from pydantic import Field, ValidationError

from models.stored import StoredModel
from twin.config.site import Site
from twin.store import data_folder
from twin.util.atomic_write import atomic_write

log = logging.getLogger(__name__)


class StoredHome(StoredModel):
    """The folder in which a site got its identity, and the one in which it last ran."""

    format_version: Annotated[int, Field(alias="format_version")] = 1
    first: Annotated[str, Field(alias="first")]
    latest: Annotated[str, Field(alias="latest")]


def site_identity(site: Site) -> str:
    """Returns the site's random token with its first folder.

    It is a copy if the folder in which it last ran still holds a site with that token. With the original's
    identity a copy would take the original's messages, so its first folder then gets a new name.
    """
    data, here = data_folder(site), str(site.folder.resolve())
    if not (token := _token(data)):
        with atomic_write(data / "identity", durable=True) as scratch:
            scratch.write_text(token := uuid.uuid4().hex, encoding="utf-8")

    stored = None
    with suppress(FileNotFoundError, ValidationError):
        stored = StoredHome.model_validate_json((data / "home.json").read_bytes())
    home = StoredHome(first=stored.first if stored else here, latest=here)
    if stored and _token(former := Path(stored.latest) / data.name) == token and not former.samefile(data):
        # The folder's name alone would not do, since the original may have begun here.
        home = StoredHome(first=f"{here} {uuid.uuid4().hex}", latest=here)
        log.warning(
            "%s: this is a copy of %s, so it gets MQTT sessions of its own. What the broker has queued stays "
            "for the original. To take that over, remove the original before a copy's first start.",
            site.name,
            stored.latest,
        )
    if home != stored:
        with suppress(OSError), atomic_write(data / "home.json", durable=True) as scratch:  # on a full disk
            scratch.write_text(home.model_dump_json(), encoding="utf-8")
    return f"{token}\n{home.first}"


def _token(data: Path) -> str:
    with suppress(FileNotFoundError, NotADirectoryError, PermissionError):
        return (data / "identity").read_text(encoding="utf-8")
    return ""
