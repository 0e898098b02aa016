"""Anthropic's Messages API: on the user's key, on Amazon Bedrock, or on Vertex AI."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from importlib.util import find_spec
from typing import TYPE_CHECKING, Any

from nested_memory.model import Json
from nested_memory.providers import base, credentials
from nested_memory.providers.base import (
    Hints,
    HttpError,
    Model,
    Outage,
    Rejected,
    Reply,
    Request,
    Spec,
    Variables,
)

if TYPE_CHECKING:
    from anthropic import Anthropic, AnthropicBedrock, AnthropicVertex

    Client = Anthropic | AnthropicBedrock | AnthropicVertex


# Call Anthropic's Messages API through any of the official SDK's clients.
#
# The SDK is imported late: it takes seconds and tens of megabytes, which an idle worker saves.


_PROBLEMS = {
    "max_tokens": base.CUT_OFF,
    "model_context_window_exceeded": base.CUT_OFF,
    "pause_turn": base.CUT_OFF,
    "refusal": base.REFUSED,
    "schema_enforcement_failed": base.NOT_JSON,
}
_CREDENTIAL_LIBRARIES = ("anthropic", "botocore", "google")


def complete(client: "Client", request: Request, model: str, hints: Hints) -> Reply:
    """Send the request, and close the client."""
    schema = {"type": "json_schema", "schema": request.schema}
    output: Json = {"effort": request.effort, "format": schema}
    with client:
        # An older model lacks the first, and Bedrock the second. The prompt also gives the form.
        while isinstance(answer := _send(client, request, model, output), HttpError):
            lacking = [each for each in output if answer.rejects_parameter(each)]
            if not lacking:
                break
            del output[lacking[0]]
    return base.interpret(answer, model, hints) if isinstance(answer, HttpError) else answer


@contextmanager
def credential_errors(hints: Hints) -> Iterator[None]:
    """Classify what the SDK and the clouds' libraries raise as they load a credential."""
    try:
        yield
    except (Outage, Rejected):
        raise
    except Exception as error:
        kind = type(error)
        if any(word in kind.__name__ for word in ("Transport", "Connect", "Timeout")):
            raise base.unreachable(error) from None
        if _is_passing(error):
            raise base.Unreachable(f"The credential's server is busy ({kind.__name__}).") from None
        # The SDK reports a missing region or credential with these two built-in errors.
        if kind in (ValueError, RuntimeError) or kind.__module__.startswith(_CREDENTIAL_LIBRARIES):
            message = f"The credential cannot be used ({kind.__name__})."
            raise Rejected(message, hints.fix_credential) from None
        raise


def _is_passing(error: Exception) -> bool:
    """Tell whether a token could not be refreshed for a fault of the server that issues it."""
    status = getattr(error, "status_code", None) or 0
    is_gateway = re.search(r"(?i)\b50[234]\b|bad gateway", str(error))  # Google's has no status.
    return bool(getattr(error, "retryable", False) or status == 429 or status >= 500 or is_gateway)


def client_options() -> dict[str, Any]:
    """Return the timeouts, and no retries: the SDK's sleep would hold up jobs and shutdown."""
    import anthropic

    return {"max_retries": 0, "timeout": anthropic.Timeout(base.TIMEOUT, connect=10)}


def require_extra(provider: str, module: str) -> None:
    """Reject a provider whose optional packages are missing."""
    if not (find_spec(module.partition(".")[0]) and find_spec(module)):
        raise Rejected(
            f"The {provider} provider needs packages that are not installed.",
            f"Install nested-memory with its extra: nested-memory[{provider}].",
        )


def _send(client: "Client", request: Request, model: str, output: Any) -> Reply | HttpError:
    import anthropic

    try:
        response = client.messages.with_raw_response.create(
            model=model,
            max_tokens=request.max_tokens,
            system=request.system,
            messages=[{"role": "user", "content": request.message}],
            output_config=output or anthropic.omit,
        )
    except anthropic.APIStatusError as error:
        wait = error.response.headers.get("retry-after", "")
        return HttpError(error.status_code, str(error.body), wait)
    except anthropic.APIConnectionError as error:
        # `from None`: the SDK's errors may quote the request, and tracebacks are logged.
        raise base.unreachable(error.__cause__ or error) from None
    return _reply(base.read_object(response.http_response.text) or {})


def _reply(message: Json) -> Reply:
    blocks = message.get("content")
    if not isinstance(blocks, list):  # A captive portal or a proxy answered, and not the model.
        raise Outage("The server's answer was not that of the Messages API.")
    problem = _PROBLEMS.get(str(message.get("stop_reason")))
    texts = (each.get("text") for each in blocks if isinstance(each, dict))
    data = None if problem else base.read_object("".join(str(text) for text in texts if text))
    if data is None:
        problem = problem or base.NOT_JSON
    return Reply(data, problem, *base.token_counts(message.get("usage")))


# The `anthropic` provider: Anthropic's API, on the user's key.


BASE_URL = "ANTHROPIC_BASE_URL"
KEYS = ("ANTHROPIC_API_KEY", "ANTHROPIC_AUTH_TOKEN", "ANTHROPIC_PROFILE")
"""The variables that can hold a credential. The first one set wins."""
WITH_KEY = (BASE_URL, "ANTHROPIC_CUSTOM_HEADERS", "ANTHROPIC_CONFIG_DIR", "ANTHROPIC_WORKSPACE_ID")

