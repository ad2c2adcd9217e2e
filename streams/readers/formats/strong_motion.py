"""Earthquake records: PEER's AT2, VT2 and DT2, and the V2 files of California's CSMIP."""

import re
from collections.abc import Iterator
from datetime import datetime, timedelta, timezone

import numpy as np

from streams.block import SECOND_NS, Floats
from streams.readers.columns import Column
from streams.readers.timestamps.undated import stated_start
from streams.readers.traces import LoadedRecording, Trace
from streams.times import to_ns

_DECIMAL = r"\d*\.\d+(?:e[-+]?\d+)?"
_PEER_COUNT = re.compile(rf"npts *= *(\d+)\W+?dt *= *({_DECIMAL})|(\d+) +({_DECIMAL}) +npts")
_PEER_QUANTITY = re.compile(r"(acceleration|velocity|displacement).* units of ([a-z/2]+)")
_CSMIP_SERIES = re.compile(
    rf"^ *(\d{{1,9}}) points of (accel|veloc|displ) data equally spaced at +({_DECIMAL}) sec"
    r"(?:, in |[., ]+\(units: *)([^\s()]{1,20}?)[.)]*+"
    r"(?: +\((\d+)[fe]([1-9]\d?)\.\d+\)|[. ]*+(?:\(units\))?) *$",
    re.MULTILINE | re.IGNORECASE,
)
_CSMIP_LIKE_A_SERIES = re.compile(r"points of (?:accel|veloc|displ)|data equally spaced", re.IGNORECASE)
_CSMIP_CHANNEL = re.compile(
    r"^chan +(\d{1,9}): *+(.{0,80}?) *+(?:\(sta chn: *(\d{1,9})\) *+)?(?:location: *+(.{0,80}?) *+)?$",
    re.M | re.I,
)
_CSMIP_START = re.compile(
    r"(?:start|trigger) time: *(\d\d?)/ ?(\d\d?)/ ?(\d{1,4}),? *(\d\d?): ?(\d\d?)"
    r"(?:: ?(\d{0,2}\.\d+|\d\d?))?[-:.? ]*([a-z]{3}\b)?",
    re.IGNORECASE,
)
_CSMIP_LOCAL_START = re.compile(r"^(?:rcrd|record) of .{0,30}? \d\d?: ?(\d\d?): ?(\d{0,2}\.\d+)", re.M | re.I)
# Older records give the time where they were made, which is in the United States.
_CSMIP_ZONE_HOURS = {"utc": 0, "gmt": 0, "pdt": -7, "pst": -8, "mdt": -6, "mst": -7, "hst": -10}
_CSMIP_SUFFIXES = {"accel": "", "veloc": "_velocity", "displ": "_displacement"}
_OTHER_SPACE = re.compile("\xc2?\xa0|\t")  # a no-break space in Latin-1 or UTF-8, or a tab
_DOWNLOAD_AGAIN = "Download it again."


class _StrongMotionRecording(LoadedRecording):
    def _text(self) -> str:
        return _OTHER_SPACE.sub(" ", self.file.whole_text("latin-1"))

    def _numbers(self, cells: list[str], count: int, name: str) -> Floats:
        if len(cells) < count:
            raise self.error(f"{name} has {len(cells):,} of its {count:,} values. {_DOWNLOAD_AGAIN}")
        try:
            return np.array(cells[:count], dtype=np.float64)
        except ValueError as error:
            raise self.error(f"{name} is damaged ({error}). {_DOWNLOAD_AGAIN}") from error


class PeerRecording(_StrongMotionRecording):
    format = "peer"

    def _traces(self) -> Iterator[Trace]:
        _, title, quantity, count, *body = (self._text().strip() + "\n" * 3).split("\n")
        stated, sized = _PEER_QUANTITY.search(quantity.lower()), _PEER_COUNT.search(count.lower())
        if not stated or not sized:
            raise self.error(f"lines 3 and 4 must give the units, NPTS and DT. {_DOWNLOAD_AGAIN}")
        rows, interval = filter(None, sized.groups())
        cells = re.sub(r"(?<=\d)-", " -", " ".join(body)).split()  # a minus may fill the gap between two
        start_ns = to_ns(stated_start(self.path, self.options, "a PEER record does not give its start"))
        values = self._numbers(cells, int(rows), "the record")
        column = Column(stated[1], stated[2].replace("sec", "s"))
        yield Trace(column, title.strip(), start_ns, float(interval), values)


class CsmipRecording(_StrongMotionRecording):
    """Channels are named by their number at the station, as the agency's files are."""

    format = "csmip-v2"
    keeps_utc = True

    def _traces(self) -> Iterator[Trace]:
        for part in filter(str.strip, re.split(r"(?m)^/&.*", self._text().rstrip("\x1a\0"))):
            channel, headings = _CSMIP_CHANNEL.search(part), list(_CSMIP_SERIES.finditer(part))
            if not channel or not headings:
                lacking = 'such as "Chan  1:"' if headings else 'such as "400 points of accel data"'
                raise self.error(f"a channel has no line {lacking}, so it is cut off or is not CSMIP V2.")
            name = f"CHAN{int(channel[3] or channel[1]):03}"
            for line in filter(_CSMIP_LIKE_A_SERIES.search, part.split("\n")):
                if not _CSMIP_SERIES.match(line):
                    raise self.error(
                        f'{name} has a damaged heading, "{line.strip():.100}". {_DOWNLOAD_AGAIN}'
                    )
            remark = ", ".join(filter(None, (channel[2], channel[4])))
            for heading, end in zip(
                headings, [*(later.start() for later in headings[1:]), None], strict=True
            ):
                count, quantity, interval, unit, _, stated_width = heading.groups()
                width = int(stated_width or 10)  # numbers fill their fields, with no space between
                lines = [line.rstrip() for line in part[heading.end() : end].split("\n")]
                cells = [line[at : at + width] for line in lines for at in range(0, len(line), width)]
                unit = unit.lower().replace("sec/sec", "sec2").replace("sec", "s")
                column = Column(name + _CSMIP_SUFFIXES[quantity.lower()], unit)
                values = self._numbers(cells, int(count), column.name)
                yield Trace(
                    column, remark, self._start_ns(part[: headings[0].start()]), float(interval), values
                )

    def _start_ns(self, channel_text: str) -> int:
        start = _CSMIP_START.search(channel_text)
        if not start or (hours := _CSMIP_ZONE_HOURS.get((start[7] or "utc").lower())) is None:
            self.keeps_utc = False
            return to_ns(stated_start(self.path, self.options, "its header gives no start in a known zone"))
        month, day, year, hour, minute = map(int, start.groups()[:5])
        year += 0 if year > 99 else 2000 if year < 33 else 1900  # the first accelerogram is of 1933
        try:
            whole = datetime(year, month, day, hour, minute, tzinfo=timezone(timedelta(hours=hours)))
            if not 1900 < year < 2200:
                raise ValueError(year)
        except ValueError as error:
            raise self.error(f'"{start[0]}" is not a time. {_DOWNLOAD_AGAIN}') from error
        if not (seconds := start[6]):
            local = _CSMIP_LOCAL_START.search(channel_text)
            seconds = local[2] if local and int(local[1]) == minute else "0"
            self.findings["start"] = (
                "Its start is stated only to the minute, since the recorder's clock was not kept right. "
                "Channels of different recorders may be out of step."
            )
        return to_ns(whole) + round(float(seconds) * SECOND_NS)
