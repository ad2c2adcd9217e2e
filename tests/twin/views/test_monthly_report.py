import os
import re
import threading
from dataclasses import replace
from datetime import datetime

import numpy as np
import polars as pl
import pytest

from streams.times import DAY_NS, HOUR_NS
from testbed.mailbox import Mailbox
from testbed.servers import until
from testbed.service import gusty, make_site, seconds_of
from testbed.simulated_service import SimulatedService
from testbed.slow_year import DAY, END_NS, MONTH, fill_store, gauge_site, readings, statistics
from testbed.synthetic_site import saved
from twin.assessments import Crossing, Fatigue
from twin.cli import app
from twin.errors import SiteError
from twin.jobs.monthly_report import monthly_report
from twin.results import AlarmEvent, Results
from twin.service import scheduler
from twin.service.report_schedule import report_due
from twin.service.settings import ServiceSettings
from twin.service.site_runner import open_site_runner
from twin.sinks.notify.reports import report_path
from twin.store import Store
from twin.util.months import Month
from twin.util.progress import ignore_progress
from twin.views.monthly.channels import channel_months, daily_temperature_c, thermometer_of
from twin.views.monthly.record import MonthlyRecord
from twin.views.monthly.summary import summarise

MARCH = Month.named(MONTH, 0, "UTC")
RULE = '[[alarm]]\nkind = "reading"\nsensors = "crack-1"\nunit = "mm"\nwarning = 5\ncritical = 9\n'
DETAIL = '[[detail]]\nname = "<b>weld"\ngauge = "strain-0"\ncategory_mpa = 71\n'
SUBSCRIBERS = 'security = "none"\nmonthly_report = true\nto = "{}"\n'


def summary_of(site, table, **results):
    record = MonthlyRecord(site, MARCH)
    record.add(Results(statistics=tuple(statistics(site, table)), **results))
    thermometer = thermometer_of(record)
    return summarise(record, channel_months(record, daily_temperature_c(record, thermometer)), thermometer)


def event(days_before_the_end, kind, level="warning", alarm_id="a"):
    time_ns = END_NS - days_before_the_end * DAY_NS
    return AlarmEvent(time_ns, "reading", level, kind, "crack-1", "It read 6 mm.", str(time_ns), alarm_id)


def test_a_step_and_a_drift_are_found_and_the_seasons_are_not(tmp_path):
    site = gauge_site(tmp_path, 12, RULE)
    table = readings(12, steps={"crack-1": 5}, drifts={"tilt-2": 10}).gather_every(6)
    changed, drifted = summary_of(site, table).findings
    assert changed.title.startswith("A reading has changed")
    assert changed.evidence.startswith("The sensor crack-1 reads")
    assert drifted.title.startswith("A reading has drifted")
    assert drifted.evidence.startswith("The reading of tilt-2 (y) has")
    assert (
        summary_of(site, readings(12).gather_every(6)).headline == "Nothing that was measured needs action."
    )


@pytest.mark.parametrize(
    ("events", "headline"),
    [
        ([event(50, "raised"), event(40, "cleared")], "Nothing that was measured needs action"),
        ([event(20, "raised"), event(10, "cleared")], "Nothing that was measured is urgent"),
        (
            [event(20, "raised"), event(15, "escalated", "critical"), event(10, "cleared")],
            "1 matter needs action",
        ),
        ([event(50, "raised")], "1 matter needs action now"),
        ([event(20, "raised"), event(-1, "cleared")], "1 matter needs action now"),
        ([event(50, "not-armed", alarm_id="")], "Nothing that was measured is urgent"),
    ],
)
def test_the_headline_follows_the_alarms_as_they_stood_in_the_month(tmp_path, events, headline):
    summary = summary_of(gauge_site(tmp_path, 2, RULE), readings(2, 31).gather_every(6), alarms=tuple(events))
    assert summary.headline.startswith(headline)


def test_gaps_and_a_lack_of_limits_never_look_safe(tmp_path):
    site, table = gauge_site(tmp_path, 2), readings(2, 62)
    half = pl.when(pl.int_range(pl.len()) < 46.5 * DAY).then("crack-1")
    gaps, no_limits = summary_of(site, table.with_columns(half).gather_every(6)).findings
    assert "crack-1 (50 %)" in gaps.evidence
    assert no_limits.title == "No limits are set for this bridge."
    assert summary_of(site, table.head(35 * DAY).gather_every(6)).findings[0].title.endswith("on 2026-03-04.")
    assert summary_of(site, table.head(DAY)).headline.startswith("There are no data for March 2026")


def test_the_store_and_the_results_give_the_same_days_across_a_change_of_the_clocks(tmp_path):
    site, table = gauge_site(tmp_path, 2), readings(2, 40).filter(pl.col("time").dt.hour() != 7)
    month = Month.named("2026/3", 0, "Europe/Oslo")
    stored, streamed = MonthlyRecord(site, month), MonthlyRecord(site, month)
    stored.read(fill_store(site, table), ignore_progress)
    streamed.add(Results(statistics=tuple(statistics(site, table))))
    key = "channels", "crack-1", "value"
    for name, array in vars(stored.daily.of(key)).items():
        np.testing.assert_allclose(getattr(streamed.daily.of(key), name), array)
    assert len(hours := stored.daily.hours_with_data(key)) == 31 * 24 - 1
    assert (~hours).sum() == 31
    in_month = table.filter(pl.col("time").dt.convert_time_zone("Europe/Oslo").dt.month() == 3)["crack-1"]
    days = stored.daily.of(key, 0)
    assert [1e3 * days.average, 1e3 * days.highest] == pytest.approx([in_month.mean(), in_month.max()])


