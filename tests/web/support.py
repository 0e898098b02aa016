"""Start the real `nmem ui`, and a Chromium that calls nobody."""

import os
import subprocess
from contextlib import contextmanager

from tests.support import hosts

_QUIET = ["--disable-background-networking", "--disable-component-update", "--disable-sync"]


def start_ui(home, *arguments, **options):
    """The process, and the link that it printed."""
    process = home.start("ui", *arguments, stdout=subprocess.PIPE, text=True, **options)
    with process.stdout:
        return process, process.stdout.readline().strip()


@contextmanager
def chromium():
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(
            executable_path=hosts.program("chromium"),
            chromium_sandbox=os.geteuid() != 0,  # The sandbox refuses to run as root.
            args=_QUIET,
        )
        yield browser
        browser.close()
