"""Groups columns into draft sensors, and gives each a name and a point."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace

from streams.geo.coordinate_frames import COMPASS, ECEF
from streams.readers import Recording
from streams.readers.columns import fold
from streams.units import LENGTH, to_si
from twin.config.sensor_kinds import AXES, SENSOR_KINDS, SensorKind
from twin.drafting.columns import FileColumn
from twin.drafting.infer_kinds import ColumnMeaning, label_in_file_name, label_of, meanings_of

_SHORT_NAMES: dict[str, str] = {
    "accelerometer": "acc",
    "displacement": "disp",
    "anemometer": "wind",
    "temperature": "temp",
}
# For each kind with several frames, the sets of keys that go together, and how many of each are needed.
_FRAMES: dict[str, list[tuple[tuple[str, ...], int]]] = {
    "gnss": [
        (("latitude", "longitude", "up"), 2),
        (("x_ecef", "y_ecef", "z_ecef"), 3),
        (("east", "north", "up"), 2),
        (("x", "y", "z"), 0),
        (("up",), 0),
    ],
    "anemometer": [(("u", "v", "w"), 2), (("x", "y", "z"), 2), (("speed", "direction"), 2), (("y", "z"), 1)],
}
_SLOWEST_ACCELEROMETER_HZ = 1.0
_FASTEST_DEGREES = 0.01  # from one fix to the next, which is about a kilometre
_EARTH_RADIUS_M = (6.35e6, 6.39e6)
_LONGEST_BRIDGE_M, _HIGHEST_M = 2e4, 1e4


@dataclass(frozen=True)
class DraftSetting:
    """A line of the site file. One with a `question` is written as a comment, for the user to complete."""

    value: object
    guess: str | None = None
    question: str | None = None


@dataclass
class DraftSensor:
    """A `[[sensor]]` table in the making."""

    kind: str
    label: str  # the words of its columns' names that tell its place
    columns: dict[str, FileColumn]
    stated_unit: str | None
    assumptions: list[str]  # what had to be guessed about its columns
    is_named: bool = True  # whether its columns' names tell its kind, and not only their unit
    name: str = ""
    point: str | None = None
    settings: dict[str, DraftSetting] = field(default_factory=dict)
    quality: dict[str, str] = field(default_factory=dict)  # a receiver's further columns

    @property
    def traits(self) -> SensorKind:
        return SENSOR_KINDS[self.kind]

    @property
    def column_names(self) -> dict[str, str]:
        return {key: column.name for key, column in self.columns.items()} | self.quality

    @property
    def recording(self) -> Recording:
        return next(iter(self.columns.values())).recording

    @property
    def pattern(self) -> str | None:
        return next(iter(self.columns.values())).pattern


def group_into_sensors(all_columns: Sequence[FileColumn]) -> list[DraftSensor]:
    """Makes one sensor of the columns that share a kind, a label, a unit and their files."""
    by_file = defaultdict(list)
    for column in all_columns:
        by_file[_heading(column), column.pattern].append(column)
    known: dict[FileColumn, ColumnMeaning] = {}
    for columns in by_file.values():
        known |= meanings_of(columns) | _unnamed_position(columns)
    meanings = {column: known[column] for column in all_columns if column in known}
    groups: dict[tuple[object, ...], list[FileColumn]] = defaultdict(list)
    for column, meaning in meanings.items():
        too_slow = (column.summary.rate_hz or 1e3) < _SLOWEST_ACCELEROMETER_HZ
        if not (meaning.kind == "accelerometer" and too_slow):  # those are means, not vibration
            is_vector = meaning.kind in _FRAMES  # its columns must come from one file
            unit = None if is_vector or meaning.kind == "weather" else meaning.unit
            source = _heading(column) if is_vector else None
            groups[meaning.kind, meaning.label, unit, column.pattern, source].append(column)
    sensors = [sensor for group in groups.values() for sensor in _split_group(group, meanings)]
    _assign_names(sensors)
    return sensors


def _heading(column: FileColumn) -> frozenset[str]:
    """The names of all the columns in its file, which are the same for all the files of one logger."""
    return frozenset(other.name for other in column.recording.columns)


def _unnamed_position(columns: Sequence[FileColumn]) -> dict[FileColumn, ColumnMeaning]:
    """Recognises a surveyor's file, which has no header and three coordinates that barely move."""
    if len(columns) != 3 or not all(map(_is_unnamed_coordinate, columns)):
        return {}
    assumption = "the three unnamed columns are a receiver's east, north and up"
    return {
        column: ColumnMeaning("gnss", key, "", None, assumption)
        for column, key in zip(columns, COMPASS.keys, strict=True)
    }


def _is_unnamed_coordinate(column: FileColumn) -> bool:
    change, mean = column.summary.usual_change, column.summary.mean or 0
    return column.name.startswith("column") and change is not None and change < 1e-3 * abs(mean)


