"""Tables with a column of sensor ids."""

import numpy as np
import polars as pl
import pytest

from streams.block import SECOND_NS, concatenate
from streams.errors import RecordingError
from streams.readers import Column, ReadOptions, open_recording
from streams.readers.tail import FileTail
from testbed.logger_files import ns, read, saved

NOON = ns("2024-03-15T12:00")
LEVELS = (3.0, 40.0, -25.0)


def long_table(ids, heading, lag_s=0, by_sensor=False, rows=60):
    """Each sensor is read once a minute, `lag_s` after the one before it."""
    readings = [(row, sensor) for row in range(rows) for sensor in range(len(ids))]
    lines = [
        f"{np.datetime64('2024-03-15T12:00:00') + 60 * row + lag_s * sensor},"
        f"{ids[sensor]},{value(sensor, row)}\n"
        for row, sensor in (sorted(readings, key=lambda pair: pair[1]) if by_sensor else readings)
    ]
    return (f"time,{heading},sag [mm]\n" if heading else "") + "".join(lines)


def value(sensor, row):
    return np.round(LEVELS[sensor] + np.sin(row / 7 + sensor), 3)


@pytest.mark.parametrize("by_sensor", [False, True])
@pytest.mark.parametrize("lag_s", [0, 20])
@pytest.mark.parametrize(
    ("ids", "heading"),
    [(("A", "B", "c/d"), "Sensor"), ((7, 8, 9), "nodeId"), (("A", "B", "C"), "Bezeichnung"), ((7, 8, 9), "")],
)
def test_each_sensor_is_a_series_of_its_own(tmp_path, ids, heading, lag_s, by_sensor):
    recording = open_recording(saved(tmp_path, long_table(ids, heading, lag_s, by_sensor)), ReadOptions())
    name, unit = ("sag", "mm") if heading else ("column3", None)
    assert recording.columns == tuple(Column(f"{each}/{name}", unit) for each in ids)
    for sensor, column in enumerate(recording.columns):
        (block,) = recording.blocks([column.name])
        assert block.time_ns.tolist() == [NOON + (60 * row + lag_s * sensor) * SECOND_NS for row in range(60)]
        assert block.values[:, 0].tolist() == value(sensor, np.arange(60)).tolist()
    with pytest.raises(RecordingError, match=f'holds 3 sensors.*such as "{ids[0]}/{name}"'):
        list(recording.blocks([name]))


@pytest.mark.parametrize("suffix", ["csv", "parquet"])
def test_a_sensor_is_found_far_beyond_the_first_rows(tmp_path, suffix):
    rows = np.arange(130_000)
    table = pl.DataFrame(
        {"time": 1_710_000_000 + rows % 129_000, "Bauteil": np.where(rows < 129_000, "A", "B")}
    )
    getattr(table.with_columns(d=rows / 2), f"write_{suffix}")(path := tmp_path / f"log.{suffix}")
    assert read(path, ["B/d"]).values[:, 0].tolist() == (rows[129_000:] / 2).tolist()


def test_two_columns_may_name_a_series_and_a_third_its_unit(tmp_path):
    quantities = {"sag": ("mm", 1.5), "air": ("°F", 60), "state": ("", "OK")}
    lines = [
        f"2024-03-15 12:0{minute},{device},{quantity},{reading},{unit}\n"
        for minute in range(4)
        for device in "AB"
        for quantity, (unit, reading) in quantities.items()
    ]
    path = saved(tmp_path, "time,device,quantity,value,unit\n" + "".join(lines))
    recording = open_recording(path, ReadOptions())
    assert recording.columns[:2] == (Column("A/sag/value", "mm"), Column("A/air/value", "°F"))
    assert (recording.unit("b/AIR/value"), recording.has("C/air/value")) == ("°F", False)
    assert read(path, ["B/sag/value"]).values[:, 0].tolist() == [1.5] * 4


def test_a_file_with_one_sensor_answers_to_both_names(tmp_path):
    path = saved(tmp_path, long_table(["A"], "Sensor"))
    assert len(read(path, ["sag"])) == len(read(path, ["A/sag"])) == 60
    assert not open_recording(path, ReadOptions()).has("B/sag")


@pytest.mark.parametrize(
    ("heading", "cells"),
    [("Status", ["OK", "OK", "WARN"]), ("Fix", [4, 5]), ("id", range(90)), ("Mx", [210, 211, 212])],
)
def test_flags_and_counts_are_not_ids(tmp_path, heading, cells):
    lines = [f"{1710504000 + row},{cells[row % len(cells)]},{value(0, row)}\n" for row in range(90)]
    assert len(read(saved(tmp_path, f"time,{heading},sag\n" + "".join(lines)), ["sag"])) == 90


def test_the_setting_overrules_the_search(tmp_path):
    path = saved(tmp_path, long_table((7, 8, 9), "k", lag_s=20))
    assert len(read(path, ["8/sag"], id_column="k")) == 60
    assert len(read(saved(tmp_path, long_table("AB", "Sensor", lag_s=20)), ["sag"], id_column=())) == 120


@pytest.mark.parametrize("by_sensor", [False, True])
def test_sensors_that_nothing_tells_apart_are_refused(tmp_path, by_sensor):
    path = saved(tmp_path, long_table(["", ""], "x", lag_s=20 * by_sensor, by_sensor=by_sensor))
    with pytest.raises(RecordingError, match=r"several values for the same time.*\[files\] id_column"):
        read(path, ["sag"])


