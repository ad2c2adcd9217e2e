"""Turns the summary of a record into the sections of the report, and fills the template with them."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from markupsafe import Markup

from models.outputs import DISPLACEMENT, Quantity
from twin.errors import SiteError
from twin.results import Caveat, Series
from twin.util import formatting
from twin.views.caveats import CAVEAT_WORDS, caveat_words
from twin.views.charts import Chart, Size, chart_svg
from twin.views.html import write_page
from twin.views.report import figures
from twin.views.report.availability import Outage, Strip, percent_of_period, sensor_strip
from twin.views.report.record import RecordSummary
from twin.views.report.slow_sections import slow_sections
from twin.views.report.structure import structure_section
from twin.views.report.summaries import EstimateSummary, Peak
from twin.views.report.wind import CLASSES_M_S, WindSummary
from twin.views.report.wind_rose import BESIDE_ROSE, SPEED_COLOURS, wind_rose
from twin.views.time_charts import SMALL, WIDE, envelope_chart, time_ticks
from twin.views.trends import trends

ALL_WIDE_UP_TO = 4  # series; with more, only the largest in each axis gets a wide chart
_WORKED_THROUGHOUT = 0.999  # of the period

Span = tuple[int, int]


@dataclass(frozen=True)
class QuantitySection:
    """What the report says of one quantity that has estimates. A chart is None where it has no data."""

    quantity: Quantity
    summary: EstimateSummary
    series: list[Series]  # in the order of the tables
    largest: Peak
    by_axis: dict[str, Peak]  # the largest in each axis
    unestimated: list[str]  # the series that the site should have reported, and did not
    count: int  # of values
    expected_count: int  # of values, had there been no gaps
    caveats: Counter[Caveat]
    wide_charts: dict[Series, Chart | None]
    small_charts: dict[Series, Chart | None]
    wind_charts: dict[Series, Chart]
    spectra: dict[Series, Chart | None]

    @property
    def points(self) -> int:
        return len({series.point for series in self.series})


@dataclass(frozen=True)
class WindSection:
    """The wind at the anemometer with the highest gust."""

    anemometer: str
    summary: WindSummary
    chart: Chart
    rose: Markup


@dataclass(frozen=True)
class AvailabilitySection:
    estimates: Strip
    sensors: list[Strip]
    interrupted: list[Strip]  # those of `sensors` that did not work throughout
    time_ticks: list[tuple[float, str]]  # per cent from the left, and the label


def write_report(
    record: RecordSummary, path: Path, notes: Sequence[str], score_rows: Sequence[tuple[str, str]]
) -> None:
    structure = None
    try:
        structure = structure_section(trends(record.site))
    except SiteError as error:  # the record's own findings are still worth having
        notes = [*notes, f"The structure's history is left out. {error}"]

    record.against_wind.bin_minutes(including_newest=True)
    span = record.span
    sections: dict[Quantity, QuantitySection] = {}
    for quantity in record.quantities:
        if span and (section := _quantity_section(record, quantity, span)):
            sections[quantity] = section
    leading = next(
        (quantity for quantity in record.quantities if _is_expected(record, quantity)), DISPLACEMENT
    )
    write_page(
        path,
        "views/report/templates/report.html",
        say=formatting,
        svg=chart_svg,
        caveat_words=caveat_words,
        CAVEAT_WORDS=CAVEAT_WORDS,
        CLASSES_M_S=CLASSES_M_S,
        SPEED_COLOURS=SPEED_COLOURS,
        DISPLACEMENT=DISPLACEMENT,
        site=record.site,
        span=span,
        notes=notes,
        score_rows=score_rows,
        simulated=bool(score_rows or record.quantities[DISPLACEMENT].truth.span),
        sections=list(sections.values()),
        unestimated=[
            quantity
            for quantity in record.quantities
            if quantity not in sections and _is_expected(record, quantity)
        ],
        alarms=record.alarms,
        knows_the_deck=record.knows_the_deck,
        wind=span and _wind_section(record, span),
        availability=span and _availability_section(record, sections.get(leading), span),
        structure=structure,
        assessment=record.assessment.tables(record.site),
        slow=slow_sections(record.site, record.slow, span) if span else [],
    )


def _is_expected(record: RecordSummary, quantity: Quantity) -> bool:
    """A site of gauges alone has no displacement to miss."""
    return quantity != DISPLACEMENT or bool(record.site.displacement_series)


def _quantity_section(record: RecordSummary, quantity: Quantity, span: Span) -> QuantitySection | None:
    """Returns None for a quantity with no estimate."""
    kept = record.quantities[quantity]
    summaries = kept.summary.series
    peaks = [summary.peak for summary in summaries.values() if summary.peak]
    if not peaks:
        return None
    # Of equal peaks, as at a deck's two edges, the page too names the earliest and then the first by name.
    peaks.sort(key=lambda peak: (-abs(peak.value), peak.time_ns, peak.series), reverse=True)
    by_axis = dict(sorted({peak.series.axis: peak for peak in peaks}.items()))  # the last of each is kept
    leading = [peak.series for peak in by_axis.values()]
    point_rank = {point: rank for rank, point in enumerate(dict.fromkeys(point for point, _ in summaries))}
    ordered = sorted(summaries, key=lambda series: (point_rank[series.point], series.axis))
    wide, small = (ordered, []) if len(ordered) <= ALL_WIDE_UP_TO else (leading, ordered)
    estimated = {peak.series for peak in peaks}

    def time_chart(series: Series, size: Size, widening: int, widths: tuple[float, float]) -> Chart | None:
        estimate, truth = kept.envelope.of(series, widening), kept.truth.of(series, widening)
        return (
            envelope_chart(estimate, truth, span, size, quantity.display_scale, widths) if estimate else None
        )

    row_size = figures.size_in_row(len(leading))
    responses = {series: record.against_wind.of(quantity, series) for series in leading}
    return QuantitySection(
        quantity=quantity,
        summary=kept.summary,
        series=ordered,
        largest=peaks[-1],
        by_axis=by_axis,
        unestimated=[
            " ".join(series) for series in record.site.reported.get(quantity, ()) if series not in estimated
        ],
        count=sum(summary.count for summary in summaries.values()),
        expected_count=sum(summary.expected_count(*span) for summary in summaries.values()),
        caveats=+kept.summary.caveats,
        wide_charts={series: time_chart(series, WIDE, 1, (1.0, 0.5)) for series in wide},
        small_charts={series: time_chart(series, SMALL, 4, (0.6, 0.3)) for series in small},
        wind_charts={
            series: figures.response_chart(response, quantity, row_size)
            for series, response in responses.items()
            if response
        },
        spectra={
            series: figures.spectrum_chart(kept.spectra.of(series), quantity, row_size) for series in leading
        },
    )


def _wind_section(record: RecordSummary, span: Span) -> WindSection | None:
    name = max(record.anemometers, key=lambda name: record.anemometers[name].gust_m_s, default="")
    gust, mean = record.wind_envelope.of(Series(name, "gust")), record.wind_envelope.of(Series(name, "mean"))
    if gust is None:
        return None
    summary = record.anemometers[name]
    chart = envelope_chart(gust, mean, span, BESIDE_ROSE, 1.0, (1.0, 1.2))
    return WindSection(
        name, summary, chart, wind_rose(summary, record.site.bearing_deg, record.knows_the_deck)
    )


def _availability_section(
    record: RecordSummary, leading: QuantitySection | None, span: Span
) -> AvailabilitySection:
    """The strip of estimates is that of the series with the largest value of the `leading` quantity."""
    start_ns, end_ns = span
    label, share, gaps = "Estimates", 0.0, [span]
    if leading:
        series = leading.largest.series
        summary, envelope = (
            leading.summary.series[series],
            record.quantities[leading.quantity].envelope.of(series),
        )
        label, share = f"Estimates, {' '.join(series)}", summary.count / summary.expected_count(*span)
        gaps = envelope.gaps(*span) if envelope else gaps
    names = [sensor.name for sensor in record.site.sensors] if record.sensors else []
    strips = [sensor_strip(name, record.sensors.get(name), *span) for name in names]
    ticks = time_ticks(start_ns, max(end_ns, start_ns + 1), 5)
    return AvailabilitySection(
        estimates=Strip.of(label, share, [Outage(*gap, "silent") for gap in gaps], *span),
        sensors=strips,
        interrupted=[strip for strip in strips if strip.share < _WORKED_THROUGHOUT],
        time_ticks=[(round(percent_of_period(tick_ns, *span), 2), text) for tick_ns, text in ticks.items()],
    )
