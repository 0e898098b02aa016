"""Define the lines of the remote's files, and merge two records of one memory.

The merge is commutative, associative and idempotent. So machines that have read the same lines
agree, in whatever order and however often they read them.
"""

import json
from dataclasses import dataclass, field, fields, replace
from datetime import UTC, datetime
from enum import IntEnum
from typing import Annotated, Any, Self

from pydantic import BaseModel, Field, model_validator

from nested_memory import validate
from nested_memory.model import LAYER_NAMES, Entity, Memory
from nested_memory.store.tombstones import UNIQUE_ID_LENGTH

FORMAT = 1

_MAX_CONTENT = 10 * validate.MAX_CONTENT  # Redaction may lengthen a text after it was checked.
_JOINT = {
    "status": ("status", "superseded_by"),
    "digested_by": ("digested_at", "digested_by"),
    "pinned": ("pinned", "pinned_by"),
    "quote": ("quote_found", "quote"),
}
_FOLLOWERS = {name for register, names in _JOINT.items() for name in names if name != register}
_NOT_MERGED = {"id", "seq", "content", "stale", *_FOLLOWERS}
REGISTERS = {
    each.name: _JOINT.get(each.name, (each.name,))
    for each in fields(Memory)
    if each.name not in _NOT_MERGED
}
"""The groups of a memory's fields that change together. In each, the last change wins."""


class Conflict(IntEnum):
    """Whether a memory lost to another machine's version of the same fact. It only rises."""

    NONE = 0
    OPEN = 1
    REVIEWED = 2


class Record(BaseModel, frozen=True):
    """A memory with its lineage. Every id in it is a key, as `tombstones.key` makes them."""

    memory: Memory
    clocks: dict[str, int] = Field(default_factory=dict)
    """When each register last changed, in milliseconds; 0 if it never did."""
    sources: frozenset[str] = frozenset()
    unlinked: frozenset[str] = frozenset()
    """Former sources. They are listed so that a union cannot bring them back."""
    overrides: frozenset[str] = frozenset()
    repeats: frozenset[str] = frozenset()
    """The memories whose outdated value it repeats. A forgotten one is an empty string."""
    entities: frozenset[Entity] = frozenset()
    firsthand: bool = False
    conflict: Conflict = Conflict.NONE

    @model_validator(mode="after")
    def _check_ranges(self) -> Self:
        memory = self.memory
        times = filter(None, (memory.created_at, memory.digested_at))
        in_range = memory.layer in LAYER_NAMES and 0 <= memory.importance <= 1
        fits = 0 <= memory.reply_start <= _MAX_CONTENT and len(memory.content) <= _MAX_CONTENT
        if not (
            in_range and fits and len(memory.id) >= UNIQUE_ID_LENGTH and all(map(_is_utc, times))
        ):
            raise ValueError("a field is out of range")
        return self

    def values(self, register: str) -> dict[str, Any]:
        return {name: getattr(self.memory, name) for name in REGISTERS[register]}

    def version(self, register: str) -> tuple[int, list[str]]:
        """Return what orders a register's values. On a tie, set beats unset."""
        values = self.values(register).values()
        return self.clocks.get(register, 0), [str(value or "") for value in values]

    def to_text(self) -> str:
        return self.model_dump_json(exclude_defaults=True)


class Line(BaseModel):
    """A line holds a record or a tombstone."""

    format: int
    record: Record | None = None
    aliases: list[str] = []
    """With a memory that has changed its project: that project's other names."""
    forgotten: Annotated[str, Field(min_length=1)] | None = None

    def to_bytes(self) -> bytes:
        return self.model_dump_json(exclude_defaults=True).encode() + b"\n"


@dataclass
class Contents:
    """What could be read of one file."""

    records: list[Record] = field(default_factory=list)
    forgotten: list[str] = field(default_factory=list)
    aliases: dict[str, str] = field(default_factory=dict)
    """The project that each former name stands for."""
    damaged: bool = False
    newer: bool = False


def parse(data: str) -> Contents:
    """Read the good lines of a file, and note whether there were others."""
    contents = Contents()
    for text in filter(str.strip, data.removeprefix("\ufeff").split("\n")):
        try:
            raw = json.loads(text)
            if raw["format"] > FORMAT:
                contents.newer = True
                continue
            line = Line.model_validate_json(text)
        except (ValueError, TypeError, KeyError, RecursionError):
            contents.damaged = True
            continue
        if line.forgotten:
            contents.forgotten.append(line.forgotten)
        elif line.record and raw["record"]["memory"].get("id"):  # A Memory would make one up.
            contents.records.append(line.record)
            contents.aliases |= dict.fromkeys(line.aliases, line.record.memory.project)
        else:
            contents.damaged = True
    return contents


def merge(ours: Record, theirs: Record) -> Record:
    """Return the later value of each register, and the union of everything else."""
    later = [name for name in REGISTERS if theirs.version(name) > ours.version(name)]
    values = {name: value for each in later for name, value in theirs.values(each).items()}
    unlinked = ours.unlinked | theirs.unlinked
    return Record(
        memory=replace(ours.memory, **values),
        clocks=ours.clocks | {name: theirs.clocks[name] for name in later if name in theirs.clocks},
        sources=(ours.sources | theirs.sources) - unlinked,
        unlinked=unlinked,
        overrides=ours.overrides | theirs.overrides,
        repeats=ours.repeats | theirs.repeats,
        entities=ours.entities | theirs.entities,
        firsthand=ours.firsthand or theirs.firsthand,
        conflict=max(ours.conflict, theirs.conflict),
    )


def _is_utc(time: datetime) -> bool:
    return time.utcoffset() == UTC.utcoffset(None)
