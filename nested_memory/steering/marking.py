"""Stop a memory from being told: because it is wrong, or because it is unwanted."""

from nested_memory.context import Context
from nested_memory.errors import InvalidInput
from nested_memory.memories import authority, repeating, staleness, superseding
from nested_memory.model import Memory, short_id
from nested_memory.store import lineage, repeats, undo
from nested_memory.store import memories as memory_store
from nested_memory.text.changes import says_more


def mark_wrong(ctx: Context, memory_id: str) -> None:
    """Make a memory history with no successor. What repeats it or rests on it goes stale."""
    db = ctx.db
    with undo.recording(db, ctx.actor, "wrong", memory_id):
        memory = memory_store.find(db, memory_id)
        authority.guard(ctx, memory, "retire")
        if not memory.current:  # Its successor may well be right.
            raise InvalidInput(
                f"{short_id(memory.id)} is history already, and is no longer told. "
                f"`nmem show {short_id(memory.id)}` has its other versions."
            )
        repeated = [each.id for each in repeating.find(db, memory, None)]
        repeats.add(db, repeated, memory, None)
        if memory.origin == "commands":  # Or else the next failure would bring the lesson back.
            memory_store.update(db, [memory.id], muted=True)
        superseding.retire(db, memory, None)
        staleness.refresh(db, repeated)


def set_muted(ctx: Context, memory_id: str, *, muted: bool) -> None:
    """Mute or unmute a memory, with the notes and facts that would be told in its place."""
    db, action = ctx.db, "mute" if muted else "unmute"
    with undo.recording(db, ctx.actor, "mute" if muted else "unmute", memory_id):
        memory = memory_store.find(db, memory_id)
        authority.guard(ctx, memory, action)
        linked = [*lineage.sources(db, memory.id), *lineage.derived(db, memory.id)]
        copies = [each.id for each in linked if _are_copies(each, memory)]
        memory_store.update(db, [memory.id, *copies], muted=muted)


def _are_copies(one: Memory, other: Memory) -> bool:
    """Tell whether two linked memories are a note and a fact that say the same."""
    if {one.layer, other.layer} != {1, 2}:
        return False
    return not (says_more(one.content, [other.content]) or says_more(other.content, [one.content]))
