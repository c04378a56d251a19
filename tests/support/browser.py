"""A real browser for tests: playwright driving the Chromium on the PATH, which can reach this machine only."""

from contextlib import contextmanager
from pathlib import Path
from urllib.parse import urlsplit

import pytest

from tests.support import system

PHONE = {"width": 375, "height": 740}
DESKTOP = {"width": 1200, "height": 900}

_NAMES = "chromium", "chromium-browser", "google-chrome", "chrome"
_ARGUMENTS = [
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-gpu",
    "--no-proxy-server",
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE localhost, EXCLUDE 127.0.0.1",
]


@contextmanager
def visit(target, *, viewport=DESKTOP, dark=False):
    """Open a file or a local URL, and yield the playwright page. Skips the test where there is no browser.

    `page.problems` lists script errors, and `page.outside` the URLs off this machine that it asked for, in vain.
    """
    sync_api = pytest.importorskip("playwright.sync_api")
    executable = system.program(*_NAMES)
    with sync_api.sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=executable, args=_ARGUMENTS)
        try:
            page = browser.new_page(viewport=viewport, color_scheme="dark" if dark else "light")
            page.problems, page.outside = [], []
            page.on("pageerror", lambda error: page.problems.append(str(error)))
            page.route(_is_outside, lambda route: (page.outside.append(route.request.url), route.abort()))
            page.goto(target.resolve().as_uri() if isinstance(target, Path) else target)
            yield page
        finally:
            browser.close()


def overflows(page):
    """Whether the page is wider than its window."""
    return page.evaluate("document.documentElement.scrollWidth > document.documentElement.clientWidth")


def broken_pictures(page):
    return page.evaluate("[...document.images].filter(image => !image.naturalWidth).map(image => image.alt)")


def _is_outside(url):
    address = urlsplit(url)
    return address.scheme in ("http", "https") and address.hostname not in ("localhost", "127.0.0.1")
