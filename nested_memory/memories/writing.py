"""Write and change memories. Nothing enters the database but through `clean` and `store`."""

import os
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from dataclasses import replace
from datetime import UTC, datetime
from functools import lru_cache
from pathlib import Path
from typing import Any, NamedTuple

from nested_memory import model, validate
from nested_memory.context import Context
from nested_memory.errors import InvalidInput
from nested_memory.hosts.transcripts import digest
from nested_memory.memories import authority, lifecycle
from nested_memory.model import REPLY_LABEL, Entity, Memory
from nested_memory.repository import projects
from nested_memory.search import indexing
from nested_memory.store import conversations, lineage, review
from nested_memory.store import memories as memory_store
from nested_memory.store.connection import Database
from nested_memory.text.secrets import redact

# The rows of an import repeat their tags, source and project.
_LABEL_LENGTH = 60
_redact_label = lru_cache(maxsize=1_000)(redact)
_CONDITIONS = {"until", "before", "unless_ran"}


class Written(NamedTuple):
    memory: Memory
    redacted: tuple[str, ...] = ()
    """The kinds of secret that were removed on the way."""
    disputed: tuple[str, ...] = ()
    """The user's rules that it was to replace, and that stand until the user agrees."""


class Draft(NamedTuple):
    """A memory that is redacted and ready to store."""

    memory: Memory
    sources: tuple[str, ...]
    mentions: tuple[Entity, ...]
    redacted: tuple[str, ...]


class _Redactor:
    """Redacts the parts of one memory, and records the kinds of secret that it removed."""

    def __init__(self) -> None:
        self.kinds: dict[str, None] = {}

    def text(self, text: str) -> str:
        cleaned = _redact_label(text) if len(text) <= _LABEL_LENGTH else redact(text)
        self.kinds.update(dict.fromkeys(cleaned.kinds))
        return cleaned.text

    def project(self, name: str) -> str:
        stored = projects.without_secrets(name)
        if stored != name:
            self.text(name)
        return stored

    def labels(self, labels: Iterable[str]) -> tuple[str, ...]:
        """Return the labels that hold no secret."""
        return tuple(dict.fromkeys(label for label in labels if self.text(label) == label))

    def entities(self, given: Iterable[Entity]) -> tuple[Entity, ...]:
        return tuple(each for each in given if all(self.text(part) == part for part in each))


def clean(memory: Memory, *, sources: Iterable[str] = (), mentions: Iterable[Entity] = ()) -> Draft:
    """Redact a memory. This needs no database, so an import does it outside the write lock."""
    redactor = _Redactor()
    memory = replace(
        memory,
        content=redactor.text(memory.content),
        source=memory.source and redactor.text(memory.source),
        quote=memory.quote and redactor.text(memory.quote),
        project=redactor.project(memory.project),
        tags=redactor.labels(memory.tags),
        cues=redactor.labels(memory.cues),
        files=redactor.labels(memory.files),
        commands=redactor.labels(memory.commands),
        made=tuple(map(redactor.text, memory.made)),
        todos=tuple(map(redactor.text, memory.todos)),
        before=redactor.labels(memory.before),
        unless_ran=redactor.labels(memory.unless_ran),
    )
    if not memory.content.strip():
        raise InvalidInput("content lies wholly inside <private>, so nothing was stored.")
    return Draft(memory, tuple(sources), redactor.entities(mentions), tuple(redactor.kinds))


def store(db: Database, drafts: Sequence[Draft]) -> list[Memory]:
    """Insert, link and index what `clean` has made."""
    with db.transaction():
        stored = [memory_store.insert(db, _with_mute(db, draft)) for draft in drafts]
        for memory, draft in zip(stored, drafts, strict=True):
            lineage.link(db, memory.id, draft.sources)
            memory_store.mention(db, memory.seq, draft.mentions)
        indexing.add(db, stored)
        conversations.extend(db, stored)
        lifecycle.refresh(db, lifecycle.record_arrivals(db, stored))
    return stored


def write(
    db: Database, memory: Memory, *, sources: Iterable[str] = (), mentions: Iterable[Entity] = ()
) -> Written:
    """Redact and store one memory."""
    draft = clean(memory, sources=sources, mentions=mentions)
    return Written(store(db, [draft])[0], draft.redacted)