def test_a_growing_file_may_gain_a_sensor(tmp_path):
    lines = long_table("AB", "Sensor", by_sensor=True, rows=600).splitlines(True)
    path = saved(tmp_path, "".join(lines[:601]))
    named, plain = (FileTail(path, ReadOptions(), names) for names in (["A/sag", "B/sag"], ["sag"]))
    blocks = named.read()
    plain.read()
    with path.open("a") as file:
        file.writelines(lines[601:700])
    assert np.isfinite(concatenate(blocks + named.read()).values).sum(axis=0).tolist() == [600, 99]
    with pytest.raises(RecordingError, match="holds 2 sensors"):
        plain.read()


def test_ids_that_differ_only_in_case_can_each_be_named(tmp_path):
    rows = (f"{1710504000 + row // 2},{'aA'[row % 2]},{row % 2}.5\n" for row in range(8))
    path = saved(tmp_path, "time,sensor,value\n" + "".join(rows))
    assert [read(path, [f"{label}/value"]).values.max() for label in "aA"] == [0.5, 1.5]


@pytest.mark.parametrize(("step_s", "series"), [(7, 3), (86400, 1)])
def test_words_that_come_round_quickly_are_ids_though_the_values_look_alike(tmp_path, step_s, series):
    noise = np.random.default_rng(0).normal(size=90)
    rows = (f"{1710504000 + step_s * row},{'ABC'[row % 3]}x,{noise[row]}\n" for row in range(90))
    path = saved(tmp_path, "time,where,a\n" + "".join(rows))
    assert len(open_recording(path, ReadOptions()).columns) == series


def alike(heading, cells):
    """A table whose values give no sign of whose they are."""
    noise = np.random.default_rng(0).normal(size=len(cells))
    rows = (f"{1710504000 + 7 * row},{cell},{noise[row]:.3f}\n" for row, cell in enumerate(cells))
    return f"time,{heading},a\n" + "".join(rows)


@pytest.mark.parametrize(
    ("heading", "ids", "series"),
    [
        ("Pier", ["P1", "P2", "P3"], 3),
        ("from", ["a4:c1:38:0f:12:33", "10.0.0.7"], 2),
        ("node", [11, 12, 15], 3),
        ("Name", ["north", "south"], 2),
        ("Point ID", [1.1, 1.2], 2),
        ("Sensor ID", ["10-01-01", "10-01-02"], 2),
        ("Wind", ["N", "NNE", "NE"], 1),
    ],
)
def test_ids_may_come_in_random_order(tmp_path, heading, ids, series):
    path = saved(tmp_path, alike(heading, np.random.default_rng(1).choice(ids, 300)))
    assert len(open_recording(path, ReadOptions()).columns) == series


def test_words_that_come_once_a_round_in_any_order_are_ids(tmp_path):
    rounds = np.random.default_rng(1).permuted([["north", "mid", "south"]] * 100, axis=1)
    assert len(read(saved(tmp_path, alike("where", rounds.ravel())), ["mid/a"])) == 100


@pytest.mark.parametrize("ids", [("P1", "P2"), ("P1", "")])
def test_sensors_may_send_their_rows_in_packets(tmp_path, ids):
    rows = (f"{1710504000 + row},{ids[row // 10 % 2]},{value(row // 10 % 2, row)}\n" for row in range(200))
    heading = "Pier" if all(ids) else "Sensor"
    block = read(saved(tmp_path, f"time,{heading},a\n" + "".join(rows)), ["P1/a"])
    assert (len(block), block.values.max() <= 4) == (100, True)


@pytest.mark.parametrize(
    ("heading", "cells"),
    [("Serial No", range(1, 201)), ("Site", ["Forth", *[""] * 199]), ("Station ID", [""] * 9 + [1] * 191)],
)
def test_row_numbers_and_remarks_under_the_heading_of_an_id_leave_one_series(tmp_path, heading, cells):
    assert len(read(saved(tmp_path, alike(heading, cells)), ["a"])) == 200


def test_a_unit_holds_though_the_other_series_has_none(tmp_path):
    rows = (f"{1710504000 + row // 2},{('A,1.5,in', 'B,7,')[row % 2]}\n" for row in range(8))
    recording = open_recording(saved(tmp_path, "time,sensor,value,unit\n" + "".join(rows)), ReadOptions())
    assert recording.columns == (Column("A/value", "in"), Column("B/value"))


@pytest.mark.parametrize("others", [0, 8])
@pytest.mark.parametrize("ids", [("Nord", "Sued"), (17, 42)])
@pytest.mark.parametrize("order", ["random", "rounds", "packets"])
def test_jumps_of_the_values_reveal_ids_under_any_heading(tmp_path, order, ids, others):
    rows = np.arange(300)
    sensors = {"random": np.random.default_rng(4).integers(2, size=300), "rounds": rows % 2}
    sensors = sensors.get(order, rows // 10 % 2)
    heading = "time,Geber,sag" + "".join(f",extra{number}" for number in range(others))
    lines = [
        f"{1710504000 + row},{ids[sensor]}" + f",{value(sensor, row)}" * (1 + others)
        for row, sensor in enumerate(sensors)
    ]
    block = read(saved(tmp_path, "\n".join([heading, *lines, "Total,,1", ""])), [f"{ids[1]}/sag"])
    assert block.values[:, 0].tolist() == value(1, rows[sensors == 1]).tolist()


@pytest.mark.parametrize("flags", [("FIX", "FLOAT"), (4, 5)])
def test_a_flag_that_shifts_the_values_for_irregular_spells_is_no_id(tmp_path, flags):
    states = np.repeat(np.arange(20) % 2, np.random.default_rng(0).integers(3, 30, 20))
    lines = (f"{1710504000 + row},{flags[state]},{value(state, row)}\n" for row, state in enumerate(states))
    assert len(read(saved(tmp_path, "time,Solution,sag\n" + "".join(lines)), ["sag"])) == len(states)
