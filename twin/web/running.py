"""What the page and the API need of a running site. Server threads call all of it."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Protocol

from streams.block import Floats, Times
from twin.results import AlarmEvent, Series
from twin.web.feed import LiveFeed

if TYPE_CHECKING:
    from twin.results import OperatorAction


class Extremes(Protocol):
    """One series in buckets of equal width, in time order. A bucket with no estimate is left out."""

    @property
    def width_ns(self) -> int: ...
    @property
    def time_ns(self) -> Times: ...  # where each bucket starts
    @property
    def low_m(self) -> Floats: ...
    @property
    def high_m(self) -> Floats: ...
    @property
    def std_m(self) -> Floats: ...  # the largest in the bucket


class Archive(Protocol):
    """What a site has stored."""

    def history(self, series: Series, start_ns: int, end_ns: int, buckets: int) -> Extremes:
        """At most about `buckets` of them."""

    def events(self, start_ns: int, end_ns: int) -> Iterable[AlarmEvent]:
        """In time order."""


@dataclass(frozen=True)
class Vitals:
    idle_s: float  # since the site's loop last came round, with or without data; long means that it hangs
    counters: Mapping[str, float] = field(default_factory=dict)  # "samples" is twin_samples_total
    gauges: Mapping[str, float] = field(default_factory=dict)  # "disk_free_bytes" is twin_disk_free_bytes
    troubles: tuple[str, ...] = ()  # sentences for the operator, such as a full disk or a lost broker


@dataclass(frozen=True)
class RunningSite:
    feed: LiveFeed
    archive: Archive | None = None
    act: Callable[["OperatorAction"], None] | None = None  # returns once it is safe, or raises `SiteError`
    vitals: Callable[[], Vitals] = lambda: Vitals(0.0)