def annotate(
    db: Database, memory: Memory, *, mentions: Iterable[Entity] = (), **changes: Any
) -> Written:
    """Change what describes a stored memory, such as its tags or cues. Its text never changes."""
    redactor = _Redactor()
    for name in changes.keys() & {"tags", "cues", "before", "unless_ran"}:
        changes[name] = redactor.labels(changes[name])
    with db.transaction():
        changed = lifecycle.assign(db, memory, **changes)
        if changed.pinned != memory.pinned:
            lifecycle.refresh(db, [memory.id])
            changed = memory_store.find(db, memory.id)
        memory_store.mention(db, memory.seq, redactor.entities(mentions))
    return Written(changed, tuple(redactor.kinds))


def add(
    ctx: Context, memory: Memory, *, replaces: Sequence[str] = (), mentions: Iterable[Entity] = ()
) -> Written:
    """Store what a person or an agent says, in place of the memories that `replaces` names."""
    if memory.unless_ran and not memory.before:
        raise InvalidInput("unless_ran needs before: the command at which the rule is due.")
    db = ctx.db
    layer = max(memory.layer, 2) if memory.quote or memory.before else memory.layer  # It is a rule.
    with db.transaction():
        outdated = [memory_store.find(db, prefix) for prefix in replaces]
        written = write(db, replace(memory, layer=layer, reconciled=layer != 2), mentions=mentions)
        new, disputed = written.memory, []
        for old in (lineage.latest(db, each.id) for each in outdated):
            if old.id != new.id and not authority.replace_or_ask(ctx, old, new):
                disputed.append(old.id)
        if new.quote:
            authority.look_for_quote(ctx, new)
        standing = tuple(each for each in disputed if each in review.disputed_by(db, new.id))
        return Written(memory_store.find(db, new.id), written.redacted, standing)


def update(ctx: Context, prefix: str, content: str | None, **changes: Any) -> Written:
    """Change a memory. New content makes a new memory, and the old one becomes its history."""
    with ctx.db.transaction():
        old = lineage.latest(ctx.db, memory_store.find(ctx.db, prefix).id)
        if "pinned" in changes:
            changes |= _pinning(ctx, old, pinned=changes["pinned"])
        # To set a rule's end or its commands changes what it says, so an agent proposes that.
        is_proposal = ctx.actor != "user" and old.has_authority and changes.keys() & _CONDITIONS
        if content in (None, old.content) and "quote" not in changes and not is_proposal:
            written = annotate(ctx.db, old, **changes)
            if old.pinned and not written.memory.pinned:
                _lose_conflicts(ctx, written.memory)
        else:
            successor = replace(_successor(ctx, old, content or old.content), **changes)
            if ctx.actor != "user":  # The user's pin is on the words that they saw.
                successor = replace(successor, pinned_by=ctx.actor)
            still_named = [
                entity
                for entity in memory_store.entities_of(ctx.db, old.seq)
                if entity.name.casefold() in successor.content.casefold()
            ]
            written = add(ctx, successor, replaces=[old.id], mentions=still_named)
            if written.disputed:
                annotate(ctx.db, written.memory, pinned=False)
        memory = memory_store.find(ctx.db, written.memory.id)
        if memory.pinned and not memory.has_authority:
            review.propose(ctx.db, "pin", memory.id, ctx.now())
        return written._replace(memory=memory)


def _pinning(ctx: Context, memory: Memory, *, pinned: bool) -> dict[str, object]:
    """Return what else changes with a pin. An agent's pin neither adds nor removes authority."""
    if not pinned:
        if memory.pinned_by_user:
            model.require_user(ctx.actor, "unpin what they pinned")
        return {}
    return {"guess": False, "pinned_by": "user" if memory.pinned_by_user else ctx.actor}


def _successor(ctx: Context, old: Memory, content: str) -> Memory:
    """Return a new version. That of an exchange is still one, and so stays on this machine."""
    by_user = ctx.actor == "user"
    sides = by_user and old.reply_start
    return Memory(
        content=content,
        created_at=ctx.now(),
        layer=old.layer,
        project=old.project,
        tags=old.tags,
        importance=old.importance,
        source=old.source,
        origin=ctx.actor,
        conversation=old.conversation or (old.source if old.is_exchange else ""),
        reply_start=(content.find(f"\n{REPLY_LABEL}") + 1 or len(content)) if sides else 0,
        branch=old.branch,
        files=old.files,
        commands=old.commands,
        times=old.times,
        until=old.until,
        before=old.before,
        unless_ran=old.unless_ran,
        pinned=old.pinned,
        pinned_by=old.pinned_by,
        muted=old.muted,
    )


