"""`twin zero`: sets the zeros of GNSS and strain from a calm period."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from datetime import datetime
from pathlib import Path
from zoneinfo import ZoneInfo

import numpy as np
import tomlkit

from models.cards import MhaBiLstmCard
from streams.block import Block, Floats
from twin.errors import SiteError
from twin.monitor import Monitor
from twin.predictors import Predictor, load_predictors, read_current, store_predictors
from twin.recordings import Recordings, listed
from twin.results import Caveat
from twin.sensors import Channel
from twin.site import Site
from twin.tables import staged

_SHORTEST_S = 60.0
_CALM_WIND_M_S = 10.0
_CALM_SCATTER = {"gnss": 0.06, "strain": 60e-6}  # what traffic alone gives on a long span
_NEAR_ENOUGH_M = 0.03
_FAR_NS = 2**63 - 1


Period = tuple[int, int]


class _Moments:
    """Running means and scatters of named columns."""

    def __init__(self, names: Sequence[str]) -> None:
        self._names, self._first = list(names), np.full(len(names), np.nan)
        self._sums = np.zeros((3, len(names)))

    def add(self, values: Floats) -> None:
        self._first = np.where(np.isnan(self._first), np.fmax.reduce(values, initial=np.nan), self._first)
        near = values - self._first  # a coordinate's millions of metres would swamp its scatter
        self._sums += [np.isfinite(near).sum(axis=0), np.nansum(near, axis=0), np.nansum(near**2, axis=0)]

    def of(self, name: str) -> tuple[float, float] | None:
        column = self._names.index(name)
        count, total, squares = self._sums[:, column]
        if not count:
            return None
        return float(self._first[column] + total / count), float(
            np.sqrt(max(squares / count - (total / count) ** 2, 0))
        )


def zero(
    site: Site,
    files: Sequence[Path],
    start: datetime | None = None,
    end: datetime | None = None,
    replaced: Sequence[str] = (),
) -> dict[str, float]:
    """Writes the zeros into the site file, and gives them by channel, each in its sensor's unit.

    With no `replaced` sensors named, the calm period becomes the zero of displacement. Otherwise only those
    are set, and a GNSS sensor is set so that its point's series carries on without a jump.
    """
    zeroable = site.channels_of("gnss", "strain")
    if unknown := set(replaced) - {channel.sensor for channel in zeroable}:
        raise SiteError(f"{site.path} has no gnss or strain sensor named '{min(unknown)}'.")
    recordings, period = (
        Recordings(site, files),
        (_time_ns(site, start, -_FAR_NS), _time_ns(site, end, _FAR_NS)),
    )
    readings = _read(site, recordings, period, files[0])
    chosen = [each for each in zeroable if not replaced or each.sensor in replaced]
    means = {each: found[0] for each in chosen if (found := readings.of(each.name))}
    if not means:
        raise SiteError(f"{files[0]}: there is no gnss or strain reading to set a zero from.")
    _check_calm(site, readings, list(means), files[0])

    temperature_c = None
    if replaced:
        for channel, expected_m in _expected(site, recordings, period, replaced).items():
            means[channel] -= expected_m
    else:
        _keep_predictors_in_step(site, list(means))
        airs = [readings.of(each.name) for each in site.channels if each.component == "temperature"]
        temperature_c = next((air[0] for air in airs if air and site.structure), None)
    return _write(site, means, temperature_c)


def _time_ns(site: Site, moment: datetime | None, otherwise: int) -> int:
    if moment is None:
        return otherwise
    return round(moment.replace(tzinfo=moment.tzinfo or ZoneInfo(site.timezone)).timestamp() * 1e6) * 1000


def _within(recordings: Recordings, period: Period) -> Iterator[list[Block]]:
    start_ns, end_ns = period
    for blocks in recordings.slices():
        cut = (block.rows((start_ns <= block.time_ns) & (block.time_ns <= end_ns)) for block in blocks)
        yield [block for block in cut if len(block)]


def _read(site: Site, recordings: Recordings, period: Period, path: Path) -> _Moments:
    names = [channel.name for channel in site.channels]
    moments, first_ns, last_ns = _Moments(names), None, 0
    for block in (block for blocks in _within(recordings, period) for block in blocks):
        moments.add(block.columns(names))
        first_ns, last_ns = first_ns or block.time_ns[0], max(last_ns, block.time_ns[-1])
    if first_ns is None or (last_ns - first_ns) / 1e9 < _SHORTEST_S - 1:
        raise SiteError(f"{path}: the period holds under a minute of data. Give a longer one, such as ten.")
    return moments


def _check_calm(site: Site, readings: _Moments, channels: list[Channel], path: Path) -> None:
    advice = "Choose a calm period with --start and --end, or other files."
    for channel in site.channels_of("anemometer"):
        if (found := readings.of(channel.name)) and (speed := np.hypot(*found)) > _CALM_WIND_M_S:
            raise SiteError(
                f"{path}: the wind at {channel.sensor} is {speed:.0f} m/s, which is not calm. {advice}"
            )
    if restless := [
        each.name
        for each in channels
        if (found := readings.of(each.name)) and found[1] > _CALM_SCATTER[each.kind]
    ]:
        raise SiteError(f"{path}: {listed(restless)} moved too much for the bridge to be at rest. {advice}")


def _expected(
    site: Site, recordings: Recordings, period: Period, replaced: Sequence[str]
) -> dict[Channel, float]:
    """Where the other sensors and the predictors put each replaced GNSS sensor's point, if they know."""
    monitor = Monitor(site, load_predictors(site), recordings.fastest)
    series = site.series(with_model=bool(site.structure))
    others = [channel.name for channel in site.channels if channel.sensor not in replaced]
    values = _Moments([" ".join(each) for each in series])
    for blocks in _within(recordings, period):
        rest = [
            Block(names := tuple(n for n in each.channels if n in others), each.time_ns, each.columns(names))
            for each in blocks
        ]
        for estimates in monitor.feed(*rest).estimates:
            if estimates.series == series:
                known = (estimates.std_m < _NEAR_ENOUGH_M) & (estimates.caveats & Caveat.LACKS_SLOW_PART == 0)
                values.add(np.where(known, estimates.value_m, np.nan))
    return {
        channel: found[0]
        for each in series
        for channel in site.channels_at(each, "gnss")
        if channel.sensor in replaced
        and channel.name in recordings.sampling
        and (found := values.of(" ".join(each)))
    }


