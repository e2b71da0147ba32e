import os
import shutil

import pytest
from selenium import webdriver

import wmscore
from tests.results.footage import write_footage
from tests.results.page import Page
from tests.support.programs import require

# Without these, Chromium looks for updates and services on the network at every start.
OFFLINE_FLAGS = (
    "--headless",
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--no-proxy-server",
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1, EXCLUDE localhost",
)


def without_real_time_priority(program, folder):
    """Root's Chromium may spin at real-time priority, which starves a small machine."""
    if os.geteuid() != 0:
        return shutil.which(program)
    script = folder / f"{program}.sh"
    script.write_text(
        f'#!/bin/sh\nexec setpriv --bounding-set -sys_nice --inh-caps -sys_nice {program} "$@"\n'
    )
    script.chmod(0o755)
    return str(script)


def start_browser(profile):
    options = webdriver.ChromeOptions()
    options.binary_location = without_real_time_priority("chromium", profile)
    for flag in (*OFFLINE_FLAGS, f"--user-data-dir={profile}", "--window-size=1280,900"):
        options.add_argument(flag)
    if os.geteuid() == 0:
        options.add_argument("--no-sandbox")
    options.set_capability("goog:loggingPrefs", {"browser": "ALL", "performance": "ALL"})
    # Given the driver's path, Selenium does not go looking for one to download.
    return webdriver.Chrome(options, webdriver.ChromeService(shutil.which("chromedriver")))


@pytest.fixture(scope="session")
def browser(tmp_path_factory):
    require("chromium", "chromedriver")
    with start_browser(tmp_path_factory.mktemp("profile")) as driver:
        yield driver


@pytest.fixture
def page(browser):
    """Whatever a test does, the page must log no error and ask no host but its own server."""
    page = Page(browser)
    page.resize(1280, 900)
    page.complaints()
    yield page
    assert page.complaints() == []


@pytest.fixture(scope="session")
def flickering(tmp_path_factory, inline):
    """The settings and results of a sweep of real video files, whose last checkpoint flickers."""
    settings = write_footage(tmp_path_factory.mktemp("flickering"))
    return settings, wmscore.score(**settings)