def _with_mute(db: Database, draft: Draft) -> Memory:
    """Return the draft's memory, muted if it was distilled from muted memories alone."""
    if draft.sources and lineage.are_muted(db, draft.sources):
        return replace(draft.memory, muted=True)
    return draft.memory


def _lose_conflicts(ctx: Context, unpinned: Memory) -> None:
    """Let the newer memories win that only the pin had held back."""
    db = ctx.db
    if unpinned.layer == 2:
        lifecycle.set_reconciled(db, [unpinned], reconciled=False)
    for pinned_id, newer_id in review.pin_conflicts(db, unpinned.id):
        if pinned_id == unpinned.id:
            authority.replace_or_ask(ctx, unpinned, memory_store.find(db, newer_id))


# Keep facts in step with the Markdown files that another program or person maintains.


_MAX_FILES = 500


class Passage(NamedTuple):
    """A part of a file that makes sense alone."""

    text: str
    layer: int = 2
    files: tuple[str, ...] = ()


def follow_files(
    ctx: Context, folder: Path, label: str, read: Callable[[Path], Iterable[Passage]]
) -> None:
    """Follow each Markdown file below `folder`. A memory's `source` is `label:` and the name."""
    present = {_key(path): path for path in sorted(folder.rglob("*.md"))[:_MAX_FILES]}
    gone = set(lineage.followed_under(ctx.db, _key(folder) + os.sep)) - present.keys()
    for key in sorted(gone):
        follow_file(ctx, Path(key), "", ())
    for path in present.values():
        with suppress(OSError):  # A file that cannot be read now is no file that was deleted.
            follow_file(ctx, path, f"{label}:{_key(path.relative_to(folder))}", read(path))


def follow_file(ctx: Context, path: Path, source: str, passages: Iterable[Passage]) -> None:
    """Store the new passages of a file.

    A passage that has changed or gone becomes history. One that has not is left alone, even if it
    was replaced or forgotten here.
    """
    drafts = filter(None, (_draft(ctx, path, source, each) for each in passages))
    _update_followed(ctx, _key(path), {digest(each.memory.content): each for each in drafts})


def _draft(ctx: Context, path: Path, source: str, passage: Passage) -> Draft | None:
    memory = Memory(
        content=passage.text[: validate.MAX_CONTENT],
        created_at=min(datetime.fromtimestamp(path.stat().st_mtime, UTC), ctx.now()),
        layer=passage.layer,
        project=ctx.project,
        source=source,
        origin="file",
        files=passage.files,
        reconciled=passage.layer != 2,
    )
    if memory.from_team:  # No model may build on it, or weigh it against the user's own.
        memory = replace(memory, reconciled=True, digested_at=ctx.now(), digested_by="excluded")
    if memory.instruction_file:
        memory = replace(memory, digested_at=ctx.now(), digested_by="excluded")
    with suppress(InvalidInput):  # It is blank, or wholly private.
        return clean(memory)
    return None


def _update_followed(ctx: Context, key: str, now_there: dict[bytes, Draft]) -> None:
    known = lineage.followed_passages(ctx.db, key)
    if known.keys() == now_there.keys():
        return
    with ctx.db.transaction():
        fresh = {each: draft for each, draft in now_there.items() if each not in known}
        stored = store(ctx.db, list(fresh.values()))
        for each, memory in zip(fresh, stored, strict=True):
            lineage.add_followed(ctx.db, key, each, memory.id)
        for each in known.keys() - now_there.keys():
            lineage.drop_followed(ctx.db, key, each)
            old = memory_store.get(ctx.db, known[each])
            if old and old.current and not old.pinned:
                rewritten = len(known) == len(now_there) == 1
                lifecycle.retire(ctx.db, old, stored[0] if rewritten else None)


def _key(path: Path) -> str:
    return os.fsencode(path).decode(errors="replace")
