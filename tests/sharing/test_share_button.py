"""The Share button of the web UI."""

from types import SimpleNamespace

from starlette.testclient import TestClient

from nested_memory.web import app
from tests.web.support import HOSTILE, TOKEN, Reader


def test_the_button_shows_the_file_and_writes_it_when_confirmed(repository, memory):
    reader = Reader(TestClient(app.build(memory, TOKEN), base_url="http://127.0.0.1:8000"))
    fact = SimpleNamespace(**memory.add(f"Escape {HOSTILE}", layer=2))
    note = memory.add("A note")

    offer = reader.follow(reader.get("/memory", id=fact.id), "Share")
    assert HOSTILE in offer.text
    assert not (repository / ".claude").exists()
    assert "Nothing was committed" in reader.post("/share", fact).text

    (rule,) = (repository / ".claude/rules").iterdir()
    assert HOSTILE in rule.read_text()
    assert "shared already" in reader.get("/share", id=fact.id).text
    assert reader.get("/memory", id=note["id"]).link("Share") is None
