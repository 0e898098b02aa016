"""Decide what an HTTP error from the Messages API means for a job.

A server may quote the request or the key in its error, and our errors go to the log and the
ledger. So nothing of its message is passed on but the phrases that are listed here.
"""

from nested_memory.providers.base import CUT_OFF, REFUSED, Outage, Rejected, Reply

KEY_HINT = "Set a valid ANTHROPIC_API_KEY and run 'nmem setup', then 'nmem compress'."

_MODEL_HINT = "Set fast_model and strong_model in config.toml, and check ANTHROPIC_BASE_URL."
_BILLING_HINT = "Check the account's credit and limits, then run 'nmem compress'."

_TOO_LONG = ("prompt is too long", "context size", "context length", "context window")
_BILLING = ("credit balance is too low", "usage limit", "spend limit", "billing_error")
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
    "max_tokens",
)


def interpret(status: int, message: str, model: str, retry_after: float | None = None) -> Reply:
    """A reply if the fault lies in this one batch. Any other fault is raised."""
    said = message.lower()
    cause = ", ".join([f"HTTP {status}", *(phrase for phrase in _QUOTABLE if phrase in said)])
    if status in (408, 409, 429) or status >= 500:
        raise Outage(f"The model is unavailable ({cause}).", retry_after)
    if status == 401:
        raise Rejected(f"The API key was refused ({cause}).", KEY_HINT)
    if status == 403:
        raise Rejected(f"The API key may not use the model {model} ({cause}).", KEY_HINT)
    if status == 404:
        raise Rejected(f"The model {model} is unknown or retired ({cause}).", _MODEL_HINT)
    if status == 402 or any(phrase in said for phrase in _BILLING):
        raise Rejected(f"The account cannot pay for the request ({cause}).", _BILLING_HINT)
    if status == 413 or any(phrase in said for phrase in _TOO_LONG):
        return Reply(None, CUT_OFF)
    if "content filter" in said:
        return Reply(None, REFUSED)
    raise Rejected(f"The request to the model {model} was refused ({cause}).", _MODEL_HINT)
