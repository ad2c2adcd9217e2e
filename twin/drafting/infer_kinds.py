"""Infers what a column measures from its name and its unit."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from streams.geo.coordinate_frames import GEODETIC
from streams.readers.columns import UNREADABLE, fold
from streams.units import ACCELERATION, ANGLE, LENGTH, SPEED, STRAIN, is_unit, to_si
from twin.config.sensor_kinds import AXES, SENSOR_KINDS
from twin.drafting.columns import FileColumn, undated_name
from twin.drafting.vectors import Component, components

# Statistics, housekeeping, and what was computed from another column.
_NOT_A_SENSOR = re.compile(
    r"\b(?:std\w*|sd\w?|sigma|var|rms|max|min|peak|gust|diag|status|flag|quality|batt\w*|p ?temp|"
    r"panel|cpu|dew|true|sonic|sound|gap|velocity|vel)\b|标准差|最大|最小|^chan \d+ displacement"
    r"|\b(?:tmx|tmn|tot|sdu|mag|magnet\w*|gyr\w*)\b"
)
# For each kind of sensor, the words that name it, as a regular expression.
_KIND_WORDS: dict[str, str] = {
    "gnss": "gps|gnss|rtk|rover|lat|latitude|lon|longitude|ecef|easting|northing",
    "accelerometer": "acc|accel|acceleration|accelerometer|beschleunigung|a(?= [xyz]$)|加速度|가속도",
    "strain": "strain|dms|sg|dehnung|gauge|应变|ひずみ|변형률",
    "anemometer": "wind|ws|wd|wspd|wdir|windspeed|winddir|wnd|anemo|anemometer|风速|风向",
    "displacement": "disp|displ|displacement|defl|deflection|lvdt|laser|weg"
    "|位移|变位|挠度|変位|たわみ|변위|처짐",
}
_COMPASS = {"east": "east|easting|e", "north": "north|northing|n", "up": "up|u|height|h|elevation"}
_BRIDGE = {
    "x": "x|long|longitudinal|along|纵桥向|纵向",
    "y": "y|tran|trans|transverse|lateral|lat|across|cross|横桥向|横向",
    "z": "z|v|up|vert|vertical|竖向",
}
# For each kind, the words that name each key of its `columns`. The first key that matches is taken.
_KEY_WORDS: dict[str, dict[str, str]] = {
    "accelerometer": _BRIDGE | {"y": _BRIDGE["y"] + "|h|horiz|horizontal"},
    "displacement": _BRIDGE | {"x": _BRIDGE["x"] + "|horiz|horizontal"},
    "gnss": {
        **{f"{axis}_ecef": f"{axis} ecef|ecef {axis}" for axis in "xyz"},
        **{"latitude": "lat|latitude", "longitude": "lon|long|longitude"},
        **(_COMPASS | {"up": _COMPASS["up"] + "|alt|altitude"}),
        **_BRIDGE,
    },
    "anemometer": {
        **{"direction": "dir|direction|wd|wdir|winddir|风向", "u": "u(?! [xyz])", "v": "v", "w": "w"},
        **(_BRIDGE | {"speed": "speed|spd|ws|wspd|windspeed|wind|风速"}),
    },
    "strain": {"value": "(?!)"},  # it has no direction, and this matches nothing
}
# For each weather quantity, the words that name it and the units that give it away.
_WEATHER = {
    "temperature": (
        "temp|temperature|temperatur|air ?t ?[cf]?|airtemp|t ?air|t 10[789]|atmp|温度|온도",
        r"[°º˚o]? ?[cf]|deg(?:rees?)? ?[cf]|celsius",
    ),
    "humidity": ("rh|hum|humidity|feuchte|湿度", r"% ?rh"),
    "pressure": ("press|pres|pressure|baro|bp|luftdruck|气压", r"hpa|mbar"),
}
# Gauges whose unit alone would be taken for another kind's, each with the words that name it.
_GAUGE_WORDS = {
    "tilt": r"tilt\w*|incl\w*|neigung|倾角|傾斜",
    "force": r"force|load|cell|kraft|索力|荷重",
    "crack": r"crack\w*|riss\w*|裂缝",
}
# For each key of a structural thermometer, the words that name its place.
_THERMOMETER_PLACES = {
    "cables": "cables?|stays?|hangers?",
    "towers": "towers?|pylons?",
    "top": "top|oben",
    "bottom": "bottom|soffit|unten",
    "deck": r"deck|steel|girder|beam|slab|flange|web|concrete|struct\w*|stahl|beton|bauwerk|结构|钢",
}
_VECTOR_MEAN = re.compile(r"_(?:S|U|D1|DU)_WVT$")  # Campbell's suffixes for a mean speed or direction
_FILLER = "avg|mean|smp|value|平均值"
_UNIT_SUFFIXES = {"ms2": "m/s2", "m s2": "m/s2", "mps2": "m/s2", "mps": "m/s", "ms": "m/s", "kmh": "km/h"}
_FURTHEST_M = 100.0  # a greater length is a coordinate, unless its name says otherwise
_LEAST_ON_A_MAP = 2e4  # the same for a column with no unit
_NO_COORDINATE = _KIND_WORDS["displacement"] + "|dist|distance|range|abstand|edm|radar|距离"
# A name that says no more than which point it is.
_POINT = re.compile(r"(?:p|pt|point|pos|position|coord\w*|station|\d+| )*")
# A SEED channel code of an accelerometer, after any station code.
_SEED_ACCELEROMETER = re.compile(r"(?:(.*)\.)?[A-Z][NG]([ZNE123])")
_SEED_AXES = {"Z": "z", "3": "z", "N": "x", "1": "x", "E": "y", "2": "y"}


@dataclass(frozen=True)
class ColumnMeaning:
    """What a column measures.

    `key` is None where the name gives no axis. `label` is the rest of the name, which tells the place.
    `assumption` is what had to be guessed.
    """

    kind: str
    key: str | None
    label: str
    unit: str | None
    assumption: str | None = None
    is_named: bool = True  # whether the name tells the kind, and not only the unit


def meanings_of(columns: Sequence[FileColumn]) -> dict[FileColumn, ColumnMeaning]:
    """The meaning of each of these columns of one file that belongs to a sensor."""
    words = {
        column: _words(column.name) if column.unit else _without_unit(column.name)[0] for column in columns
    }
    vectors = components(list(words.values()))
    places = {}
    for column in columns:
        component = vectors.get(words[column])
        places[column] = component.rest if component else _key_in(words[column], _BRIDGE)[1].strip()
    # A height of 40 m is a coordinate too, if it stands beside an easting.
    far = {places[column] for column in columns if _is_far(column)}
    meanings = {
        column: _meaning(column, vectors.get(words[column]), places[column] in far) for column in columns
    }
    return {
        column: replace(meaning, is_named=_is_named(column, meaning.kind))
        for column, meaning in meanings.items()
        if meaning
    }


def _is_named(column: FileColumn, kind: str) -> bool:
    is_told_by_format = column.recording.format in ("miniseed", "csmip-v2", "nmea", "rtklib", "gill")
    if is_told_by_format or kind not in _KIND_WORDS:
        return True
    return re.search(_whole_word(_KIND_WORDS[kind]), _words(column.name)) is not None


def unit_in_weather_name(name: str) -> str | None:
    """The unit that ends a name such as Campbell's `AirTF` and `BP_mmHg`."""
    match = re.search(r"(?:(?<=AirT)|[_ ](?:deg_?)?)(F|K|kPa|Pa|[im][nm]Hg)(?:_(?:Avg|Smp))?$", name)
    return match[1] if match else None


