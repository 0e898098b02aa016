"""What every provider takes, gives and raises."""

import json
import re
from dataclasses import dataclass
from datetime import datetime
from typing import Protocol

from nested_memory.config import Settings
from nested_memory.errors import NestedMemoryError
from nested_memory.model import Json

TIMEOUT = 600.0
"""Seconds that one call may take."""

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

    def model(self, settings: Settings) -> str:
        return settings.strong_model if self.strong else settings.fast_model


@dataclass(frozen=True)
class Reply:
    data: Json | None
    problem: str | None = None
    """Why there is no data: CUT_OFF, REFUSED or NOT_JSON."""
    input_tokens: int = 0
    output_tokens: int = 0


class Provider(Protocol):
    name: str
    is_model: bool

    def complete(self, request: Request) -> Reply:
        """Make one attempt. Waiting and trying again are the queue's business."""


class Outage(NestedMemoryError):
    """The model cannot answer now. Waiting fixes it."""

    def __init__(self, message: str, retry_after: float | None = None) -> None:
        super().__init__(message)
        self.retry_after = retry_after


class TimedOut(Outage):
    """The request was sent, and may be paid for, but no reply came in time."""

    def __init__(self) -> None:
        super().__init__(f"The model gave no answer in {TIMEOUT:.0f} seconds.")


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
    """The JSON object that opens `text` or its code fence, if there is one."""
    text = text.strip()
    fence = None if text.startswith("{") else _FENCE.search(text)
    try:
        value, _ = json.JSONDecoder(strict=False).raw_decode(text, fence.end() if fence else 0)
    except (ValueError, RecursionError):
        return None
    return value if isinstance(value, dict) else None


def token_counts(usage: object) -> tuple[int, int]:
    """Input and output tokens from the API's `usage` object. Cached input counts as input."""
    counts = usage if isinstance(usage, dict) else {}

    def total(suffix: str) -> int:
        return sum(n for name, n in counts.items() if name.endswith(suffix) and isinstance(n, int))

    return total("input_tokens"), total("output_tokens")
