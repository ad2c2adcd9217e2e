"""The limits of an open range of time, and a user's range in nanoseconds."""

from datetime import datetime

import polars as pl

from streams.times import to_ns
from twin.config.site import Site
from twin.errors import SiteError

EARLIEST_NS, LATEST_NS = -(2**62), 2**63 - 1
UTC_TIME = pl.Datetime("ns", "UTC")


def period_ns(site: Site, start: datetime | None, end: datetime | None) -> tuple[int, int]:
    """Converts a range as a user gives it. Either end may be open, and a time with no zone is the site's."""

    def in_ns(given: datetime) -> int:
        return min(max(to_ns(given, site.files.timezone), EARLIEST_NS), LATEST_NS)

    start_ns = in_ns(start) if start else EARLIEST_NS
    end_ns = in_ns(end) if end else LATEST_NS
    if start_ns >= end_ns:
        raise SiteError("--end is not after --start. Swap them, or check their dates.")
    return start_ns, end_ns
