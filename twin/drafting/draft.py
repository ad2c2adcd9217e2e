"""Writes the text of a drafted site file."""

import itertools
import textwrap
from collections.abc import Sequence
from dataclasses import dataclass, field
from datetime import UTC, datetime
from functools import partial
from pathlib import Path

import tomlkit

from streams.readers.columns import UNREADABLE
from streams.readers.options import AmbiguousOption
from streams.readers.summary import swapped_date_hint
from streams.stats.bandwidth import Bandwidth
from streams.times import HOUR_NS, MINUTE_NS
from streams.timing.grid import USUAL_RATE_HZ
from streams.timing.merge import merge_in_time
from streams.units import ACCELERATION, to_si
from twin.drafting.columns import FileColumn, read_columns
from twin.drafting.receivers import complete_receiver
from twin.drafting.sensors import DraftSensor, DraftSetting, group_into_sensors
from twin.drafting.units import infer_units
from twin.util.formatting import listed

# Files that begin within this time of each other keep the same zone, since any two zones differ by more.
_SAME_ZONE_NS = 10 * MINUTE_NS
_PREAMBLE = (
    "# Drafted from your files. Check each GUESS, and complete each TODO.\n"
    "# Axes are x along the bridge, y across, z up."
)
_TO_FILL_IN = (
    "TODO: describe at least one sensor on the bridge, such as this accelerometer.",
    *("[[sensor]]", 'name = "acc-mid"', 'kind = "accelerometer"', 'point = "midspan"', 'unit = "?"'),
    'columns = { z = "?" }',
)


@dataclass
class Draft:
    """A drafted site file, with the lists of its guesses and open questions for the command to print."""

    lines: list[str] = field(default_factory=lambda: [_PREAMBLE])
    sensors: list[str] = field(default_factory=list)
    guesses: list[str] = field(default_factory=list)
    questions: list[str] = field(default_factory=list)  # the site cannot be used until they are answered

    @property
    def text(self) -> str:
        return "\n".join(self.lines) + "\n"

    def add_table(self, heading: str, subject: str, settings: dict[str, DraftSetting]) -> None:
        """Adds a table of the site file. `subject` introduces its guesses and questions in those lists."""
        self.lines += ["", heading] if heading and settings else []
        for key, setting in settings.items():
            line = f"{key} = {_toml(setting.value)}"
            if setting.question:
                line += f" {_comment(f'TODO: {setting.question}')}"
                # Left out, a timezone would be UTC. As it stands, it is refused.
                self.lines.append(line if key == "timezone" else _comment(line))
                self.questions.append(f"{subject}{key}: {setting.question}.")
            elif setting.guess:
                self.lines.append(f"{line} {_comment(f'GUESS: {setting.guess}')}")
                self.guesses.append(f"{subject}{line}: {setting.guess}.")
            else:
                self.lines.append(line)


def draft_site(name: str, paths: Sequence[Path]) -> Draft:
    """Drafts the file of a site with this `name`, from recordings or folders of them."""
    columns, ambiguities = read_columns(paths)
    sensors = group_into_sensors(columns)
    infer_units(sensors)
    receivers = [sensor for sensor in sensors if sensor.traits.is_receiver]
    for sensor in receivers:
        in_same_file = [other for other in receivers if other.recording == sensor.recording]
        complete_receiver(sensor, alone_in_its_file=len(in_same_file) == 1)
    used = [column for sensor in sensors for column in sensor.columns.values()]
    draft = Draft(sensors=[sensor.name for sensor in sensors])
    draft.add_table("", "", {"name": DraftSetting(name), **_site_settings(used or columns, sensors)})
    draft.add_table("[files]", "[files] ", _file_settings(used or columns, columns, ambiguities))
    draft.add_table("[estimate]", "[estimate] ", _estimate_settings(sensors))
    taken = set()
    for sensor in sensors:
        settings = _sensor_settings(sensor, sensors)
        draft.add_table("[[sensor]]", f"{sensor.name}: ", settings)
        taken |= {(name, sensor.pattern) for name in sensor.column_names.values()}
    if all(sensor.traits.is_wind or sensor.traits.is_weather for sensor in sensors):
        draft.questions.append("No column is recognisably a sensor on the bridge, such as a gauge.")
        draft.lines += ["", *map(_comment, _TO_FILL_IN)]
    unused = dict.fromkeys(column.name for column in columns if (column.name, column.pattern) not in taken)
    for recording in dict.fromkeys(column.recording for column in columns):
        unused |= dict.fromkeys(f"{name} (text)" for name in recording.text_columns)
    if unused:
        draft.lines += ["", *map(_comment, textwrap.wrap(f"Columns not used: {', '.join(unused)}", 108))]
    return draft


