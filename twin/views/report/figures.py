"""The report's charts that are not against time: spectra, and the response to wind."""

import math

import numpy as np

from models.outputs import Quantity
from twin.views.charts import Chart, Curve, Scale, Size
from twin.views.report.spectra import PowerSpectrum
from twin.views.report.wind import WindResponse
from twin.views.time_charts import WIDE

_COLUMN_GAP = 12  # pixels, as in report.css
_DECADES = 7  # of a spectrum's density that are shown
_LABELLED_PEAKS = 3
_SUPERSCRIPT = str.maketrans("-0123456789", "⁻⁰¹²³⁴⁵⁶⁷⁸⁹")


def size_in_row(charts: int) -> Size:
    """Returns the size of each of some charts that share the page's width, at most three to a row."""
    columns = min(charts, 3)
    return Size((WIDE.width - _COLUMN_GAP * (columns - 1)) // columns, WIDE.height)


def response_chart(response: WindResponse, quantity: Quantity, size: Size) -> Chart:
    """Both axes reach zero, so that a storm is not mistaken for the whole range of wind."""
    wind_m_s, each_bin_apart = response.wind_m_s, range(len(response.wind_m_s))
    low, mean, high = quantity.display_scale * np.array([response.low, response.mean, response.high])
    return Chart(
        size,
        Scale(min(wind_m_s.min() - 1, 0), max(wind_m_s.max() + 1, 0), 6),
        Scale.around(np.r_[0, low, high], 5),
        [
            Curve("range", wind_m_s, low, high, 4, each_bin_apart),
            Curve("dots", wind_m_s, mean, mean, 5, each_bin_apart),
        ],
    )


def spectrum_chart(spectrum: PowerSpectrum | None, quantity: Quantity, size: Size) -> Chart | None:
    """Plots the logarithm of the density, in display units squared per Hz, against that of the frequency."""
    if spectrum is None or not spectrum.density.max() > 0:
        return None
    density = quantity.display_scale**2 * spectrum.density
    top = math.log10(density.max()) + 0.8  # which leaves room for the labels
    bottom = top - _DECADES
    x, y = np.log10(spectrum.frequency_hz), np.log10(np.maximum(density, 10**bottom))

    def are_apart(peak: int, other: int) -> bool:
        return bool(abs(x[peak] - x[other]) > 0.14 * np.ptp(x) or abs(y[peak] - y[other]) > 0.09 * _DECADES)

    labelled: list[int] = []
    for peak in spectrum.peaks(_LABELLED_PEAKS):
        if all(are_apart(peak, other) for other in labelled):
            labelled.append(peak)
    decimals = max(-math.floor(math.log10(2 * spectrum.frequency_hz[0])), 0)  # as many as it resolves

    round_hz = [digit * 10.0**power for power in range(-9, 3) for digit in (1, 3)]
    last_x = x[0] + 0.98 * np.ptp(x)  # so that the last label fits
    x_ticks = {math.log10(hz): f"{hz:g}" for hz in round_hz if x[0] <= math.log10(hz) < last_x}
    powers = range(math.ceil(bottom), math.floor(top) + 1)
    return Chart(
        size,
        Scale(x[0], x[-1], x_ticks),
        Scale(bottom, top, {power: "10" + str(power).translate(_SUPERSCRIPT) for power in powers}),
        [Curve("line", x, y, y, 1.2)],
        [(x[peak], y[peak], f"{spectrum.frequency_hz[peak]:.{decimals}f}") for peak in labelled],
    )
