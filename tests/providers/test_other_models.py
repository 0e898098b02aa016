"""The `openai`, `bedrock` and `vertex` providers, with dummy credentials and only loopback."""

import json
import os
import shutil
import socket
import ssl
import subprocess
from contextlib import closing
from dataclasses import replace

import httpx2
import pytest
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric import rsa

from nested_memory import install, providers
from nested_memory.config import load_settings
from nested_memory.hosts.files import Plan
from nested_memory.providers import anthropic_api, base
from nested_memory.providers.base import Outage, Rejected
from scripts.harness.model_server import Answer, Failure, ModelServer
from tests.providers.support import REQUEST, complete
from tests.support import hosts

OPENSSL = shutil.which("openssl")
NAMES = ["openai", "bedrock", "vertex"]


@pytest.fixture(scope="module")
def private_key():
    form = serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8
    key = rsa.generate_private_key(65537, 2048)
    return key.private_bytes(*form, serialization.NoEncryption()).decode()


@pytest.fixture
def server(home, private_key):
    with hosts.loopback_only(), closing(ModelServer()) as server:
        account = {
            "type": "service_account",
            "client_email": "dummy@example.org",
            "project_id": "shop",
            "private_key": private_key,
            "token_uri": f"{server.url}/token",
        }
        (home.path / "account.json").write_text(json.dumps(account))
        os.environ.update(
            OPENAI_BASE_URL=f"{server.url}/v1/",
            OPENAI_API_KEY="dummy-key",
            ANTHROPIC_BEDROCK_BASE_URL=server.url,
            AWS_REGION="eu-west-1",
            AWS_ACCESS_KEY_ID="dummy-id",
            AWS_SECRET_ACCESS_KEY="dummy-secret",
            AWS_EC2_METADATA_DISABLED="true",
            ANTHROPIC_VERTEX_BASE_URL=f"{server.url}/v1",
            ANTHROPIC_VERTEX_PROJECT_ID="shop",
            CLOUD_ML_REGION="global",
            GOOGLE_APPLICATION_CREDENTIALS=str(home.path / "account.json"),
            NO_GCE_CHECK="true",
        )
        yield server


def test_auto_picks_none_of_them(server):
    assert providers.provider_name(load_settings()) == "offline"


@pytest.mark.parametrize(
    ("name", "path", "authorization"),
    [
        ("openai", "/v1/chat/completions", "Bearer dummy-key"),
        ("bedrock", "/model/eu.anthropic.claude-haiku-5-5/invoke", "Credential=dummy-id/"),
        ("vertex", "/projects/shop/locations/global/publishers/anthropic/", "Bearer dummy-token"),
    ],
)
def test_a_note_is_distilled_and_paid_for(server, remember, compress, name, path, authorization):
    remember("Deploys go out on Tuesdays")

    job = compress(provider=name, typed=True)
    assert job.result["created"] == 1 and job.output_tokens > 0
    assert path in server.paths[0]
    assert authorization in server.headers[0]["authorization"]
    assert "json_schema" in json.dumps(server.requests[0])


@pytest.mark.parametrize("name", NAMES)
def test_errors_and_bad_replies_mean_the_same_for_each(server, name):
    server.script = [Failure(401), Failure(503), Answer("{", "max_tokens"), Answer("Noted.")]
    with pytest.raises(Rejected, match="was refused") as caught:
        complete(provider=name)
    with pytest.raises(Outage, match="HTTP 503"):
        complete(provider=name)
    assert [complete(provider=name).problem for _ in range(2)] == ["cut_off", "not_json"]
    assert "ANTHROPIC_API_KEY" not in caught.value.hint


@pytest.mark.parametrize("name", NAMES)
def test_a_projects_own_variables_do_not_redirect_a_saved_provider(server, name):
    providers.save_variables(load_settings(provider=name))
    server.default = Answer({})
    with closing(ModelServer()) as other:
        os.environ.update({each: other.url for each in os.environ if each.endswith("_BASE_URL")})
        complete(provider=name)
    assert (len(server.requests), other.requests) == (1, [])


def test_bedrock_takes_an_api_key_and_a_model_id_of_its_own(server):
    os.environ["AWS_BEARER_TOKEN_BEDROCK"] = "dummy-bearer"
    server.default = Answer({})
    complete(provider="bedrock", fast_model="my.profile")
    assert server.paths == ["/model/my.profile/invoke"]
    assert server.headers[0]["authorization"] == "Bearer dummy-bearer"


def test_a_cloud_credential_that_cannot_be_loaded_is_not_waited_out(home, server):
    (home.path / "account.json").write_text("{}")
    with pytest.raises(Rejected, match="credential cannot be used"):
        complete(provider="vertex")