def _is_far(column: FileColumn) -> bool:
    """Whether the column's values are too large for a displacement, and so must be a coordinate."""
    size, unit = abs(column.summary.mean or 0), column.unit or _without_unit(column.name)[1]
    return size * (to_si(unit, LENGTH) or 0) > _FURTHEST_M if unit else size > _LEAST_ON_A_MAP


def _meaning(column: FileColumn, component: Component | None, is_far: bool) -> ColumnMeaning | None:
    name, recording = column.name, column.recording
    words, unit = _words(name), column.unit
    if not column.summary.samples or UNREADABLE in name or _NOT_A_SENSOR.search(words):
        return None
    if recording.format == "miniseed":
        seed = _SEED_ACCELEROMETER.fullmatch(name)
        assumption = "the sensor's north or 1 runs along the bridge" if seed and seed[2] not in "Z3" else None
        return seed and ColumnMeaning(
            "accelerometer", _SEED_AXES[seed[2]], _words(seed[1] or ""), unit, assumption
        )
    if recording.format == "csmip-v2":
        direction, _, place = recording.remarks[name].partition(", ")
        key = _key_in(_words(direction), _BRIDGE)[0]
        return ColumnMeaning("accelerometer", key, _words(place) or words, unit) if key else None
    words_alone, unit_in_name = _without_unit(name)
    if not unit or _is_same_unit(unit, unit_in_name):
        words, unit = words_alone, unit or unit_in_name
    if unit == "mG" and re.fullmatch(r"[mbh] ?[xyz]", words):  # a magnetometer's milligauss
        return None
    if (gauge := _gauge(words, unit)) or re.search(_whole_word(_GAUGE_WORDS["crack"]), words):
        return gauge  # A crack gauge without a unit must not pass for a strain gauge.
    if words in ("x", "y", "z"):  # then the file's name may tell the kind
        of_file = re.search(_whole_word("|".join(_KIND_WORDS.values())), _words(recording.path.stem))
        words = f"{of_file[0]} {words}" if of_file else words
    kind = _infer_kind(words, unit, recording.format)
    if kind == "displacement" and is_far and not re.search(_whole_word(_NO_COORDINATE), words):
        kind = "gnss"
    if component and (meaning := _as_component(component, kind, unit, is_far)):
        return meaning
    if kind is None:
        return _weather(words, unit)
    key, rest = _key_in(words, _KEY_WORDS[kind])
    assumption = f"which way {name} points" if re.search(_whole_word("horiz|horizontal"), words) else None
    if kind == "displacement" and not key and re.search(_whole_word("bearing|joint"), words):
        key, assumption = "x", "it slides along the bridge"
    return ColumnMeaning(kind, "value" if kind == "strain" else key, label_of(rest, kind), unit, assumption)


