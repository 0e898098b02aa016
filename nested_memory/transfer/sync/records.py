"""Define the lines of the remote's files, and merge two records of one memory.

The merge is commutative, associative and idempotent. So machines that have read the same lines
agree, in whatever order and however often they read them.
"""

import json
from collections.abc import Iterator
from dataclasses import dataclass, field, fields, replace
from datetime import UTC, datetime
from enum import IntEnum
from typing import Annotated, Any, Self

from pydantic import BaseModel, Field, model_validator

from nested_memory import validate
from nested_memory.context import Context
from nested_memory.memories import writing
from nested_memory.model import LAYER_NAMES, TOP_LAYER, Entity, Memory
from nested_memory.store import lineage, projects, tombstones
from nested_memory.store import memories as memory_store
from nested_memory.store import sync as sync_store
from nested_memory.store.connection import Database
from nested_memory.store.sync import ChangeTimes
from nested_memory.store.tombstones import UNIQUE_ID_LENGTH
from nested_memory.transfer import sync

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


# Turn this machine's changes into records, and the records that the remote lacks into files.


BATCH = 2_000
FILE_LINES = 1_000
FILE_BYTES = 2_000_000


def record_batch(ctx: Context, *, claims: bool, timed: bool = True) -> bool:
    """Update the records of some changed memories. Return False if there were none.

    With `claims`, this machine will distill what it has left pending. Changes that merely follow
    from a merge are not `timed`, so that they never beat what a user did on another machine.
    """
    stays_home = sync.Filter(ctx).stays_home
    with ctx.db.transaction():
        changes = sync_store.take_changes(ctx.db, BATCH)
        for memory, times in changes:
            old = load(ctx.db, memory)
            if old or not stays_home(memory):
                new = _describe(ctx.db, memory, old, claims=claims)
                new = _advance(old, new, times if timed else ChangeTimes()) if old else new
                if new != old:
                    save(ctx.db, memory, new, unsent=True)
    return bool(changes)


def record_all(ctx: Context, *, claims: bool, timed: bool = True) -> None:
    while record_batch(ctx, claims=claims, timed=timed):
        pass


def load(db: Database, memory: Memory) -> Record | None:
    """Return the memory as sync last saw it, with blank content."""
    saved = sync_store.saved(db, memory.seq)
    return Record.model_validate_json(saved.record) if saved else None


def save(db: Database, memory: Memory, record: Record, *, unsent: bool) -> None:
    sync_store.save(db, memory.seq, record.to_text(), unsent=unsent)


@dataclass
class Outbox:
    """What one commit sends. The fields fill as `files` is read."""

    ctx: Context
    everything: bool = False
    """Whether it also sends what the remote has already."""
    forgotten: list[str] = field(default_factory=list)
    records: int = 0

    def files(self) -> Iterator[bytes]:
        lines: list[bytes] = []
        size = 0
        for line in map(Line.to_bytes, self._lines()):
            if lines and (len(lines) >= FILE_LINES or size + len(line) > FILE_BYTES):
                yield b"".join(lines)
                lines, size = [], 0
            lines.append(line)
            size += len(line)
        if lines:
            yield b"".join(lines)

    def _lines(self) -> Iterator[Line]:
        db, stays_home = self.ctx.db, sync.Filter(self.ctx).stays_home
        self.forgotten = sync_store.tombstones_to_send(db, everything=self.everything)
        for memory in sync_store.to_send(db, everything=self.everything):
            record = load(db, memory)
            # Both are checked, since the memory may have moved after its record was made.
            if record and not (stays_home(memory) or stays_home(record.memory)):
                self.records += 1
                yield _line(db, memory, record)
        # These come last, since a record may say that a memory no longer rests on one of them.
        for key in self.forgotten:
            yield Line(format=FORMAT, forgotten=key)


def _line(db: Database, memory: Memory, record: Record) -> Line:
    # An earlier release may have stored a secret that this one recognises.
    whole = writing.clean(replace(record.memory, content=memory.content)).memory
    aliases = projects.aliases(db, whole.project) if "project" in record.clocks else []
    return Line(format=FORMAT, record=record.model_copy(update={"memory": whole}), aliases=aliases)


def _describe(db: Database, memory: Memory, old: Record | None, *, claims: bool) -> Record:
    """Return the memory's present state as a record without clocks."""
    successor = memory.superseded_by and _key(db, memory.superseded_by)
    key = tombstones.key(memory.id, memory.content)
    shared = replace(memory, id=key, seq=0, content="", stale=False, superseded_by=successor)
    if memory.digested_at is None or memory.digested_by == "elsewhere":
        claimed = claims and memory.layer < TOP_LAYER
        if old and old.memory.digested_at is None:
            claimed = old.memory.digested_by == "elsewhere"
        shared = replace(shared, digested_at=None, digested_by="elsewhere" if claimed else None)
    reviewed = old and old.conflict and sync_store.conflict_was_reviewed(db, memory.id)
    sources = frozenset(_key(db, each) for each in lineage.source_ids(db, memory.id))
    originals = (original for original, _ in lineage.repeats_of(db, memory.id))
    return Record(
        memory=shared,
        sources=sources,
        unlinked=old.sources - sources if old else frozenset(),
        overrides=frozenset(_key(db, each) for each in sync_store.overridden_ids(db, memory.id)),
        repeats=frozenset(_key(db, each.id) if each else "" for each in originals),
        entities=frozenset(memory_store.entities_of(db, memory.seq)),
        firsthand=lineage.is_firsthand(db, memory.id),
        conflict=Conflict.REVIEWED if reviewed else Conflict.NONE,
    )


def _advance(old: Record, new: Record, times: ChangeTimes) -> Record:
    """Return `old` with what differs in `new`. A clock rises even if this machine's is behind."""
    changed = [name for name in REGISTERS if new.values(name) != old.values(name)]
    named = {entity.name.casefold() for entity in old.entities}  # Each machine has its spelling.
    clocks = {name: max(times.of(name), old.clocks.get(name, 0) + 1) for name in changed}
    added = frozenset(each for each in new.entities if each.name.casefold() not in named)
    return merge(old, new.model_copy(update={"clocks": clocks, "entities": added}))


def _key(db: Database, memory_id: str) -> str:
    memory = len(memory_id) < tombstones.UNIQUE_ID_LENGTH and memory_store.get(db, memory_id)
    return tombstones.key(memory_id, memory.content) if memory else memory_id
