"""Call Anthropic's Messages API through any of the official SDK's clients.

The SDK is imported late: it takes seconds and tens of megabytes, which an idle worker saves.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from importlib.util import find_spec
from typing import TYPE_CHECKING, Any

from nested_memory.model import Json
from nested_memory.providers import base, failures
from nested_memory.providers.base import Outage, Rejected, Reply, Request
from nested_memory.providers.failures import Hints, HttpError

if TYPE_CHECKING:
    from anthropic import Anthropic, AnthropicBedrock, AnthropicVertex

    Client = Anthropic | AnthropicBedrock | AnthropicVertex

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
    output: Json = {"format": {"type": "json_schema", "schema": request.schema}}
    with client:
        answer = _send(client, request, model, output | {"effort": request.effort})
        if isinstance(answer, HttpError) and answer.rejects_parameter("effort"):  # An older model.
            answer = _send(client, request, model, output)
    return failures.interpret(answer, model, hints) if isinstance(answer, HttpError) else answer


@contextmanager
def credential_errors(hints: Hints) -> Iterator[None]:
    """Classify what the SDK and the clouds' libraries raise as they load a credential."""
    try:
        yield
    except Exception as error:
        kind = type(error)
        if any(word in kind.__name__ for word in ("Transport", "Connect", "Timeout")):
            raise failures.unreachable(error) from None
        # The SDK reports a missing region or credential with these two built-in errors.
        if kind in (ValueError, RuntimeError) or kind.__module__.startswith(_CREDENTIAL_LIBRARIES):
            message = f"The credential cannot be used ({kind.__name__})."
            raise Rejected(message, hints.fix_credential) from None
        raise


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
            output_config=output,
        )
    except anthropic.APIStatusError as error:
        wait = error.response.headers.get("retry-after", "")
        return HttpError(error.status_code, str(error.body), wait)
    except anthropic.APIConnectionError as error:
        # `from None`: the SDK's errors may quote the request, and tracebacks are logged.
        raise failures.unreachable(error.__cause__ or error) from None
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
