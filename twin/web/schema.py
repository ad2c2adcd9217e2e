"""The API's messages. Their docstrings become the OpenAPI description."""

from typing import Literal

from pydantic import BaseModel, ConfigDict, Field

from twin.results import LONGEST_SHELF_S, Level, Transition

Column = list[float | None]
Place = tuple[float, float, float]


class Message(BaseModel):
    model_config = ConfigDict(use_attribute_docstrings=True, extra="forbid")


class Position(Message):
    point: str
    at: Place
    """x along the bridge, y across and z up, in metres."""


class Outline(Message):
    """The structure at rest, as lines through places in metres. Empty without a model."""

    members: list[list[Place]] = []
    cables: list[list[Place]] = []


class SiteFacts(Message):
    """What does not change while the server runs."""

    feed: str
    """Changes when the server restarts, and revisions start again."""
    name: str
    simulated: bool
    bearing_deg: float | None
    """Of the x axis."""
    axes: dict[str, str]
    series: list[tuple[str, str]]
    """Each a point and an axis."""
    anemometers: list[str]
    positions: list[Position]
    outline: Outline


class Status(Message):
    state: Literal["waiting", "live", "behind", "stale", "ended"]
    """Behind: estimates arrive, but of long ago. Stale: none has arrived lately."""
    age: float | None = None
    """If behind, the age of the newest estimate; otherwise the time since one arrived."""
    summary: str | None = None
    """Of a record that has ended."""


class Score(Message):
    """Against the truth of a simulated record, in words."""

    rmse: str
    coverage: str


class Caveat(Message):
    label: str
    meaning: str


class Reading(Message):
    """A series' current value, in words."""

    value: str | None
    detail: str
    caveats: list[Caveat] = []


class Trace(Message):
    columns: dict[str, Column]
    """The rows that changed; they replace yours from their first `time` on."""
    oldest: int
    """Rows before this are no longer kept."""
    step: float | None
    """The time between rows."""


class SeriesTrace(Trace):
    """Columns are `time` and `value`. The chosen point adds `half_width` (of the 95 % interval), `truth`,
    `caveats` (1 extrapolated, 2 lacks slow part, 4 lacks dynamic part) and each predictor's own series."""

    point: str
    axis: str
    delay: float
    reading: Reading | None = None
    score: Score | None = None


class WindTrace(Trace):
    """Columns are `time`, `gust` (over 3 s) and `mean` (over 10 min), about once a second."""

    sensor: str
    gust: float | None
    """Now. Null if the anemometer has fallen silent."""
    mean: float | None
    peak: float | None
    """The highest gust of the last 10 minutes."""
    from_deg: float | None
    """Whence the last minute's wind blew, clockwise from north, or from the x axis without a bearing."""


class Alarm(Message):
    """An alarm that stands."""

    rule: str
    level: Level
    subject: str
    message: str
    raised: int
    event_id: str
    acknowledged: bool
    acknowledged_by: str
    shelved_until: int | None
    stale: bool
    """The data behind it is missing, so it cannot clear."""


class Sensor(Message):
    name: str
    kind: str
    point: str | None
    state: Literal["waiting", "ok", "silent", "faulty"]
    reason: str
    since: int | None


class Overview(Message):
    name: str
    status: Status
    newest: int | None
    """The time of the newest estimate."""
    alarms: list[Alarm]
    """The most urgent first."""
    unarmed: dict[str, str]
    """Why each of these rules cannot raise an alarm."""
    sensors: list[Sensor]
    troubles: list[str] = []
    """Of the service itself, such as a full disk."""


class Update(Overview):
    feed: str
    revision: int
    """Send it as `since` next time."""
    score: Score | None
    series: list[SeriesTrace]
    wind: list[WindTrace]


class Span(Message):
    """Of the stored estimates."""

    first: int | None
    last: int | None


class History(Message):
    """The extremes in buckets of equal width, so that no peak is lost. An empty bucket is left out."""

    width: float
    time: list[float]
    """Where each bucket starts."""
    low: Column
    high: Column
    half_width: Column
    """Of the widest 95 % interval in the bucket."""
    lowest_caveats: list[Caveat]
    """Those that the lowest value had at its own time."""
    highest_caveats: list[Caveat]


class Event(Message):
    id: str
    time: int
    rule: str
    level: Level
    event: Transition
    subject: str
    message: str
    operator: str


class Action(Message):
    action: Literal["acknowledge", "shelve", "unshelve"]
    rule: str = Field(max_length=200)
    event_id: str | None = Field(default=None, max_length=200)
    """The alarm's, as you saw it. If the alarm has got worse since, the action is refused."""
    operator: str = Field(default="", max_length=200)
    """By default the user name that came with the token."""
    note: str = Field(default="", max_length=1000)
    duration_s: float = Field(default=3600, gt=0, le=LONGEST_SHELF_S)
    """Of a shelf."""


class Health(Message):
    """It names no site, because it needs no token."""

    sites: int
    failing: int


class Problem(Message):
    detail: str