def _site_settings(columns: Sequence[FileColumn], sensors: Sequence[DraftSensor]) -> dict[str, DraftSetting]:
    settings = {"timezone": zone} if (zone := _timezone(columns)) else {}
    compass = {sensor.point for sensor in sensors if {"latitude", "x_ecef", "east"} & set(sensor.columns)}
    if compass & {sensor.point for sensor in sensors if sensor.point and {"x", "y"} & set(sensor.columns)}:
        question = "the compass bearing of the x axis, to turn east and north into x and y"
        settings["bearing_deg"] = DraftSetting("?", question=question)
    return settings


def _timezone(columns: Sequence[FileColumn]) -> DraftSetting | None:
    """The site's `timezone`, where it needs one.

    A wrong zone for some files alone would set one sensor hours apart from another.
    """
    dated = [column for column in columns if not column.undated]
    stated = [column.summary.start_ns or 0 for column in dated if column.recording.keeps_utc]
    unstated = [column.summary.start_ns or 0 for column in dated if not column.recording.keeps_utc]
    example = 'such as "Europe/Berlin"'
    if not unstated:
        return None
    if not stated:
        return DraftSetting("UTC", f"the stamps state no zone: give the logger's, {example}")
    if abs(later_ns := min(unstated) - min(stated)) < _SAME_ZONE_NS:
        return DraftSetting("UTC", "the files that state no zone begin together with those in UTC")
    local = listed((column.recording.path.name for column in dated if not column.recording.keeps_utc), 3)
    apart = f"{abs(later_ns) / HOUR_NS:.3g} h {'after' if later_ns > 0 else 'before'}"
    return DraftSetting(
        "?", question=f"the zone of {local}, {example}. Read as UTC, they begin {apart} the others"
    )


def _estimate_settings(sensors: Sequence[DraftSensor]) -> dict[str, DraftSetting]:
    """A higher rate of estimates, if the accelerometers show that the bridge needs one."""
    to_m_s2 = {
        column: to_si(str(sensor.settings["unit"].value), ACCELERATION) or 1.0
        for sensor in sensors
        if sensor.traits.is_acceleration
        for column in sensor.columns.values()
    }
    bandwidth = Bandwidth({column.name: factor for column, factor in to_m_s2.items()})
    for recording in dict.fromkeys(column.recording for column in to_m_s2 if column.summary.rate_hz):
        names = [column.name for column in to_m_s2 if column.recording == recording]
        # `twin check` judges the rate from these same slices, so the two agree.
        for block in itertools.chain.from_iterable(merge_in_time([partial(recording.blocks, names)])):
            bandwidth.add(block)
    timeless = any(column.undated and column.undated.lacks == "time" for column in to_m_s2)
    if timeless or (needed_hz := bandwidth.needed_hz()) == USUAL_RATE_HZ:
        return {}
    return {
        "rate_hz": DraftSetting(
            round(needed_hz), "the bridge vibrates too fast for the usual 10 estimates a second"
        )
    }


