"""Keep facts in step with the Markdown files that another program or person maintains."""

import os
from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import replace
from datetime import UTC, datetime
from pathlib import Path
from typing import NamedTuple

from nested_memory import validate
from nested_memory.capture.events import digest
from nested_memory.context import Context
from nested_memory.errors import InvalidInput
from nested_memory.memories import superseding, writing
from nested_memory.model import Memory
from nested_memory.store import followed
from nested_memory.store import memories as memory_store

_MAX_FILES = 500


class Passage(NamedTuple):
    """A part of a file that makes sense alone."""

    text: str
    layer: int = 2
    files: tuple[str, ...] = ()


def follow(
    ctx: Context, folder: Path, label: str, read: Callable[[Path], Iterable[Passage]]
) -> int:
    """Store the new passages of the Markdown files below `folder`, and return their number.

    A passage that has changed or gone becomes history. One that has not is left alone, even if it
    was replaced or forgotten here. Each memory's `source` is `label`, a colon and the file's name.
    """
    present = {_key(path): path for path in sorted(folder.rglob("*.md"))[:_MAX_FILES]}
    added = 0
    for key in sorted({*present, *followed.paths_under(ctx.db, _key(folder) + os.sep)}):
        with suppress(OSError):  # A file that cannot be read now is no file that was deleted.
            path = present.get(key)
            source = f"{label}:{_key(path.relative_to(folder))}" if path else ""
            drafts = [_draft(ctx, path, source, each) for each in read(path)] if path else []
            added += _update(
                ctx, key, {digest(each.memory.content): each for each in drafts if each}
            )
    return added


def _draft(ctx: Context, path: Path, source: str, passage: Passage) -> writing.Draft | None:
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
    with suppress(InvalidInput):  # It is blank, or wholly private.
        return writing.clean(memory)
    return None


def _update(ctx: Context, key: str, now_there: dict[bytes, writing.Draft]) -> int:
    known = followed.passages(ctx.db, key)
    if known.keys() == now_there.keys():
        return 0
    with ctx.db.transaction():
        fresh = {each: draft for each, draft in now_there.items() if each not in known}
        stored = writing.store(ctx.db, list(fresh.values()))
        for each, memory in zip(fresh, stored, strict=True):
            followed.put(ctx.db, key, each, memory.id)
        for each in known.keys() - now_there.keys():
            followed.drop(ctx.db, key, each)
            old = memory_store.get(ctx.db, known[each])
            if old and old.current and not old.pinned:
                rewritten = len(known) == len(now_there) == 1
                superseding.retire(ctx.db, old, stored[0] if rewritten else None)
    return len(stored)


def _key(path: Path) -> str:
    return os.fsencode(path).decode(errors="replace")
