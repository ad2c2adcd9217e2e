"""The page as a control room uses it, in a real browser: events, ranges, crowded alarms and poor links."""

import html
import re
from dataclasses import replace
from datetime import UTC, datetime, timedelta
from urllib.parse import urlencode, urlsplit

import httpx
import numpy as np
import polars as pl
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st
from playwright.sync_api import expect

from testbed import tracking
from testbed.browser import throttle
from testbed.synthetic_results import START_NS, results, times
from testbed.synthetic_service import Service, small_site
from twin.jobs.export import export
from twin.jobs.report import report
from twin.results import Results, Series, Wind
from twin.store.incidents import latest_incidents
from twin.tracking import database
from twin.util.formatting import display_value, interval, moment
from twin.web import LiveFeed, serve

START = datetime(2026, 1, 1, tzinfo=UTC)
PHONE = {"viewport": {"width": 360, "height": 740}, "has_touch": True, "is_mobile": True}


@pytest.fixture
def service(tmp_path):
    return Service(tmp_path / "river")


def test_one_click_leads_from_an_alarm_to_its_own_page(show, service):
    service.measure(20).measure(3, sag_m=0.12, wind_m_s=(0, -15)).measure(10, sag_m=0.07)
    page = show(service)
    page.fill("#operator", "night shift")
    page.get_by_role("button", name="Acknowledge").click()
    expect(page.locator(".alarm")).to_contain_text("acknowledged")
    page.locator(".alarm").get_by_role("link").click()
    page.reload()  # the address holds the event

    expect(page.locator("#incident-title")).to_have_text("sagcritical")
    expect(page.locator("#incident-alarms")).to_contain_text("it still stands")
    peak = service.store.estimates().sort("value_m").row(0, named=True)
    displacement, wind = page.locator("#incident-worst > div").all()
    expect(displacement).to_contain_text(f"95 % interval {interval(peak['value_m'], peak['std_m'])} mm")
    expect(displacement).to_contain_text(f"{peak['point']}, {peak['time']:%Y-%m-%d %H:%M:%S}")
    expect(wind).to_contain_text("15.0 m/s")
    expect(page.locator("#incident-rows canvas")).to_have_count(2)
    expect(page.locator("#incident-events tr", has_text="acknowledged")).to_contain_text("By night shift")

    # The playback opens at the peak, and at the start the deck is at rest.
    mid = page.locator('#playback .elevation [data-point="mid"]:not(.unknown)')
    expect(page.locator("#playback-clock")).to_have_text(f"{peak['time']:%Y-%m-%d %H:%M:%S} UTC")
    sagged = float(mid.get_attribute("cy"))
    page.fill("#playback-time", "5000")
    expect(page.locator("#playback-clock")).to_contain_text("00:00:05")
    assert float(mid.get_attribute("cy")) < sagged - 5  # pixels count downwards
    page.get_by_role("button", name="Play").click()
    expect(page.locator("#playback-clock")).to_contain_text("00:00:06")

    with page.expect_download() as download:
        page.get_by_role("link", name="Download the report").click()
    assert f"<strong>{display_value(peak['value_m'], peak['std_m'])} mm" in download.value.path().read_text()


def test_the_events_view_lists_storms_and_alarms_and_each_has_a_page(show, tmp_path):
    site = small_site(capture={"before_s": 5, "after_s": 5, "storm_m_s": 20})
    service = (
        Service(tmp_path, site)
        .measure(700, wind_m_s=(0, -25))
        .measure(40, wind_m_s=(0, -25), silent=["east laser"])
    )
    page = show(service, query="?view=events")
    expect(page.locator("#incidents a")).to_have_text([re.compile("silent-sensor"), re.compile("storm")])
    page.get_by_role("link", name="storm").click()
    expect(page.locator("#incident-worst")).to_contain_text("25.0 m/s")
    page.go_back()
    page.get_by_role("link", name="silent-sensor").click()
    expect(page.locator("#incident-alarms")).to_contain_text("east laser")


