import pickle
import re
from html import unescape

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.signal import welch

from models.outputs import DISPLACEMENT
from streams.stats.envelope import BUCKETS
from testbed.synthetic_results import MID_Z, START_NS, results, times
from testbed.synthetic_service import MARKUP, small_site
from testbed.tracking import with_a_past
from testbed.trial_output import ROTATION
from twin.results import AlarmEvent, Caveat, Results, SensorHealth, Series, Wind
from twin.util import formatting
from twin.views.report import Report
from twin.views.report.spectra import Spectra
from twin.views.report.wind import AgainstWind

NAN = np.nan
MID_Y = Series("mid", "y")


@pytest.fixture
def render(tmp_path):
    def render(*all_results, report=None, **options):
        report = report or Report(small_site())
        for piece in all_results:
            report.add(piece)
        report.write(tmp_path / "report.html", **options)
        return (tmp_path / "report.html").read_text(encoding="utf-8")

    return render


def words(html):
    body = re.sub(r"</t[dh]>", " ", html.partition("<body>")[2])
    return " ".join(unescape(re.sub(r"<[^>]*>", "", body)).split())


def wind(seconds, x_m_s, y_m_s, sensor="mast", bearing_deg=None):
    x, y = (np.broadcast_to(speed, len(seconds)).astype(float)[:, None] for speed in (x_m_s, y_m_s))
    return Wind(times(seconds), (sensor,), x, y, *[np.hypot(x, y)] * 3, bearing_deg)


def paths(svg):
    """The points (x, y) of each unbroken piece of the paths in some SVG, in pixels."""
    pieces = re.findall(r'M([^M"]*)', " ".join(re.findall(r'<path d=("[^"]*")', svg)))
    return [np.array(re.findall(r"-?[\d.]+", piece), float).reshape(-1, 2) for piece in pieces]


def shapes(html, role):
    """The first chart's pieces of one curve, as shares of its axes from the left and from the top."""
    chart = re.search(r'<svg class="plot.*?</svg>', html)[0]
    grid = np.concatenate(paths(re.sub(r'<g class=".*?</g>', "", chart)))
    curve = re.search(rf'<g class="{role}">.*?</g>', chart)
    return [(points - grid.min(axis=0)) / np.ptp(grid, axis=0) for points in paths(curve[0] if curve else "")]


def test_summary_and_table_give_the_peak_with_its_own_interval_and_caveats(render):
    text = words(
        render(
            results([0, 1], [[0.1, 0.2], [0.3, 0.1]], (MID_Z, MID_Y)),
            results([2, 3], [-0.45, 0.44], std_m=[[0.002], [0.1]], caveats=[[Caveat.EXTRAPOLATED], [0]]),
            results([2, 3], [0.0, 0.1], [MID_Y]),
            notes=["No data came from gnss-2."],
        )
    )
    assert "2026-01-01 00:00:00 to 2026-01-01 00:00:03 UTC (3 s), 2 series at 1 point" in text
    assert (
        "was −450.0 mm at mid in z (vertical), at 2026-01-01 00:00:02 UTC. "
        "Its 95 % interval is −453.9 to −446.1 mm. extrapolated"
    ) in text
    assert "mid y 200.0 190.2 to 209.8 2026-01-01 00:00:00 0.0 200.0 0 %" in text
    assert "No data came from gnss-2." in text
    assert "simulated" not in text.lower()


def test_caveats_are_shares_of_the_values_that_exist(render):
    caveats = [[Caveat.LACKS_SLOW_PART | Caveat.EXTRAPOLATED], [Caveat.EXTRAPOLATED], [7]]
    text = words(
        render(
            results([0, 1, 2], [1, 1, NAN], caveats=caveats),
            results([3], [1], relative_to_ns=(START_NS - 10**9,)),
            results([4], [1]),
        )
    )
    assert "Extrapolated: 50 % of the values" in text
    assert "Lacks slow part: 25 % of the values" in text
    assert "Lacks dynamic part" not in text
    assert re.search("Provisional zero: 25 % of the values. At mid .* 2025-12-31 23:59:59 UTC", text)
    assert "Gaps: 20 % of the record" in text


