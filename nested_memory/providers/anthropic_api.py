"""The `anthropic` provider: the Messages API, through the official SDK."""

import os
import time
from contextlib import suppress
from email.utils import parsedate_to_datetime
from functools import lru_cache
from typing import TYPE_CHECKING, Any

from nested_memory.config import Settings
from nested_memory.model import Json
from nested_memory.providers import base, credentials, failures
from nested_memory.providers.base import Outage, Rejected, Reply, Request

if TYPE_CHECKING:
    from anthropic import Anthropic

_DEFAULT_URL = "https://api.anthropic.com"
_LONGEST_WAIT = 86_400.0
_PROBLEMS = {
    "max_tokens": base.CUT_OFF,
    "model_context_window_exceeded": base.CUT_OFF,
    "pause_turn": base.CUT_OFF,
    "refusal": base.REFUSED,
    "schema_enforcement_failed": base.NOT_JSON,
}


class AnthropicApi:
    name = "anthropic"
    is_model = True

    def __init__(self, settings: Settings) -> None:
        self._settings = settings

    def complete(self, request: Request) -> Reply:
        credential = self._credential()
        import anthropic  # It takes seconds and tens of megabytes, which an idle worker saves.

        model = request.model(self._settings)
        # `from None` throughout: the SDK's errors may quote the request, and tracebacks are logged.
        try:
            response = _client(**credential).messages.with_raw_response.create(
                model=model,
                max_tokens=request.max_tokens,
                system=request.system,
                messages=[{"role": "user", "content": request.message}],
                output_config={"format": {"type": "json_schema", "schema": request.schema}},
            )
        except anthropic.APIStatusError as error:
            status, said = error.status_code, str(error.body)
            wait = _seconds(error.response.headers.get("retry-after", ""))
        except anthropic.APIConnectionError as error:
            cause = type(error.__cause__ or error).__name__
            if cause == "ReadTimeout":
                raise base.TimedOut from None
            raise Outage(f"The model could not be reached ({cause}).") from None
        except anthropic.AnthropicError as error:
            message = f"The credential cannot be used ({type(error).__name__})."
            raise Rejected(message, failures.KEY_HINT) from None
        else:
            return _reply(base.read_object(response.http_response.text) or {})
        return failures.interpret(status, said, model, wait)

    def _credential(self) -> dict[str, str]:
        """The SDK's arguments. It would report a mistyped key or address as a network fault."""
        found = credentials.find(self._settings)
        url = found.pop(credentials.BASE_URL, os.environ.get(credentials.BASE_URL, "").strip())
        if not found:
            raise Rejected("No API key is set for the anthropic provider.", failures.KEY_HINT)
        [(variable, secret)] = found.items()
        if not (secret.isascii() and secret.isprintable()):
            raise Rejected(f"{variable} holds a character that no API key has.", failures.KEY_HINT)
        if url and not url.lower().startswith(("http://", "https://")):
            message = f"{credentials.BASE_URL} does not start with http:// or https://."
            raise Rejected(message, "Correct it or unset it, then run 'nmem compress'.")
        return {credentials.KINDS[variable]: secret, "base_url": url or _DEFAULT_URL}


@lru_cache(maxsize=1)
def _client(**credential: Any) -> "Anthropic":
    import anthropic

    # The SDK's own retries sleep, which would hold up other jobs and shutdown.
    timeout = anthropic.Timeout(base.TIMEOUT, connect=10)
    return anthropic.Anthropic(max_retries=0, timeout=timeout, **credential)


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


def _seconds(retry_after: str) -> float | None:
    """The header holds seconds or a date."""
    for read in (float, lambda date: parsedate_to_datetime(date).timestamp() - time.time()):
        with suppress(ValueError):
            return min(max(0.0, read(retry_after)), _LONGEST_WAIT)
    return None
