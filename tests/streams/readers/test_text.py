from datetime import datetime

import numpy as np
import pytest

from streams.block import concatenate
from streams.errors import RecordingError
from streams.readers import Column, ReadOptions, find_recordings, open_recording

NAN = np.nan
START = datetime.fromisoformat("2024-03-15T10:00:00")
CLEAN = "time,a,b\n2024-03-15 10:00:00,1.5,-2\n2024-03-15 10:00:01,2.25,3\n2024-03-15 10:00:02,0.5,4\n"
BODY = CLEAN.split("\n", 1)[1]


@pytest.fixture
def opened(tmp_path):
    def open_text(content, **options):
        path = tmp_path / "log.csv"
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return open_recording(path, ReadOptions(**options))

    return open_text


@pytest.fixture
def read(opened):
    return lambda content, names=("a",), **options: concatenate(
        list(opened(content, **options).blocks(names))
    )


def ns(*stamps):
    return np.array(stamps, dtype="datetime64[ns]").astype(np.int64).tolist()


def stamped(*stamps, heading="time"):
    return f"{heading};a\n" + "".join(f"{stamp};{row}\n" for row, stamp in enumerate(stamps))


def column_of(*cells, separator=";"):
    rows = [f"{1710496800 + row}{separator}{cell}\n" for row, cell in enumerate(cells)]
    return f"time{separator}a\n" + "".join(rows)


SAVED = {
    "clean": CLEAN,
    "semicolons and decimal commas": CLEAN.replace(",", ";").replace(".", ","),
    "tabs": CLEAN.replace(",", "\t"),
    "pipes": CLEAN.replace(",", " | "),
    "spaces": CLEAN.replace(",", "   "),
    "spaces and decimal commas": CLEAN.replace(",", " ").replace(".", ","),
    "quoted": '"' + CLEAN.replace(",", '","').replace("\n", '"\n"')[:-1],
    "quoted decimal commas": CLEAN.replace("1.5", '"1,5"').replace("2.25", '"2,25"').replace("0.5", '"0,5"'),
    "utf-8 mark": CLEAN.encode("utf-8-sig"),
    "utf-16": CLEAN.replace(",", "\t").replace("\n", "\r\n").encode("utf-16"),
    "windows title": ("Brücke Süd\n" + CLEAN).encode("cp1252"),
    "carriage returns": CLEAN.replace("\n", "\r"),
    "title and metadata": "Bridge 7,,\nStart time,2024-03-15 10:00:00\nRate,1\n\n" + CLEAN,
    "comments": "# logger 2\n" + CLEAN.replace("3\n", '3\n# 5" gauge, 1,2,3\n'),
    "commented header": "# " + CLEAN,
    "unit row": "time,a,b\n,mm,g\n" + BODY,
    "blank rows": CLEAN.replace("\n", "\n\n,,\n"),
    "trailing separators": CLEAN.replace("\n", ",\n"),
    "header again": CLEAN.replace("3\n", "3\ntime,a,b\n"),
    "dated title": "2024-03-15 09:00,,\n2024-03-15 09:00,Bridge 7\n" + CLEAN,
    "row of gains": "time,a,b\nGain,1.0,2.0\n" + BODY,
    "logging resumed after a power cut": CLEAN.replace("3\n", "3\n" + "\0" * 5000).replace(
        "time", "#" * 1000 + "\ntime"
    ),
    "summaries": CLEAN + "\nTotal,4.25,5\nTime of peak,2024-03-15 10:00:01,2024-03-15 10:00:02\n",
    "label before the header": ";Rate, 1,Hz\n;Headers, " + CLEAN,
    "short header": "time,a,b\n" + BODY.replace("\n", ",7.5,8\n"),
    "row names": "time,a,b\n" + "".join(f'"{row}",{line}' for row, line in enumerate(BODY.splitlines(True))),
    "footer": CLEAN + "End of file\n",
    "no last newline": CLEAN[:-1],
    "cut-off last line": CLEAN + "2024-03-15 10:00:03,7.1",
    "zeros after a power cut": CLEAN + "\0" * 5000,
    "index column": "".join(
        f"{row - 1 if row else ''},{line}" for row, line in enumerate(CLEAN.splitlines(True))
    ),
    "other language": "采集时段,a,b\n" + BODY,
    "case, spaces and units": " TIME , A [mm], b (g) \n" + BODY,
    "date and time apart": "Datum,Uhrzeit,a,b\n" + BODY.replace(" ", ","),
    "inch mark": "time,a,b,note\n" + BODY.replace("3\n", '3,5" gauge\n'),
    "notes": "time,a,b,note\n" + BODY.replace("3\n", '3,"two,\nlines"\n'),
}


