"""The site file's `[[source]]` tables."""

from collections.abc import Sequence
from pathlib import Path
from typing import Annotated, Literal, Self

from pydantic import BeforeValidator, Field, field_validator, model_validator

from streams.sources.nested_json import JsonPaths
from twin.config.base import ANY_CASE, Name, Settings, lower_case, require_distinct
from twin.config.sensors import Sensor

_Port = Annotated[int, Field(ge=1, le=65_535)]


class _Source(Settings):
    """The keys that every type of source has."""

    name: Name
    """A name that no other source has."""
    lateness_s: float | None = Field(default=None, ge=0, le=86_400)
    """How far out of order its samples may come; by default that of `[estimate]`, plus any `poll_s`."""
    sensors: tuple[Name, ...] | None = Field(default=None, min_length=1)
    """The sensors that it carries, whatever their `file`; by default all that fit."""


class MessageSource(_Source):
    """A source of JSON messages."""

    json_paths: JsonPaths | None = Field(default=None, alias="json")
    """The paths into nested JSON."""


class HttpSource(MessageSource):
    """Messages that loggers post to the service."""

    type: Literal["http"]
    """The way in which samples arrive."""


class MqttSource(MessageSource):
    """Messages from a topic of an MQTT broker."""

    type: Literal["mqtt"]
    host: Name
    """The broker or device to connect to."""
    topic: Annotated[str, Field(min_length=1, max_length=1000)]
    """The topic, which may have `+` and `#`."""
    port: _Port | None = None
    """For MQTT it is 1883 by default, or 8883 with TLS."""
    tls: bool = False
    """Whether to use TLS, which always verifies the broker."""
    ca_file: Path | None = None
    """The certificate authority; by default the system's."""
    username: Name | None = None
    """The login."""
    password_env: Name | None = None
    """Its password."""
    client_id: Name | None = None
    """The name of the broker's session; by default one for this site and source."""

    @field_validator("topic")
    @classmethod
    def _check_topic_filter(cls, topic: str) -> str:
        *parents, last = topic.split("/")
        has_partial_wildcard = any(len(level) > 1 and set(level) & set("#+") for level in (*parents, last))
        if "#" in parents or has_partial_wildcard:
            raise ValueError(
                '+ and # must each fill a level, and # must be the last, as in "bridge/+/data/#"'
            )
        return topic

    @model_validator(mode="after")
    def _check_dependent_keys(self) -> Self:
        if self.ca_file and not self.tls:
            raise ValueError("ca_file is of use only with tls = true. Add that")
        if self.password_env and not self.username:
            raise ValueError("password_env is of use only with a username. Add one")
        return self


class TcpSource(_Source):
    """Lines from a GNSS receiver or an anemometer on a TCP port."""

    type: Literal["tcp"]
    host: Name
    port: _Port
    format: Annotated[Literal["nmea", "gill"], ANY_CASE]
    """`"nmea"` or `"gill"`."""


class FolderSource(_Source):
    """A folder in which loggers' files appear and grow."""

    type: Literal["folder"]
    path: Path
    """The folder to watch, relative to the site."""
    pattern: Name = "*"
    """Which files under it to read."""
    poll_s: float = Field(default=1.0, ge=0.05, le=3600)
    """How often it is looked at."""


def _with_lower_case_type(table: object) -> object:
    return (
        table | {"type": lower_case(table["type"])} if isinstance(table, dict) and "type" in table else table
    )


AnySource = HttpSource | MqttSource | TcpSource | FolderSource
Source = Annotated[AnySource, Field(discriminator="type"), BeforeValidator(_with_lower_case_type)]


def check_sources(sources: Sequence[AnySource], sensors: Sequence[Sensor]) -> None:
    """Raises `ValueError` if two sources share a name, or one lists a sensor that does not exist."""
    require_distinct((source.name for source in sources), "sources")
    for source in sources:
        if unknown := set(source.sensors or ()) - {sensor.name for sensor in sensors}:
            raise ValueError(
                f"source '{source.name}' lists the sensor '{min(unknown)}', which no [[sensor]] is named. "
                "Correct the name"
            )
