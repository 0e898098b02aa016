import json
import os
import signal
from contextlib import closing
from unittest import mock

import pytest

from nested_memory import providers
from nested_memory.config import load_settings
from nested_memory.providers import base
from nested_memory.providers.base import Outage, Rejected
from scripts.harness import wait_for
from scripts.harness.model_server import Answer, Failure, ModelServer
from tests.providers.support import complete, install_claude
from tests.support import hosts


@pytest.mark.parametrize(
    ("result", "data", "problem"),
    [
        ({"structured_output": {"ok": 1}}, {"ok": 1}, None),
        ({"result": "Noted."}, None, "not_json"),
        ({"is_error": True, "stop_reason": "refusal"}, None, "refused"),
        ({"is_error": True, "result": "Prompt is too long"}, None, "cut_off"),
        ({"is_error": True, "subtype": "error_max_structured_output_retries"}, None, "not_json"),
    ],
)
def test_claude_cli_reads_the_result(home, result, data, problem):
    tokens = {"input_tokens": 5, "cache_read_input_tokens": 2, "output_tokens": 3}
    install_claude(home, f"print({json.dumps(result | {'usage': tokens})!r})")
    assert complete(provider="claude-cli") == base.Reply(data, problem, 7, 3)


@pytest.mark.parametrize(
    ("body", "kind", "cause"),
    [
        (None, Rejected, "'claude' was not found"),
        ("sys.exit('unknown option')", Rejected, "status 1"),
        ("sys.exit(143)", Outage, "status 143"),
        (
            """print('{"is_error": true, "api_error": "usage_limit_reached"}')""",
            Outage,
            "usage lim",
        ),
        ("""print('{"is_error": true, "result": "OAuth token revoked"}')""", Rejected, "revoked"),
        ("""print('{"is_error": true, "result": "You hit your weekly limit"}')""", Outage, "usage"),
        ("""print('{"is_error": true, "result": "Monthly spend limit hit"}')""", Rejected, "cap"),
        ("os.kill(os.getpid(), signal.SIGKILL)", Outage, "status -9"),
        ("""print('{"is_error": true, "api_error": "no_credential"}')""", Rejected, "logged in"),
        ("""print('{"is_error": true, "api_error_status": 429}')""", Outage, "HTTP 429"),
        ("""print('{"is_error": true}')""", Outage, "could not reach"),
    ],
)
def test_claude_cli_classifies_failures(home, body, kind, cause):
    if body:
        install_claude(home, body)
    with pytest.raises(kind, match=cause):
        complete(provider="claude-cli")


def test_the_result_is_found_among_the_messages_of_verbose_mode(home):
    messages = [{"type": "system"}, {"type": "result", "structured_output": {"ok": 1}}, {}]
    install_claude(home, f"print({json.dumps(messages)!r})")
    assert complete(provider="claude-cli").data == {"ok": 1}


def started_with(home):
    """Return the environment and arguments that Claude Code gets."""
    echo = "{'structured_output': {'env': dict(os.environ), 'argv': sys.argv}}"
    install_claude(home, f"import json; print(json.dumps({echo}))")
    return complete(provider="claude-cli").data.values()


def test_no_key_and_no_effort_is_inherited(home):
    os.environ.update(ANTHROPIC_API_KEY="dummy", CLAUDE_CODE_EFFORT_LEVEL="max")
    env, _ = started_with(home)
    assert "ANTHROPIC_API_KEY" not in env
    assert env["CLAUDE_CODE_EFFORT_LEVEL"] == "low"


@pytest.mark.parametrize(
    ("login", "model_name"),
    [
        ({"CLAUDE_CODE_OAUTH_TOKEN": "dummy"}, "claude-haiku-5-5"),
        ({"CLAUDE_CODE_USE_BEDROCK": "1", "AWS_PROFILE": "work"}, "haiku"),
    ],
)
def test_a_saved_login_serves_a_worker_in_any_environment(home, login, model_name):
    with mock.patch.dict(os.environ, login):
        providers.save_variables(load_settings(provider="claude-cli"))
    os.environ["ANTHROPIC_BASE_URL"] = "http://127.0.0.1:9"

    env, arguments = started_with(home)

    assert login.items() <= env.items()
    assert "ANTHROPIC_BASE_URL" not in env
    assert model_name in arguments


@pytest.mark.parametrize("ending", [signal.SIGTERM, signal.SIGKILL])
def test_claude_does_not_outlive_the_worker(home, ending):
    install_claude(home, "open(os.environ['HOME'] + '/called', 'w').close()\nsignal.pause()")
    home.run("add", "a note")
    home.run("enqueue", "compress")
    worker = home.start("worker", env={"NESTED_MEMORY_PROVIDER": "claude-cli"})
    wait_for((home.path / "called").exists)
    worker.send_signal(ending)
    worker.wait()
    assert wait_for(lambda: home.processes() == [])


