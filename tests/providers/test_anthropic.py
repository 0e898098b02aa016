import os
import socket
import stat
import traceback
from contextlib import closing

import pytest

from nested_memory import providers
from nested_memory.config import load_settings
from nested_memory.providers import Outage, Rejected, base, environment, registry
from nested_memory.store import usage
from tests.providers.support import complete, install_claude
from tests.support.model_server import Answer, Failure, ModelServer


def test_auto_takes_the_api_only_with_a_credential():
    assert providers.provider_name(load_settings()) == "offline"
    os.environ["ANTHROPIC_AUTH_TOKEN"] = "dummy"
    assert providers.provider_name(load_settings()) == "anthropic"


def test_a_saved_key_serves_a_worker_without_a_shell(model):
    saved = registry.save_variables(load_settings())
    del os.environ["ANTHROPIC_API_KEY"], os.environ["ANTHROPIC_BASE_URL"]
    model.script = [Answer({"ok": True})]
    assert registry.save_variables(load_settings()) is None
    assert complete().data == {"ok": True}
    assert stat.S_IMODE(saved.stat().st_mode) == 0o600
    saved.write_text("{broken")
    assert providers.provider_name(load_settings()) == "offline"


@pytest.mark.parametrize("key_in_shell", ["", "dummy-key"])
def test_a_saved_key_goes_only_to_the_address_that_it_was_saved_with(model, key_in_shell):
    registry.save_variables(load_settings())
    model.default = Answer({})
    with closing(ModelServer()) as other:
        os.environ.update(ANTHROPIC_API_KEY=key_in_shell, ANTHROPIC_BASE_URL=other.url)
        complete()
    assert (len(model.requests), other.requests) == (1, [])


def test_a_key_that_was_saved_alone_takes_no_address_from_the_environment():
    os.environ["ANTHROPIC_API_KEY"] = "dummy-key"
    registry.save_variables(load_settings())
    os.environ.update(ANTHROPIC_API_KEY="", ANTHROPIC_BASE_URL="http://127.0.0.1:9")

    with providers.choose(load_settings())._connect() as client:  # Nothing is sent.
        assert client.base_url.host == "api.anthropic.com"


@pytest.mark.parametrize(("seconds_later", "used"), [(60, "dummy-key"), (-60, "dummy-servers")])
def test_a_key_saved_after_a_server_started_beats_its_own(model, seconds_later, used):
    saved = registry.save_variables(load_settings())
    os.environ["ANTHROPIC_API_KEY"] = "dummy-servers"
    environment.mark_long_lived()
    os.utime(saved, (0, saved.stat().st_mtime + seconds_later))
    model.default = Answer({})
    complete()
    assert used in str(model.headers[0])


def test_a_new_key_in_the_environment_beats_the_saved_one(model):
    registry.save_variables(load_settings())
    os.environ["ANTHROPIC_API_KEY"] = "dummy-new"
    model.default = Answer({})
    complete()
    assert "dummy-new" in str(model.headers[0])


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
        compress(provider=provider)
    assert usage.spent(ctx.db, ctx.now().date()) > 0
