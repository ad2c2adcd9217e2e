"""Time histories in the Universal File Format: data sets 58 (text) and 58b (binary), read by pyuff."""

import io
import re
from collections.abc import Iterator, Sequence
from functools import partial
from typing import Any
from zoneinfo import ZoneInfo

import numpy as np
import pyuff

from streams.block import SECOND_NS
from streams.readers.columns import Column
from streams.readers.files import MOST_LOADED_BYTES, File
from streams.readers.timestamps.starts import written_start
from streams.readers.timestamps.undated import stated_start
from streams.readers.traces import LoadedRecording, Trace
from streams.times import to_ns

DataSet = dict[str, Any]

_FUNCTION, _GENERAL, _TIME_RESPONSE, _OVER_TIME = 58, 0, 1, 17  # the format's own codes
_DIRECTIONS = dict(
    enumerate(["-RZ", "-RY", "-RX", "-Z", "-Y", "-X", "", "+X", "+Y", "+Z", "+RX", "+RY", "+RZ"], -6)
)
_TIME_UNITS_S = {"ms": 1e-3, "us": 1e-6, "µs": 1e-6, "min": 60.0}
_PADDED_DELIMITER = re.compile(rb"    -1 +(?=[\r\n]|\Z)")
_EXPORT_AGAIN = "Export the time histories again."


class UffRecording(LoadedRecording):
    format = "uff58"

    def _traces(self) -> Iterator[Trace]:
        histories = [each for each in self._functions() if _is_time_history(each)]
        if not histories:
            raise self.error(
                "this Universal File holds no time histories (data set 58), but only such things as spectra, "
                "modes or geometry. Export the time histories."
            )
        earlier: dict[tuple[int, float], int] = {}
        for name, history in zip(_names(histories), histories, strict=True):
            first_s, interval_s = self._abscissa(name, history)
            count = history["num_pts"]
            start_ns = self._start_ns(name, history)
            # Each data set is dated as it is written, so channels of one record may differ by seconds.
            common_ns = earlier.get((count, interval_s), start_ns)
            if 0 < abs(start_ns - common_ns) < count * interval_s * SECOND_NS / 2:
                self.findings["start"] = "Its channels state different starts, and all are given the first."
                start_ns = common_ns
            earlier[count, interval_s] = start_ns
            column = Column(name, _stated(history["ordinate_axis_units_lab"]) or None)
            start_ns += round(first_s * SECOND_NS)
            yield Trace(column, _stated(history["id2"]), start_ns, interval_s, history["data"][:count])

    def _functions(self) -> list[DataSet]:
        self.file.check_loadable()
        # pyuff knows a delimiter only if it is bare or fills 80 columns, and passes over a set without one.
        content = _PADDED_DELIMITER.sub(b"    -1", self.file.head(MOST_LOADED_BYTES))
        if not content.rstrip(b"\0\x1a \r\n").endswith(b"    -1"):
            raise self.error(f"its last data set is cut off. {_EXPORT_AGAIN}")
        with (
            self.file.decoding("Universal File"),
            File(self.path, partial(io.BytesIO, content)).on_disk() as path,
        ):
            uff = pyuff.UFF(str(path))
            return [uff.read_sets(int(i)) for i in np.flatnonzero(uff.get_set_types() == _FUNCTION)]

    def _abscissa(self, name: str, history: DataSet) -> tuple[float, float]:
        """The first time and the interval, in seconds. Listed times must be even to their six digits."""
        count, times = history["num_pts"], history["x"][: history["num_pts"]]
        if not 0 < count <= len(history["data"]):
            raise self.error(f"{name} has {len(history['data']):,} of its {count:,} values. {_EXPORT_AGAIN}")
        if not (np.abs(times) < 1e9).all():
            raise self.error(f"{name} has no usable times. {_EXPORT_AGAIN}")
        interval = history["abscissa_inc"]
        if not history["abscissa_spacing"]:
            interval = (times[-1] - times[0]) / max(count - 1, 1)
            if np.abs(times - np.linspace(times[0], times[-1], count)).max() > 2e-5 * np.abs(times).max():
                raise self.error(f"{name} is not evenly sampled. Export it as CSV, with its times.")
        unit_s = _TIME_UNITS_S.get(history["abscissa_axis_units_lab"].strip().lower(), 1.0)
        return float(times[0]) * unit_s, float(interval) * unit_s

    def _start_ns(self, name: str, history: DataSet) -> int:
        start = written_start(history["id3"].strip(), ZoneInfo(self.options.timezone), self.options.day_first)
        return start[0] if start else to_ns(stated_start(self.path, self.options, f"{name} has no date"))


def _is_time_history(function: DataSet) -> bool:
    kind = function["func_type"]
    is_over_time = kind == _TIME_RESPONSE or (
        kind == _GENERAL and function["abscissa_spec_data_type"] == _OVER_TIME
    )
    return bool(is_over_time and np.isrealobj(function["data"]))


def _stated(text: str) -> str:
    return "" if text.strip().upper() == "NONE" else text.strip()


def _names(histories: Sequence[DataSet]) -> list[str]:
    """The first of their titles, their labels and their points that tells them all apart."""
    titles = [re.sub(r" : \S+$", "", _stated(each["id1"])) for each in histories]  # catman adds the unit
    labels = [_stated(each["ordinate_axis_lab"]) for each in histories]
    points = [
        f"{_stated(each['rsp_ent_name']) or each['rsp_node']}{_DIRECTIONS.get(each['rsp_dir'], '')}"
        for each in histories
    ]
    distinct = (names for names in (titles, labels, points) if all(names) and len(set(names)) == len(names))
    return next(distinct, [f"{title or 'channel'}({number})" for number, title in enumerate(titles, 1)])
