"""Writes to InfluxDB. A call returns once the server has acknowledged every point, or raises."""

import gzip
import re
import time
from collections.abc import Iterable
from itertools import chain, islice

from twin.config.influx import TOKEN_VARIABLE, Influx, influx_from_environment
from twin.config.site import Site
from twin.errors import SiteError
from twin.results import Results
from twin.sinks.influx import points
from twin.sinks.influx.protocol import LINES_A_REQUEST
from twin.sinks.retry_after import retry_after_s

_TIMEOUT_MS = 10_000
# The words of versions 1 to 3. "Retention" alone would not do, as any partial write may name its policy.
_TOO_OLD = re.compile(r"(?:beyond|outside)(?: of)?(?: the)? retention")
_TOO_MANY_SERIES = re.compile(r"max-series-per-database|max-values-per-tag")


class InfluxError(SiteError):
    """Some points may not have been written. Writing all of them again is safe."""


class _Refusal(InfluxError):
    """The server has answered with an error."""

    def __init__(self, settings: Influx, status: int, answer: str, wait_s: float) -> None:
        self.is_too_large = status == 413
        self.is_too_old = bool(_TOO_OLD.search(answer)) and "conflict" not in answer
        self.is_partial = "partial write" in answer  # Then the points that it does not name are written.
        self.wait_s = wait_s
        token = f"Put a token that may write to it in {settings.token_env or TOKEN_VARIABLE}."
        fix = {
            0: "Check its certificate, or give the authority that signed it as ca_file.",
            401: token,
            403: token,
            404: f"Create the bucket in the org '{settings.org}'. It needs InfluxDB 1.8 or later.",
            413: "Raise its limit on the size of a request.",
            429: "Raise the quota, or lower rate_hz under [estimate].",
        }.get(status, "See its log.")
        if limit := _TOO_MANY_SERIES.search(answer):
            fix = f"It holds as many series as it may. Raise its {limit[0]}."
        super().__init__(
            f"InfluxDB at {settings.url} did not take points for the bucket '{settings.bucket}' "
            f"({status or 'TLS'}: {answer[:300]}). {fix}"
        )


def influx_of(site: Site) -> Influx | None:
    """Returns the site's own `[influx]` table, or else the settings that the environment gives."""
    return site.influx or influx_from_environment()


def required_influx(site: Site) -> Influx:
    if not (settings := influx_of(site)):
        raise SiteError(
            f'{site.path} names no InfluxDB. Add a table [influx] with url = "https://...", '
            "or set TWIN_INFLUX_URL."
        )
    return settings


class InfluxSink:
    """Writes one site's points, from one thread. It holds no points back."""

    def __init__(self, site: Site, settings: Influx, most_waits: int = 0) -> None:
        """A request waits for the server's `Retry-After` up to `most_waits` times, and then fails."""
        try:
            from influxdb_client.client.influxdb_client import InfluxDBClient
            from influxdb_client.service.write_service import WriteService
        except ImportError:
            raise SiteError(
                f"{site.path}: writing to InfluxDB needs its client: pip install 'bridgetwin[influx]'"
            ) from None
        ca_file = settings.ca_file and site.folder / settings.ca_file
        if ca_file and not ca_file.is_file():
            raise SiteError(f"{site.path}: InfluxDB's ca_file, {ca_file}, does not exist. Correct the path.")
        # InfluxDB drops points that are older than its bucket keeps, and no retry can write those.
        self.has_dropped = False
        self._site_name, self._settings = site.name, settings
        self._most_waits, self._lines_a_request = most_waits, LINES_A_REQUEST
        self._busy_until_s, self._busy_reason = 0.0, ""
        self._client = InfluxDBClient(
            settings.url, settings.token(), timeout=_TIMEOUT_MS, ssl_ca_cert=ca_file and str(ca_file)
        )
        # The client's `write_api` hides the status, and a login page's 200 is no acknowledgement.
        self._service = WriteService(self._client.api_client)

    def write(self, *results: Results) -> None:
        self.send(chain.from_iterable(points.of_results(self._site_name, results)))

    def send(self, lines: Iterable[str]) -> None:
        """Writes points that are already in line protocol."""
        unsent = iter(lines)
        while request := list(islice(unsent, self._lines_a_request)):
            self._send_batch(request)

    def close(self) -> None:
        self._client.close()

    def _send_batch(self, lines: list[str]) -> None:
        """Writes the points, in halves if the server refuses the whole for its size or its oldest points."""
        try:
            self._post_when_allowed(lines)
        except _Refusal as refusal:
            if refusal.is_too_old:
                self.has_dropped = True
                if refusal.is_partial or len(lines) == 1:
                    return
                # Version 3 may refuse a whole request for one point. If the newest is too old, all are.
                lines = sorted(lines, key=lambda line: int(line.rpartition(" ")[2]))
                if self._is_too_old(lines[-1]):
                    return
            elif refusal.is_too_large and len(lines) > 1:
                self._lines_a_request = min(self._lines_a_request, (len(lines) + 1) // 2)
            else:
                raise
            self.send(lines[len(lines) // 2 :])
            self.send(lines[: len(lines) // 2])

    def _is_too_old(self, line: str) -> bool:
        try:
            self._post_when_allowed([line])
        except _Refusal as refusal:
            if refusal.is_too_old:
                return True
            raise
        return False

    def _post_when_allowed(self, lines: list[str]) -> None:
        """Posts the points, but never before the time that the server's last `Retry-After` gave."""
        for waits_left in range(self._most_waits, -1, -1):
            if (wait_s := self._busy_until_s - time.monotonic()) > 0:
                if not self._most_waits:
                    raise InfluxError(self._busy_reason)
                time.sleep(wait_s)
            try:
                return self._post("\n".join(lines).encode(errors="replace"))
            except _Refusal as refusal:
                self._busy_until_s, self._busy_reason = time.monotonic() + refusal.wait_s, str(refusal)
                if not (refusal.wait_s and waits_left):
                    raise
        return None

    def _post(self, body: bytes) -> None:
        from influxdb_client.rest import ApiException
        from urllib3.exceptions import HTTPError

        settings = self._settings
        try:
            _, status, _ = self._service.post_write_with_http_info(
                settings.org,
                settings.bucket,
                gzip.compress(body, compresslevel=1),
                content_encoding="gzip",
                precision="ns",
            )
        except ApiException as error:
            answer = error.body or error.reason or ""
            text = answer.decode(errors="replace") if isinstance(answer, bytes) else answer
            wait_s = retry_after_s(error.headers and error.headers.get("Retry-After"))
            raise _Refusal(settings, error.status, " ".join(text.split()), wait_s) from None
        except (HTTPError, OSError) as error:
            raise InfluxError(
                f"InfluxDB at {settings.url} does not answer ({error.__cause__ or error}). "
                "Check the address, and that it runs."
            ) from None
        if status != 204:
            raise InfluxError(f"{settings.url} does not answer as InfluxDB does. Check the address.")
