"""Plain HDF5, and NetCDF-4, which is built on it.

Datasets, the columns of matrices and the fields of compound datasets are columns. Their unit, rate and start
may stand in attributes, on the dataset or on a group above it.
"""

import re
from collections import Counter, defaultdict
from collections.abc import Container, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from functools import cached_property, partial
from typing import Any
from zoneinfo import ZoneInfo

import h5py
import numpy as np

from streams.block import SECOND_NS
from streams.readers.arrays import Array, ArrayTable, Assembled, CellReader, is_time_array
from streams.readers.columns import Column, fold
from streams.readers.files import File
from streams.readers.formats.vectors import check_datasets, grouped, stated_rate_hz, timed_tables, vectors_in
from streams.readers.options import ReadOptions
from streams.readers.table import LONGEST_CELL, Cells
from streams.readers.timestamps.clocks import LATEST_NS
from streams.readers.timestamps.counts import UNIT_NS, unix_unit_ns
from streams.readers.timestamps.starts import written_start
from streams.readers.timestamps.zones import NO_TIME

Attributes = dict[str, str | float]  # those that hold one text or number, by their folded names

MOST_VECTORS = 20_000
_KIND = "HDF5 file"
_START_NAME = re.compile(r"t0|(?:record(?:ing)? ?)?start(?: ?(?:time|date ?time|timestamp))?(?: utc)?")
_SINCE = re.compile(r"(\w+) since (.+)")  # the unit of a time axis in the CF conventions
_CACHE_BYTES = 1 << 18  # for each dataset; they are read from start to end, so a larger cache gains little


@dataclass(frozen=True)
class _Source:
    """Where a vector is stored, and what is said of it."""

    path: str
    field: str | None
    length: int
    own: Attributes
    rate_hz: float | None
    start: str | float | None
    timed_by: tuple[str | None, str | None]  # the paths at which its rate and its start are stated

    @property
    def unit(self) -> str | None:
        return str(self.own.get("units") or self.own.get("unit") or "") or None

    @cached_property
    def epoch(self) -> tuple[int, int] | None:
        """The zero and the unit of a time axis whose unit is like `hours since 2024-01-01`, in ns."""
        if not (since := _SINCE.fullmatch(self.unit or "")):
            return None
        zero = written_start(since[2] if ":" in since[2] else f"{since[2]} 00:00", UTC, None)
        return (zero[0], UNIT_NS[since[1]]) if zero and since[1] in UNIT_NS else None


class Hdf5Recording(Assembled):
    """A column can be named on its own, or by its path, such as `deck/acc_z`."""

    format = "hdf5"

    def __init__(self, file: File, options: ReadOptions) -> None:
        super().__init__(file, options)
        with _opened(file) as hdf5, file.decoding(_KIND):
            self._sources = _sources(file, hdf5)
        for name, source in self._sources.items():
            if " since " in (source.unit or "") and is_time_array(name) and not source.epoch:
                raise self.error(f'the unit of {name}, "{source.unit}", is not understood. Export it as CSV.')
        groups: list[list[str]] = []
        for names in grouped({name: source.length for name, source in self._sources.items()}, "/"):
            by_timing, has_time = defaultdict(list), any(map(is_time_array, names))
            for name in names:
                source = self._sources[name]
                by_timing[has_time or (source.rate_hz, source.start)].append(name)
            groups += by_timing.values()
        if not groups:
            raise self.error("this HDF5 file holds no vectors or matrices of numbers. Export it as CSV.")
        self._assemble(timed_tables(groups, self._table), lambda name: name.rpartition("/")[2])

    def _table(self, names: list[str], is_longest: bool) -> ArrayTable:
        sources = {name: self._sources[name] for name in names}
        columns = [Column(name, "UTC" if source.epoch else source.unit) for name, source in sources.items()]
        first = sources[names[0]]
        rate_hz = first.rate_hz or (self.options.rate_hz if is_longest else None)
        options = replace(self.options, rate_hz=rate_hz, start=self._start(first.start))
        return ArrayTable(self.file, options, columns, first.length, partial(_rows, self.file, sources))

    def _start(self, stated: str | float | None) -> datetime | None:
        """A start is a stamp or Unix time. The user's applies where the file gives none that is clear."""
        zone = ZoneInfo(self.options.timezone)
        if isinstance(stated, str) and (written := written_start(stated, zone, self.options.day_first)):
            return datetime.fromtimestamp(written[0] / SECOND_NS, UTC)
        if isinstance(stated, float) and (unit_ns := unix_unit_ns(np.array([stated]))):
            return datetime.fromtimestamp(stated * unit_ns / SECOND_NS, UTC)
        return self.options.start


@contextmanager
def _opened(file: File) -> Iterator[Any]:
    with file.on_disk() as path:
        with file.decoding(_KIND):
            hdf5 = h5py.File(path, rdcc_nbytes=_CACHE_BYTES)
        with hdf5:
            yield hdf5