@pytest.mark.parametrize(("after_s", "longest_s", "sag_m"), [(1200, 3600, 0.0), (5, 60, 0.12)])
def test_a_captured_alarm_lasts_until_it_clears_whenever_its_capture_ends(
    tmp_path, after_s, longest_s, sag_m
):
    rule = {"name": "sag", "kind": "displacement", "unit": "mm", "critical": 100, "capture": True}
    site = small_site(alarm=[rule], capture={"after_s": after_s, "longest_s": longest_s})
    service = Service(tmp_path, site).measure(20).measure(5, sag_m=0.12).measure(700, sag_m=sag_m)
    (incident,), (capture,) = latest_incidents(service.store, 10), service.store.captures()
    cleared_ns = [event.time_ns for event in service.store.events() if event.event == "cleared"]
    assert (capture.end_ns is None) == bool(cleared_ns) == (sag_m == 0)
    assert incident.ended_ns == max(cleared_ns, default=None)


def test_the_response_to_load_is_on_the_page_and_in_the_report(show, service):
    service.measure(20).measure(3, sag_m=0.12)
    load_m = np.array([[-0.001], [-0.0046], [-0.002]])
    load = {
        "load_m": load_m,
        "load_std_m": np.full((3, 1), 1e-4),
        "delay_s": service.store.estimates()["delay_s"][0],
    }
    service.publish(results([23.1, 23.2, 23.3], load_m - 0.2, **load))
    page = show(service)
    expect(page.locator("#axes .load")).to_have_text("Load alone: −2.00 ± 0.20 mm")
    page.get_by_label("Load alone", exact=True).check()
    page.get_by_role("img", name="Load alone, without thermal movement").hover()
    expect(page.locator("#axes .motion figcaption")).to_contain_text("Load alone")

    page.locator(".alarm").get_by_role("link").click()
    expect(page.locator("#incident-worst")).to_contain_text("Load alone: −4.60 ± 0.20 mm")
    with page.expect_download() as download:
        page.get_by_role("link", name="Download the report").click()
    assert re.search(r"thermal movement, was\s+<strong>−4.60 mm", download.value.path().read_text())


def test_no_card_of_all_sites_says_live_once_the_server_has_gone(browser, tmp_path):
    services = [Service(tmp_path / name, small_site(name)).measure(5) for name in ("river", "gorge")]
    with browser.new_page() as page:
        with serve([service.running for service in services]) as url:
            page.goto(url)
            expect(page.locator(".site .pill")).to_have_text(["Live"] * 2)
        expect(page.locator(".site .pill")).to_have_text(["No connection"] * 2)
        expect(page.locator("#sites")).not_to_contain_text("No alarm stands")


