"""A real browser, with no network."""

import re
import shutil

import pytest

CHROMIUM = shutil.which("chromium") or shutil.which("chromium-browser")
OFFLINE = "--disable-quic --no-first-run --disable-background-networking --disable-component-update"


@pytest.fixture(scope="module")
def browser():
    if not CHROMIUM:
        pytest.skip("needs Chromium on the PATH")
    with pytest.importorskip("playwright.sync_api").sync_playwright() as playwright:
        flags = [*OFFLINE.split(), "--disable-sync", "--disable-gpu"]
        yield playwright.chromium.launch(executable_path=CHROMIUM, args=flags)


@pytest.fixture
def page(browser):
    context, errors = browser.new_context(offline=True), []
    page = context.new_page()
    page.on("pageerror", lambda error: errors.append(error))
    page.on("request", lambda r: re.match("file|data|blob", r.url) or errors.append(r.url))
    yield page
    assert not errors and not page.evaluate("window.hacked")
    context.close()
