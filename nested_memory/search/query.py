"""What a search takes and what it gives."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import NamedTuple

from nested_memory.model import Memory, Scope


@dataclass(frozen=True)
class Query:
    text: str
    scope: Scope
    layer: int | None = None
    tags: Sequence[str] = ()
    min_importance: float | None = None
    since: datetime | None = None
    until: datetime | None = None
    history: bool = False
    """Show superseded memories too, and notes beside the facts made from them."""
    limit: int = 10
    files: Sequence[str] = ()
    """Only memories tied to one of these paths. With no text, the newest of them."""


class Hit(NamedTuple):
    memory: Memory
    score: float
    reasons: Mapping[str, float]
    """The parts that add up to the score. docs/search.md explains each."""


class Results(NamedTuple):
    hits: list[Hit]
    elsewhere: tuple[str, ...] = ()
    """When there is no hit: the other projects that have one."""
