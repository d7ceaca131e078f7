"""Real Chromium, through Playwright."""

from contextlib import contextmanager

from playwright.sync_api import expect, sync_playwright

from tests.support.tools import tool

# Far above Playwright's defaults, so that a busy machine does not fail a test.
PATIENCE_MILLISECONDS = 120_000
expect.set_options(timeout=PATIENCE_MILLISECONDS / 4)


@contextmanager
def chromium():
    """One browser. Starting it is slow, so share it between the tests of a module."""
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=tool("chromium"))
        try:
            yield browser
        finally:
            browser.close()


@contextmanager
def visiting(browser, url, *, width=1400, height=900, strict=True, **options):
    """A fresh tab. If strict, a script error or anything that fails to load fails the test."""
    context = browser.new_context(viewport={"width": width, "height": height}, **options)
    context.set_default_timeout(PATIENCE_MILLISECONDS)
    errors = []
    try:
        page = context.new_page()
        page.on("pageerror", lambda error: errors.append(error.stack or str(error)))
        page.on("console", lambda message: errors.append(message.text) if message.type == "error" else None)
        page.goto(url)
        yield page
    finally:
        context.close()
        assert not (strict and errors), errors