def test_a_series_that_stops_or_never_starts_is_missing(render):
    html = render(
        results(range(5), [[1, NAN]] * 5, (MID_Z, Series("dead", "x"))),
        results(range(10), [0] * 10, [MID_Y]),
    )
    assert "1000.0 1000.0 50 %" in words(html)
    assert "dead x no estimate" in words(html)
    assert "There is no estimate for west z, east z." in words(html)


@pytest.mark.parametrize("nothing", [Results(), results([], []), results([0], [NAN])])
def test_a_record_without_estimates_does_not_look_calm(render, nothing):
    assert "says nothing about how the bridge moved" in words(render(nothing))


def test_one_value_without_an_error_bar_is_reported_as_such(render):
    html = render(results([0], [0.1], std_m=NAN))
    assert "Its 95 % interval is unknown." in words(html)
    assert (len(shapes(html, "estimate")), len(shapes(html, "band"))) == (1, 0)


@pytest.mark.parametrize("step_s", [0.1, 600])
def test_gaps_break_the_plot_and_slow_rows_do_not(render, step_s):
    rows = np.r_[0:20, 30:41]
    html = render(*(results([row * step_s], [NAN if row == 35 else row]) for row in rows))
    spans = [(shape[:, 0].min(), shape[:, 0].max()) for shape in shapes(html, "estimate")]
    assert np.allclose(np.array(spans) * 40, [(0, 19), (30, 34), (36, 40)], atol=0.005)  # a tenth of a pixel


def test_a_long_record_keeps_a_one_sample_peak_in_bounded_memory(render):
    report, sizes = Report(small_site()), []
    for hour in range(100):
        value_m = np.zeros(3600)
        value_m[0] = hour == 25
        report.add(results(3600 * hour + np.arange(3600), value_m))
        sizes.append(len(pickle.dumps(report)))
    assert max(sizes) < 200_000  # the values alone are 2.9 MB
    (corners,) = shapes(render(report=report), "estimate")
    x, y = corners[corners[:, 1].argmin()]
    assert x == pytest.approx(0.25, abs=2 / BUCKETS)
    assert y < 0.1


def test_another_quantity_has_its_own_peaks_caveats_and_charts_in_its_own_unit(render):
    seconds = np.arange(200)
    displacement = results(seconds, 0.1 * np.sin(seconds))
    angle_rad = np.where(seconds == 7, -4e-4, 1e-4 * np.sin(seconds))
    rotation = results(seconds, angle_rad, [MID_Y], 2e-6, Caveat.EXTRAPOLATED, quantity=ROTATION)
    html = render(Results(wind=(wind(seconds, 3, 4),)), displacement, rotation)
    text = words(html)

    assert "The largest displacement was −100.0 mm at mid in z" in text
    assert "The largest rotation was −400.0 µrad at mid in y" in text
    assert "Its 95 % interval is −403.9 to −396.1 µrad. extrapolated" in text
    assert "Extrapolated: 100 % of the values of rotation." in text
    assert "mid y −400.0 −403.9 to −396.1 2026-01-01 00:00:07 −400.0 100.0 0 %" in text
    assert "Rotation against wind In µrad" in text
    assert "Spectra of rotation The power density of the estimates in µrad²/Hz" in text
    charts = re.findall(r'<svg class="plot.*?</svg>', html.partition("<h2>Rotation</h2>")[2])
    assert ">−400</text>" in charts[0]
    ids = re.findall(r' id="([^"]*)"', html)
    assert len(ids) == len(set(ids))


def test_truth_is_drawn_on_the_same_scale_and_the_score_is_marked_simulated(render):
    report = Report(small_site())
    report.add_truth(times(range(3)), [MID_Z], np.array([[0.0], [0.2], [0.1]]))
    html = render(results(range(3), [0, 0.2, 0.1]), report=report, score_rows=[("R²", "0.97")])
    assert np.array_equal(shapes(html, "truth"), shapes(html, "estimate"))
    assert "Score against the truth simulated R²0.97" in words(html)