@pytest.mark.parametrize("content", SAVED.values(), ids=SAVED)
def test_a_file_gives_the_same_samples_however_it_was_saved(read, content):
    block = read(content, ["b", "absent", "a"])
    assert block.channels == ("b", "a")
    assert block.time_ns.tolist() == ns("2024-03-15T10:00:00", "2024-03-15T10:00:01", "2024-03-15T10:00:02")
    assert block.values.tolist() == [[-2, 1.5], [3, 2.25], [4, 0.5]]


@pytest.mark.parametrize(
    ("stamp", "expected"),
    [
        ("2024-03-15T14:05:06.123456789Z", "14:05:06.123456789"),
        ("2024-03-15 16:05:06,5+02:00", "14:05:06.5"),
        ("2024-03-15T09:05:06-0500", "14:05:06"),
        ("2024/3/15 14:05", "14:05"),
        ("15.03.24 14:05:06", "14:05:06"),
        ("3/15/2024 2:05:06 PM", "14:05:06"),
        ("3/15/2024 12:05 AM", "00:05"),
        ("15-Mar-2024 14:05:06", "14:05:06"),
        ("March 15, 2024 14:05:06 UTC", "14:05:06"),
        ("20240315T140506Z", "14:05:06"),
        ("20240315140506", "14:05:06"),
        ("202403151405", "14:05"),
        ("2024031514", "14:00"),
        ("2024-03-15 14:05:06:250", "14:05:06.25"),
        ("2024-03-15 오후 2:05:06", "14:05:06"),
        ("2024. 3. 15. 오전 12:05:06", "00:05:06"),
        ("2024/3/15 下午 2:05", "14:05"),
        ("2024-03-14 24:00:00", "00:00"),
        ("1710511506.01", "14:05:06.01"),
        ("1710511506010", "14:05:06.01"),
        ("1710511506000001", "14:05:06.000001"),
        ("1710511506000000001", "14:05:06.000000001"),
    ],
)
def test_spellings_of_time(read, stamp, expected):
    assert read(stamped(stamp)).time_ns.tolist() == ns(f"2024-03-15T{expected}")


def test_the_order_of_day_and_month_comes_from_the_whole_file_or_the_setting(read):
    doubtful = [f"01/02/2024 10:00:00.{row:05}" for row in range(20_000)]  # longer than the first chunk
    assert read(stamped(*doubtful, "13/02/2024 10:00:00")).time_ns[0] == ns("2024-02-01T10")[0]
    assert read(stamped(*doubtful, "01/13/2024 10:00:00")).time_ns[0] == ns("2024-01-02T10")[0]
    assert read(stamped(doubtful[0]), day_first=False).time_ns[0] == ns("2024-01-02T10")[0]


def test_times_without_a_date_count_from_the_start(read):
    expected = ns("2024-03-15T09:00:00", "2024-03-15T09:00:00.25")
    berlin = {"start": START, "timezone": "Europe/Berlin"}
    assert read(stamped(0, "0,25"), **berlin).time_ns.tolist() == expected
    assert read(stamped(0, 250, heading="time_ms"), **berlin).time_ns.tolist() == expected
    assert (
        read(stamped(0, 250, heading="n"), time_column="n", time_unit="ms", **berlin).time_ns.tolist()
        == expected
    )
    assert read("a,b\n1,2\n\n3,4\n", rate_hz=4, **berlin).time_ns.tolist() == expected
    np.testing.assert_array_equal(read("a\n1\n\n3\n", rate_hz=4, **berlin).values[:, 0], [1, NAN, 3])
    past_midnight = read("1.5 23:59:59\n2.5 00:00:01\n", columns=("a", "t"), start=START)
    assert past_midnight.time_ns.tolist() == ns("2024-03-15T23:59:59", "2024-03-16T00:00:01")


