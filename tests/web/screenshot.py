"""Remake docs/ui.png: `python -m tests.web.screenshot`, once `./test.sh -m hosts` has run."""

from nested_memory.config import load_settings
from nested_memory.database import opened
from scripts.harness import REPO
from scripts.harness.home import scratch_home
from tests.web import sample
from tests.web.support import chromium


def main():
    with scratch_home() as home, chromium() as browser:
        with opened(load_settings()) as ctx:
            release = sample.fill(ctx)["release"]
        _, link = home.start_ui("--no-open", env={"NESTED_MEMORY_PROJECT": sample.PROJECT})
        page = browser.new_page(viewport={"width": 1260, "height": 741})
        page.goto(link.replace("/?", f"/memory?id={release.id}&"))
        page.screenshot(path=REPO / "docs" / "ui.png")


if __name__ == "__main__":
    main()