_HINTS = Hints(
    "The API key",
    f"Set a valid ANTHROPIC_API_KEY, {credentials.SAVE_AGAIN}",
    f"Set fast_model and strong_model in config.toml, and check {BASE_URL}.",
)


class AnthropicApi(Model):
    name = "anthropic"

    def check(self) -> None:
        if not self._variables():
            raise Rejected("There is no API key yet.", _HINTS.fix_credential)
        credentials.check_spelling(self._variables())

    def complete(self, request: Request) -> Reply:
        import anthropic

        self.check()
        with credentials.in_force(self.settings, ANTHROPIC), credential_errors(_HINTS):
            client = anthropic.Anthropic(**client_options())
            return complete(client, request, self.model(request), _HINTS)

    def _variables(self) -> Variables:
        return credentials.find(self.settings, ANTHROPIC)


def _select(variables: Variables) -> Variables:
    key = next((name for name in KEYS if name in variables), None)
    return credentials.only((key, *WITH_KEY), variables) if key else {}


def _destination(variables: Variables) -> str:
    address = credentials.without_password(variables.get(BASE_URL, ""))
    return f"the API{f' at {address}' if address else ''}, on your key"


ANTHROPIC = Spec(
    name=AnthropicApi.name,
    create=AnthropicApi,
    summary="the Anthropic API, billed to your ANTHROPIC_API_KEY",
    destination=_destination,
    select=_select,
    keys=KEYS,
)


# The `bedrock` provider: Claude on Amazon Bedrock.


_API_KEY = "AWS_BEARER_TOKEN_BEDROCK"
_BEDROCK_URL = "ANTHROPIC_BEDROCK_BASE_URL"

_GEOGRAPHIES = {"us-": "us", "eu-": "eu", "ap-northeast-1": "jp", "ap-northeast-3": "jp"}
_BEDROCK_HINTS = Hints(
    "The AWS credential",
    f"Set AWS_REGION, and log in to AWS or set {_API_KEY}, {credentials.SAVE_AGAIN}",
    "Set fast_model and strong_model in config.toml to inference profiles that your account has.",
)


class Bedrock(Model):
    name = "bedrock"

    def check(self) -> None:
        found = credentials.find(self.settings, BEDROCK)
        credentials.check_spelling(found)
        if _API_KEY not in found:
            require_extra(self.name, "botocore")

    def complete(self, request: Request) -> Reply:
        import anthropic

        self.check()
        with credentials.in_force(self.settings, BEDROCK), credential_errors(_BEDROCK_HINTS):
            client = anthropic.AnthropicBedrock(**client_options())
            model = _model_id(self.model(request), client.aws_region)
            return complete(client, request, model, _BEDROCK_HINTS)


def select_bedrock(variables: Variables) -> Variables:
    ours = ("AWS_", _BEDROCK_URL, "ANTHROPIC_CUSTOM_HEADERS")
    return {name: value for name, value in variables.items() if name.startswith(ours)}


def _model_id(model: str, region: str) -> str:
    """Turn one of Anthropic's model names into the inference profile of the region."""
    if not model.startswith("claude-"):
        return model
    profiles = (name for start, name in _GEOGRAPHIES.items() if region.startswith(start))
    return f"{next(profiles, 'global')}.anthropic.{model}"


BEDROCK = Spec(
    name=Bedrock.name,
    create=Bedrock,
    summary="Claude on Amazon Bedrock, billed to your AWS account",
    destination=lambda _: "Amazon Bedrock, on your AWS account",
    select=select_bedrock,
)


# The `vertex` provider: Claude on Google Cloud's Vertex AI.


_REGION = "CLOUD_ML_REGION"
_PROJECT = "ANTHROPIC_VERTEX_PROJECT_ID"
_VERTEX_URL = "ANTHROPIC_VERTEX_BASE_URL"
_KEY_FILE = "GOOGLE_APPLICATION_CREDENTIALS"
_VARIABLES = (
    _REGION,
    _PROJECT,
    _VERTEX_URL,
    _KEY_FILE,
    "CLOUDSDK_CONFIG",
    "ANTHROPIC_CUSTOM_HEADERS",
)
_VERTEX_HINTS = Hints(
    "The Google Cloud credential",
    f"Run 'gcloud auth application-default login' or set {_KEY_FILE}, {credentials.SAVE_AGAIN}",
    "Set fast_model and strong_model in config.toml to models that your project has enabled.",
)


class Vertex(Model):
    name = "vertex"

    def check(self) -> None:
        found = credentials.find(self.settings, VERTEX)
        if missing := " and ".join(name for name in (_REGION, _PROJECT) if name not in found):
            message = f"The vertex provider needs {missing}."
            raise Rejected(message, f"Set {missing}, {credentials.SAVE_AGAIN}")
        credentials.check_spelling(found)
        require_extra(self.name, "google.auth")

    def complete(self, request: Request) -> Reply:
        import anthropic

        self.check()
        with credentials.in_force(self.settings, VERTEX), credential_errors(_VERTEX_HINTS):
            client = anthropic.AnthropicVertex(**client_options())
            return complete(client, request, self.model(request), _VERTEX_HINTS)


def select_vertex(variables: Variables) -> Variables:
    return credentials.only(_VARIABLES, variables)


VERTEX = Spec(
    name=Vertex.name,
    create=Vertex,
    summary="Claude on Vertex AI, billed to your Google Cloud project",
    destination=lambda _: "Vertex AI, on your Google Cloud project",
    select=select_vertex,
)
