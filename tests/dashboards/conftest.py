import contextlib
import shutil

import pytest
from playwright.sync_api import expect, sync_playwright

from tests.otlp.servers import serving

expect.set_options(timeout=30_000)


@pytest.fixture(scope="module")
def browser():
    on_path = next(filter(None, map(shutil.which, ["chromium", "chromium-browser", "google-chrome"])), None)
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=on_path)


@pytest.fixture
def visit(browser):
    """Gives a page for a server. Fails on a console error, or a request that leaves the server."""
    problems = []
    size, permissions = {"width": 1280, "height": 800}, ["clipboard-read", "clipboard-write"]

    def page_for(address):
        context = browser.new_context(base_url=address, viewport=size, permissions=permissions)
        page = contexts.enter_context(context).new_page()
        page.on("console", lambda message: message.type == "error" and problems.append(message.text))
        page.on("pageerror", problems.append)
        page.route(
            lambda url: not url.startswith(address), lambda r: (problems.append(r.request.url), r.abort())
        )
        return page

    with contextlib.ExitStack() as contexts:
        yield page_for
    assert problems == []


@pytest.fixture
def servers():
    with contextlib.ExitStack() as stack:
        yield stack


@pytest.fixture
def dashboard(servers, visit):
    """Opens `mechtrace serve` for a store. The server outlasts the page, which would log its loss."""

    def open_page(store, path="/"):
        page = visit(servers.enter_context(serving(store)).url)
        page.goto(path)
        return page

    return open_page


@pytest.fixture(scope="session")
def demo_address(demo_store):
    with serving(demo_store) as server:
        yield server.url


@pytest.fixture
def demo(demo_address, visit):
    """As `dashboard`, on one server of the demo's store that tests share. Do not triage there."""

    def open_page(path="/"):
        page = visit(demo_address)
        page.goto(path)
        return page

    return open_page