def test_a_flood_of_notices_does_not_hide_a_critical_alarm(render):
    notices = [
        AlarmEvent(START_NS, "wind", "notice", event, "a", "") for event in ["raised", "cleared"] * 300
    ]
    critical = AlarmEvent(START_NS, "sag", "critical", "raised", "mid", "Past the limit")
    text = words(render(Results(alarms=(*notices, critical, *notices))))
    assert "1 at critical level, 600 at notice level. 1 still stood at the end: sag." in text
    assert "critical raised sag mid Past the limit" in text
    assert "101 of 1201" in text


@pytest.mark.parametrize("name", ['"><script>alert(1)</script>', "=1+1", "{{ 1+1 }}", r"$\frac{塔$"])
def test_names_stay_text_and_nothing_is_fetched(render, name):
    html = render(
        results([0], [1], [Series(name, "z")], relative_to_ns=(START_NS,)),
        Results(alarms=(AlarmEvent(START_NS, name, "notice", "raised", name, name, operator=name),)),
        Results(
            wind=(wind([0], 3, 4, sensor=name),),
            health=(SensorHealth(START_NS, f"{name} laser", "faulty", name),),
        ),
        report=Report(small_site(name, {name: (0, 0, 0)})),
        notes=[name],
        score_rows=[(name, name)],
    )
    assert "<script" not in html
    assert f"at {name} in z" in words(html)
    assert f"{name} laser" in words(html)
    assert not re.search(r"https?:|src=|url\(", html)


def test_rounding_suits_the_interval_and_hides_no_caveat():
    assert [formatting.display_value(-0.0123456, std) for std in (0.1, 0.005, 1e-5)] == [
        "−12",
        "−12.3",
        "−12.346",
    ]
    assert [formatting.percent(share) for share in (1e-6, 0.99999, 1)] == [
        "under 0.1 %",
        "over 99.9 %",
        "100 %",
    ]


def test_an_alarm_counts_once_at_its_highest_level(render):
    course = [("notice", "raised"), ("critical", "escalated"), ("notice", "eased"), ("warning", "escalated")]
    events = [AlarmEvent(START_NS, "sag", *step, "mid", "") for step in [*course, ("warning", "cleared")]]
    events.append(AlarmEvent(START_NS, "twist", "notice", "not-armed", "", "It has no zero."))
    text = words(render(Results(alarms=tuple(events))))
    assert "Alarms raised: 1 at critical level. None still stood at the end." in text
    assert "The rule twist was not armed. It has no zero." in text


@given(st.lists(st.integers(1, 4999), max_size=20, unique=True))
def test_the_spectrum_is_scipys_however_the_record_is_cut(cuts):
    seconds = np.arange(5000) / 10
    value_m = 0.05 * np.sin(2 * np.pi * 0.19 * seconds) + 0.01 * np.random.default_rng(0).normal(size=5000)
    spectra = Spectra()
    for rows in np.split(np.arange(5000), sorted(cuts)):
        spectra.add(results(seconds[rows], value_m[rows]).estimates[0])
    spectrum, (frequency_hz, density) = spectra.of(MID_Z), welch(value_m, fs=10, nperseg=1024)
    assert spectrum.density == pytest.approx(density[1:-1])
    assert spectrum.frequency_hz == pytest.approx(frequency_hz[1:-1])
    assert spectrum.frequency_hz[spectrum.peaks(3)] == pytest.approx([0.19], abs=0.005)