def _gauge(words: str, unit: str | None) -> ColumnMeaning | None:
    """The meaning of a column that is named as a tiltmeter, a load cell, a crack gauge or a thermometer."""
    for kind, names in _GAUGE_WORDS.items():
        label, is_named = re.subn(_whole_word(names), " ", words)
        dimension = SENSOR_KINDS[kind].dimension
        if not (is_named and dimension and unit and to_si(unit, dimension)):
            continue
        if kind != "tilt":
            return ColumnMeaning(kind, "value", label_of(label, kind), unit)
        key, label = _key_in(label, {"x": "x", "y": "y"})
        assumption = "each key is the axis that it rotates about, so a slope along the bridge is y"
        return ColumnMeaning(kind, key or "y", label_of(label, kind), unit, assumption)
    weather, key = _weather(words, unit), _key_in(words, _THERMOMETER_PLACES)[0]
    if weather and weather.key == "temperature" and key and not re.search(r"\b(?:air|amb|luft)", words):
        label = label_of(re.sub(_whole_word(_WEATHER["temperature"][0]), " ", words), "temperature")
        return ColumnMeaning("temperature", key, label, unit, "it reads the structure, and not the air")
    return None


def _is_same_unit(unit: str, other: str | None) -> bool:
    sizes = ((to_si(unit, each), to_si(other or "", each)) for each in (LENGTH, ACCELERATION, SPEED, STRAIN))
    return any(size and size == other_size for size, other_size in sizes)


def _as_component(
    component: Component, kind: str | None, unit: str | None, is_far: bool
) -> ColumnMeaning | None:
    """The meaning of a column that is one component of a vector.

    Coordinates are a receiver's unless they say otherwise, since its error bars are the wider. Anything may
    stand on a bridge's east and north sides, so with no unit they need another sign.
    """
    rest = component.rest
    key = "up" if component.key == "height" else component.key
    named = [candidate for candidate, names in _KIND_WORDS.items() if re.search(_whole_word(names), rest)]
    unnamed_length = kind == "displacement" and not (named or re.search(_whole_word(_NO_COORDINATE), rest))
    is_placed = is_far or component.key in GEODETIC.keys or _POINT.fullmatch(rest)
    bare_coordinate = is_placed and not (kind or unit or named or _weather(rest, None))
    if key not in AXES and (unnamed_length or bare_coordinate):
        return ColumnMeaning("gnss", key, label_of(rest, "gnss"), unit, "they are a receiver's coordinates")
    if (
        kind is None
        or not SENSOR_KINDS[kind].is_motion
        or (component.key in GEODETIC.keys and kind != "gnss")
    ):
        return None
    return ColumnMeaning(kind, key, label_of(rest, kind), unit)


