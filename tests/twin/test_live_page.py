"""The page in a real browser, against the real server."""

import re
from contextlib import ExitStack

import numpy as np
import pytest
from playwright.sync_api import expect, sync_playwright

from tests.twin.made_up_results import START_NS, results, times
from twin.results import Caveat, Series
from twin.web import LiveFeed, serve

QUIET = ["--disable-background-networking", "--disable-component-update", "--disable-sync", "--disable-quic"]
POSITIONS_M = {"west": (0, 0, 0), "mid": (50, 0, 0), "east": (100, 0, 0)}
SERIES = [Series(point, "z") for point in POSITIONS_M]
COUNT_PIXELS = """([selector, name]) => {
    const canvas = document.querySelector(selector);
    const colour = parseInt(getComputedStyle(canvas).getPropertyValue(name).slice(1), 16);
    const { data } = canvas.getContext("2d").getImageData(0, 0, canvas.width, canvas.height);
    const near = (at) => [16, 8, 0].every((shift, i) => Math.abs(data[at + i] - (colour >> shift & 255)) < 8);
    return data.filter((_, at) => at % 4 === 0 && data[at + 3] && near(at)).length;
}"""

expect.set_options(timeout=15_000)


@pytest.fixture(scope="module")
def browser(system_program):
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=system_program("chromium"), args=QUIET)


@pytest.fixture
def show(browser):
    """Opens a feed's page, and afterwards checks that it logged nothing and asked only its own server."""
    page = browser.new_page()
    logged, requested, served = [], [], []
    page.on("console", lambda message: logged.append(message.text))
    page.on("pageerror", lambda error: logged.append(str(error)))
    page.on("request", lambda request: requested.append(request.url))
    with ExitStack() as stack:

        def show(feed):
            served.append(stack.enter_context(serve(feed)))
            page.goto(served[0])
            return page

        yield show
        page.close()
    assert [text for text in logged if "willReadFrequently" not in text] == []  # COUNT_PIXELS causes that
    assert all(url.startswith(served[0]) for url in requested)


def river(**fields):
    feed = LiveFeed("river", POSITIONS_M, simulated=True)
    seconds = np.arange(300) / 10
    value_m = np.outer(np.linspace(0, 1, 300), [0.01, -0.2, 0.03])
    feed.publish_truth(times(seconds), SERIES, value_m - 0.003)
    feed.publish(results(seconds, value_m, SERIES, **fields))
    return feed


def wait_for_colour(page, selector, name):
    for _ in range(150):
        if page.evaluate(COUNT_PIXELS, [selector, name]) > 100:
            return
        page.wait_for_timeout(100)
    pytest.fail(f"{selector} shows no {name}")


def test_the_page_shows_the_published_numbers_and_follows_them(show):
    feed = river(caveats=Caveat.LACKS_SLOW_PART, relative_to_ns=(None, START_NS, None))
    page = show(feed)
    expect(page.locator(".value")).to_have_text("−200.0 mm")
    expect(page.locator(".detail")).to_have_text("95 % interval −209.8 to −190.2 mm")
    expect(page.locator(".caveats .tag")).to_have_text(
        ["lacks slow part", "provisional zero of 2026-01-01 00:00:00 UTC"]
    )
    expect(page.locator("#score")).to_have_text(re.compile("simulated truth.*RMSE 3.0 mm, 100 % within"))
    wait_for_colour(page, ".motion canvas", "--estimate")
    wait_for_colour(page, ".error canvas", "--band")

    feed.publish(results([30], [0, 0.05, 0], SERIES))
    expect(page.locator(".value")).to_have_text("50.0 mm")
    expect(page.locator(".caveats .tag")).to_have_count(0)
    expect(page.locator("#clock")).to_have_text("2026-01-01 00:00:30 UTC")


def test_the_shape_is_drawn_to_its_stated_scale_and_a_click_selects_a_point(show):
    page = show(river())
    expect(page.locator("#elevation circle.selected:not(.unknown)")).to_have_attribute("data-point", "mid")
    stated = int(re.search(r"(\d+) times", page.inner_text("#shape-scale"))[1])
    dots = {point: page.locator(f'#elevation [data-point="{point}"]') for point in POSITIONS_M}
    west, mid, east = (np.array([float(dot.get_attribute(c)) for c in ("cx", "cy")]) for dot in dots.values())
    metres_per_pixel = 100 / (east - west)[0]
    assert (mid - west)[1] * metres_per_pixel == pytest.approx(0.21 * stated)  # pixels count downwards

    dots["east"].click()
    expect(page.locator(".value")).to_have_text("30.0 mm")
    expect(page.locator("#point-choice")).to_have_value("east")


def test_predictors_appear_on_request(show):
    page = show(river(parts_m={"bnn": np.full((300, 3), 0.1)}))
    expect(page.locator("#legend span")).to_have_text(["estimate", "95 % band", "truth"])
    page.check("#show-parts")
    expect(page.locator("#legend span").last).to_have_text("BNN")
    wait_for_colour(page, ".motion canvas", "--bnn")


def test_missing_stale_and_ended_data_say_so(show, monkeypatch):
    feed = river()
    page = show(feed)
    feed.publish(results([30], [0, np.nan, 0], SERIES))
    expect(page.locator(".value")).to_have_text("—")
    expect(page.locator(".detail")).to_have_text("No estimate since 2026-01-01 00:00:29 UTC")
    expect(page.locator("#elevation .unknown")).to_have_attribute("data-point", "mid")

    monkeypatch.setattr("twin.web.messages.PATIENCE_S", 0)
    expect(page.locator("#state")).to_have_text("Stale")
    expect(page.locator("main")).to_have_css("filter", "grayscale(1)")

    feed.finish("Replayed 30 s.")
    expect(page.locator("#state")).to_have_text("Record ended")
    expect(page.locator("#notice")).to_have_text("Replayed 30 s.")


def test_a_server_that_has_gone_does_not_look_live(browser):
    page = browser.new_page()
    with serve(river()) as url:
        page.goto(url)
        expect(page.locator(".value")).to_have_text("−200.0 mm")
    expect(page.locator("#state")).to_have_text("No connection")
    expect(page.locator("main")).to_have_css("filter", "grayscale(1)")
    page.close()


@pytest.mark.parametrize("placed", [True, False])
def test_one_slow_series_with_markup_for_a_name_fits_a_phone(show, placed):
    name = "<script>alert(1)</script><img src=x> & #?"
    feed = LiveFeed(name, {name: (0, 0, 0), "far": (9, 0, 0)} if placed else {}, simulated=False)
    page = show(feed)
    page.set_viewport_size({"width": 360, "height": 700})
    expect(page.locator("#state")).to_have_text("Waiting for data")
    for row in range(3):
        feed.publish(results([600 * row], [0.01 * row], [Series(name, "z")]))
        expect(page.locator(".value")).to_have_text(f"{10 * row}.0 mm")
    wait_for_colour(page, ".motion canvas", "--band")
    feed.finish(name)
    for selector in ("h1", "#point-choice option", "#notice"):
        expect(page.locator(selector)).to_have_text(name)
    expect(page.locator("body script, body img")).to_have_count(0)
    expect(page.locator("#shape")).to_be_visible(visible=placed)
    expect(page.locator("#simulated")).to_be_hidden()
    expect(page.locator(".error")).to_be_hidden()
    assert page.evaluate("document.documentElement.scrollWidth") == 360
