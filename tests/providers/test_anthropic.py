import os
import socket
import traceback
from contextlib import closing

import pytest

from nested_memory import providers
from nested_memory.config import load_settings
from nested_memory.providers import base
from nested_memory.providers.base import Outage, Rejected
from nested_memory.store import jobs
from scripts.harness.model_server import Answer, Failure, ModelServer
from tests.providers.support import complete, install_claude


@pytest.fixture
def model(home):
    """A scripted model whose key is in the shell, where a test can change it."""
    with closing(ModelServer()) as server:
        os.environ.update(ANTHROPIC_API_KEY="dummy-key", ANTHROPIC_BASE_URL=server.url)
        yield server


def test_a_damaged_file_holds_no_key(home):
    home.config.with_name("credentials.json").write_text("{broken")
    assert providers.provider_name(load_settings()) == "offline"


def test_the_effort_is_set_unless_the_model_has_none(model):
    model.script = [Failure(400, message="This model does not support the effort parameter.")]
    model.default = Answer({"ok": True})
    assert complete().data == {"ok": True}
    assert [each["output_config"].get("effort") for each in model.requests] == ["low", None]


@pytest.mark.parametrize(
    ("status", "said", "kind", "cause"),
    [
        (401, "invalid x-api-key", Rejected, "key was refused"),
        (403, "", Rejected, "may not use"),
        (404, "", Rejected, "claude-haiku-5-5 is unknown or retired"),
        (400, "Your credit balance is too low", Rejected, "credit balance"),
        (400, "", Rejected, "HTTP 400"),
        (429, "enforced_spend_limit_reached", Rejected, "monthly spend cap"),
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
        ({"ANTHROPIC_API_KEY": " "}, "no API key"),
        ({"ANTHROPIC_API_KEY": "“dummy”"}, "holds a character"),
        ({"ANTHROPIC_BASE_URL": "127.0.0.1"}, "does not start with http"),
        ({"ANTHROPIC_API_KEY": "", "ANTHROPIC_PROFILE": "absent"}, "credential cannot be used"),
    ],
)
def test_a_mistake_in_the_settings_is_not_waited_out(model, variables, cause):
    os.environ.update(variables)
    with pytest.raises(Rejected, match=cause):
        complete(provider="anthropic")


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
        providers.save_variables(load_settings(provider="anthropic"))
        compress(provider=provider)
    assert jobs.tokens_spent(ctx.db, ctx.now().date()) > 0
