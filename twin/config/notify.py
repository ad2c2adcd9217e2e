"""The `[[notify]]` tables of the site file. They name the variables that hold secrets, never the secrets."""

import os
import re
from typing import Annotated, Literal, Self
from urllib.parse import urlsplit

from pydantic import AfterValidator, BeforeValidator, Field, model_validator

from twin.config.base import ANY_CASE, ANY_SPELLING, Name, Settings, optional, require_distinct
from twin.errors import SiteError
from twin.results import ANNOUNCEMENTS, ARMING, LEVELS, AlarmEvent, Level, Transition

MOST_RECIPIENTS = 50
_ADDRESS = re.compile(r"[\w.!#$%&'*+/=?^`{|}~-]+@[a-z0-9.-]+", re.ASCII | re.IGNORECASE)

WebhookFormat = Literal["event", "teams", "google-chat", "slack"]
_CHAT_DOMAINS: dict[WebhookFormat, tuple[str, ...]] = {
    "teams": ("api.powerplatform.com", "logic.azure.com", "logic.azure.us", "office.com", "office365.us"),
    "google-chat": ("chat.googleapis.com",),
    "slack": ("hooks.slack.com", "hooks.slack-gov.com"),
}


def _variable(name: str) -> str:
    if not re.fullmatch(r"[A-Z_][A-Z0-9_]*", name):
        # The value is not repeated, as it may be the secret itself.
        raise ValueError("it must be the name of an environment variable in capitals, not the secret itself")
    return name


def _address(text: str) -> str:
    if not _ADDRESS.fullmatch(text):
        raise ValueError(f"{text!r:.60} is not one plain address, such as control@example.org")
    return text


def _split_at_commas(setting: object) -> object:
    return re.split(r"\s*[,;]\s*", setting.strip()) if isinstance(setting, str) else setting


Variable = Annotated[str, AfterValidator(_variable)]
Address = Annotated[str, AfterValidator(_address)]


class _Recipient(Settings):
    """The keys that say which alarm events a recipient of any kind receives."""

    name: Name
    """By default its kind."""
    level: Annotated[Level, ANY_CASE] = "warning"
    """The lowest level to send. `not-armed` and `armed` are sent whatever it is."""
    rules: Annotated[tuple[Name, ...], BeforeValidator(_split_at_commas)] | None = None
    """The names of the alarms to send; by default all."""
    events: tuple[Transition, ...] = (*ANNOUNCEMENTS, "cleared", "unshelved", *ARMING)
    """The events to send."""

    def wants(self, event: AlarmEvent) -> bool:
        is_severe_enough = LEVELS.index(event.level) >= LEVELS.index(self.level) or event.event in ARMING
        is_wanted_rule = not event.is_repeat if self.rules is None else event.rule in self.rules
        is_muted = event.shelved and event.event != "shelved"
        return is_severe_enough and is_wanted_rule and event.event in self.events and not is_muted


class Webhook(_Recipient):
    """An address to which each event is posted as JSON."""

    kind: Literal["webhook"] = "webhook"
    """The way in which events are sent."""
    url: str | None = None
    """The address."""
    url_env: Variable | None = None
    """In place of that, an address that is itself a secret."""
    token_env: Variable | None = None
    """A token, sent as `Authorization: Bearer TOKEN`."""
    signing_key_env: Variable | None = None
    """A key, with which the body's HMAC-SHA256 is sent as `X-Signature: sha256=DIGEST`."""
    format: Annotated[WebhookFormat | None, ANY_SPELLING] = None
    """`"event"`, `"teams"`, `"google-chat"` or `"slack"`; by default from the address."""

    def format_for(self, url: str) -> WebhookFormat:
        """Returns the format that is set, or else that of the chat service to which the address belongs."""
        host = f".{urlsplit(url).hostname}"
        owners = (
            service
            for service, domains in _CHAT_DOMAINS.items()
            if any(host.endswith(f".{domain}") for domain in domains)
        )
        return self.format or next(owners, "event")

    @model_validator(mode="after")
    def _check(self) -> Self:
        if (self.url is None) == (self.url_env is None):
            raise ValueError("give either url or, if the address is a secret, url_env")
        if self.url is not None and not is_web_address(self.url):
            raise ValueError("url must be an address that begins with https:// or http://")
        if self.url is not None and ((parts := urlsplit(self.url)).query or "@" in parts.netloc):
            raise ValueError(
                "url has a password or a query, which may be a secret. "
                "Put the address in an environment variable, and name that in url_env"
            )
        return self


class Email(_Recipient):
    """An SMTP server, and the addresses to which it sends each event."""

    kind: Literal["email"] = "email"
    host: Name
    """The mail server."""
    port: int | None = Field(default=None, ge=1, le=65_535)
    """By default the usual one for `security`."""
    security: Annotated[Literal["starttls", "tls", "none"], ANY_CASE] = "starttls"
    """Or `"tls"` or `"none"`. The variable `SSL_CERT_FILE` names a private certificate authority."""
    sender: Address = Field(alias="from")
    """The sender's address."""
    to: Annotated[tuple[Address, ...], BeforeValidator(_split_at_commas)] = Field(
        min_length=1, max_length=100
    )
    """One address, or a list."""
    user: Name | None = None
    """The login, if the server wants one."""
    password_env: Variable | None = None
    """Its password."""
    monthly_report: bool = optional(False)
    """Whether it also gets the monthly report. With `events = []` it gets nothing else."""

    @model_validator(mode="after")
    def _check(self) -> Self:
        if (self.user is None) != (self.password_env is None):
            raise ValueError("give both user and password_env, or neither")
        if self.user and self.security == "none":
            raise ValueError('the password would travel unencrypted. Use security = "starttls" or "tls"')
        return self


def _with_kind_and_name(table: object) -> object:
    """Normalises the spelling of `kind`, makes it the default name, and refuses an inline secret."""
    if not isinstance(table, dict):
        return table
    kind = str(table.get("kind")).strip().lower().replace("-", "")
    if kind not in ("webhook", "email"):
        raise ValueError('kind must be "webhook" or "email"')
    if secrets := {"password", "token", "signing_key"} & set(table):
        raise ValueError(
            f"a {min(secrets)} does not belong in the site file. "
            f"Put it in an environment variable, and name that in {min(secrets)}_env"
        )
    return {"name": kind} | table | {"kind": kind}


Recipient = Annotated[Webhook | Email, Field(discriminator="kind"), BeforeValidator(_with_kind_and_name)]


def check_recipients(recipients: tuple[Webhook | Email, ...], rules: set[str]) -> None:
    """Refuses a repeated name, and a filter on an alarm that is not among the site's `rules`."""
    require_distinct((recipient.name for recipient in recipients), "[[notify]] tables")
    for recipient in recipients:
        if unknown := set(recipient.rules or ()) - rules:
            raise ValueError(
                f"notify '{recipient.name}': there is no alarm '{min(unknown)}'. "
                f"Use {', '.join(sorted(rules))}"
            )


def is_web_address(url: str) -> bool:
    try:
        parts = urlsplit(url)
        return parts.scheme in ("http", "https") and bool(parts.hostname) and parts.port != 0
    except ValueError:
        return False


def secret(variable: str) -> str:
    """Reads a secret from the environment. It must be safe to put in an HTTP header."""
    value = os.environ.get(variable, "").strip()
    if not value:
        raise SiteError(f"the environment variable {variable} is not set. Set it, and start again")
    if not (value.isascii() and value.isprintable()):
        raise SiteError(f"the environment variable {variable} must hold one line of ASCII text. Correct it")
    return value
