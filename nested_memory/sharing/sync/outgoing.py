"""Turn this machine's changes into records, and the records that the remote lacks into files."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace

from nested_memory.context import Context
from nested_memory.memories import writing
from nested_memory.model import TOP_LAYER, Memory
from nested_memory.sharing.sync import policy
from nested_memory.sharing.sync.records import FORMAT, REGISTERS, Conflict, Line, Record, merge
from nested_memory.store import entities, lineage, projects, repeats, tombstones
from nested_memory.store import memories as memory_store
from nested_memory.store import sync as sync_store
from nested_memory.store.connection import Database
from nested_memory.store.sync import ChangeTimes

BATCH = 2_000
FILE_LINES = 1_000
FILE_BYTES = 2_000_000


def record_batch(ctx: Context, *, claims: bool, timed: bool = True) -> bool:
    """Update the records of some changed memories. Return False if there were none.

    With `claims`, this machine will distill what it has left pending. Changes that merely follow
    from a merge are not `timed`, so that they never beat what a user did on another machine.
    """
    stays_home = policy.Filter(ctx).stays_home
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
        db, stays_home = self.ctx.db, policy.Filter(self.ctx).stays_home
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
    originals = (original for original, _ in repeats.of(db, memory.id))
    return Record(
        memory=shared,
        sources=sources,
        unlinked=old.sources - sources if old else frozenset(),
        overrides=frozenset(_key(db, each) for each in sync_store.overridden_ids(db, memory.id)),
        repeats=frozenset(_key(db, each.id) if each else "" for each in originals),
        entities=frozenset(entities.of(db, memory.seq)),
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
