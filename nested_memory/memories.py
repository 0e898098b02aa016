"""Write and change memories. `write` is the only way into the database."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

from nested_memory import history
from nested_memory.context import Context
from nested_memory.errors import InvalidInput
from nested_memory.model import Entity, Memory
from nested_memory.redact import redact
from nested_memory.search import indexing
from nested_memory.store import derivations, entities, rows, warnings
from nested_memory.store.connection import Database


class Written(NamedTuple):
    memory: Memory
    redacted: tuple[str, ...] = ()
    """The kinds of secret that were removed on the way."""


class _Redactor:
    """Cleans the parts of one memory, and keeps count of what it removed."""

    def __init__(self) -> None:
        self.kinds: dict[str, None] = {}

    def text(self, text: str) -> str:
        cleaned = redact(text)
        self.kinds.update(dict.fromkeys(cleaned.kinds))
        return cleaned.text

    def labels(self, labels: Iterable[str]) -> tuple[str, ...]:
        """A label that held a secret has nothing left to say."""
        return tuple(dict.fromkeys(label for label in labels if self.text(label) == label))

    def entities(self, given: Iterable[Entity]) -> list[Entity]:
        return [entity for entity in given if all(self.text(part) == part for part in entity)]


def write(
    db: Database,
    memory: Memory,
    *,
    sources: Iterable[str] = (),
    mentions: Iterable[Entity] = (),
) -> Written:
    """Redact, store, link and index one memory."""
    clean = _Redactor()
    memory = replace(
        memory,
        content=clean.text(memory.content),
        source=memory.source and clean.text(memory.source),
        project=memory.project and clean.text(memory.project),
        tags=clean.labels(memory.tags),
        cues=clean.labels(memory.cues),
    )
    if not memory.content.strip():
        raise InvalidInput("content lies wholly inside <private>, so nothing was stored.")
    with db.transaction():
        memory = rows.insert(db, memory)
        derivations.link(db, memory.id, sources)
        entities.mention(db, memory.seq, clean.entities(mentions))
        indexing.add(db, [memory])
    return Written(memory, tuple(clean.kinds))


def annotate(
    db: Database, memory: Memory, *, mentions: Iterable[Entity] = (), **changes: Any
) -> Written:
    """Change what describes a stored memory, such as its tags or cues. Its text never changes."""
    clean = _Redactor()
    changes |= {name: clean.labels(changes[name]) for name in ("tags", "cues") if name in changes}
    changed = replace(memory, **changes)
    with db.transaction():
        if changes:
            indexing.remove(db, [memory])
            rows.update(db, [memory.id], **changes)
            indexing.add(db, [changed])
        entities.mention(db, memory.seq, clean.entities(mentions))
    return Written(changed, tuple(clean.kinds))


def add(
    ctx: Context, memory: Memory, *, replaces: Sequence[str] = (), mentions: Iterable[Entity] = ()
) -> Written:
    """Store what a person or an agent says, in place of the memories that `replaces` names."""
    with ctx.db.transaction():
        outdated = [rows.find(ctx.db, prefix) for prefix in replaces]
        written = write(ctx.db, replace(memory, reconciled=memory.layer != 2), mentions=mentions)
        for each in outdated:
            old = history.latest(ctx.db, each.id)
            if old.id != written.memory.id:
                history.supersede(ctx.db, old, written.memory)
    return written


def update(ctx: Context, prefix: str, content: str | None, **changes: Any) -> Written:
    """Change a memory. New content makes a new memory, and the old one becomes its history."""
    with ctx.db.transaction():
        old = history.latest(ctx.db, rows.find(ctx.db, prefix).id)
        warnings.clear(ctx.db, warnings.about(old.id))
        if content is None or content == old.content:
            return annotate(ctx.db, old, **changes)
        successor = Memory(
            content=content,
            created_at=max(ctx.now(), old.created_at),
            layer=old.layer,
            project=old.project,
            tags=old.tags,
            importance=old.importance,
            source=old.source,
            pinned=old.pinned,
        )
        still_named = [
            entity
            for entity in entities.of(ctx.db, old.seq)
            if entity.name.casefold() in content.casefold()
        ]
        return add(ctx, replace(successor, **changes), replaces=[old.id], mentions=still_named)
