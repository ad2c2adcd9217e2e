import re
from contextlib import ExitStack

import pytest
from playwright.sync_api import expect, sync_playwright

from testbed.browser import QUIET
from twin.web import serve

expect.set_options(timeout=15_000)


@pytest.fixture(autouse=True)
def _open_to_this_machine(monkeypatch):
    for name in ("TWIN_TOKEN", "TWIN_ACCOUNTS"):
        monkeypatch.delenv(name, raising=False)


@pytest.fixture(scope="module")
def browser(system_program):
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(
            executable_path=system_program("chromium-headless-shell"), args=QUIET
        )


@pytest.fixture
def show(browser):
    """Opens the page, and afterwards checks that it logged nothing and asked only its own server."""
    page = browser.new_page()
    logged, requested, served = [], [], []
    page.on("console", lambda message: logged.append(message.text))
    page.on("pageerror", lambda error: logged.append(str(error)))
    page.on("request", lambda request: requested.append(request.url))
    with ExitStack() as stack:

        def show(*services, query=""):
            served.append(stack.enter_context(serve([service.running for service in services])))
            page.goto(served[0] + query)
            return page

        yield show
        page.close()
    # COUNT_PIXELS causes the first, and a range that is typed backwards the second.
    assert [text for text in logged if not re.search("willReadFrequently|status of 422", text)] == []
    assert all(url.startswith(served[0]) for url in requested)
