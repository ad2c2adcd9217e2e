"""Senders that stall or send too densely, and a site's identity."""

import gzip
import hashlib
import shutil
import socket
import tracemalloc
from contextlib import ExitStack, suppress
from urllib.parse import urlsplit

import numpy as np
import pytest

from streams import wire
from streams.block import Block, RawBlock
from streams.errors import MessageError
from streams.timing import resample
from testbed.service import gusty, make_site, message, mqtt_source, post, service
from testbed.synthetic_site import START_NS
from twin.config.site_file import load_site
from twin.service import http_ingest, sources
from twin.web import time_limits

HEAD = (
    b"POST /api/%s HTTP/1.1\r\nHost: 127.0.0.1\r\n"
    b"Content-Type: application/json\r\nContent-Length: 900\r\n\r\n["
)


@pytest.fixture(scope="module")
def url(tmp_path_factory):
    with service(make_site(tmp_path_factory.mktemp("site"))) as (url, _):
        yield url


def begun(url, start):
    link = socket.create_connection(("127.0.0.1", urlsplit(url).port), timeout=20)
    link.sendall(start)
    return link


def test_uploads_that_stall_shut_nobody_out(url):
    with ExitStack() as links:
        for _ in range(http_ingest.MOST_UNANSWERED + 1):
            links.enter_context(begun(url, HEAD % b"samples"))
        assert post(url, message(gusty(1))).status_code == 200


@pytest.mark.parametrize(
    ("start", "answer"),
    [
        (HEAD % b"samples", b"HTTP/1.1 408"),
        (HEAD % b"actions", b"HTTP/1.1 408"),
        (HEAD[:20], b""),
        (b"", b""),
    ],
)
def test_a_request_that_stalls_anywhere_is_ended(url, monkeypatch, start, answer):
    monkeypatch.setattr(time_limits, "LONGEST_PAUSE_S", 0.2)
    with begun(url, start) as link, link.makefile("rb") as file:
        assert file.read()[:12] == answer


def test_a_body_that_trickles_is_ended(url, monkeypatch):
    monkeypatch.setattr(time_limits, "LONGEST_BODY_S", 0.3)
    with begun(url, HEAD % b"samples") as link:
        link.settimeout(0.05)
        for _ in range(400):
            with suppress(TimeoutError):
                assert link.recv(12) == b"HTTP/1.1 408"
                return
            link.sendall(b" ")
    pytest.fail("it was never answered")


def test_the_bytes_on_their_way_are_limited_and_given_back(url, monkeypatch):
    monkeypatch.setattr(http_ingest, "MOST_ARRIVING_BYTES", len(message(gusty(1))) + 200)
    assert [post(url, message(gusty(seconds))).status_code for seconds in (2, 1, 1)] == [429, 200, 200]


@pytest.mark.parametrize(
    ("text", "reason"),
    [
        (b'{"time":1717200000,"rate_hz":1000000,"Acc":[' + b"0," * 20_000 + b"0]}", "1,000,000 Hz"),
        (b'{"time":1717200000,"rate_hz":200,"Acc":[' + b"0," * 5_000_000 + b"0]}", "4,000,000 values"),
        (b"[" + b"[]," * 1_000_000 + b"[]]", "500,000 lists"),
    ],
    ids=["rate", "values", "lists"],
)
def test_a_small_message_that_would_take_much_memory_is_refused(url, text, reason):
    answer = post(url, gzip.compress(text, 1))
    assert (answer.status_code, reason in answer.text) == (413, True)


def test_binary_blocks_have_the_same_limit_of_rate():
    def decoded(step_ns):
        block = Block(("Acc",), START_NS + step_ns * np.arange(20_000), np.zeros((20_000, 1)))
        return wire.decode(next(wire.encode([RawBlock("logger", block)])))

    assert len(decoded(4000)[0].block) == 20_000
    with pytest.raises(MessageError, match="limit is 250,000 Hz"):
        decoded(3999)


def test_a_burst_within_the_limit_is_resampled_in_bounded_memory():
    time_ns = np.r_[0 : 10**9 : 200_000, 10**9 : 20 * 10**9 : 10**7]
    given = time_ns, np.sin(time_ns / 1e9)[:, None], np.arange(200) * 10**8, 10**8
    np.testing.assert_allclose(resample.resample(*given)[20:-5, 0], np.sin(given[2][20:-5] / 1e9), atol=1e-3)
    tracemalloc.start()
    resample.resample(*given)
    _, peak_bytes = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak_bytes < 8 * 200 * 3750  # one array of all the taps


def test_a_moved_site_keeps_its_mqtt_session_and_a_copy_gets_its_own(tmp_path):
    def client_id(folder):
        site = load_site(folder)
        return sources._client_id(site, site.sources[0])

    folder = make_site(tmp_path / "first", mqtt_source(1883)).folder
    first = client_id(folder)
    as_released = f"{(folder / 'data/identity').read_text()}\n{folder}\nbroker\nriver/#"
    assert first == "twin" + hashlib.sha256(as_released.encode()).hexdigest()[:18]
    for name in ("moved", "moved again"):
        folder = folder.rename(tmp_path / name)
        assert client_id(folder) == first
    of_copy = client_id(copy := shutil.copytree(folder, tmp_path / "copy"))
    assert of_copy != first == client_id(folder)
    shutil.rmtree(folder)
    assert client_id(copy) == of_copy
