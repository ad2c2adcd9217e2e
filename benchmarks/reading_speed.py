"""How fast text is read: an hour of a logger with 12 channels at 100 Hz, and ten hours of it."""

import time
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import polars as pl

from benchmarks.figures import Figure
from streams.readers import ReadOptions, open_recording

CHANNELS = [f"acc{number}" for number in range(12)]
ROWS_AN_HOUR = 360_000
TOA5_HEADER = (
    ["TOA5", "bridge", "CR6", "1", "CR6.Std.12", "CPU:bridge.CR6", "1", "Fast"],
    ["TIMESTAMP", "RECORD", *CHANNELS],
    ["TS", "RN", *["g"] * len(CHANNELS)],
    ["", "", *["Smp"] * len(CHANNELS)],
)


def write(path: Path, hours: int, toa5: bool) -> None:
    """Six decimals. The TOA5 has quoted stamps of varying width, CRLF, and one "NAN" in a thousand."""
    random = np.random.default_rng(0)
    header = [",".join(f'"{cell}"' for cell in row) for row in TOA5_HEADER]
    end = "\r\n" if toa5 else "\n"
    with path.open("wb") as file:
        file.write((end.join(header if toa5 else [",".join(["time", *CHANNELS])]) + end).encode())
        for hour in range(hours):
            rows = hour * ROWS_AN_HOUR + np.arange(ROWS_AN_HOUR)
            stamps = pl.Series("time", np.datetime64("2024-03-15", "ms") + 10 * rows)
            values = random.normal(size=(ROWS_AN_HOUR, len(CHANNELS))).round(6)
            if toa5:
                values[random.random(values.shape) < 1e-3] = np.nan
                text = stamps.dt.to_string("%F %T%.3f").str.strip_chars_end("0").str.strip_chars_end(".")
                first = ['"' + text + '"', pl.Series("record", rows)]
            else:
                first = [stamps.dt.to_string("%FT%T%.3fZ")]
            table = pl.DataFrame(values, CHANNELS).fill_nan(None).select(*first, pl.all())
            table.write_csv(
                file, include_header=False, quote_style="never", null_value='"NAN"', line_terminator=end
            )


def reading_s(path: Path, hours: int) -> float:
    """From opening to the last block, with the stamps turned from local time into UTC."""
    start = time.perf_counter()
    recording = open_recording(path, ReadOptions(timezone="Europe/Berlin"))
    values = sum(block.values.size for block in recording.blocks(CHANNELS))
    if values != hours * ROWS_AN_HOUR * len(CHANNELS):
        raise RuntimeError(f"{path} gave {values} values")
    return time.perf_counter() - start


def figures(folder: Path) -> Iterator[Figure]:
    path = folder / "logger.dat"
    for name in ("CSV", "TOA5"):
        seconds = {}
        for hours in (1, 10):
            write(path, hours, toa5=name == "TOA5")
            seconds[hours] = min(reading_s(path, hours) for _ in range(3 if hours == 1 else 1))
            millions = hours * ROWS_AN_HOUR * len(CHANNELS) / 1e6
            yield Figure(
                f"Reading {name}, {hours} h: million values a second", millions / seconds[hours], at_least=5
            )
        yield Figure(f"Reading {name}: time for 10 h over time for 1 h", seconds[10] / seconds[1], at_most=12)
    path.unlink()
