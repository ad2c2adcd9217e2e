import numpy as np
import pytest

from models.outputs import DISPLACEMENT
from testbed.synthetic_results import MID_Z, START_NS, results, times
from testbed.synthetic_service import Service, small_site
from twin.jobs.demo import demo_site
from twin.results import Series
from twin.store import Store
from twin.web import LiveFeed

NAN = np.nan


@pytest.fixture
def feed():
    return LiveFeed(small_site(), simulated=True)


def mid(feed, since=0):
    return feed.update(since, "mid").series[0].model_dump()


@pytest.mark.parametrize("truth_first", [True, False])
def test_truth_is_shown_and_scored_only_up_to_the_estimates(feed, truth_first):
    steps = [
        lambda: feed.publish(results([1, 2, 3], [0.013, NAN, 0.034], std_m=0.002)),
        lambda: feed.publish_truth(times([0, 2, 4, 6]), [MID_Z], np.array([[0], [0.02], [0.04], [0.06]])),
    ]
    for step in steps[:: -1 if truth_first else 1]:
        step()
    feed.publish_truth(times([8]), [MID_Z], np.array([[0.08]]))
    assert mid(feed)["columns"]["truth"] == [10, 20, 30]
    assert feed.update().score.model_dump() == {
        "rmse": "3.5",
        "coverage": "50 %",
    }  # errors of 3 and 4 mm, band 3.92


def test_an_update_holds_only_new_rows_and_those_that_gained_their_truth(feed):
    feed.publish(results([0, 1], [0, 0.001]))
    feed.publish_truth(times([0]), [MID_Z], np.zeros((1, 1)))
    seen = feed.update().revision
    assert mid(feed, seen)["columns"]["value"] == []
    feed.publish(results([2], [0.002]))
    assert mid(feed, seen)["columns"]["value"] == [2]
    feed.publish_truth(times([1]), [MID_Z], np.zeros((1, 1)))
    assert mid(feed, seen)["columns"]["value"] == [1, 2]


@pytest.mark.parametrize(("step_s", "rows"), [(0.1, 6001), (600, 600)])
def test_history_is_bounded(feed, step_s, rows):
    for block in np.split(np.arange(20_000), 100):
        feed.publish(results(block * step_s, block / 1000))
    assert mid(feed)["columns"]["value"] == list(range(20_000 - rows, 20_000))


def test_a_series_that_falls_silent_loses_its_value_after_its_delay(feed):
    other = [Series("other", "z")]
    feed.publish(results([0, 0.1], [0.1, 0.1], delay_s=20))
    feed.publish(results([20.1], [0], other))
    assert mid(feed)["reading"]["detail"] == "95 % interval 90.2 to 109.8 mm, 20 s earlier"
    feed.publish(results([26], [0], other))
    assert mid(feed)["reading"]["value"] is None


@pytest.mark.parametrize(("step_s", "fine_s", "late_s"), [(0.1, 4, 6), (600, 700, 1600)])
def test_the_feed_goes_stale_at_the_pace_of_its_rows(step_s, fine_s, late_s):
    clock_s = [0]
    feed = LiveFeed(small_site(), simulated=True, monotonic_s=lambda: clock_s[0])

    def state_at(now_s):
        clock_s[0] = now_s
        return feed.update().status.state

    assert state_at(0) == "waiting"
    feed.publish(results([0, step_s], [1, 1]))
    assert (state_at(fine_s), state_at(late_s)) == ("live", "stale")
    feed.publish(results([2 * step_s], [NAN]))
    assert state_at(late_s) == "stale"


@pytest.mark.parametrize(("late_s", "state"), [(30, "live"), (3600, "behind")])
def test_estimates_of_long_ago_are_not_live(late_s, state):
    feed = LiveFeed(small_site(), wall_clock_ns=lambda: START_NS + late_s * 10**9)
    feed.publish(results([0, 0.1], [1, 1]))
    assert feed.update().status.state == state


def test_a_series_that_changes_its_delay_stays_in_time_order(feed):
    """Its position sensor fails and returns, and meanwhile its accelerometer answers 2 s late."""
    prompt = [0, 1, NAN, NAN, NAN, NAN, NAN, 7, 8]
    for second, value in enumerate(prompt):
        feed.publish(results([second], [value / 1000]))
        if second >= 2:
            late = second - 2 if np.isnan(prompt[second - 2]) else NAN
            feed.publish(results([second - 2], [late / 1000], delay_s=2.5))
        if second == 6:
            assert mid(feed)["reading"]["value"] == "4.0"
    assert mid(feed)["columns"]["value"] == [0, 1, 2, 3, 4, 7, 8]


@pytest.mark.parametrize(("bearing_deg", "from_deg"), [(None, 270), (30, 300)])
def test_wind_has_its_direction_and_peak_and_falls_silent(tmp_path, bearing_deg, from_deg):
    river = Service(tmp_path, small_site(bearing_deg=bearing_deg))
    (wind,) = river.measure(10, wind_m_s=(0, -20)).measure(10, wind_m_s=(0, -12)).feed.update().wind
    assert (wind.gust, wind.peak, wind.from_deg) == pytest.approx((12, 20, from_deg), abs=0.1)
    (wind,) = river.measure(10, silent=["mast"]).feed.update().wind
    assert (wind.gust, wind.from_deg) == (None, None)


def test_the_outline_is_light_and_spans_the_bridge():
    outline = LiveFeed(demo_site()).facts.outline
    corners_m = np.concatenate(outline.members)
    assert len(corners_m) < 200
    assert (corners_m[:, 0].max(), corners_m[:, 2].max(), len(outline.cables)) == (2088, 230.4, 272)


def test_a_feed_with_a_store_keeps_little_and_still_gives_ten_minutes(tmp_path):
    store, whole = Store(site := small_site(), tmp_path), LiveFeed(site)
    feed = LiveFeed(site, store=store)
    for start_s in range(0, 900, 30):
        seconds = start_s + np.arange(300) / 10
        for publish in (store.write, feed.publish, whole.publish):
            publish(results(seconds, np.round(np.sin(seconds), 3)))
        if start_s in (720, 870):
            assert (feed._series[DISPLACEMENT][MID_Z].rows.size < 1000) == (start_s == 720)
            assert mid(feed)["columns"] == mid(whole)["columns"]
