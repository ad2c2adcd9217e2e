"""The entries of the journal, which are a monitor's inputs, and their binary form."""

import json
import struct
from dataclasses import dataclass, field, replace
from typing import Annotated, ClassVar

import numpy as np

from streams.block import Block
from streams.timing.grid import Grid
from twin.alarms.exceedances import Exceedance
from twin.indicators.fatigue_totals import LateCycles
from twin.results import Condition, OperatorAction
from twin.util.state_codec import from_tagged, to_tagged


@dataclass(frozen=True)
class UnrevisedPeriod:
    """A ten-minute period whose estimates must be made again in hindsight."""

    TAG: ClassVar[str] = "UnrevisedPeriod"
    start_ns: Annotated[int, "start_ns"]
    change: Annotated[int, "change"]  # the number of the latest change that concerned it
    is_unjudged: Annotated[bool, "unjudged"]  # whether it has late samples that no rule has seen


@dataclass(frozen=True)
class BelievedSpan:
    """A sensor's stamps that lay in the future only because the machine's clock was behind."""

    TAG: ClassVar[str] = "BelievedSpan"
    sensor: Annotated[str, "sensor"]
    first_ns: Annotated[int, "first_ns"]
    last_ns: Annotated[int, "last_ns"]


@dataclass(frozen=True)
class Unrevised:
    """The state of the backlog of revisions."""

    TAG: ClassVar[str] = "Unrevised"
    changes: Annotated[int, "changes"] = 0  # how often periods have been added
    periods: Annotated[list[UnrevisedPeriod], "periods"] = field(default_factory=list)
    believed: Annotated[list[BelievedSpan], "believed"] = field(default_factory=list)  # for every revision


@dataclass(frozen=True, eq=False)
class Snapshot:
    """All that is needed to build a monitor and bring it to its state. A replay can start at any snapshot."""

    TAG: ClassVar[str] = "Begin"
    site_toml: Annotated[str, "site_toml"]
    predictors: Annotated[str, "predictors"]  # the name of their version
    fastest: Annotated[Grid | None, "fastest"]  # the sampling of the fastest sensor, if it is known
    state: Annotated[bytes, "state"]  # from `Monitor.save`; empty if there was no monitor before
    next_predictors: Annotated[str | None, "next_predictors"] = None  # the version that is about to take over
    source_offset: Annotated[str, "mark"] = ""  # that of the latest `Samples` that had one
    estimated_ns: Annotated[int, "estimated_ns"] = 0  # the time of the newest estimate so far
    # An earlier monitor has published results up to this time, so this one must publish none for it.
    emitted_until_ns: Annotated[int, "settled_ns"] = 0
    unrevised: Annotated[Unrevised, "unrevised"] = field(default_factory=Unrevised)


@dataclass(frozen=True, eq=False)
class Samples:
    """Samples that arrived together, in the loggers' own columns."""

    TAG: ClassVar[str] = "Samples"
    lateness_s: Annotated[float, "lateness_s"]
    latest_ns: Annotated[int, "latest_ns"]  # stamps after this cannot be right, so they are only archived
    # Each block comes with the names of the sensors that it holds.
    blocks: Annotated[tuple[tuple[tuple[str, ...], Block], ...], "blocks"]
    # Where to go on reading after them, in a source that can be read again, such as Kafka.
    source_offset: Annotated[str, "mark"] = ""
    # These are for `Monitor.feed` and `Monitor.expect_uploads`.
    awaited_ns: Annotated[int | None, "awaited_ns"] = None
    uploads_due_ns: Annotated[dict[str, int], "uploads_due_ns"] = field(default_factory=dict)


@dataclass(frozen=True)
class Tick:
    """Time has passed with no samples."""

    TAG: ClassVar[str] = "Tick"
    now_ns: Annotated[int, "now_ns"]


@dataclass(frozen=True)
class Switch:
    """Another version of the predictors is to take over."""

    TAG: ClassVar[str] = "Switch"
    predictors: Annotated[str, "predictors"]  # the name of the version


@dataclass(frozen=True)
class Revised:
    """A span has been estimated again in hindsight, from the samples up to `horizon_ns`."""

    TAG: ClassVar[str] = "Revised"
    start_ns: Annotated[int, "start_ns"]
    end_ns: Annotated[int, "end_ns"]
    horizon_ns: Annotated[int, "horizon_ns"]
    changes: Annotated[int, "changes"]  # those of `Unrevised` when it began
    # Those that no alarm has announced, and those of late alarms that it shows to have ended.
    exceedances: Annotated[list[Exceedance], "exceedances"]
    cycles: Annotated[list[LateCycles], "cycles"]  # of stress, in the samples that had not been counted


@dataclass(frozen=True)
class ClockCorrected:
    """The machine's clock has been put forward, which shows that some refused stamps were right."""

    TAG: ClassVar[str] = "ClockCorrected"
    spans: Annotated[list[BelievedSpan], "spans"]


Entry = Snapshot | Samples | Tick | Switch | Revised | ClockCorrected | OperatorAction | Condition

_JSON_ONLY: dict[str, type[Tick | Switch | Revised | ClockCorrected | OperatorAction | Condition]] = {
    kind.TAG: kind for kind in (Tick, Switch, Revised, ClockCorrected, OperatorAction, Condition)
}
_LENGTH = struct.Struct("<I")


def pack(entry: Entry) -> bytes:
    """Writes the length of a JSON head, the head, and then any state or arrays. Numbers are little-endian."""
    tail: list[bytes] = []
    if isinstance(entry, Snapshot):
        head = to_tagged(entry) | {"state": None}
        tail.append(entry.state)
    elif isinstance(entry, Samples):
        shapes = [(sensors, block.channels, len(block)) for sensors, block in entry.blocks]
        head = to_tagged(replace(entry, blocks=())) | {"blocks": shapes}
        tail += (pack_rows(block) for _, block in entry.blocks)
    else:
        head = to_tagged(entry)
    text = json.dumps([entry.TAG, head]).encode()
    return b"".join([_LENGTH.pack(len(text)), text, *tail])


def pack_rows(block: Block) -> bytes:
    return block.time_ns.astype("<i8").tobytes() + block.values.astype("<f8").tobytes()


def unpack(packed: bytes) -> Entry:
    offset = _LENGTH.size + _LENGTH.unpack_from(packed)[0]
    tag, head = json.loads(packed[_LENGTH.size : offset])
    if tag == Snapshot.TAG:
        return from_tagged(Snapshot, head | {"state": packed[offset:]})
    if tag != Samples.TAG:
        return from_tagged(_JSON_ONLY[tag], head)
    blocks = []
    for sensors, channels, rows in head["blocks"]:
        time_ns = np.frombuffer(packed, "<i8", rows, offset).copy()
        values = np.frombuffer(packed, "<f8", rows * len(channels), offset + time_ns.nbytes).copy()
        offset += time_ns.nbytes + values.nbytes
        blocks.append((tuple(sensors), Block(tuple(channels), time_ns, values.reshape(rows, len(channels)))))
    return from_tagged(Samples, head | {"blocks": tuple(blocks)})
