"""Changes values in `site.toml`, and leaves its comments and its layout as they are."""

from collections.abc import Iterator
from contextlib import contextmanager

import tomlkit
from pydantic import ValidationError

from twin.config.site import Site
from twin.errors import SiteError
from twin.util.atomic_write import atomic_write


@contextmanager
def editing(site: Site) -> Iterator[tomlkit.TOMLDocument]:
    """Yields the site file as a document, and saves it afterwards if it is still a valid site."""
    document = tomlkit.parse(site.path.read_text(encoding="utf-8-sig"))
    yield document
    text = document.as_string()
    try:
        Site.model_validate(tomlkit.parse(text).unwrap(), context=site.folder)
    except ValidationError as error:
        raise SiteError(f"{site.path} is left as it was: {error.errors()[0]['msg']}.") from None
    with atomic_write(site.path) as scratch:
        scratch.write_text(text, encoding="utf-8")
