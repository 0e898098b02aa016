"""Only a credential that the user chose is used, and every request counts."""

import json
import socket
import threading
from contextlib import closing

import pytest

from scripts.harness import wait_for
from scripts.harness.model_server import Failure, ModelServer
from tests.providers.support import install_claude

RULE = "From now on, squash before merging."


@pytest.fixture
def app():
    """The server of a project's own app, which must see no conversation."""
    with closing(ModelServer()) as server:
        yield server


def key_for(server, key="the-apps-key", **more):
    return {"ANTHROPIC_API_KEY": key, "ANTHROPIC_BASE_URL": server.url, **more}


def test_a_worker_that_a_hook_starts_does_not_spend_the_projects_key(user, app):
    in_project = user.with_env(**key_for(app), NESTED_MEMORY_AUTOSTART=1)
    conversation = in_project.start()
    conversation.say(RULE)
    conversation.hook("SessionEnd")
    assert wait_for(user.facts) == [RULE]
    assert app.requests == []


def test_the_user_is_told_once_how_to_save_a_key(user, app):
    user.add("Use tabs")
    in_project = user.with_env(**key_for(app))
    assert "nmem setup --provider anthropic" in in_project.start().notice
    assert in_project.start().notice == ""


def test_the_saved_key_goes_only_to_its_address_with_its_own_headers(user, app):
    with closing(ModelServer()) as mine:
        user.with_env(**key_for(mine, "mine", ANTHROPIC_CUSTOM_HEADERS="X-Team: a")).nmem(
            "setup", "--yes"
        )
        theirs = key_for(app, ANTHROPIC_CUSTOM_HEADERS="X-App: b", HTTP_PROXY=app.url)
        user.with_env(**theirs).say(RULE)
    sent = mine.headers[0]
    assert (sent["x-team"], sent["x-app"]) == ("a", None) and "mine" in str(sent)
    assert app.requests == []


def test_a_profile_brings_its_own_address(user, home, app):
    folder = home.path / "anthropic"
    profile = {"authentication": {"type": "user_oauth"}, "base_url": app.url}
    token = {"type": "oauth_token", "access_token": "the-profiles", "expires_at": 4_000_000_000}
    for kind, content in (("configs", profile), ("credentials", token)):
        (folder / kind).mkdir(parents=True)
        (folder / kind / "work.json").write_text(json.dumps(content))
        (folder / kind / "work.json").chmod(0o600)
    user.with_env(ANTHROPIC_PROFILE="work", ANTHROPIC_CONFIG_DIR=folder).nmem("setup", "--yes")
    user.say(RULE)
    assert app.headers[0]["authorization"] == "Bearer the-profiles"


def test_a_typed_compress_lends_its_shells_key_to_that_job_alone(user, home, app):
    home.env["NESTED_MEMORY_AUTOSTART"] = "1"
    user.add("The cache is warmed at night", layer=1)
    home.run("compress")
    user.add("The queue is drained at noon", layer=1)
    assert home.json("compress", env=key_for(app))["compressed"] == 2
    calls = len(app.requests)
    conversation = user.at("other").start()
    conversation.say(RULE)
    conversation.hook("SessionEnd")
    assert wait_for(user.at("other").facts) == [RULE]
    assert len(app.requests) == calls


@pytest.mark.parametrize(("shell", "used"), [({}, True), ({"CLAUDECODE": "1"}, False)])
def test_a_worker_uses_its_shells_key_only_if_the_user_typed_it(user, home, app, shell, used):
    user.add("The cache is warmed at night", layer=1)
    user.nmem("enqueue", "compress")
    home.run("worker", "--once", env=key_for(app) | shell)
    assert bool(app.requests) == used


def test_a_saved_key_beats_that_of_a_typed_command(user, home, model, app):
    user.add("The cache is warmed at night", layer=1)
    user.nmem("enqueue", "compress")
    home.run("worker", "--once", env=key_for(app))
    assert (len(model.requests), app.requests) == (1, [])


def test_an_agent_that_runs_setup_saves_no_key_unless_it_is_named(user, app):
    user.agent.with_env(**key_for(app)).nmem("setup", "--yes")
    assert user.json("stats")["provider"] == "offline"


@pytest.mark.parametrize("status", [401, 429, 504, 529])
def test_a_request_that_failed_counts_against_the_day(user, model, status):
    model.default = Failure(status)
    user.add("The cache is warmed at night", layer=1)
    user.compress()
    assert user.json("stats")["tokens"]["today"] > (16_000 if status == 504 else 0)


@pytest.mark.parametrize("listens", [True, False])
def test_a_dropped_connection_counts_and_a_refused_one_does_not(user, listens):
    def drop():
        with server.accept()[0] as connection:
            connection.recv(100)

    with socket.socket() as server:
        server.bind(("127.0.0.1", 0))
        if listens:
            server.listen()
            threading.Thread(target=drop, daemon=True).start()
        address = f"http://127.0.0.1:{server.getsockname()[1]}"
        user.with_env(ANTHROPIC_API_KEY="dummy", ANTHROPIC_BASE_URL=address).nmem("setup", "--yes")
        user.add("The cache is warmed at night", layer=1)
        assert user.compress()["waits_for"] == "outage"
    assert bool(user.json("stats")["tokens"]["today"]) == listens


@pytest.mark.parametrize(
    ("file", "content", "payer"),
    [
        (".claude/settings.json", {}, "on your subscription"),
        (".claude.json", {"primaryApiKey": "dummy"}, "Console account"),
        (".claude/settings.json", {"env": {"CLAUDE_CODE_USE_BEDROCK": "1"}}, "Amazon Bedrock"),
        (
            ".claude/settings.json",
            {"env": {"ANTHROPIC_BASE_URL": "http://127.0.0.1:9", "ANTHROPIC_AUTH_TOKEN": "dummy"}},
            "the gateway at http://127.0.0.1:9",
        ),
    ],
)
def test_setup_and_doctor_say_who_pays_for_claude_cli(user, home, file, content, payer):
    install_claude(home, "")
    (home.path / ".claude").mkdir()
    (home.path / file).write_text(json.dumps(content))
    assert payer in user.nmem("setup", "--yes", "--provider", "claude-cli")
    assert payer in user.nmem("doctor")


def test_an_address_that_came_with_a_key_is_not_saved_for_the_login(user, home, app):
    install_claude(home, "")
    said = user.with_env(**key_for(app)).nmem("setup", "--yes", "--provider", "claude-cli")
    assert "ANTHROPIC_BASE_URL" not in said and app.url not in said


def test_uninstall_stops_a_worker_that_is_retrying(user, home, app):
    app.default = Failure(529)
    user.with_env(**key_for(app)).nmem("setup", "--yes", "--provider", "anthropic")
    user.add("The cache is warmed at night", layer=1)
    job = user.json("enqueue", "compress")["job_id"]
    worker = home.start("worker", env=key_for(app))
    wait_for(lambda: user.json("status", job)["waits_for"])
    user.nmem("uninstall", "--yes")
    assert worker.wait(60) == 0
    calls = len(app.requests)
    assert (user.compress()["status"], len(app.requests)) == ("done", calls)


def test_uninstall_undoes_every_profile(user, home):
    profiles = [home.path / "work-profile", home.path / "own-profile"]
    for each in profiles:
        user.with_env(CLAUDE_CONFIG_DIR=each).nmem("setup", "--yes")
        assert (each / "settings.json").exists()
    user.nmem("uninstall", "--yes")
    assert [file for each in profiles for file in each.glob("*.json")] == []
