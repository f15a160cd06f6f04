"""What the tests of the page share."""

import shutil

import pytest
from playwright.sync_api import expect

CHROMIUM = shutil.which("chromium") or shutil.which("chromium-browser")
IN_CHROMIUM = [pytest.mark.slow, pytest.mark.skipif(not CHROMIUM, reason="Install chromium.")]
PHONE = {"viewport": {"width": 360, "height": 720}, "is_mobile": True, "has_touch": True}

expect.set_options(timeout=15_000)


def box(page):
    return page.get_by_label("Message", exact=True)


def send(page, text):
    box(page).fill(text)
    box(page).press("Control+Enter")


def button(page, name):
    return page.get_by_role("button", name=name, exact=True)


def talk(page):
    return page.locator(".user, .answer")


def states(page):
    return page.locator(".call .state")


def idle(page):
    """Waits for the run to end."""
    expect(page.locator("#turn")).to_be_visible()
