"""What every provider takes, gives and raises."""

import json
import re
import time
from abc import ABC, abstractmethod
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime
from typing import NamedTuple, Protocol

from nested_memory.config import Settings
from nested_memory.errors import NestedMemoryError
from nested_memory.model import Json
from nested_memory.text.comparing import contradicts, is_lasting, is_question, wording

TIMEOUT = 600.0
"""Seconds that one call may take."""

Variables = dict[str, str]
"""Environment variables that are set, by name."""

CUT_OFF = "cut_off"
REFUSED = "refused"
NOT_JSON = "not_json"

_FENCE = re.compile(r"^[ \t]*```(?:json)?\s*(?=\{)", re.IGNORECASE | re.MULTILINE)


@dataclass(frozen=True)
class Request:
    system: str
    document: Json
    schema: Json
    strong: bool = False
    max_tokens: int = 16_000

    @property
    def message(self) -> str:
        return json.dumps(self.document, ensure_ascii=False)

    @property
    def effort(self) -> str:
        """Return how hard to think. Left to their defaults, newer models think at great length."""
        return "medium" if self.strong else "low"


@dataclass(frozen=True)
class Reply:
    data: Json | None
    problem: str | None = None
    """Why there is no data: CUT_OFF, REFUSED or NOT_JSON."""
    input_tokens: int = 0
    output_tokens: int = 0
    context: int = 0
    """The size of the model's context in tokens, if the server named it in a refusal."""


class Provider(Protocol):
    name: str
    is_model: bool

    def check(self) -> None:
        """Raise Rejected if something is plainly missing. Make no call."""

    def complete(self, request: Request) -> Reply:
        """Make one attempt. Waiting and trying again are the queue's business."""


class Model(ABC):
    """A provider that calls a model."""

    name: str
    is_model = True

    def __init__(self, settings: Settings) -> None:
        self.settings = settings

    @abstractmethod
    def check(self) -> None:
        """Raise Rejected if something is plainly missing. Make no call."""

    @abstractmethod
    def complete(self, request: Request) -> Reply:
        """Make one attempt."""

    def model(self, request: Request) -> str:
        return self.settings.strong_model if request.strong else self.settings.fast_model

    def models(self) -> list[str]:
        """Return the models in use, as the settings name them."""
        return [self.settings.fast_model, self.settings.strong_model]

    def pinned_settings(self) -> dict[str, str]:
        """Return the settings that `nmem setup` writes to config.toml for this provider."""
        return {}


class Spec(NamedTuple):
    """What the registry, `nmem setup` and `nmem doctor` know of a provider."""

    name: str
    create: Callable[[Settings], Model]
    summary: str
    """Its line in the menu of `nmem setup`."""
    destination: Callable[[Variables], str]
    """Completes "Conversations and notes go to …" for an environment, and says who pays."""
    select: Callable[[Variables], Variables]
    """Picks its credential and address from an environment."""
    keys: tuple[str, ...] = ()
    """The variables of which the user is told if they are set and were not saved."""


class Outage(NestedMemoryError):
    """The model cannot answer now. Waiting fixes it."""

    def __init__(self, message: str, retry_after: float | None = None) -> None:
        super().__init__(message)
        self.retry_after = retry_after


class Unreachable(Outage):
    """No request was sent, so none is paid for."""


class Unanswered(Outage):
    """The request was sent and no reply came, though the model may have written a whole one."""


class Rejected(NestedMemoryError):
    """The model will not answer until the user does what `hint` says."""

    def __init__(self, message: str, hint: str = "") -> None:
        super().__init__(message)
        self.hint = hint


class BudgetSpent(NestedMemoryError):
    """Today's tokens are used up."""

    def __init__(self, message: str, resumes_at: datetime) -> None:
        super().__init__(message)
        self.resumes_at = resumes_at


def read_object(text: str) -> Json | None:
    """Return the JSON object that opens `text` or its code fence, if there is one."""
    text = text.strip()
    fence = None if text.startswith("{") else _FENCE.search(text)
    try:
        value, _ = json.JSONDecoder(strict=False).raw_decode(text, fence.end() if fence else 0)
    except (ValueError, RecursionError):
        return None
    return value if isinstance(value, dict) else None


def token_counts(
    usage: object, read: str = "input_tokens", written: str = "output_tokens"
) -> tuple[int, int]:
    """Return the input and output tokens of a `usage` object. Cached input counts as input."""
    counts = usage if isinstance(usage, dict) else {}

    def total(suffix: str) -> int:
        return sum(n for name, n in counts.items() if name.endswith(suffix) and isinstance(n, int))

    return total(read), total(written)


# Decide what an HTTP error from a model's server means for a job.
#
# A server may quote the request or the key in its error, and our errors go to the log and the
# ledger. So nothing of its message is passed on but the phrases that are listed here.


_LONGEST_WAIT = 86_400.0

_GATEWAY_GAVE_UP = (502, 504, 524)
_BILLING_HINT = "Check the account's credit and limits, then run 'nmem compress'."
_SPEND_CAP_HINT = (
    "Raise the spend limit in the Claude Console or wait for next month, then run 'nmem compress'."
)

TOO_LONG = ("too long", "context size", "context length", "context window")
_CONTEXT_SIZE = r"(?:n_ctx|context (?:size|length))\D{1,12}(\d{3,7})"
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
        size = re.search(_CONTEXT_SIZE, error.body)
        return Reply(None, CUT_OFF, context=int(size[1]) if size else 0)
    if error.mentions("content filter", "content_filter"):
        return Reply(None, REFUSED)
    raise Rejected(f"The request to the model {model} was refused ({cause}).", hints.fix_model)


def unreachable(error: BaseException) -> Outage:
    """Return the outage that an error of the HTTP client stands for."""
    import ssl

    cause, inner = type(error).__name__, error
    while not isinstance(inner, ssl.SSLError) and (deeper := inner.__cause__ or inner.__context__):
        inner = deeper
    if isinstance(inner, ssl.SSLCertVerificationError):
        return Unreachable(
            f"The server's certificate was refused ({inner.verify_message}). Name a valid "
            "certificate of its authority in SSL_CERT_FILE, then run 'nmem setup'."
        )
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


# The `offline` provider: written notes to L2 by rule, for when there is no model.
#
# It never rewords. Repeats become one fact, decisions and important notes are promoted as they
# stand, and the rest is skipped until a model can read it. Conversations need stronger evidence:
# see distill/rules.py.


class Offline:
    name = "offline"
    is_model = False

    def check(self) -> None:
        """Do nothing, since the rules need nothing."""

    def complete(self, request: Request) -> Reply:
        inputs, known = request.document["inputs"], request.document["known"]
        said_before = {wording(each["text"]) for each in known}
        repeats: dict[str, list[Json]] = {}
        for note in inputs:
            repeats.setdefault(wording(note["text"]), []).append(note)

        reply: Json = {"memories": [], "skipped": []}
        for key, notes in repeats.items():
            text, ids = notes[-1]["text"], [each["id"] for each in notes]
            conflicting = [
                each["id"] for each in (*known, *inputs) if contradicts(text, each["text"])
            ]
            repeated = (len(notes) > 1 or key in said_before) and not is_question(text)
            if conflicting or repeated or any(map(_is_lasting, notes)):
                reply["memories"].append({"text": text, "sources": ids, "replaces": conflicting})
            else:
                reply["skipped"] += ids
        return Reply(reply)


def _is_lasting(note: Json) -> bool:
    return is_lasting(note["text"], note.get("importance", 0), note.get("tags", ()))