def test_any_range_has_one_peak_on_the_page_in_the_api_the_report_and_the_export(show, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)  # the small site's folder
    service, random = Service(tmp_path / "data"), np.random.default_rng(0)
    seconds = np.arange(0, 3 * 3600, 1.3)
    seconds = seconds[(seconds < 4000) | (seconds > 4500)]
    value_m, std_m = 0.05 * random.standard_t(4, len(seconds)), random.lognormal(-5, 1, len(seconds))
    for rows in np.array_split(np.arange(len(seconds)), 7):
        service.store.commit()
        service.publish(results(seconds[rows], value_m[rows], std_m=std_m[rows, None]))
    page = show(service)
    url = page.url.partition("?")[0]

    def on_the_page_and_in_the_api(period):
        query = {"point": "mid", "start": period[0].isoformat(), "end": period[1].isoformat()}
        page.goto(f"{url}?view=history&{urlencode(query)}")
        expect(page.locator("#history")).to_have_attribute("aria-busy", "false")
        history = httpx.get(
            f"{url}api/history", params=query | {"axis": "z"}, trust_env=False, verify=False
        ).json()
        peaks = filter(None, (history["lowest"], history["highest"]))
        shown = page.locator('#history [data-axis="z"] dl').text_content()
        return shown, max(peaks, key=lambda peak: abs(peak["value"]), default=None)

    def check(start_ms, length_ms, is_stored):
        period = [START + timedelta(milliseconds=at_ms) for at_ms in (start_ms, start_ms + length_ms)]
        shown, answered = on_the_page_and_in_the_api(period)
        time_ns = times(seconds)
        inside = (time_ns >= START_NS + start_ms * 10**6) & (
            time_ns < START_NS + (start_ms + length_ms) * 10**6
        )
        if not inside.any():
            assert (shown, answered) == ("Nothing is stored for this range.", None)
            return
        row = np.flatnonzero(inside)[np.abs(value_m[inside]).argmax()]
        when, value = moment(time_ns[row]), display_value(value_m[row], std_m[row])
        assert (answered["time"], answered["text"]) == (time_ns[row] / 1e6, value)
        assert answered["half_width"] == pytest.approx(1960 * std_m[row], abs=1e-3)
        assert re.search(f"{when}{value} ± [0-9.]+ mm95 %: {answered['interval']}", shown)
        if not is_stored:  # Commands read the rest from a journal, which this service lacks.
            return

        out = tmp_path / f"{start_ms} {length_ms}"
        export(service.site, out, *period)
        exported = (
            pl.read_parquet(out / "displacement.parquet").sort(pl.col("value_m").abs()).row(-1, named=True)
        )
        assert exported["time"].timestamp() == time_ns[row] / 1e9
        assert interval(exported["value_m"], exported["std_m"]) == answered["interval"]
        report(service.site, out, start=period[0], end=period[1])
        headline = re.search('<p class="headline">.*?</p>', (out / "report.html").read_text(), re.S)[0]
        for words in (f">{value} mm<", f"{when} UTC", f"interval is {answered['interval']} mm"):
            assert words in html.unescape(headline)

    check(9_000_100, 1_700_000, is_stored=False)  # across the last file and the batch in memory
    service.store.commit()

    @settings(max_examples=8)
    @given(st.integers(-600_000, 11_000_000), st.integers(1000, 12_000_000))
    @example(4_001_000, 400_000)  # a gap, whose first minute and hour hold data
    @example(4_001_000 - 40 * 86_400_000, 40 * 86_400_000)
    @example(3_599_500, 3_601_000)
    def for_any_range(start_ms, length_ms):
        check(start_ms, length_ms, is_stored=True)

    for_any_range()


def test_of_two_points_with_one_peak_an_events_page_and_its_report_name_the_same(tmp_path):
    service = Service(tmp_path, small_site(positions_m={"left": (0, 5, 0), "right": (0, -5, 0)}))
    service.measure(10, sag_m=0.07).publish(results([10], [-0.2, -0.2], service.site.displacement_series))
    with serve([service.running]) as url, httpx.Client(base_url=url, trust_env=False, verify=False) as client:
        event = {"id": service.monitor.active_alarms[0].alarm_id}
        assert client.get("api/incident", params=event).json()["worst"][0]["point"] == "left"
        assert "at <b>left</b> in z" in client.get("api/report", params=event, timeout=60).text


def test_history_shows_the_strongest_anemometer(show, tmp_path):
    site = small_site()
    second = site.sensors[-1].model_dump(exclude_unset=True, by_alias=True) | {
        "name": "top",
        "columns": {"x": "p", "y": "q"},
    }
    site = small_site(
        sensor=[*(one.model_dump(exclude_unset=True, by_alias=True) for one in site.sensors), second]
    )
    service, speed = Service(tmp_path, site), np.array([[10.0, 31.5], [12.0, 20.0]])
    service.publish(results([0, 1], [0, 0]))
    service.publish(
        Results(wind=(Wind(times([0, 1]), ("mast", "top"), 0 * speed, speed, speed, speed, speed, None),))
    )
    wind = show(service, query="?view=history").locator('#history [data-axis="speed"]')
    expect(wind.locator("h3")).to_have_text("Wind at top, the strongest")
    expect(wind.locator("dd")).to_have_text("31.5 m/s")


