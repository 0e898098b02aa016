"""Decide what an HTTP error from a model's server means for a job.

A server may quote the request or the key in its error, and our errors go to the log and the
ledger. So nothing of its message is passed on but the phrases that are listed here.
"""

import time
from contextlib import suppress
from typing import NamedTuple

from nested_memory.providers.base import (
    CUT_OFF,
    REFUSED,
    Outage,
    Rejected,
    Reply,
    Unanswered,
    Unreachable,
)

_LONGEST_WAIT = 86_400.0

_GATEWAY_GAVE_UP = (502, 504, 524)
_BILLING_HINT = "Check the account's credit and limits, then run 'nmem compress'."
_SPEND_CAP_HINT = (
    "Raise the spend limit in the Claude Console or wait for next month, then run 'nmem compress'."
)

TOO_LONG = ("too long", "context size", "context length", "context window")
_UNKNOWN_MODEL = ("model identifier is invalid", "not a valid model")
_NO_CREDIT = ("credit balance is too low", "insufficient_quota", "billing_error")
_BILLING = (*_NO_CREDIT, "usage limit", "spend limit")
_QUOTABLE = (
    *_BILLING,
    "authentication_error",
    "invalid x-api-key",
    "permission_error",
    "not_found_error",
    "invalid_request_error",
    "rate_limit_error",
    "overloaded_error",
    "output_config",
    "response_format",
    "max_tokens",
)


class Hints(NamedTuple):
    """What one provider's errors tell the user to do."""

    credential: str
    """The credential's name at the start of a sentence, such as "The API key"."""
    fix_credential: str
    fix_model: str


class HttpError(NamedTuple):
    status: int
    body: str
    retry_after: str = ""

    def mentions(self, *phrases: str) -> bool:
        return any(phrase in self.body.lower() for phrase in phrases)

    def rejects_parameter(self, *names: str) -> bool:
        return self.status in (400, 422) and self.mentions(*names)


def interpret(error: HttpError, model: str, hints: Hints) -> Reply:
    """Return an empty reply if the fault lies in this one batch, and raise any other fault."""
    status = error.status
    cause = ", ".join([f"HTTP {status}", *filter(error.mentions, _QUOTABLE)])
    if error.mentions("enforced_spend_limit_reached"):
        raise Rejected(f"The account has reached its monthly spend cap ({cause}).", _SPEND_CAP_HINT)
    if status == 402 or error.mentions(*(_BILLING if status == 400 else _NO_CREDIT)):
        raise Rejected(f"The account cannot pay for the request ({cause}).", _BILLING_HINT)
    if status in (408, 409, 429) or status >= 500:
        kind = Unanswered if status in _GATEWAY_GAVE_UP else Outage
        raise kind(f"The model is unavailable ({cause}).", _seconds(error.retry_after))
    if status in (401, 403):
        problem = "was refused" if status == 401 else f"may not use the model {model}"
        raise Rejected(f"{hints.credential} {problem} ({cause}).", hints.fix_credential)
    if status == 404 or error.mentions(*_UNKNOWN_MODEL):
        raise Rejected(f"The model {model} is unknown or retired ({cause}).", hints.fix_model)
    if status == 413 or error.mentions(*TOO_LONG):
        return Reply(None, CUT_OFF)
    if error.mentions("content filter", "content_filter"):
        return Reply(None, REFUSED)
    raise Rejected(f"The request to the model {model} was refused ({cause}).", hints.fix_model)


def unreachable(error: BaseException) -> Outage:
    """Return the outage that an error of the HTTP client stands for."""
    cause = type(error).__name__
    if cause.startswith(("Read", "Write", "RemoteProtocol", "Decoding")):
        return Unanswered(f"The model gave no answer ({cause}).")
    return Unreachable(f"The model could not be reached ({cause}).")


def _seconds(retry_after: str) -> float | None:
    """Read a Retry-After header, which holds seconds or a date."""
    from email.utils import parsedate_to_datetime

    for read in (float, lambda date: parsedate_to_datetime(date).timestamp() - time.time()):
        with suppress(ValueError):
            return min(max(0.0, read(retry_after)), _LONGEST_WAIT)
    return None