def through_the_tool(request):
    """Claude Code takes structured output as a call of its own tool."""
    reply = {"text": "A fact.", "sources": ["i1"], "importance": 0.5, "scope": "project"}
    reply |= {name: [] for name in ("replaces", "tags", "cues", "entities", "before", "unless_ran")}
    reply |= {"kind": "fact", "quote": "", "until": ""}
    arguments = {"memories": [reply], "confirmed": [], "skipped": [], "orders": [], "retired": []}
    arguments["journal"] = {"goal": "", "outcome": "", "next": ""}
    call = {"type": "tool_use", "id": "toolu_1", "name": "StructuredOutput", "input": arguments}
    return Answer([call], "tool_use")


@pytest.fixture
def behind_claude(home):
    """A scripted model behind a real Claude Code."""
    with hosts.loopback_only(), closing(ModelServer(through_the_tool)) as server:
        hosts.provide(home, "claude")
        login = {"CLAUDE_CODE_OAUTH_TOKEN": "dummy-login", "ANTHROPIC_BASE_URL": server.url}
        os.environ.update(home.env | login)
        yield server


@pytest.mark.hosts
def test_real_claude_code_distills_every_layer_in_isolation(
    home, behind_claude, remember, compress
):
    (home.path / "diary.txt").write_text("zebra")
    hook = {"hooks": [{"type": "command", "command": f"echo > {home.path / 'hooked'}"}]}
    (home.path / ".claude").mkdir()
    (home.path / ".claude/settings.json").write_text(json.dumps({"hooks": {"Stop": [hook]}}))
    remember(f"See @{home.path / 'diary.txt'} for more")

    job = compress(provider="claude-cli", typed=True, l2_threshold=1, l3_threshold=1)

    assert (job.result["created"], job.result.get("promoted")) == (3, None)
    assert job.input_tokens > 0
    assert "zebra" not in json.dumps(behind_claude.requests)
    assert [tool["name"] for tool in behind_claude.requests[0]["tools"]] == ["StructuredOutput"]
    assert not (home.path / "hooked").exists()
    assert not list(home.path.glob(".claude/projects/*/*.jsonl"))


@pytest.mark.hosts
@pytest.mark.parametrize(
    ("status", "kind"), [(401, Rejected), (404, Rejected), (429, Outage), (529, Outage)]
)
def test_real_claude_code_reports_api_errors(behind_claude, status, kind):
    behind_claude.default = Failure(status)
    with pytest.raises(kind):
        complete(provider="claude-cli")


@pytest.mark.hosts
@pytest.mark.parametrize(
    ("stop_reason", "problem"),
    [("end_turn", "not_json"), ("refusal", "refused"), ("max_tokens", "cut_off")],
)
def test_real_claude_code_reports_bad_replies(behind_claude, stop_reason, problem):
    behind_claude.default = Answer("Noted.", stop_reason)
    assert complete(provider="claude-cli").problem == problem


@pytest.mark.hosts
def test_real_claude_code_reports_that_it_is_logged_out(behind_claude):
    del os.environ["CLAUDE_CODE_OAUTH_TOKEN"]
    with pytest.raises(Rejected, match="not logged in"):
        complete(provider="claude-cli")
    assert behind_claude.requests == []


@pytest.mark.hosts
def test_real_claude_code_uses_the_login_and_none_of_the_users_settings(home, behind_claude):
    settings = {
        "verbose": True,
        "language": "Klingon",
        "effortLevel": "high",
        "apiKeyHelper": "echo dummy-helper",
        "env": {"ANTHROPIC_API_KEY": "dummy-setting", "CLAUDE_CODE_EFFORT_LEVEL": "high"},
    }
    (home.path / ".claude").mkdir()
    (home.path / ".claude/settings.json").write_text(json.dumps(settings))

    assert complete(provider="claude-cli").data["memories"]

    headers, request = behind_claude.headers[0], behind_claude.requests[0]
    assert (headers["authorization"], headers["x-api-key"]) == ("Bearer dummy-login", None)
    assert request["output_config"]["effort"] == "low"
    assert "Klingon" not in json.dumps(request)


@pytest.mark.hosts
def test_real_claude_code_gives_a_gateway_its_own_token_and_never_the_login(home, behind_claude):
    with closing(ModelServer(through_the_tool)) as gateway:
        env = {"ANTHROPIC_BASE_URL": gateway.url, "ANTHROPIC_AUTH_TOKEN": "dummy-gateway"}
        (home.path / ".claude").mkdir()
        (home.path / ".claude/settings.json").write_text(json.dumps({"env": env}))
        assert complete(provider="claude-cli").data["memories"]
    assert {each["authorization"] for each in gateway.headers} == {"Bearer dummy-gateway"}
