import pytest

from nested_memory.hooks import events
from nested_memory.memories import writing
from nested_memory.model import Entity, Memory
from nested_memory.store import memories as memory_store
from nested_memory.store import review
from nested_memory.web.app import VIEWS
from nested_memory.web.server import MAX_BODY_BYTES
from tests.web.support import HOSTILE, TOKEN, Page

EVERY_ROUTE = [view[:2] for view in VIEWS] + [("GET", "/static/page.js"), ("GET", "/nothing")]


def test_nothing_is_served_or_changed_without_the_token(client, ctx, remember):
    memory = remember("The safe is behind the painting")
    form = {"content": "changed", "pinned": "1", "shown": "1", "token": TOKEN}
    for token in (None, "", "wrong", TOKEN[:-1], TOKEN + "x", "钥匙"):
        for method, path in EVERY_ROUTE:
            parameters = {"id": memory.id} | ({} if token is None else {"token": token})
            response = client.request(method, path, params=parameters, data=form)
            assert response.status_code == 403
            assert "nmem ui" in response.text and "painting" not in response.text
    assert memory_store.get(ctx.db, memory.id) == memory


@pytest.mark.parametrize(
    "headers",
    [
        {"Host": "other.example"},
        {"Host": "127.0.0.1.other.example:8000"},
        {"Origin": "http://other.example"},
        {"Origin": "http://127.0.0.1:9000"},
        {"Origin": "null"},
    ],
)
def test_another_host_or_origin_is_refused_even_with_the_token(client, ctx, remember, headers):
    memory = remember("Keep me")
    parameters = {"id": memory.id, "shown": 1, "token": TOKEN}
    assert client.get("/", params=parameters, headers=headers).status_code == 403
    assert client.post("/forget", params=parameters, headers=headers).status_code == 403
    assert memory_store.get(ctx.db, memory.id)


def test_following_a_link_changes_nothing(client, ctx, remember):
    memory = remember("Keep me")
    parameters = {"id": memory.id, "shown": 1, "pinned": 1, "content": "changed", "token": TOKEN}
    for _, path in EVERY_ROUTE:
        client.get(path, params=parameters)
    assert memory_store.get(ctx.db, memory.id) == memory


def test_the_browser_is_told_to_load_nothing_else_and_keep_nothing(client):
    for path in ("/", "/static/base.css", "/nothing"):
        headers = client.get(path, params={"token": TOKEN}).headers
        policy = dict(each.split(" ", 1) for each in headers["content-security-policy"].split("; "))
        assert policy["default-src"] == policy["frame-ancestors"] == "'none'"
        assert set(policy.values()) == {"'none'", "'self'"}
        assert headers["cache-control"] == "no-store"
        assert "set-cookie" not in headers


@pytest.mark.parametrize(
    ("body", "status"),
    [(b"content=" + b"x" * MAX_BODY_BYTES, 413), (b"content=%ff", 400), (b"a=1&" * 1000, 400)],
    ids=["huge", "not UTF-8", "many fields"],
)
def test_a_bad_body_is_refused(client, ctx, remember, body, status):
    memory = remember("Keep me")
    response = client.post("/edit", params={"id": memory.id, "token": TOKEN}, content=body)
    assert response.status_code == status
    assert memory_store.get(ctx.db, memory.id) == memory


def test_every_link_works_and_shows_users_text_as_text(home, client, ctx, distill):
    note = Memory(
        id="a/b?c=d&e#<i>",
        content=HOSTILE,
        created_at=ctx.now(),
        tags=(HOSTILE, "a,b"),
        source=HOSTILE,
    )
    writing.write(ctx.db, note, mentions=[Entity(HOSTILE, HOSTILE), Entity("Redis")])
    writing.write(ctx.db, Memory(content="Elsewhere", created_at=ctx.now(), project=HOSTILE))
    distill(HOSTILE, [note])
    review.warn(ctx.db, "test", f"`{HOSTILE}`")
    review.propose(ctx.db, "rule", note.id, ctx.now(), text=HOSTILE)
    start = {"hook_event_name": "SessionStart", "session_id": HOSTILE, "cwd": str(home.work)}
    events.answer(start)

    waiting, seen = [f"/?token={TOKEN}"], set()
    while waiting:
        address = waiting.pop()
        response = client.get(address)
        assert response.status_code == 200, address
        if address.startswith("/static") or "project=" in address:
            assert "<script>alert" not in response.text
            continue
        page = Page(response)
        assert len(page.all("script")) == len(page.all("img")) == 1, address
        assert "alert" not in page.all("title")[0].text
        links = {each.attributes.get(name) for each in page.elements for name in ("href", "src")}
        links = {link.partition("#")[0] for link in links - {None, "#main"}} - seen
        assert all(link.startswith("/") and not link.startswith("//") for link in links)
        seen |= links
        waiting += links
    pages = {path for method, path, _ in VIEWS if method == "GET"} - {"/job"}
    assert pages <= {link.partition("?")[0] for link in seen}


def test_control_characters_are_spelt_out(reader, remember):
    memory = remember("red \x1b[31m, reversed \u202eabc, nul \0")
    assert r"red \x1b[31m, reversed \u202eabc, nul \x00" in reader.get("/memory", id=memory.id).text


@pytest.mark.parametrize(
    ("path", "parameters", "status", "words"),
    [
        ("/nothing", {}, 404, "no such page"),
        ("/memory", {"id": "missing"}, 404, "No memory has the id"),
        ("/memory", {}, 400, "id is blank"),
        ("/job", {"id": "missing"}, 404, "No job has the id"),
        ("/", {"span": "decade"}, 400, "span takes month or year"),
        ("/", {"project": "x" * 501}, 400, "project has 501 characters"),
        ("/memories", {"layer": "9"}, 400, "layer takes 1 to 4"),
        ("/memories", {"cursor": "x"}, 400, "cursor takes"),
        ("/memories", {"q": "x" * 10_001}, 400, "the limit is 10,000"),
        ("/entity", {"offset": "-1"}, 400, "offset takes"),
        ("/memories", {"path": "x", "self": "y"}, 200, "No memories here"),
    ],
)
def test_a_bad_address_gets_a_page_that_names_the_cause(reader, path, parameters, status, words):
    page = reader.get(path, **parameters)
    assert page.status == status
    assert words in page.text


def test_an_unusable_database_gets_a_page_that_says_so(reader, home):
    home.db.write_text("not a database, but long enough to be mistaken for one" * 20)
    page = reader.get("/")
    assert page.status == 503
    assert str(home.db) in page.text
