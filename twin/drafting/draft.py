"""The text of a drafted site file."""

import textwrap
from collections.abc import Sequence
from dataclasses import dataclass, field
from datetime import UTC, datetime
from pathlib import Path

import tomlkit

from streams.readers.columns import UNREADABLE
from streams.readers.options import Unsettled
from streams.readers.summary import swapped_date_hint
from twin.drafting.sensors import DraftSensor, Setting, gather
from twin.drafting.survey import Found, survey
from twin.drafting.units import settle_units

_QUALITY_KEYS = ("fix", "std_east", "std_north", "std_up")
_RTK_FIXED, _RTK_FLOAT = 4, 5
_PREAMBLE = (
    "# Drafted from your files. Check each GUESS, and complete each TODO.\n"
    "# Axes are x along the bridge, y across, z up."
)
_TO_FILL_IN = (
    "TODO: describe at least one accelerometer, gnss or displacement sensor.",
    *("[[sensor]]", 'name = "acc-mid"', 'kind = "accelerometer"', 'point = "midspan"', 'unit = "?"'),
    'columns = { z = "?" }',
)


@dataclass
class Draft:
    lines: list[str] = field(default_factory=lambda: [_PREAMBLE])
    sensors: list[str] = field(default_factory=list)
    guesses: list[str] = field(default_factory=list)
    questions: list[str] = field(default_factory=list)  # the site cannot be used until they are answered

    @property
    def text(self) -> str:
        return "\n".join(self.lines) + "\n"

    def add_table(self, heading: str, subject: str, settings: dict[str, Setting]) -> None:
        self.lines += ["", heading] if heading and settings else []
        for key, setting in settings.items():
            line = f"{key} = {_toml(setting.value)}"
            if setting.question:
                self.lines.append(_comment(f"{line}  TODO: {setting.question}"))
                self.questions.append(f"{subject}{key}: {setting.question}.")
            elif setting.guess:
                self.lines.append(f"{line} {_comment(f'GUESS: {setting.guess}')}")
                self.guesses.append(f"{subject}{line}: {setting.guess}.")
            else:
                self.lines.append(line)


def draft_site(name: str, paths: Sequence[Path]) -> Draft:
    found, unsettled = survey(paths)
    sensors = gather(found)
    settle_units(sensors)
    used = [column for sensor in sensors for column in sensor.columns.values()]
    draft = Draft(sensors=[sensor.name for sensor in sensors])
    draft.add_table("", "", {"name": Setting(name), **_site_settings(used or found, sensors)})
    draft.add_table("[files]", "[files] ", _file_settings(used or found, found, unsettled))
    taken = set()
    for sensor in sensors:
        settings = _sensor_settings(sensor, sensors)
        draft.add_table("[[sensor]]", f"{sensor.name}: ", settings)
        taken |= {(name, sensor.pattern) for name in _column_names(sensor).values()}
    if not any(sensor.point for sensor in sensors):
        draft.questions.append("No column is recognisably an accelerometer, gnss or displacement sensor.")
        draft.lines += ["", *map(_comment, _TO_FILL_IN)]
    unused = dict.fromkeys(each.name for each in found if (each.name, each.pattern) not in taken)
    for recording in dict.fromkeys(each.recording for each in found):
        unused |= dict.fromkeys(f"{name} (text)" for name in recording.text_columns)
    if unused:
        draft.lines += ["", *map(_comment, textwrap.wrap(f"Columns not used: {', '.join(unused)}", 108))]
    return draft


def _site_settings(columns: Sequence[Found], sensors: Sequence[DraftSensor]) -> dict[str, Setting]:
    settings = {}
    zoned = {each.recording.keeps_utc for each in columns if not each.undated}
    if zoned == {True, False}:  # a wrong zone would set one sensor hours apart from another
        settings["timezone"] = Setting(
            "UTC", "some files keep UTC and others state no zone: give their loggers'"
        )
    elif False in zoned:
        settings["timezone"] = Setting(
            "UTC", 'the stamps state no zone: give the logger\'s, such as "Europe/Berlin"'
        )
    compass = {each.point for each in sensors if {"latitude", "x_ecef", "east"} & set(each.columns)}
    if compass & {each.point for each in sensors if each.point and {"x", "y"} & set(each.columns)}:
        question = "the compass bearing of the x axis, to turn the receivers' east and north into x and y"
        settings["bearing_deg"] = Setting("?", question=question)
    return settings