@pytest.mark.parametrize(
    ("local", "utc"),
    [
        ("01:50 02:00 02:50 02:00 02:50 03:00", "23:50 00:00 00:50 01:00 01:50 02:00"),
        ("03:00 02:50 02:00 02:50 02:00 01:50", "02:00 01:50 01:00 00:50 00:00 23:50"),
        ("01:00 02:00 02:00 03:00", "23:00 00:00 01:00 02:00"),
        ("01:50 02:00 02:00 02:10", "23:50 00:00 00:00 00:10"),
        ("02:40 02:50 03:00", "01:40 01:50 02:00"),
    ],
)
def test_the_repeated_hour_is_resolved_by_the_order_of_rows(read, local, utc):
    block = read(stamped(*(f"2024-10-27 {time}" for time in local.split())), timezone="Europe/Berlin")
    assert [str(time)[11:16] for time in block.time_ns.astype("datetime64[ns]")] == utc.split()


def test_a_measurement_that_resembles_time_is_not_taken_for_it(read):
    expected = ns("2024-03-15T10:00:00", "2024-03-15T10:00:01")
    assert read("T,a\n20.5,1\n20.4,2\n", start=START, rate_hz=1).time_ns.tolist() == expected
    assert read("time,a\n0,1500000000\n1,1500000001\n", start=START).time_ns.tolist() == expected
    assert read("when,a\n1710496800,1\n1710496801,2\n").time_ns.tolist() == expected


def test_a_zone_in_the_stamp_or_the_heading_overrides_the_sites(read):
    for content in (stamped("2024-07-01T10:00:00Z"), stamped("2024-07-01 10:00:00", heading="Time (UTC)")):
        assert read(content, timezone="Europe/Berlin").time_ns.tolist() == ns("2024-07-01T10")


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        (["1", "", "NAN", "-INF", "-7999", "-9999.0", "-1000000", "-2147483648", "#N/A"], [1] + [NAN] * 8),
        (["1,234.5", "2,000", "−3e-2"], [1234.5, 2000, -0.03]),
        (["1.234,5", "2.000", "0,25"], [1234.5, 2000, 0.25]),
        (["1 234", "5"], [1234, 5]),
        (["113,196", "113,2"], [113.196, 113.2]),
    ],
)
def test_spellings_of_numbers(read, cells, expected):
    np.testing.assert_array_equal(read(column_of(*cells)).values[:, 0], expected)


def test_settings_settle_doubtful_cells(read):
    np.testing.assert_array_equal(
        read(column_of(1, "Err", 77), missing=("ERR", 77)).values[:, 0], [1, NAN, NAN]
    )
    assert read(column_of("1,234", separator="\t"), decimal=",").values.tolist() == [[1.234]]
    assert read(column_of("1,234", separator="\t"), decimal=".").values.tolist() == [[1234]]
    assert read(CLEAN.replace(",a", ",Süd").encode("cp1252"), ["süd"], encoding="cp1252").values[0] == 1.5


def test_a_number_cut_short_at_the_end_is_set_aside_with_a_note(opened):
    recording = opened(column_of(*["12.345"] * 30)[:-4])
    assert next(recording.blocks(["a"])).values[:, 0].tolist() == [12.345] * 29
    assert "looks cut" in recording.notes[0]


