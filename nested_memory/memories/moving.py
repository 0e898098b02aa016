"""Move memories to another project or layer. Each keeps its id, and so its lineage."""

from collections.abc import Iterable
from dataclasses import replace

from nested_memory import actors
from nested_memory.context import Context
from nested_memory.errors import InvalidInput
from nested_memory.identity import naming
from nested_memory.memories import authority, staleness
from nested_memory.model import GLOBAL, Memory, short_id
from nested_memory.search import indexing
from nested_memory.store import lineage, overrides
from nested_memory.store import memories as memory_store


def move(
    ctx: Context, memories: Iterable[Memory], *, project: str | None, layer: int | None
) -> list[Memory]:
    """Move the current version of each memory, and return those versions."""
    project = project and naming.without_secrets(project)
    with ctx.db.transaction():
        latest = dict.fromkeys(lineage.latest(ctx.db, each.id) for each in memories)
        return [_move(ctx, each, project, layer) for each in latest]


def _move(ctx: Context, memory: Memory, project: str | None, layer: int | None) -> Memory:
    db = ctx.db
    if not memory.current:
        raise InvalidInput(f"{short_id(memory.id)} is history, and has no current version to move.")
    moved = replace(
        memory, project=memory.project if project is None else project, layer=layer or memory.layer
    )
    if moved == memory:
        return memory
    if memory.has_authority or moved.has_authority:
        actors.require_user(ctx.actor, f"move {short_id(memory.id)}, which is in their own words")
    # It has new neighbours to be compared with, and the user vouches for it by placing it.
    changes = {"project": moved.project, "layer": moved.layer, "reconciled": moved.layer != 2}
    memory_store.update(db, [memory.id], **changes, guess=False)
    distilled = any(each.layer > moved.layer for each in lineage.derived(db, memory.id))
    if not distilled and memory.digested_by != "excluded":
        memory_store.update(db, [memory.id], digested_at=None, digested_by=None)
    indexing.remove(db, [memory])
    indexing.add(db, [moved])
    if moved.project == GLOBAL:
        for each in overrides.overridden_by(db, memory.id):
            authority.replace_or_ask(ctx, each, moved)
    staleness.refresh(db, [memory.id])
    return memory_store.find(db, memory.id)
