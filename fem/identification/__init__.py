"""Modes from ambient vibration, with nothing to pick or tune by hand.

record -> octaves (`octaves`) -> covariances (`moments`) -> poles (`subspace`) -> modes (`stabilisation`)
"""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from fem.identification.octaves import HIGHEST, LOWEST, Cascade, Octave, pieces
from fem.identification.stabilisation import Diagram, Mode, distinct, stable_modes
from fem.identification.subspace import Realisation, realise
from fem.modal import Floats

__all__ = ["MOST_CHANNELS", "Diagram", "Identification", "Mode", "identify"]

Mask = NDArray[np.bool_]

MOST_CHANNELS = 200
DEFAULT_BAND_HZ = (0.04, 20.0)
_REGRESSORS = 360  # channels × rows of the past
_DEPTH_RANGE = (6, 30)
_TOP = 0.47  # of the record's own rate, where no filter of ours stands in the way
_LEAST_WINDOWS = 300  # an octave with fewer leaves its modes to the one above
_LEAST_CYCLES = 20
_HEARD_STDS = 4.0
_LEAST_PRESENCE = 0.8  # of the best channel's


@dataclass(frozen=True, eq=False)
class Identification:
    modes: list[Mode]
    diagrams: list[Diagram]  # none if the record is too short
    used: Mask  # (channels,); the others were dead, or show none of the modes
    duration_s: float  # for which all the used channels had readings


def identify(
    read: Callable[[], Iterable[Floats]],
    rate_hz: float,
    band_hz: tuple[float, float] = DEFAULT_BAND_HZ,
    depth: int | None = None,
) -> Identification:
    """`read` gives the record as consecutive arrays (rows, channels), NaN where a reading is missing.

    It is called again only if a channel dies or wakes on the way. `depth` is the most block rows to use.
    """
    octaves, used, alive, rows = _gather(read(), rate_hz, band_hz, depth, None)
    if np.any(used != alive):
        octaves, used, _, rows = _gather(read(), rate_hz, band_hz, depth, alive)
    duration_s = rows / rate_hz

    modes, diagrams = [], []
    models = _realisations(octaves)
    for model in models:
        low_hz = _LEAST_CYCLES / duration_s if model is models[-1] else LOWEST * model.rate_hz
        high_hz = (_TOP if model.rate_hz == rate_hz else HIGHEST) * model.rate_hz
        band = (max(low_hz, band_hz[0]), min(high_hz, band_hz[1]))
        if band[0] < band[1]:
            found, diagram = stable_modes(model, band)
            modes += found
            diagrams.append(diagram)

    modes = distinct(modes)
    # A dead sensor may still give noise, and its zeros would pass for a part of each shape.
    heard = used.copy()
    if modes:
        heard[used] = np.any([np.abs(one.shape) > _HEARD_STDS * one.shape_std for one in modes], axis=0)

    def widened(values: Floats) -> Floats:
        return np.where(heard, values[np.cumsum(used) - 1], np.nan)

    modes = [replace(one, shape=widened(one.shape), shape_std=widened(one.shape_std)) for one in modes]
    return Identification(modes, diagrams, heard, duration_s)


def _gather(
    record: Iterable[Floats],
    rate_hz: float,
    band_hz: tuple[float, float],
    depth: int | None,
    used: Mask | None,
) -> tuple[list[Octave], Mask, Mask, int]:
    """Gives the octaves, the channels in them, those that proved alive, and the number of complete rows.

    Without `used`, it takes the channels that are alive at the start.
    """
    cascade, presence, complete = None, np.zeros(1), 0
    for piece in pieces(record):
        moving = np.fmax.reduce(piece) > np.fmin.reduce(piece)  # a stuck sensor reads nothing
        piece = np.where(moving, piece, np.nan)
        presence = presence + np.isfinite(piece).sum(axis=0)
        if not presence.any():
            continue
        used = _alive(presence) if used is None else used
        cascade = cascade or Cascade(_octaves(rate_hz, band_hz, int(used.sum()), depth))
        cascade.add(piece[:, used])
        complete += int(np.isfinite(piece[:, used]).all(axis=1).sum())
    if cascade is None or used is None:
        return [], presence > 0, presence > 0, 0
    cascade.finish()
    return cascade.octaves, used, _alive(presence), complete


def _alive(presence: Floats) -> Mask:
    return np.asarray(presence >= _LEAST_PRESENCE * presence.max())


def _octaves(rate_hz: float, band_hz: tuple[float, float], channels: int, depth: int | None) -> list[Octave]:
    width = 2 * (depth or int(np.clip(_REGRESSORS // channels, *_DEPTH_RANGE)))
    rates_hz = [rate_hz]
    while HIGHEST * rates_hz[-1] / 2 > band_hz[0]:
        rates_hz.append(rates_hz[-1] / 2)
    return [Octave(each, channels, width if LOWEST * each < band_hz[1] else None) for each in rates_hz]


def _realisations(octaves: list[Octave]) -> list[Realisation]:
    models: list[Realisation] = []
    for octave in octaves:
        if moments := octave.moments:
            if moments.windows < _LEAST_WINDOWS:
                break
            if not (model := realise(moments.covariance(), moments.effective_windows, octave.rate_hz)):
                break
            models.append(model)
    return models