def label_of(name: str, kind: str) -> str:
    """What is left of a name without the words that only tell the kind."""
    label = " ".join(
        re.sub(_whole_word(f"{_KIND_WORDS.get(kind, kind)}|{_FILLER}"), " ", _words(name)).split()
    )
    return "" if label in ("a", "u") else label


def label_in_file_name(path: Path, kind: str) -> str:
    """The label in a file's name: `GNSS01_20260617.csv` holds receiver 01. The name must say the kind."""
    stem = undated_name(path).partition(".")[0]
    return (
        label_of(stem, kind)
        if kind in _KIND_WORDS and re.search(_whole_word(_KIND_WORDS[kind]), _words(stem))
        else ""
    )


def _words(name: str) -> str:
    """Splits a name into lower-case words: `ACC01_z` is `acc 01 z`, and `WindSpeed` is `wind speed`."""
    name = _VECTOR_MEAN.sub("", name)
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z])|(?<=[^\W\d])(?=\d)|(?<=\d)(?=[^\W\d])", " ", name)
    words = " ".join(re.findall(r"[^\W_]+", fold(spaced)))
    return re.sub(r"\b(a|u|acc|accel|gps|gnss|disp)([xyz])\b", r"\1 \2", words)


def _whole_word(choices: str) -> str:
    """A pattern for any of `choices` as a whole word. Chinese has no spaces, so only Latin letters count."""
    return rf"(?<![a-z])(?:{choices})(?![a-z])"


def _without_unit(name: str) -> tuple[str, str | None]:
    """Splits a name into its words and any unit at its end: `disp_z_mm` is `disp z`, in mm."""
    if match := re.fullmatch(r"(.+?)[_ ](m_s2|[^\W_]+?)(?:_Avg)?", _VECTOR_MEAN.sub("", name)):
        unit = _UNIT_SUFFIXES.get(fold(match[2]), match[2])
        if unit.lower() not in ("in", "strain") and any(
            to_si(unit, dimension) for dimension in (LENGTH, ACCELERATION, SPEED, STRAIN)
        ):
            return _words(match[1]), unit
    return _words(name), None


def _infer_kind(words: str, unit: str | None, file_format: str) -> str | None:
    named = [kind for kind, names in _KIND_WORDS.items() if re.search(_whole_word(names), words)]
    if len(named) > 1 and re.search(_whole_word("lat"), words):  # lateral, not latitude
        named = named[1:]
    if file_format in ("nmea", "rtklib", "gill"):
        if re.search("itude|ecef|height|east|north|up", words):
            return "gnss"
        return "anemometer" if unit else None
    if words in ("east", "north", "up", "height", "alt", "altitude", "elevation"):
        return "gnss"
    if not unit or not is_unit(unit) or to_si(unit, ANGLE) or fold(unit).startswith(("deg", "°")):
        return named[0] if named and not _weather(words, unit) else None
    if to_si(unit, ACCELERATION):
        return "accelerometer"
    if to_si(unit, LENGTH):
        if re.search(_whole_word("rain|precip\\w*|snow|level|depth|visibility"), words):
            return None
        return "gnss" if "gnss" in named else "displacement"
    if to_si(unit, SPEED):
        return "anemometer" if "anemometer" in named or re.fullmatch(r"u [xyz]( \d+)?|[uvw]", words) else None
    return "strain" if to_si(unit, STRAIN) and ("strain" in named or unit not in ("%", "ppm")) else None


def _key_in(words: str, keys: dict[str, str]) -> tuple[str | None, str]:
    """The first of `keys` that the words name, and the words that are left."""
    for key, names in keys.items():
        rest, matches = re.subn(_whole_word(names), " ", words, count=1)
        if matches:
            return key, re.sub(_whole_word("speed|spd"), " ", rest)
    return None, words


def _weather(words: str, unit: str | None) -> ColumnMeaning | None:
    for key, (names, units) in _WEATHER.items():
        if re.search(_whole_word(names), words) or (re.fullmatch(units, fold(unit or "")) and words != "ts"):
            return ColumnMeaning("weather", key, "", unit)
    return None