def _split_group(
    group: Sequence[FileColumn], meanings: dict[FileColumn, ColumnMeaning]
) -> Iterator[DraftSensor]:
    """The sensors in a group of columns. A key that is already taken begins another sensor."""
    first = meanings[group[0]]
    tables: list[dict[str, FileColumn]] = []
    for column in group:
        key = meanings[column].key or "z"
        table = next((candidate for candidate in tables if key not in candidate), None)
        if not table:
            table = {}
            tables.append(table)
        table[key] = column
    for table in tables:
        columns = _in_one_frame(first.kind, table)
        second_height = set(columns) == {"up"} and len(tables[0]) > 1 and table is not tables[0]
        if columns and not second_height:
            used = [meanings[column] for column in columns.values()]
            assumptions = [meaning.assumption for meaning in used if meaning.assumption]
            assumptions += [
                "the name gives no axis, so it is taken as upwards" for meaning in used if meaning.key is None
            ]
            units = [
                meaning.unit for meaning in used if meaning.key not in ("direction", "latitude", "longitude")
            ]
            unit = units[0] if units and len({fold(stated or "") for stated in units}) == 1 else None
            sensor = DraftSensor(first.kind, first.label, columns, unit, list(dict.fromkeys(assumptions)))
            sensor.is_named = all(meaning.is_named for meaning in used)
            if sensor.traits.is_receiver:
                sensor = _in_earth_frame(_as_offsets(sensor))
            if sensor.columns:
                yield sensor


def _as_offsets(receiver: DraftSensor) -> DraftSensor:
    """Renames a latitude and a longitude that cannot be degrees, and so are offsets north and east."""
    angles = {key: column for key, column in receiver.columns.items() if key in ("latitude", "longitude")}
    lengths = [column.unit for column in angles.values() if to_si(column.unit or "", LENGTH)]
    moves_far = any((column.summary.usual_change or 0) > _FASTEST_DEGREES for column in angles.values())
    is_near_zero = bool(angles) and all(abs(column.summary.mean or 0) < 1 for column in angles.values())
    if not (lengths or moves_far or is_near_zero):
        return receiver
    keys = {"longitude": "east", "latitude": "north", "height": "up"}
    assumption = "latitude and longitude cannot be degrees here, so they are offsets north and east"
    return replace(
        receiver,
        columns={new: receiver.columns[old] for old, new in keys.items() if old in receiver.columns},
        stated_unit=receiver.stated_unit or next(iter(lengths), None),
        assumptions=[*receiver.assumptions, assumption],
    )


def _in_earth_frame(receiver: DraftSensor) -> DraftSensor:
    """Renames an X and a Y of millions of metres, which are the earth's or a map's and not the bridge's."""
    to_m = to_si(receiver.stated_unit or "m", LENGTH) or 1
    means_m = {
        key: to_m * (column.summary.mean or 0) for key, column in receiver.columns.items() if key in AXES
    }
    distance_m = math.hypot(*means_m.values())
    may_be_in_mm = set(means_m) == {"z"} and not receiver.stated_unit
    if distance_m < _LONGEST_BRIDGE_M or may_be_in_mm:
        return receiver
    is_height = abs(means_m.get("z", math.inf)) <= _HIGHEST_M
    if not {"x", "y"} <= set(means_m):
        assumption = "only the height is used, since one of a map's X and Y is no use without the other"
        height = {"up": receiver.columns["z"]} if is_height else {}
        return replace(receiver, columns=height, assumptions=[*receiver.assumptions, assumption])
    is_ecef = "z" in means_m and not is_height and _EARTH_RADIUS_M[0] < distance_m < _EARTH_RADIUS_M[1]
    frame, assumption = (
        (ECEF, "they are ECEF") if is_ecef else (COMPASS, "they are a map's, and its X is east")
    )
    columns = {frame.keys[AXES.index(key)]: column for key, column in receiver.columns.items()}
    return replace(
        receiver, columns=columns, assumptions=[*receiver.assumptions, f"going by their size, {assumption}"]
    )


def _in_one_frame(kind: str, table: dict[str, FileColumn]) -> dict[str, FileColumn]:
    """The columns of the first frame that `table` has enough of."""
    for keys, needed in _FRAMES.get(kind, [(tuple(table), 0)]):
        if set(keys[:needed]) <= set(table) and set(keys) & set(table):
            geodetic = {"up": "height"} if "latitude" in keys else {}
            return {geodetic.get(key, key): table[key] for key in keys if key in table}
    return {}


def _assign_names(sensors: Sequence[DraftSensor]) -> None:
    """Names the sensors and their points.

    Sensors of different kinds with one label share a point. Two of a kind on one axis never do.
    """
    names: Counter[str] = Counter()
    measured: Counter[tuple[str, str, str]] = Counter()
    for sensor in sensors:
        from_file = label_of((sensor.pattern or "").partition(".")[0], sensor.kind)
        words = [*from_file.split(), *sensor.label.split()]
        label = "-".join(words or label_in_file_name(sensor.recording.path, sensor.kind).split())[:80]
        stem = "-".join(filter(None, (_SHORT_NAMES.get(sensor.kind, sensor.kind), label)))
        names[stem] += 1
        sensor.name = stem + (f"-{names[stem]}" if names[stem] > 1 else "")
        if sensor.traits.is_motion:
            point = _point_name(label)
            keys = [(point, sensor.kind, "z" if key in ("up", "height") else key) for key in sensor.columns]
            measured.update(keys)
            sensor.point = point if max(measured[key] for key in keys) == 1 else sensor.name


def _point_name(label: str) -> str:
    if not label:
        return "deck"
    return label if label[0].isalpha() else f"point-{label}"