def _file_settings(
    used: Sequence[FileColumn], all_columns: Sequence[FileColumn], ambiguities: Sequence[AmbiguousOption]
) -> dict[str, DraftSetting]:
    """The `[files]` table, for the files of the `used` columns."""
    settings = {}
    for option in ambiguities:
        if option.setting == "day_first":
            settings[option.setting] = DraftSetting(option.trial, "no date in the files settles it")
        else:
            settings[option.setting] = DraftSetting(option.trial, question=str(option).rstrip("."))
    if undated := [column for column in used if column.undated]:
        path = undated[0].recording.path
        is_one_file = len({column.recording for column in used}) == 1
        if is_one_file or all(column.undated and column.undated.lacks == "date" for column in used):
            settings["start"] = DraftSetting(
                datetime(2000, 1, 1, tzinfo=UTC), f"{path.name} has no date, so this stands in"
            )
        else:  # the files would be out of step with each other
            settings["start"] = DraftSetting("?", question=f"when {path.name} begins")
        if timeless := [column for column in undated if column.undated and column.undated.lacks == "time"]:
            settings["rate_hz"] = DraftSetting(
                "?", question=f"the samples a second of {timeless[0].recording.path.name}"
            )
    hints = [swapped_date_hint(column.recording.path, column.summary.start_ns) for column in used]
    if all(hints):  # the setting holds for every file
        settings["swap_day_month"] = DraftSetting(True, str(hints[0]).rstrip("."))
    if garbled := [one for one in all_columns if UNREADABLE in f"{one.name}{one.summary.column.unit}"]:
        question = (
            f"{garbled[0].recording.path.name} is not UTF-8, so the name or the unit of {garbled[0].name} is "
            'garbled. Save it as UTF-8 and draft again, or name its encoding, such as "cp1252", "gbk", '
            '"cp949" or "shift_jis", and check that column'
        )
        settings["encoding"] = DraftSetting("?", question=question)
    return settings


def _sensor_settings(sensor: DraftSensor, sensors: Sequence[DraftSensor]) -> dict[str, DraftSetting]:
    settings = {"name": DraftSetting(sensor.name), "kind": DraftSetting(sensor.kind)}
    if not sensor.stated_unit and not sensor.traits.is_weather:
        settings["kind"] = DraftSetting(sensor.kind, "going by the columns' names")
    elif not sensor.is_named:
        settings["kind"] = DraftSetting(sensor.kind, f"going by the unit alone, {sensor.stated_unit}")
    if sensor.point:
        settings["point"] = DraftSetting(sensor.point, _note_on_neighbours(sensor, sensors))
    if sensor.pattern:
        settings["file"] = DraftSetting(
            sensor.pattern, "other files have the same columns for the same period"
        )
    assumptions = sensor.assumptions
    if sensor.traits.is_wind and "x" in sensor.columns:
        assumptions = [*assumptions, "its x runs along the bridge"]
    settings["columns"] = DraftSetting(sensor.column_names, "; ".join(assumptions) or None)
    settings |= sensor.settings
    if "u" in sensor.columns:
        settings["bearing_deg"] = DraftSetting(0, "its u axis points north")
    return settings


def _note_on_neighbours(sensor: DraftSensor, sensors: Sequence[DraftSensor]) -> str | None:
    if others := [other.name for other in sensors if other.point == sensor.point and other is not sensor]:
        return f"it stands beside {listed(others)}, and is fused with it"
    placed = {other.point for other in sensors if other.traits.is_position}
    lone = [other.name for other in sensors if other.traits.is_acceleration and other.point not in placed]
    if lone and sensor.traits.is_position:
        return f"it stands alone. If it is beside one of {listed(lone)}, give both one point to fuse them"
    return None


def _toml(value: object) -> str:
    if isinstance(value, dict):
        return "{ " + ", ".join(f"{key} = {_toml(item)}" for key, item in value.items()) + " }"
    return str(tomlkit.item(value).as_string())


def _comment(text: str) -> str:
    """A TOML comment. Names come from users' files, and must not be able to end it."""
    return "# " + "".join(character if character.isprintable() else " " for character in text)