def _file_settings(
    columns: Sequence[Found], found: Sequence[Found], unsettled: Sequence[Unsettled]
) -> dict[str, Setting]:
    settings = {
        each.setting: Setting(each.trial, "no date in the files settles it")
        if each.setting == "day_first"
        else Setting(each.trial, question=str(each).rstrip("."))
        for each in unsettled
    }
    if undated := [each for each in columns if each.undated]:
        path = undated[0].recording.path
        if len({each.recording for each in columns}) == 1 or all(
            each.undated and each.undated.lacks == "date" for each in columns
        ):
            settings["start"] = Setting(
                datetime(2000, 1, 1, tzinfo=UTC), f"{path.name} has no date, so this stands in"
            )
        else:  # the files would be out of step with each other
            settings["start"] = Setting("?", question=f"when {path.name} begins")
        if timeless := [each for each in undated if each.undated and each.undated.lacks == "time"]:
            settings["rate_hz"] = Setting(
                "?", question=f"the samples a second of {timeless[0].recording.path.name}"
            )
    hints = [swapped_date_hint(each.recording.path, each.summary.start_ns) for each in columns]
    if all(hints):  # the setting holds for every file
        settings["swap_day_month"] = Setting(True, str(hints[0]).rstrip("."))
    if garbled := [each.name for each in found if UNREADABLE in each.name]:
        settings["encoding"] = Setting("cp1252", f"{garbled[0]} is not UTF-8, so it was left out")
    return settings


def _column_names(sensor: DraftSensor) -> dict[str, str]:
    names = {key: column.name for key, column in sensor.columns.items()}
    recording = next(iter(sensor.columns.values())).recording
    if sensor.kind == "gnss" and recording.format in ("nmea", "rtklib"):  # elsewhere the codes are unknown
        names |= {key: key for key in _QUALITY_KEYS if recording.has(key)}
    return names


def _sensor_settings(sensor: DraftSensor, sensors: Sequence[DraftSensor]) -> dict[str, Setting]:
    settings = {"name": Setting(sensor.name), "kind": Setting(sensor.kind)}
    if not sensor.stated_unit and sensor.kind != "weather":
        settings["kind"] = Setting(sensor.kind, "going by the columns' names")
    if sensor.point:
        others = [each.name for each in sensors if each.point == sensor.point and each is not sensor]
        guess = f"it stands beside {', '.join(others)}, and is fused with it" if others else None
        settings["point"] = Setting(sensor.point, guess)
    if sensor.pattern:
        settings["file"] = Setting(sensor.pattern, "other files have the same columns for the same period")
    doubts = sensor.doubts
    if sensor.kind == "anemometer" and "x" in sensor.columns:
        doubts = [*doubts, "its x runs along the bridge"]
    settings["columns"] = Setting(_column_names(sensor), "; ".join(doubts) or None)
    settings |= sensor.settings
    if "u" in sensor.columns:
        settings["bearing_deg"] = Setting(0, "its u axis points north")
    return settings | (_receiver_settings(sensor) if sensor.kind == "gnss" else {})


def _receiver_settings(sensor: DraftSensor) -> dict[str, Setting]:
    settings = {}
    if {"latitude", "x_ecef"} & set(sensor.columns):
        first = [
            each.summary.first or each.summary.maximum or each.summary.minimum
            for each in sensor.columns.values()
        ]
        settings["origin"] = Setting([round(each or 0, 9) for each in (*first, 0)[:3]])
    if "fix" in _column_names(sensor):
        recording = next(iter(sensor.columns.values())).recording
        fixes = {int(code) for block in recording.blocks(["fix"]) for code in set(block.values[:, 0])}
        if _RTK_FIXED not in fixes:
            noise_m, kind = (0.2, "float") if _RTK_FLOAT in fixes else (2.0, "code")
            settings["noise"] = Setting(
                noise_m, f"the file has only {kind} solutions, none of them RTK fixed"
            )
    return settings


def _toml(value: object) -> str:
    if isinstance(value, dict):
        return "{ " + ", ".join(f"{key} = {_toml(each)}" for key, each in value.items()) + " }"
    return str(tomlkit.item(value).as_string())


def _comment(text: str) -> str:
    """Names come from users' files, and must not end the comment."""
    return "# " + "".join(each if each.isprintable() else " " for each in text)
