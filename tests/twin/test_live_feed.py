import http.client
import socket
import threading
from urllib.parse import urlsplit

import numpy as np
import pytest

from tests.twin.made_up_results import MID_Z, results, times
from twin.errors import SiteError
from twin.results import Series
from twin.web import LiveFeed, serve

NAN = np.nan


@pytest.fixture
def feed():
    return LiveFeed("river", {}, simulated=True)


def mid(feed, since=0):
    return feed.update(since, "mid")["series"][0]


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
    assert feed.update()["score"] == {"rmse": "3.5", "coverage": "50 %"}  # errors of 3 and 4 mm, band 3.92


def test_an_update_holds_only_new_rows_and_those_that_gained_their_truth(feed):
    feed.publish(results([0, 1], [0, 0.001]))
    feed.publish_truth(times([0]), [MID_Z], np.zeros((1, 1)))
    seen = feed.update()["revision"]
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
def test_the_feed_goes_stale_at_the_pace_of_its_rows(feed, monkeypatch, step_s, fine_s, late_s):
    def state_at(now_s):
        monkeypatch.setattr("twin.web.feed.monotonic", lambda: now_s)
        return feed.update()["status"]["state"]

    assert state_at(0) == "waiting"
    feed.publish(results([0, step_s], [1, 1]))
    assert (state_at(fine_s), state_at(late_s)) == ("live", "stale")
    feed.publish(results([2 * step_s], [NAN]))
    assert state_at(late_s) == "stale"


def get(url, host):
    connection = http.client.HTTPConnection(urlsplit(url).netloc, timeout=10)
    connection.request("GET", "/api/site", headers={"Host": host})
    response = connection.getresponse()
    connection.close()
    return response


def test_the_server_is_local_strict_and_quiet_and_frees_its_port(feed, capfd):
    threads = set(threading.enumerate())
    with serve(feed) as url:
        assert urlsplit(url).hostname == "127.0.0.1"
        assert get(url, "localhost").status == 200
        assert "default-src 'none'" in get(url, "localhost").headers["Content-Security-Policy"]
        assert get(url, "elsewhere.invalid").status == 400
    with serve(feed, urlsplit(url).port) as again:
        assert again == url
    assert "live page" not in {thread.name for thread in set(threading.enumerate()) - threads}
    assert capfd.readouterr() == ("", "")


def test_a_busy_or_impossible_port_is_the_users_to_mend(feed):
    with socket.create_server(("127.0.0.1", 0)) as busy:
        for port in (busy.getsockname()[1], 70_000):
            with pytest.raises(SiteError, match=f"port {port}: .* Choose another"), serve(feed, port):
                pass
