import json
import os
import socket
import stat
import sys
import traceback
from contextlib import closing

import pytest

from nested_memory import providers
from nested_memory.config import load_settings
from nested_memory.providers import Outage, Rejected, Request, base, credentials
from nested_memory.store import usage
from tests.support import hosts, wait_for
from tests.support.model_server import Answer, Failure, ModelServer

REQUEST = Request("Summarise.", {"inputs": [{"text": "zebra"}]}, {"type": "object"})


def complete(request=REQUEST, **settings):
    return providers.choose(load_settings(**settings)).complete(request)


def test_auto_takes_the_api_only_with_a_credential():
    assert providers.provider_name(load_settings()) == "offline"
    os.environ["ANTHROPIC_AUTH_TOKEN"] = "dummy"
    assert providers.provider_name(load_settings()) == "anthropic"


def test_a_saved_key_serves_a_worker_without_a_shell(model):
    saved = credentials.save_key(load_settings())
    del os.environ["ANTHROPIC_API_KEY"], os.environ["ANTHROPIC_BASE_URL"]
    model.script = [Answer({"ok": True})]
    assert credentials.save_key(load_settings()) is None
    assert complete().data == {"ok": True}
    assert stat.S_IMODE(saved.stat().st_mode) == 0o600
    saved.write_text("{broken")
    assert providers.provider_name(load_settings()) == "offline"


@pytest.mark.parametrize(
    ("status", "said", "kind", "cause"),
    [
        (401, "invalid x-api-key", Rejected, "key was refused"),
        (403, "", Rejected, "may not use"),
        (404, "", Rejected, "claude-haiku-5-5 is unknown or retired"),
        (400, "Your credit balance is too low", Rejected, "credit balance"),
        (400, "", Rejected, "HTTP 400"),
        (429, "", Outage, "HTTP 429"),
        (529, "", Outage, "HTTP 529"),
    ],
)
def test_an_error_names_its_cause_and_quotes_nothing(model, status, said, kind, cause):
    model.default = Failure(status, message=f"{said}: zebra, dummy-key")
    with pytest.raises(kind, match=cause) as caught:
        complete()
    logged = "".join(traceback.format_exception(caught.value))
    assert "zebra" not in logged and "dummy-key" not in logged
    assert len(model.requests) == 1


@pytest.mark.parametrize(
    ("header", "seconds"),
    [("65", 65), ("1e99", 86_400), ("Wed, 21 Oct 2015 07:28:00 GMT", 0), ("soon", None)],
)
def test_retry_after_is_handed_to_the_queue(model, header, seconds):
    model.default = Failure(429, headers={"retry-after": header})
    with pytest.raises(Outage) as caught:
        complete()
    assert caught.value.retry_after == seconds


def test_a_server_that_is_down_or_is_not_the_api_is_an_outage(model):
    model.default = Failure(200)
    with pytest.raises(Outage, match="not that of the Messages API"):
        complete()
    with socket.socket() as silent, pytest.raises(Outage, match="could not be reached"):
        silent.bind(("127.0.0.1", 0))
        os.environ["ANTHROPIC_BASE_URL"] = f"http://127.0.0.1:{silent.getsockname()[1]}"
        complete()


@pytest.mark.parametrize(
    ("variables", "cause"),
    [
        ({"ANTHROPIC_API_KEY": " "}, "No API key"),
        ({"ANTHROPIC_API_KEY": "“dummy”"}, "holds a character"),
        ({"ANTHROPIC_BASE_URL": "127.0.0.1"}, "does not start with http"),
        ({"ANTHROPIC_API_KEY": "", "ANTHROPIC_PROFILE": "absent"}, "credential cannot be used"),
    ],
)
def test_a_mistake_in_the_settings_is_not_waited_out(model, variables, cause):
    os.environ.update(variables)
    with pytest.raises(Rejected, match=cause):
        complete(provider="anthropic")


def install_claude(home, body):
    """A script in Claude Code's place. The tests marked `hosts` run the real one."""
    script = home.bin / "claude"
    script.write_text(f"#!{sys.executable}\nimport os, signal, sys\nsys.stdin.read()\n{body}\n")
    script.chmod(0o755)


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
    assert complete(provider="claude-cli") == providers.Reply(data, problem, 7, 3)


@pytest.mark.parametrize(
    ("body", "kind", "cause"),
    [
        (None, Rejected, "cannot find 'claude'"),
        ("sys.exit('unknown option')", Rejected, "status 1"),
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


@pytest.mark.parametrize("provider", ["anthropic", "claude-cli"])
def test_a_call_that_times_out_waits_and_counts_against_the_budget(
    ctx, home, monkeypatch, remember, compress, provider
):
    monkeypatch.setattr(base, "TIMEOUT", 0.1)
    install_claude(home, "signal.pause()")
    remember("a note")
    with socket.create_server(("127.0.0.1", 0)) as mute, pytest.raises(Outage, match="no answer"):
        os.environ["ANTHROPIC_API_KEY"] = "dummy"
        os.environ["ANTHROPIC_BASE_URL"] = f"http://127.0.0.1:{mute.getsockname()[1]}"
        compress(provider=provider)
    assert usage.spent(ctx.db, ctx.now().date()) > 0


def test_claude_does_not_outlive_the_worker(home):
    install_claude(home, "open(os.environ['HOME'] + '/called', 'w').close()\nsignal.pause()")
    home.run("add", "a note")
    home.run("enqueue", "compress")
    worker = home.start("worker", env={"NESTED_MEMORY_PROVIDER": "claude-cli"})
    wait_for((home.path / "called").exists)
    worker.terminate()
    worker.wait()
    assert wait_for(lambda: home.processes() == [])


def through_the_tool(request):
    """Claude Code takes structured output as a call of its own tool."""
    reply = {"text": "A fact.", "sources": ["i1"], "importance": 0.5}
    reply |= {name: [] for name in ("replaces", "tags", "cues", "entities")}
    arguments = {"memories": [reply], "confirmed": [], "skipped": []}
    call = {"type": "tool_use", "id": "toolu_1", "name": "StructuredOutput", "input": arguments}
    return Answer([call], "tool_use")


@pytest.fixture
def behind_claude(home):
    """A scripted model behind a real Claude Code."""
    with hosts.loopback_only(), closing(ModelServer(through_the_tool)) as server:
        hosts.provide(home, "claude")
        home.use_model(server)
        os.environ.update(home.env)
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

    job = compress(provider="claude-cli", l2_threshold=1, l3_threshold=1)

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
    del os.environ["ANTHROPIC_API_KEY"]
    with pytest.raises(Rejected, match="not logged in"):
        complete(provider="claude-cli")
