"""The site file's `[influx]` table. It names the variable that holds the token, never the token."""

import os
from pathlib import Path
from typing import Annotated, Self
from urllib.parse import urlsplit

from pydantic import AfterValidator, Field, ValidationError, model_validator

from twin.config.base import Name, Settings
from twin.config.notify import Variable, is_web_address, secret
from twin.errors import SiteError

TOKEN_VARIABLE = "TWIN_INFLUX_TOKEN"


def server_address(url: str) -> str:
    """Checks and normalises a server's base URL. An error does not quote it, as it may hold a secret."""
    if not is_web_address(url) or not url.isprintable() or " " in url:
        raise ValueError("it must be an address that begins with https:// or http://")
    parts = urlsplit(url)
    if "@" in parts.netloc or "?" in url or "#" in url or "/api/" in f"{parts.path}/":
        raise ValueError("give only the server's address, with no password, query or /api path")
    return parts.geturl().rstrip("/")


class Influx(Settings):
    """The InfluxDB server and bucket to which a site writes."""

    url: Annotated[str, Field(max_length=1000), AfterValidator(server_address)]
    """InfluxDB 1.8 or later."""
    bucket: Name = "bridgetwin"
    """It must exist. In 1.8 it is a database."""
    org: Name = "bridgetwin"
    """The organisation, which 1.8 ignores."""
    token_env: Variable | None = None
    """The token, by default in `TWIN_INFLUX_TOKEN`. For 1.8 it is `user:password`."""
    ca_file: Path | None = None
    """The certificate authority; by default the system's."""

    @model_validator(mode="before")
    @classmethod
    def _holds_no_secret(cls, table: object) -> object:
        if isinstance(table, list):
            raise ValueError("a site has one InfluxDB. Write [influx] once, with single brackets")
        if isinstance(table, dict) and {"token", "password"} & {key.lower() for key in table}:
            raise ValueError(
                f"a secret does not belong in the site file. Put the token in the variable {TOKEN_VARIABLE}"
            )
        return table

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.ca_file and not self.url.startswith("https:"):
            raise ValueError("ca_file is of use only with an https:// url. Change one or the other")
        return self

    def token(self) -> str | None:
        """Reads the token. A server may need none, but a variable that the site file names must be set."""
        if not self.token_env and not os.environ.get(TOKEN_VARIABLE):
            return None
        try:
            return secret(self.token_env or TOKEN_VARIABLE)
        except SiteError as error:
            raise SiteError(f"InfluxDB's token: {error}.") from None


def influx_from_environment() -> Influx | None:
    """Reads the TWIN_INFLUX_ variables, which serve every site of a fleet that has no table of its own."""
    given = {key: os.environ.get(f"TWIN_INFLUX_{key.upper()}") for key in ("url", "bucket", "org", "ca_file")}
    if not given["url"]:
        return None
    try:
        return Influx.model_validate({key: value for key, value in given.items() if value})
    except ValidationError as error:
        first = error.errors()[0]
        key = first["loc"][0] if first["loc"] else "ca_file"  # The only check of the whole table is of that.
        variable = f"TWIN_INFLUX_{key}".upper()
        raise SiteError(f"{variable}: {first['msg'].removeprefix('Value error, ')}.") from None