def test_an_outage_while_a_token_is_refreshed_is_not_blamed_on_the_key(server):
    server.token = 502, "<h1>Bad Gateway</h1>"
    with pytest.raises(Outage):
        complete(provider="vertex")


def test_a_private_certificate_is_named_and_can_be_trusted(home, server):
    key, certificate = home.path / "key.pem", home.path / "certificate.pem"
    words = "req -x509 -newkey rsa:2048 -nodes -subj /CN=test -addext subjectAltName=IP:127.0.0.1"
    subprocess.run([OPENSSL, *words.split(), "-keyout", key, "-out", certificate], check=True)
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(certificate, key)

    with closing(ModelServer(Answer({"ok": 1}), tls)) as private:
        os.environ["OPENAI_BASE_URL"] = f"{private.url}/v1"
        with pytest.raises(Outage, match=r"certificate was refused.*SSL_CERT_FILE"):
            complete(provider="openai")
        os.environ["SSL_CERT_FILE"] = str(key)
        with pytest.raises(Rejected, match="SSL_CERT_FILE"):
            complete(provider="openai")
        os.environ["SSL_CERT_FILE"] = str(certificate)
        assert complete(provider="openai").data == {"ok": 1}


def test_a_missing_extra_is_named():
    with pytest.raises(Rejected) as caught:
        anthropic_api.require_extra("vertex", "absent.auth")
    assert "nested-memory[vertex]" in caught.value.hint


def test_a_local_server_needs_no_key_and_one_model(server):
    del os.environ["OPENAI_API_KEY"]
    server.default = Answer('<think>Is it {"ok": 0}?</think>\n{"ok": 1}')

    reply = complete(replace(REQUEST, strong=True), provider="openai", fast_model="qwen3")

    assert reply == base.Reply({"ok": 1}, None, 70, 30)
    assert (server.requests[0]["model"], server.headers[0]["authorization"]) == ("qwen3", None)


def test_parameters_that_a_server_lacks_are_left_out(server):
    complaints = ("does not support thinking", "use max_completion_tokens", "no response_format")
    server.script = [*(Failure(400, message=each) for each in complaints), Answer({"ok": 1})]
    assert complete(provider="openai").data == {"ok": 1}
    assert set(server.requests[-1]) == {"model", "messages", "max_completion_tokens"}


@pytest.mark.parametrize(
    "message",
    [
        "The maximum context length is 8192 tokens, and you asked for 16000 in the completion",
        "max_tokens is too large: this model supports at most 4096",
        "'max_tokens' or 'max_completion_tokens' is too large",
    ],
)
def test_a_model_with_little_room_sets_its_own_limit(server, message):
    def answer(request):
        limited = request.keys() & {"max_tokens", "max_completion_tokens"}
        return Failure(400, message=message) if limited else Answer({"ok": 1})

    server.default = answer
    assert complete(provider="openai").data == {"ok": 1}


def test_a_reply_in_parts_or_among_thoughts_and_an_error_behind_a_200_are_read(server, monkeypatch):
    parts = [{"type": "thinking", "thinking": []}, {"type": "text", "text": '{"ok": 1}'}]
    messages = [{"content": parts}, {"content": "\n", "reasoning_content": '{"ok": 2}'}]
    bodies = [*({"choices": [{"message": each}]} for each in messages), {"error": {"code": 402}}]
    monkeypatch.setattr(httpx2, "post", lambda *_, **__: httpx2.Response(200, json=bodies.pop(0)))

    assert [complete(provider="openai").data for _ in messages] == [{"ok": 1}, {"ok": 2}]
    with pytest.raises(Rejected, match="cannot pay"):
        complete(provider="openai")


def test_doctor_asks_for_a_model_of_the_server_and_then_names_only_that(server):
    settings, spec = replace(load_settings(), provider="openai"), providers.spec("openai")
    plan = Plan()
    install._wire_provider(plan, settings, chosen=True)
    for step in plan.steps:
        step.apply()

    assert "fast_model" in install.check_provider(settings, spec).remedy
    named = install.check_provider(replace(settings, fast_model="qwen3"), spec)
    assert named.state == "ok" and named.detail.startswith("openai: qwen3")


def test_an_empty_account_is_not_waited_out(server):
    server.default = Failure(429, "insufficient_quota")
    with pytest.raises(Rejected, match="cannot pay"):
        complete(provider="openai")


def test_a_server_that_is_down_or_is_not_the_api_is_an_outage(server):
    server.default = Failure(200)
    with pytest.raises(Outage, match="not that of the Chat Completions API"):
        complete(provider="openai")
    with socket.socket() as silent, pytest.raises(Outage, match="could not be reached"):
        silent.bind(("127.0.0.1", 0))
        os.environ["OPENAI_BASE_URL"] = f"http://127.0.0.1:{silent.getsockname()[1]}"
        complete(provider="openai")