def test_after_a_drill_history_opens_on_its_data_and_the_address_keeps_the_range(show, tmp_path):
    service = Service(tmp_path, simulated=False).measure(30, sag_m=0.02)
    page = show(service)
    expect(page.locator("#state")).to_have_text("Behind")
    expect(page.locator("#notice")).to_contain_text("not the bridge as it is now")
    expect(page.locator("#point")).to_have_css("filter", "none")

    service.now_s = 60
    expect(page.locator("#state")).to_have_text("Stale")
    page.get_by_role("link", name="History").click()
    lowest = page.locator('#history [data-axis="z"] dd').last
    expect(lowest).to_contain_text("−20.")
    expect(page.locator("#history-stored")).to_contain_text("from 2026-01-01 00:00:00 to 2026-01-01 00:00:2")

    page.get_by_role("button", name="1 hour").click()
    expect(page.locator("#history-start")).to_have_value(re.compile("2025-12-31T23:00"))
    page.fill("#history-end", "2025-12-31T23:30")
    page.reload()
    expect(page.locator("#history-rows")).to_contain_text("Nothing is stored")
    expect(page.locator("#history-end")).to_have_value("2025-12-31T23:30")
    page.go_back()
    expect(page.get_by_role("button", name="1 hour")).to_have_attribute("aria-pressed", "true")
    expect(lowest).to_contain_text("−20.")


def test_a_mode_that_the_last_two_minutes_lack_keeps_its_value_and_none_is_left_out(
    show, tmp_path, monkeypatch
):
    monkeypatch.chdir(tmp_path)
    service, count = Service(tmp_path / "data"), 40
    names, random = [channel.name for channel in service.site.channels], np.random.default_rng(0)
    hz, hour_ns = 0.2 * 1.1 ** np.arange(count), tracking.START_NS + 3600 * 10**9
    with database.writing(service.site.folder) as modes_db:
        for span, found in (((tracking.START_NS, hour_ns), hz), ((hour_ns, hour_ns + 120 * 10**9), hz[:0])):
            shapes = random.normal(size=(len(found), len(names)))
            modes_db.add(
                database.Window(*span, 15.0, 5.0, 1.0, names, found, 2e-3 * found, 0 * found + 0.01, shapes)
            )
    page = show(service, query="?view=structure")
    tiles = page.locator("#frequency-tiles figcaption")
    expect(tiles).to_have_count(count + 1)  # and the temperature
    expect(tiles.first).to_have_text(
        re.compile(r"0.2000 Hz.*0.00 ± .*(Baseline|median) 0.2000 Hz. Last found 2026-01-01 00:30")
    )


def test_ten_minutes_of_a_fast_site_open_over_a_slow_link(browser, tmp_path):
    positions_m = {f"p{number}": (number, 0, 0) for number in range(30)}
    service, series = (
        Service(tmp_path, small_site(positions_m=positions_m)),
        [Series(point, "z") for point in positions_m],
    )
    value_m = np.sin(np.arange(30_000)[:, None] / 997 + np.arange(len(series)))
    value_m[-1] = 0.25
    service.feed.publish(results(np.arange(len(value_m)) / 50, value_m, series))
    with serve([service.running]) as url, browser.new_page() as page:
        throttle(page, mbit_s=2)
        with page.expect_response(re.compile("api/update")) as first:
            page.goto(url)
        expect(page.locator(".value")).to_have_text("250.0 mm")
        assert first.value.request.sizes()["responseBodySize"] < 50_000

        with page.expect_response(re.compile("since=0")) as longer:
            page.check("#show-history")
        assert max(len(trace["columns"]["time"]) for trace in longer.value.json()["series"]) == 30_000