def test_it_is_made_from_logger_files(tmp_path):
    site, files = gauge_site(tmp_path, 1), saved(readings(1, 3), tmp_path)
    monthly_report(site, tmp_path / "march.html", MONTH, files)
    page = (tmp_path / "march.html").read_text(encoding="utf-8")
    assert "The data begin on 2026-03-29." in page
    assert "for over a tenth" not in page
    with pytest.raises(SiteError, match="gives nothing for January 2026"):
        monthly_report(site, tmp_path, "2026-01", files)
    with pytest.raises(SiteError, match="is not a month"):
        monthly_report(site, tmp_path, "March", files)


def test_it_reaches_each_address_once_though_another_fails(tmp_path):
    with Mailbox() as mailbox:
        site = gauge_site(
            tmp_path, 1, DETAIL, mailbox.table, SUBSCRIBERS.format("gone@example.org, o@example.org")
        )
        store, lorry = (
            fill_store(site, readings(1, 33)),
            Crossing(END_NS - DAY_NS, 2, "strain-0", 1e-4, 20, 1, 61, 2),
        )
        totals = Fatigue("<b>weld", END_NS - HOUR_NS, 1e6, 60, 20, 0.9, 0.8, 0.95, 6, 3, 12, 30, 0)
        earlier = replace(totals, time_ns=END_NS - 32 * DAY_NS, damage=0.875)
        store.write(
            Results(indicators=(*lorry.indicators(END_NS), *earlier.indicators(), *totals.indicators()))
        )
        store.commit()
        for _ in range(2):
            with pytest.raises(SiteError, match=r"not sent to gone@example\.org: the server refused"):
                monthly_report(site, tmp_path, MONTH, send=True)
    [message] = mailbox.emails
    assert message["Subject"].startswith("[river] Monthly report, March 2026. 1 matter needs action now.")
    assert "Heaviest vehicle: 61 ± 4 t" in message.get_body("plain").get_content()
    [page] = (part.get_content() for part in message.iter_attachments())
    assert re.search(r"<td>&lt;b&gt;weld</td>.*<td>6.0 \(3.0 to 12\)</td>.*<td>2.5</td>", page)
    assert "<b>weld" not in page


def started_in(site, day):
    (first_run := Store(site).folder / "first-run").touch()
    os.utime(first_run, (datetime.fromisoformat(day).timestamp(),) * 2)


def test_it_is_due_from_its_day_until_it_exists(tmp_path):
    site = gauge_site(tmp_path, 1, "[report]\nday = 2\n")
    first, second = (END_NS / 1e9 + hours * 3600 for hours in (29, 31))
    started_in(site, "2026-04-01T12:00Z")
    assert report_due(site, second) is None
    started_in(site, "2026-03-10T12:00Z")
    assert (report_due(site, first), report_due(site, second)) == (None, MARCH)
    report_path(site, MARCH).parent.mkdir()
    report_path(site, MARCH).touch()
    assert report_due(site, second) is None


def test_the_service_sends_last_months_even_if_it_had_no_data(tmp_path, monkeypatch):
    # A child process of the lowest priority could wait for minutes on a busy machine.
    monkeypatch.setattr(scheduler, "run_in_background", lambda words, stop: app(words, standalone_mode=False))
    with Mailbox() as mailbox:
        never = '[retrain]\nschedule = "never"\n'
        site = gauge_site(tmp_path, 1, never, mailbox.table, SUBSCRIBERS.format("owner@example.org"))
        started_in(site, "2020-01-01T00:00Z")
        settings = ServiceSettings(schedule_poll_s=0.01)
        with open_site_runner(site, threading.Event(), schedules=False, settings=settings) as runner:
            until(lambda: mailbox.emails)
    assert not runner.system_alarms.messages()
    assert ["There are no data" in message["Subject"] for message in mailbox.emails] == [True]


@pytest.mark.parametrize("is_killed", [False, True])
def test_the_last_minutes_before_the_data_stop_are_in_the_report(tmp_path, is_killed):
    service = SimulatedService(make_site(tmp_path))
    service.now_s = 21
    service.deliver(seconds_of(gusty(40), 0, 10))
    service.store_segment()
    service.deliver(seconds_of(gusty(40), 10, 24))
    if not is_killed:
        service.stop()
    monthly_report(service.site, tmp_path / "report.html", "2024-06")
    page = (tmp_path / "report.html").read_text(encoding="utf-8")
    assert float(re.search(r"range of movement</dt><dd>([\d.]+) mm", page)[1]) > 140
    assert service.monitor.active_alarms[0].message in page