def _sources(file: File, hdf5: Any) -> dict[str, _Source]:
    """Finds every vector. Links and datasets that lead to other files are not followed."""
    too_many = file.error(f"it holds over {MOST_VECTORS:,} vectors or groups. Save fewer in a file.")
    paths: list[str] = []
    hdf5.visit(paths.append)
    if len(paths) > MOST_VECTORS:
        raise too_many
    nodes = {"": hdf5, **{path: hdf5[path] for path in paths}}
    datasets = {
        path: node
        for path, node in nodes.items()
        if isinstance(node, h5py.Dataset) and not node.is_virtual and not node.external
    }
    check_datasets(file, datasets.values())
    stated = {path: _attributes(node) for path, node in nodes.items()}
    if any("pandas type" in attributes for attributes in stated.values()):
        raise file.error("this is a store in the layout of pandas. Save the table with to_parquet.")
    for path, dataset in datasets.items():  # a dataset of one value says the same as an attribute
        group, _, name = path.rpartition("/")
        if dataset.size == 1 and (value := _single(dataset[()])) is not None:
            stated[group][fold(name)] = value
    rates = {path: rate_hz for path, attributes in stated.items() if (rate_hz := _rate_hz(attributes))}
    starts = {path: each[key] for path, each in stated.items() for key in each if _START_NAME.fullmatch(key)}
    sources: dict[str, _Source] = {}
    for path, dataset in datasets.items():
        rate_at, start_at = _nearest(path, rates), _nearest(path, starts)
        timing = rates.get(rate_at or ""), starts.get(start_at or ""), (rate_at, start_at)
        for field in dataset.dtype.names or [None]:
            for name, length in _lengths(path, dataset, field):
                sources[name] = _Source(path, field, length, {} if field else stated[path], *timing)
        if len(sources) > MOST_VECTORS:
            raise too_many
    return _with_credible_rates({name: source for name, source in sources.items() if source.length > 1})


def _nearest(path: str, stating: Container[str]) -> str | None:
    while path and path not in stating:
        path = path.rpartition("/")[0]
    return path if path in stating else None


def _with_credible_rates(sources: dict[str, _Source]) -> dict[str, _Source]:
    """Of vectors that share a rate and a start, one that is much shorter was not sampled at that rate."""
    longest: Counter[object] = Counter()
    for source in sources.values():
        longest[source.timed_by] = max(longest[source.timed_by], source.length)
    return {
        name: source if source.length > 0.9 * longest[source.timed_by] else replace(source, rate_hz=None)
        for name, source in sources.items()
    }


def _rate_hz(attributes: Attributes) -> float | None:
    return stated_rate_hz((name, value) for name, value in attributes.items() if isinstance(value, float))


def _lengths(path: str, dataset: Any, field: str | None) -> Iterator[tuple[str, int]]:
    """Text counts only where it is named like a time."""
    name, dtype = (f"{path}/{field}", dataset.dtype[field]) if field else (path, dataset.dtype)
    if not field and dtype.kind in "fiub":
        yield from ((column, vector.length) for column, vector in vectors_in(path, dataset))
    elif dataset.ndim == 1 and (
        dtype.kind in "fiub" or (h5py.check_string_dtype(dtype) and is_time_array(name))
    ):
        yield name, len(dataset)


def _attributes(node: Any) -> Attributes:
    values = (
        (fold(name), _single(node.attrs[name]))
        for name in node.attrs
        if node.attrs.get_id(name).shape in ((), (1,))
    )
    return {name: value for name, value in values if value is not None}


def _single(value: Any) -> str | float | None:
    item = np.asarray(value).ravel()[0]
    if isinstance(item, bytes | str):
        return (item.decode(errors="replace") if isinstance(item, bytes) else str(item)).strip()
    return float(item) if isinstance(item, np.integer | np.floating) else None


@contextmanager
def _rows(file: File, sources: Mapping[str, _Source]) -> Iterator[CellReader]:
    names = list(sources)
    with _opened(file) as hdf5:
        with file.decoding(_KIND):
            datasets = {path: hdf5[path] for path in {source.path for source in sources.values()}}
            vectors = {name: vector for each in datasets.items() for name, vector in vectors_in(*each)}

        def read(position: int, first: int, stop: int) -> Cells:
            name, rows = names[position], slice(first, stop)
            source = sources[name]
            dataset = datasets[source.path]
            with file.decoding(_KIND):
                if name in vectors:
                    return _decoded(vectors[name].read(rows), source)
                stored = dataset.fields(source.field)[rows] if source.field else dataset[rows]
                if stored.dtype.kind in "fiub":
                    return np.asarray(stored * 1)  # a flag becomes a number
                import polars as pl

                return pl.Series([text[:LONGEST_CELL].decode(errors="replace") for text in stored])

        yield read


def _decoded(stored: Array, source: _Source) -> Array:
    """Applies the CF conventions: marks for no value, stored × scale_factor + add_offset, and epochs."""
    numbers = {name: value for name, value in source.own.items() if isinstance(value, float)}
    marks = [numbers[name] for name in ("fillvalue", "missing value") if name in numbers]
    if (is_missing := np.isin(stored, marks)).any():
        stored = np.where(is_missing, np.nan, stored)
    if "scale factor" in numbers or "add offset" in numbers:
        stored = stored.astype(np.float64) * numbers.get("scale factor", 1) + numbers.get("add offset", 0)
    if not source.epoch:
        return stored
    zero_ns, unit_ns = source.epoch
    time_us = np.rint(zero_ns / 1000 + stored.astype(np.float64) * (unit_ns / 1000))
    valid = np.abs(time_us) < LATEST_NS / 1000
    time_ns = np.where(valid, time_us, 0).astype(np.int64) * 1000
    return np.where(valid, time_ns, NO_TIME).view("datetime64[ns]")
