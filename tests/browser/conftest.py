"""Headless Chromium for the pages that parity writes."""

import shutil

import pytest

# These flags disable Chromium's background traffic, which is unrelated to the page.
CHROMIUM_FLAGS = [
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--disable-quic",
    "--no-first-run",
]


@pytest.fixture(scope="module")  # Playwright holds the thread's event loop for as long as it runs
def chromium():
    from playwright.sync_api import sync_playwright  # imported lazily, so that the other tests are collected without it

    executable = shutil.which("chromium") or shutil.which("chromium-browser")
    if executable is None:
        pytest.fail("the browser tests need chromium on PATH (on Debian: apt-get install chromium)", pytrace=False)
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=executable, args=CHROMIUM_FLAGS)
        yield browser
        browser.close()


@pytest.fixture
def open_page(chromium):
    """`open_page(path, width=1100)` returns a Playwright page. A console error or any other request fails the test."""
    context = chromium.new_context(offline=True)
    context.set_default_timeout(10_000)
    errors = []

    def open_page(path, width=1100):
        page_url = path.resolve().as_uri()
        page = context.new_page()
        page.set_viewport_size({"width": width, "height": 800})
        page.on("console", lambda message: message.type == "error" and errors.append(f"console: {message.text}"))
        page.on("pageerror", lambda error: errors.append(f"script: {error}"))
        page.on("request", lambda request: request.url != page_url and errors.append(f"request: {request.url}"))
        page.on("websocket", lambda socket: errors.append(f"request: {socket.url}"))
        page.goto(page_url)
        return page

    yield open_page
    for page in context.pages:
        page.evaluate("0")  # a round trip delivers the events that are still queued
    context.close()
    assert not errors
