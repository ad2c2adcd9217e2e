"""`twin report`, for recordings, a stored period and an event."""

from datetime import datetime

import numpy as np
import polars as pl
import pytest

from testbed.synthetic_results import times
from testbed.synthetic_service import Service, small_site
from testbed.trial_output import add_rotation
from tests.twin.views.test_report import words
from twin.config.site import Site
from twin.config.site_file import load_site
from twin.errors import SiteError
from twin.jobs.init import EXAMPLES
from twin.jobs.replay import replay
from twin.jobs.report import report
from twin.jobs.simulate import simulate
from twin.results import Capture, Results

at = datetime.fromisoformat


@pytest.fixture
def site(tmp_path):
    table = small_site().model_dump(by_alias=True, exclude_unset=True, exclude={"files"})
    return Site.model_validate(table | {"timezone": "Europe/Oslo"}, context=tmp_path)


@pytest.fixture
def stored(site, tmp_path):
    service = Service(tmp_path / "data", site).measure(60, sag_m=0.07).measure(120, sag_m=0.06)
    service.publish(Results(captures=(Capture("gale", *times([20, 50]).tolist(), "storm"),)))
    service.store.commit()


def text_of(site, tmp_path, **options):
    report(site, tmp_path / "made.html", **options)
    return words((tmp_path / "made.html").read_text(encoding="utf-8"))


@pytest.mark.usefixtures("stored")
def test_a_stored_period_is_in_the_sites_time_and_inherits_what_stood(site, tmp_path):
    text = text_of(site, tmp_path, start=at("2026-01-01 01:01:40"), end=at("2026-01-01T00:02:40Z"))
    assert "2026-01-01 00:01:40 to 2026-01-01 00:02:39 UTC (1 min)" in text
    assert "largest displacement was −60." in text
    assert "Alarms that already stood: sag (warning)" in text
    assert "highest gust was 12.0 m/s" in text
    assert "Gaps:" not in text
    assert "Unconfirmed: 100 % of the values" in text  # One sensor alone saw the sag change.
    assert "All 4 sensors 100 %" in text
    assert "largest displacement was −70." in text_of(site, tmp_path)
    assert text_of(site, tmp_path, start=at("0026-02-01")) == text_of(site, tmp_path)


@pytest.mark.usefixtures("stored")
def test_an_event_is_found_by_its_id_and_mistakes_are_named(site, tmp_path):
    assert "00:00:20 to 2026-01-01 00:00:49 UTC" in text_of(site, tmp_path, event="gale")
    for options, message in [
        ({"event": "calm"}, "no event 'calm'.*such as .*gale"),
        ({"event": "gale", "end": at("2026-01-02")}, "its own period"),
        ({"start": at("2026-01-02"), "end": at("2026-01-01")}, "not after"),
        ({"start": at("2026-02-01")}, "It runs from 2026-01-01 00:00:00"),
    ]:
        with pytest.raises(SiteError, match=message):
            text_of(site, tmp_path, **options)


def test_the_report_of_recordings_is_the_replays(site, tmp_path):
    rows = (f"2026-01-01T00:00:{row / 10:04.1f}Z,{row % 7 / 1e4},{row % 5},9" for row in range(300))
    (recording := tmp_path / "logger.csv").write_text("\n".join(["time,mid,u,v", *rows]))
    replay(site, [recording], tmp_path / "replayed")
    for source in (recording, tmp_path / "replayed"):
        report(site, tmp_path / "again", [source])
        assert (tmp_path / "again/report.html").read_bytes() == (
            tmp_path / "replayed/report.html"
        ).read_bytes()
    with pytest.raises(SiteError, match="no stored data"):
        report(site, tmp_path / "none.html")


def test_a_replay_tabulates_and_reports_a_quantity_that_is_added_to_the_output_kinds(tmp_path, monkeypatch):
    add_rotation(monkeypatch)
    site = load_site(EXAMPLES / "forth")
    simulate(site, "storm", 0.2, 0, tmp_path / "simulated")
    replay(site, [tmp_path / "simulated" / "sensors"], tmp_path)

    table = pl.read_parquet(tmp_path / "rotation.parquet")
    assert set(table["point"]) == {point.name for point in site.points}
    text = words((tmp_path / "report.html").read_text(encoding="utf-8"))
    reported = text.partition("The largest rotation was ")[2].partition(" µrad")[0]
    assert abs(float(reported.replace("−", "-"))) == pytest.approx(
        1e6 * np.abs(table["value_rad"]).max(), abs=0.5
    )


def test_a_sound_record_has_no_gaps_and_its_twist_is_between_two_points(tmp_path):
    site = load_site(EXAMPLES / "sutong")
    simulate(site, "storm", 0.1, 0, tmp_path / "simulated")
    replay(site, [tmp_path / "simulated" / "sensors"], tmp_path)
    text = words((tmp_path / "report.html").read_text(encoding="utf-8"))
    assert "Gaps:" not in text
    assert "Largest from deck-4-left to deck-4-right" in text
