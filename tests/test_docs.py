import re

from scripts import reference
from scripts.harness import REPO

PAGES = [*REPO.glob("README*.md"), REPO / "CONTRIBUTING.md", *(REPO / "docs").rglob("*.md")]


def links(page):
    return re.findall(r"\]\((?!https?:)([^)#]+)", page.read_text(encoding="utf-8"))


def test_the_reference_pages_match_the_code():
    for path, text in reference.pages():
        assert path.read_text(encoding="utf-8") == text, "Run: python -m scripts.reference"


def test_links_lead_somewhere_and_to_every_page():
    targets = {(page.parent / link).resolve() for page in PAGES for link in links(page)}
    assert [target for target in targets if not target.exists()] == []
    assert set(PAGES) - targets == set()
