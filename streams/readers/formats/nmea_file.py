"""Logs of NMEA 0183: a receiver's, with times, or an anemometer's, without."""

import re

from streams.readers.files import File
from streams.readers.formats import nmea_sentences as sentences
from streams.readers.formats.anemometer_frames import FrameRecording, Readings
from streams.readers.formats.nmea import FIX_COLUMNS, WIND_COLUMNS, NmeaParser
from streams.readers.lines import LineParser, LineRecording
from streams.readers.options import ReadOptions
from streams.readers.recording import Recording
from streams.readers.timestamps.undated import stated_start
from streams.times import DAY_NS, to_ns

_HEAD_BYTES = 1 << 20
_NAMES_A_DAY = re.compile(rb"\$(?:[A-Z]{2}(?:RMC|ZDA|GGK|GGQ)|PTNL,GGK),")
_FROM_A_RECEIVER = re.compile(rb"\$(?:[A-Z]{2}(?:GGA|GNS|GGK|GGQ|RMC|GSV)|PTNL,GGK),")
_STATES_DEVIATIONS = re.compile(rb"\$[A-Z]{2}(?:GST|GGQ),")
_WIND = re.compile(rb"\$[A-Z]{2}MWV,[^,]*,([RT]?)")


def open_nmea(file: File, options: ReadOptions) -> Recording:
    head = file.head(_HEAD_BYTES)
    if _FROM_A_RECEIVER.search(head):
        return NmeaRecording(file, options, head)
    return NmeaWindRecording(file, options, b"R" if b"R" in _WIND.findall(head) else b"T")


class NmeaRecording(LineRecording):
    format = "nmea"
    keeps_utc = True

    def __init__(self, file: File, options: ReadOptions, head: bytes) -> None:
        super().__init__(file, options)
        self._near_ns = None
        if options.start or not _NAMES_A_DAY.search(head):
            start = stated_start(self.path, options, "it has no RMC or ZDA sentence to give the date", "date")
            # A bare date means that day, whatever the hour.
            self._near_ns = to_ns(start) + (0 if start.hour or start.minute else DAY_NS // 2)
        references, has_deviations = set(_WIND.findall(head)), _STATES_DEVIATIONS.search(head)
        self._set_columns(
            [
                *(column for column in FIX_COLUMNS if has_deviations or not column.name.startswith("std")),
                *(
                    column
                    for column in WIND_COLUMNS
                    if (b"T" if "true" in column.name else b"R") in references
                ),
            ]
        )

    def parser(self, resumed_ns: int | None = None) -> LineParser:
        return NmeaParser(resumed_ns or self._near_ns)


class NmeaWindRecording(FrameRecording):
    """Rows are the sentences of one reference, so that they can be counted at a rate."""

    format = "nmea"

    def __init__(self, file: File, options: ReadOptions, reference: bytes) -> None:
        self._reference = reference
        self.possible_columns = WIND_COLUMNS[:2] if reference == b"R" else WIND_COLUMNS[2:]
        super().__init__(file, options)

    def _frames(self, line: bytes) -> list[tuple[bytes, Readings | None]]:
        start = _WIND.search(line)
        if not start or start[1] not in (self._reference, b""):
            return []
        sentence = next(sentences.sentences_in(line[start.start() :]), None)
        return [(line[: start.start()], sentence.readings if sentence else None)]
