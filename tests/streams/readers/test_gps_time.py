from datetime import UTC, datetime

import numpy as np
import pytest

from streams.errors import RecordingError
from streams.readers.timestamps.gps_time import gps_to_utc, leap_seconds
from testbed.logger_files import ns, read, saved


@pytest.mark.parametrize(
    ("gps", "utc"),
    [
        ("1981-06-30T12:00:00", "1981-06-30T12:00:00"),
        ("1999-08-22T00:00:00", "1999-08-21T23:59:47"),
        ("2017-01-01T00:00:16", "2016-12-31T23:59:59"),
        ("2017-01-01T00:00:18", "2017-01-01T00:00:00"),
    ],
)
def test_gps_time_is_ahead_by_the_leap_seconds_since_1980(gps, utc):
    assert gps_to_utc(np.array([ns(gps)])) == ns(utc)


def test_a_leap_second_of_either_sign_is_taken_from_the_table():
    table = "Leap\t1979\tDec\t31\t23:59:60\t+\tS\nLeap\t2027\tDec\t31\t23:59:60\t+\tS\n#Leap\n"
    since_ns, ahead_s = leap_seconds(table + "Leap\t2029\tJun\t30\t23:59:59\t-\tS\n")
    assert since_ns.tolist() == [ns("2028-01-01T00:00:01"), ns("2029-07-01")]
    assert ahead_s.tolist() == [0, 1, 0]


@pytest.mark.parametrize(
    ("text", "options"),
    [
        ("GPS Week,TOW [s],a\n2047,604799.5,1\n2048,0.5,2\n", {}),
        ("week;iTOW;a\n2047;604799500;1\n2048;500;2\n", {}),
        ("week,sow,a\n1023,604799.5,1\n0,0.5,2\n", {"start": datetime(2019, 1, 1, tzinfo=UTC)}),
        ("w,s,a\n2047,604799.5,1\n2048,0.5,2\n", {"time_column": ("w", "s")}),
        ("GPST,a\n2019-04-06 23:59:59.5,1\n2019-04-07 00:00:00.5,2\n", {}),
        ("gps_time,a\n1238630399.5,1\n1238630400.5,2\n", {"time_scale": "gps"}),
        (
            "time,a\n2019-04-06 23:59:59.5,1\n2019-04-07 00:00:00.5,2\n",
            {"time_scale": "gps", "time_column": "time"},
        ),
        ("GPS time,a\n2019-04-07 08:59:41.5,1\n2019-04-07 08:59:42.5,2\n", {"time_scale": "civil"}),
    ],
)
def test_gps_time_in_a_table_across_the_end_of_a_week(tmp_path, text, options):
    block = read(saved(tmp_path, text), ["a"], timezone="Asia/Tokyo", **options)
    assert block.time_ns.tolist() == [ns("2019-04-06T23:59:41.5"), ns("2019-04-06T23:59:42.5")]


@pytest.mark.parametrize(
    ("text", "setting"),
    [("week,tow,a\n257,1,1\n257,2,1\n", "start"), ("gps_time,a\n1238630399,1\n1238630400,2\n", "time_scale")],
)
def test_what_gps_time_leaves_open_names_its_setting(tmp_path, text, setting):
    with pytest.raises(RecordingError, match=rf"Set \[files\] {setting}"):
        read(saved(tmp_path, text), ["a"])


def test_swapped_days_and_months_are_put_back(tmp_path):
    path = saved(tmp_path, "time,a\n2022-12-04 23:59:59,1\n2022-04-13 00:00:00,2\n")
    assert read(path, ["a"], swap_day_month=True).time_ns.tolist() == [
        ns("2022-04-12T23:59:59"),
        ns("2022-04-13"),
    ]
