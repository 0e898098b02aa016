"""What every provider takes, gives and raises."""

import json
import re
from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from datetime import datetime
from typing import NamedTuple, Protocol

from nested_memory.config import Settings
from nested_memory.errors import NestedMemoryError
from nested_memory.model import Json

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