def test_a_long_file_is_read_whole_and_its_lines_are_counted(read):
    content = column_of(*range(40_000)).replace("\n", "\n\n", 5)
    assert read(content).values[:, 0].tolist() == list(range(40_000))
    with pytest.raises(RecordingError, match="line 40007, column a"):
        read(content + "1710596800;oops\n" * 1000)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "is empty"),
        ("time,a\n", "no rows"),
        (bytes(range(256)) * 4, "binary file"),
        (b"PK\x03\x04rest", "archive"),
        ("a,b\n1,2\n", r"\[files\] time_column"),
        ("time,a\n0.0,2\n0.1,3\n", r"\[files\] start"),
        (CLEAN.replace(",b", ",a"), "column 2 .* column 3"),
        (CLEAN.replace("2.25", "2.25 mm"), 'line 3, column a: "2.25 mm"'),
        (CLEAN.replace("1.5", "ERR"), 'line 2, column a: "ERR"'),
        (CLEAN.replace("2.25", "2,25"), "line 3 does not have the 3 cells"),
        (CLEAN.replace(",", " ").replace("2.25", ""), "line 3 does not have"),
        (CLEAN.replace("03-15 10:00:01", "02-30 10:00:01"), "line 3, column time"),
        (CLEAN.replace("2024-03-15 10:00:01", "9999-03-15 10:00:01"), "line 3, column time"),
        (CLEAN.replace("2024-03-15 10:00:00", "4-03-15 10:00:00"), "line 2, column time"),
        (stamped("15 Mar 2024 2:00", "Mar 2024 2:01"), "line 3, column time"),
        (CLEAN + "Total,4.25,5\n" + BODY, "line 5, column time"),
        (column_of("113.196", "113.197", "1,5"), "is not a plain number"),
        (column_of("1,234", separator="\t"), r"\[files\] decimal"),
        (stamped("01/02/2024 10:00"), r"line 2.*\[files\] day_first"),
        (stamped("2024-03-31 02:30"), "does not exist in Europe/Berlin"),
        (stamped("2024-10-27 02:10", "2024-10-27 02:20"), "comes twice"),
        (stamped(*(f"2024-10-27 0{time}" for time in ("1:50", "2:00", "2:50", "3:00"))), "comes twice"),
        ("t1,a,t2\n2024-03-15 10:00,1,2024-03-15 11:00\n", "several columns could be the time"),
    ],
)
def test_a_faulty_file_is_refused_by_name_and_place(read, content, message):
    with pytest.raises(RecordingError, match=f"log.csv.*{message}"):
        read(content, timezone="Europe/Berlin")


def test_columns_are_the_measurements_and_answer_to_several_spellings(opened):
    recording = opened("time,ACC01_z [g],temp(1),d [mm],d [m],note\n2024-03-15 10:00,1,2,3,4,ok\n")
    assert recording.columns == (
        Column("ACC01_z", "g"),
        Column("temp(1)", None),
        Column("d [mm]", "mm"),
        Column("d [m]", "m"),
    )
    assert all(map(recording.has, ["ACC01_z", "acc01 Z", "ACC01_z [g]", "ACC01_z (g)"]))
    assert not any(map(recording.has, ["ACC01_z [m/s2]", "temp", "temp(2)"]))
    assert next(recording.blocks(["d [m]"])).values.tolist() == [[4]]


def test_a_name_that_the_wrong_encoding_may_hide_is_not_called_absent(opened):
    with pytest.raises(RecordingError, match=r"\[files\] encoding"):
        opened(CLEAN.replace(",a", ",Süd").encode("cp1252")).has("Süd")


@pytest.mark.parametrize("options", [{"timezone": "Berlin"}, {"rate_hz": 0}, {"encoding": "ansii"}])
def test_impossible_settings_are_refused(options):
    with pytest.raises(RecordingError, match=next(iter(options))):
        ReadOptions(**options)


def test_folders_are_searched_for_visible_files(tmp_path):
    for name in ("b.csv", "day/a.csv", ".hidden.csv", ".git/config", "empty/.keep"):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).touch()
    assert find_recordings([tmp_path, tmp_path / "day/../b.csv"]) == [
        tmp_path / "b.csv",
        tmp_path / "day/a.csv",
    ]
    for name in ("empty", "absent"):
        with pytest.raises(RecordingError, match=name):
            find_recordings([tmp_path / name])