def test_an_open_page_tells_a_new_token_from_an_outage_and_follows_a_new_name(
    browser, service, tmp_path, monkeypatch
):
    monkeypatch.setenv("TWIN_TOKEN", "the-first-of-two-tokens")
    with browser.new_page() as page:
        with serve([service.measure(5).running]) as url:
            page.request.post(
                f"{url}session?name=wall", headers={"Authorization": "Bearer the-first-of-two-tokens"}
            )
            page.goto(f"{url}?site=river")
            expect(page.locator("#session span")).to_have_text("wall (shared token)")
        with serve(
            [Service(tmp_path / "renamed", small_site("estuary")).measure(5).running], urlsplit(url).port
        ):
            expect(page.locator("h1")).to_have_text("estuary")
            expect(page.locator("#state")).to_have_text("Live")

        monkeypatch.setenv("TWIN_TOKEN", "the-second-of-two-tokens")
        with serve([service.running], urlsplit(url).port):
            expect(page.locator("#state")).to_have_text("Signed out")
            page.get_by_role("button", name="Sign in").click()
            page.fill("#token", "the-second-of-two-tokens")
            page.keyboard.press("Enter")
            expect(page.locator("#state")).to_have_text("Live")


def test_a_new_alarm_is_in_view_above_the_acknowledged_and_a_shelf_says_who_and_why(show, tmp_path):
    limits = {f"old {number}": {"critical": 20 + number} for number in range(5)} | {"new": {"notice": 100}}
    rules = [{"name": name, "kind": "displacement", "unit": "mm"} | limit for name, limit in limits.items()]
    service = Service(tmp_path, small_site(alarm=rules)).measure(10, sag_m=0.05)
    page = show(service)
    page.set_viewport_size({"width": 1280, "height": 800})
    page.fill("#operator", "night shift")
    for count in range(5):
        expect(page.locator(".alarm.acknowledged")).to_have_count(count)
        page.get_by_role("button", name="Acknowledge").first.click()
    expect(page.locator(".alarm.acknowledged")).to_have_count(5)
    page.locator(".alarm").last.scroll_into_view_if_needed()
    service.measure(10, sag_m=0.12)
    new = page.locator(".alarm", has_text="new")
    expect(new).to_be_in_viewport(ratio=0.99)
    expect(page.locator("#alarm-count")).to_have_attribute("data-tone", "critical")

    new.get_by_role("button", name="Shelve").click()
    page.select_option("#shelf-duration", label="7 days")
    page.locator("#shelf-note").press_sequentially("Load test\n")
    expect(new).to_contain_text("by night shift. For 7 d. Load test")


def test_on_a_phone_no_tab_breaks_and_a_tap_reads_a_chart(browser, service):
    with serve([service.measure(70, sag_m=0.02).running]) as url, browser.new_page(**PHONE) as page:
        page.goto(url)
        for view, chart in (("Live", "#point .motion"), ("History", '#history [data-axis="z"] .chart')):
            page.get_by_role("link", name=view).tap()
            page.locator(f"{chart} canvas[width]").tap()
            expect(page.locator(f"{chart} .readout")).to_have_text(re.compile(r"−(19|20)\.\d.* mm, .*00:00:"))
        assert (
            len(
                {
                    (box["y"], box["height"])
                    for box in (tab.bounding_box() for tab in page.locator("nav a").all())
                }
            )
            == 1
        )
        assert page.evaluate("document.documentElement.scrollWidth") == 360


def test_a_site_whose_estimates_are_late_says_so(show, service):
    feed = LiveFeed(service.site, monotonic_s=lambda: 0, wall_clock_ns=lambda: START_NS + 24 * 10**9)
    feed.publish(results([0.9, 1], [0, 0], delay_s=22))
    service.running = replace(service.running, feed=feed)
    expect(show(service).locator("#state")).to_have_text("Live, 23 s late")
