"""MATLAB files, v5 to v7.3. Vectors, the columns of matrices and the fields of structs are columns."""

import math
import re
import warnings
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import lru_cache, partial

import numpy as np
import pymatreader

from streams.errors import RecordingError
from streams.readers.arrays import Array, ArrayTable, Assembled, Rows, is_time_array
from streams.readers.columns import Column, fold
from streams.readers.files import File
from streams.readers.options import ReadOptions
from streams.readers.undated import Undated

MOST_VALUES = 250_000_000  # the file is loaded whole
_MOST_COLUMNS = 2000
_RATE_NAME = re.compile(r"fs|(?:sampl(?:e|ing) ?)(?:rate|freq|frequency)(?: hz)?|rate(?: hz)?")
_DATENUM_1970 = 719_529


class MatlabRecording(Assembled):
    format = "matlab"

    def __init__(self, file: File, options: ReadOptions) -> None:
        super().__init__(file, options)
        lengths = {name: len(array) for name, array in _arrays(file).items() if len(array) > 1}
        if not lengths:
            raise self.error(
                "it holds no vectors or matrices of numbers. Save tables and timetables as plain arrays."
            )
        longest, *others = _tables(lengths)
        rate_hz = _stated_rate_hz(file) or options.rate_hz
        tables = [self._table(longest, replace(options, rate_hz=rate_hz))]
        for names in others:  # the file's one rate cannot be theirs too, so each needs a time of its own
            try:
                tables.append(self._table(names, replace(options, rate_hz=None)))
            except Undated as undated:
                if undated.lacks != "time":
                    raise
        self._assemble(tables)

    def _table(self, names: list[str], options: ReadOptions) -> ArrayTable:
        length = len(_arrays(self.file)[names[0]])
        return ArrayTable(self.file, options, [*map(Column, names)], length, partial(_rows, self.file, names))


@contextmanager
def _rows(file: File, names: list[str]) -> Iterator[Rows]:
    arrays = _arrays(file)
    yield lambda position, first, stop: arrays[names[position]][first:stop]


def _tables(lengths: dict[str, int]) -> list[list[str]]:
    """The names in each table, the longest first. A struct with a time of its own stays apart."""
    timed = {name.rpartition(".")[0] for name in lengths if is_time_array(name)}
    tables = defaultdict(list)
    for name, length in lengths.items():
        owners = (struct for struct in timed if name.startswith(f"{struct}."))
        tables[-length, max(owners, key=len, default="")].append(name)
    return [tables[key] for key in sorted(tables)]


def _stated_rate_hz(file: File) -> float | None:
    """From a single number called `fs` or `dt`, if there is just one."""
    rates = set()
    for name, array in _arrays(file).items():
        if len(array) == 1 and array.dtype.kind != "M" and 1e-9 < array[0] < 1e9:
            if _RATE_NAME.fullmatch(last := fold(name.rpartition(".")[2])):
                rates.add(round(float(array[0]), 9))
            elif last == "dt":
                rates.add(round(1 / float(array[0]), 9))
    return rates.pop() if len(rates) == 1 else None


@lru_cache(maxsize=1)
def _arrays(file: File) -> dict[str, Array]:
    """pymatreader warns of objects, which are left out."""
    with (
        file.on_disk() as path,
        warnings.catch_warnings(action="ignore"),
    ):
        try:
            if sum(math.prod(shape) for _, shape, _ in pymatreader.whosmat(path)) > MOST_VALUES:
                raise file.error(f"it holds over {MOST_VALUES:,} values. Split it, or save it as Parquet.")
            variables = pymatreader.read_mat(path)
        except RecordingError:
            raise
        except Exception as error:  # SciPy and h5py raise a dozen kinds for a damaged file
            raise file.error(f"this MATLAB file is damaged ({error}). Copy or save it again.") from error
    return {name: array for key, value in variables.items() for name, array in _flattened(key, value)}


def _flattened(name: str, value: object) -> Iterator[tuple[str, Array]]:
    if isinstance(value, dict):
        for key, field in value.items():
            yield from _flattened(f"{name}.{key}", field)
    elif isinstance(value, list) and all(isinstance(each, np.ndarray | dict) for each in value):
        for index, each in enumerate(value):
            yield from _flattened(f"{name}{{{index + 1}}}", each)
    elif isinstance(value, np.ndarray | np.number | int | float):
        array = np.atleast_1d(value)
        if array.dtype.kind not in "fiub" or not array.size or name.startswith("_"):
            return
        array = array.astype(np.uint8) if array.dtype.kind == "b" else array
        if array.ndim == 1:
            yield name, _as_stamps(array) if is_time_array(name) else array
        elif array.ndim == 2 and min(array.shape) <= _MOST_COLUMNS:  # time runs along the longer side
            for index, column in enumerate(array.T if array.shape[0] >= array.shape[1] else array):
                yield f"{name}({index + 1})", column


def _as_stamps(times: Array) -> Array:
    """A `datenum` counts days from the year 0, to about 10 µs."""
    days = times.astype(np.float64) - _DATENUM_1970
    known = np.isfinite(days)
    plausible = known.any() and 7000 < days[known].min() <= days[known].max() < 30_000  # 1989 to 2052
    if not plausible:
        return times
    ticks = np.rint(np.where(known, days, 0) * 864e6).astype(np.int64)
    return np.where(known, (ticks * 100_000).view("datetime64[ns]"), np.datetime64("NaT", "ns"))
