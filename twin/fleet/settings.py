"""Reads Kafka's addresses and credentials from the environment. See docs/how-to/fleet.md."""

import os
import re
import ssl
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path

from pydantic import TypeAdapter, ValidationError

from twin.errors import SiteError
from twin.web.access import is_loopback

MECHANISMS = ("SCRAM-SHA-512", "SCRAM-SHA-256", "PLAIN")

_VARIABLE = "TWIN_KAFKA"
_ADDRESS = re.compile(r"(?:\[(?P<ipv6>[0-9a-fA-F:.]+)\]|(?P<host>[\w.-]+))(?::(?P<port>\d{1,5}))?", re.ASCII)
_MAX_PARTITIONS = 10_000


@dataclass(frozen=True)
class Login:
    """The credentials for SASL."""

    mechanism: str
    username: str
    password: str = field(repr=False)


@dataclass(frozen=True)
class Cluster:
    """How to reach Kafka, and the names of the fleet's topics."""

    brokers: tuple[str, ...]
    tls: ssl.SSLContext | None = None
    login: Login | None = None
    prefix: str = "twin"
    partitions: int = 12  # of the topics that have to be created

    def __str__(self) -> str:
        return f"Kafka at {', '.join(self.brokers)}"

    @property
    def samples(self) -> str:
        return f"{self.prefix}.samples"

    @property
    def estimates(self) -> str:
        return f"{self.prefix}.estimates"

    @property
    def outputs(self) -> str:
        """The topic of every quantity but displacement, which a consumer of `estimates` would misread."""
        return f"{self.prefix}.outputs"

    @property
    def revisions(self) -> str:
        """The topic of hindsight estimates, which come out of order and may come again."""
        return f"{self.prefix}.revisions"

    @property
    def alarms(self) -> str:
        return f"{self.prefix}.alarms"

    @property
    def dead_letters(self) -> str:
        return f"{self.prefix}.dead-letters"


def cluster_of(brokers: str | None = None, environment: Mapping[str, str] = os.environ) -> Cluster:
    """Reads the settings. `brokers` overrides TWIN_KAFKA. TLS is the default anywhere but on loopback."""
    given = {
        name.removeprefix(f"{_VARIABLE}_"): value
        for name, value in environment.items()
        if name.startswith(f"{_VARIABLE}_") and value.strip()
    }
    addresses = _addresses(brokers or environment.get(_VARIABLE, ""))
    is_local = all(map(is_loopback, addresses.values()))
    tls, login = _tls(given, by_default=not is_local), _login(given)
    if login and login.mechanism == "PLAIN" and not (tls or is_local):
        raise SiteError(f"PLAIN without TLS would send the password in the clear. Set {_VARIABLE}_TLS=true.")
    prefix, partitions = given.get("PREFIX", Cluster.prefix).strip(), given.get("PARTITIONS", "").strip()
    if not re.fullmatch(r"[\w.-]{1,200}", prefix, re.ASCII):
        raise SiteError(f"{_VARIABLE}_PREFIX is {prefix!r:.60}. Use letters, digits, '.', '-' and '_'.")
    if partitions and not (partitions.isdecimal() and 0 < float(partitions) <= _MAX_PARTITIONS):
        raise SiteError(f"{_VARIABLE}_PARTITIONS is {partitions!r:.60}. Give 1 to {_MAX_PARTITIONS}.")
    return Cluster(tuple(addresses), tls, login, prefix, int(partitions or Cluster.partitions))


def _addresses(listed: str) -> dict[str, str]:
    """Maps each broker's address, with its port, to its host."""
    hosts = {}
    for number, text in enumerate(listed.replace(",", " ").split(), 1):
        match = _ADDRESS.fullmatch(text)
        if not match or not 0 < int(match["port"] or 9092) < 65_536:
            # It is not quoted, since a URL may hold a password.
            raise SiteError(f"Broker {number} of --kafka or {_VARIABLE} is not an address. Write HOST:PORT.")
        hosts[text if match["port"] else f"{text}:9092"] = match["ipv6"] or match["host"]
    if not hosts:
        raise SiteError(f"Say where Kafka is, with --kafka HOST:PORT or in {_VARIABLE}.")
    return hosts


def _tls(given: Mapping[str, str], by_default: bool) -> ssl.SSLContext | None:
    files = {name: given[name] for name in ("CA_FILE", "CERT_FILE", "KEY_FILE") if name in given}
    try:
        wanted = TypeAdapter(bool).validate_python(given.get("TLS", str(by_default or bool(files))).strip())
    except ValidationError:
        raise SiteError(f"{_VARIABLE}_TLS is {given['TLS']!r:.60}. Give true or false.") from None
    if not wanted:
        if files:
            raise SiteError(f"{_VARIABLE}_{min(files)} is of use only with TLS. Unset {_VARIABLE}_TLS.")
        return None
    if "KEY_FILE" in files and "CERT_FILE" not in files:
        raise SiteError(f"{_VARIABLE}_KEY_FILE is of use only with {_VARIABLE}_CERT_FILE. Set that too.")
    at_fault = "CA_FILE"
    try:
        context = ssl.create_default_context(cafile=files.get("CA_FILE"))
        if "CERT_FILE" in files:
            at_fault = "CERT_FILE"
            context.load_cert_chain(files["CERT_FILE"], files.get("KEY_FILE"), password="")
    except OSError as error:
        raise SiteError(
            f"{_VARIABLE}_{at_fault}: {files.get(at_fault)} cannot be used ({error.strerror}). "
            "Give certificates, and a key without a passphrase, in PEM form."
        ) from None
    return context


def _login(given: Mapping[str, str]) -> Login | None:
    password = given.get("PASSWORD")
    if path := given.get("PASSWORD_FILE"):
        if password:
            raise SiteError(f"Both {_VARIABLE}_PASSWORD and {_VARIABLE}_PASSWORD_FILE are set. Unset one.")
        try:
            password = Path(path).read_text(encoding="utf-8-sig")
        except (OSError, UnicodeDecodeError):
            raise SiteError(f"{_VARIABLE}_PASSWORD_FILE: {path} is no readable text. Correct it.") from None
    if not (password or path or "USERNAME" in given):
        return None
    if not (password and "USERNAME" in given):
        raise SiteError(
            f"SASL needs {_VARIABLE}_USERNAME, and {_VARIABLE}_PASSWORD or {_VARIABLE}_PASSWORD_FILE. "
            "Set the one that is missing or empty."
        )
    mechanism = given.get("MECHANISM", MECHANISMS[0]).strip().upper().replace("_", "-")
    if mechanism not in MECHANISMS:
        raise SiteError(f"{_VARIABLE}_MECHANISM is {mechanism!r:.60}. Use one of {', '.join(MECHANISMS)}.")
    return Login(mechanism, given["USERNAME"].strip(), password.rstrip("\r\n"))