def test_no_spectrum_is_taken_across_gaps_or_of_the_slow_part_alone(render):
    value_m = np.sin(np.arange(3000))
    assert "Too few unbroken" not in render(results(np.arange(300), value_m[:300]))
    assert "Too few unbroken" in render(results(np.arange(3000) + np.arange(3000) // 100, value_m))
    assert "Too few unbroken" in render(results(range(3000), value_m, caveats=Caveat.LACKS_DYNAMIC_PART))


def test_late_displacement_meets_the_wind_of_its_own_minute():
    against, y_m_s = AgainstWind(across=True), [-10, 20, 20, 5, 5]
    for half in range(10):
        seconds = 30 * half + np.arange(30)
        against.add_wind(wind(seconds, 7, y_m_s[half // 2]))
        if half >= 3:
            value_m = y_m_s[(half - 3) // 2] / 100 + 0.01 * (-1) ** seconds
            against.add(results(seconds - 90, value_m).estimates[0])
        against.bin_minutes()
    against.bin_minutes(including_newest=True)
    response = against.of(DISPLACEMENT, MID_Z)
    assert sorted(response.wind_m_s) == [-10, 5, 20]
    assert response.mean == pytest.approx(response.wind_m_s / 100)
    assert response.high - response.low == pytest.approx(0.02)


def test_the_rose_points_to_where_the_wind_came_from(render):
    """The x axis points east, and the wind blows against it."""
    speed_m_s = np.r_[0.1, 0.1, NAN, np.full(7, 12), 27]
    gusty = wind(range(11), -speed_m_s, 0, bearing_deg=90)
    html = render(Results(wind=(gusty,)), report=Report(small_site(bearing_deg=90)))
    assert "gust was 27.0 m/s, at mast at 2026-01-01 00:00:10 UTC" in words(html)
    assert "averaged 11.1 m/s, most often from the east." in words(html)
    assert "Calm 20 %" in words(html)
    petals = (re.search(f'<g class="speed-{n}"><path d="M ([^"]*) Z', html)[1].split() for n in (3, 6))
    (inner, *_), (outer, *_) = arcs = [" ".join(petal).split(" L ") for petal in petals]
    _, first_y, _, inner_radius, *_, last_x, last_y = inner.split()
    centre_x, centre_y = map(float, arcs[0][1].split()[:2])
    assert (float(first_y) + float(last_y)) / 2 == pytest.approx(centre_y, abs=0.01)
    assert float(last_x) > centre_x  # so the petal points due east
    assert float(inner_radius) / float(outer.split()[3]) == pytest.approx(7 / 8, rel=1e-3)


def test_a_period_counts_its_empty_ends_and_knows_how_things_stood(render):
    def health(second, sensor, state, reason=""):
        return SensorHealth(int(times(second)), sensor, state, reason)

    changes = [health(0, f"{point} laser", "ok") for point in ("west", "mid", "east")]
    changes += [health(50, "mid laser", "faulty", "It is stuck."), health(125, "mid laser", "ok")]
    text = words(
        render(
            Results(
                alarms=(AlarmEvent(START_NS, "sag", "warning", "raised", "mid", ""),), health=tuple(changes)
            ),
            results(range(150), np.r_[9, np.full(149, 0.1)]),
            report=Report(small_site(), *times([100, 200]).tolist()),
        )
    )
    assert "largest displacement was 100.0 mm" in text
    assert "Gaps: 50 % of the record" in text
    assert "Alarms that already stood: sag (warning). No new alarm was raised." in text
    assert "throughout: mast (worked 0 % of the time), mid laser (worked 75 % of the time)." in text
    assert "It is stuck." in text


def test_a_flapping_sensor_takes_bounded_memory_and_keeps_its_exact_share(render):
    report = Report(small_site())
    for cycle in range(2000):
        changes = [(4 * cycle, "ok"), (4 * cycle + 3, "silent")]
        report.add(
            Results(health=tuple(SensorHealth(int(times(at)), "mast", state) for at, state in changes))
        )
    assert len(pickle.dumps(report)) < 20_000
    assert "mast (worked 75 % of the time)" in words(render(results([0, 8000], [0, 0]), report=report))


def test_the_structure_is_shown_over_time_and_a_damaged_database_costs_only_that(
    render, tmp_path, monkeypatch
):
    monkeypatch.chdir(tmp_path)  # the small site's folder
    assert "The structure over time" not in render()
    with_a_past(small_site(), reason=MARKUP)
    html = render()
    assert "A structural-change alarm stood when this report was made. Since about 2026-01-17" in words(html)
    assert "Version 0002, in use" in words(html)
    assert "deck_mass × 1.030" in words(html)
    assert "<script>" not in html
    (line,) = shapes(html, "estimate")
    before, after = (np.median(line[which, 1]) for which in (line[:, 0] < 0.8, line[:, 0] > 0.9))
    assert after - before > 0.3  # downwards

    (tmp_path / "tracking" / "modes.sqlite").write_bytes(b"garbled" * 100)
    assert "The structure's history is left out" in words(render())
