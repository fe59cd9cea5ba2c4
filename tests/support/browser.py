"""The system's Chromium, headless, driven by Playwright."""

import os
from contextlib import contextmanager

from playwright.sync_api import expect, sync_playwright

from support import need

FLAGS = ["--disable-gpu", "--disable-quic", "--disable-background-networking", "--disable-component-update"]
PATIENCE = 120_000
"""Milliseconds. It only ends a test that is failing."""

expect.set_options(timeout=PATIENCE)


@contextmanager
def chromium(folder):
    """A browser with its profile in `folder`. Playwright holds this thread's event loop meanwhile."""
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch_persistent_context(
            folder / "profile",
            executable_path=need("chromium"),
            args=FLAGS,
            env={"PATH": os.environ["PATH"], "HOME": str(folder)},
            viewport={"width": 1360, "height": 800},
        )
        browser.set_default_timeout(PATIENCE)
        try:
            yield browser
        finally:
            browser.close()