def _keep_predictors_in_step(site: Site, channels: list[Channel]) -> None:
    """Measured predictors learned against the old zeros, and must know them to follow the new."""
    current = read_current(site)
    old = {channel.name: channel.zero for channel in channels if channel.zero is not None}
    if old and any(each.card.label.origin == "measured" for each in current.predictors):
        store_predictors(
            site, replace(current, predictors=tuple(_assuming(each, old) for each in current.predictors))
        )


def _assuming(predictor: Predictor, zeros: dict[str, float]) -> Predictor:
    card, label = predictor.card, predictor.card.label
    if label.origin == "simulated" or isinstance(card, MhaBiLstmCard):
        return predictor
    label = label.model_copy(update={"assumed_zeros": zeros | label.assumed_zeros})
    return Predictor(card.model_copy(update={"label": label}), predictor.onnx)


def _write(site: Site, means: dict[Channel, float], temperature_c: float | None) -> dict[str, float]:
    document = tomlkit.parse(site.path.read_text(encoding="utf-8-sig"))
    written: dict[str, float] = {}
    for sensor, table in zip(site.sensors, document.get("sensor", []), strict=True):
        known = {
            each.component: sensor.offset(each.component) for each in sensor.channels if each.zero is not None
        }
        new = {
            key: float(f"{sensor.offset(key) + mean / sensor.scale(key):.12g}")
            for channel, mean in means.items()
            if channel.sensor == sensor.name and (key := channel.component)
        }
        if new:
            table["zero"] = inline = tomlkit.inline_table()
            inline.update(known | new)
            written |= {f"{sensor.name}.{key}": value for key, value in new.items()}
    if temperature_c is not None:
        document.setdefault("estimate", tomlkit.table())["zero_temperature_c"] = round(temperature_c, 1)
    with staged(site.path) as scratch:
        scratch.write_text(document.as_string(), encoding="utf-8")
    return written
