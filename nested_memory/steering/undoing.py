"""Take back one of the user's steps."""

from nested_memory import actors
from nested_memory.context import Context
from nested_memory.errors import InvalidInput, NotFound
from nested_memory.memories import staleness, superseding, writing
from nested_memory.model import Memory, short_id
from nested_memory.store import memories as memory_store
from nested_memory.store import repeats, review, undo
from nested_memory.store.connection import Database
from nested_memory.store.undo import Change, Step


def last_steps(db: Database) -> dict[str, Step]:
    """Return the last step on each memory, newest first, also under the ids of what it wrote."""
    found: dict[str, Step] = {}
    for step in undo.steps(db):
        for memory_id in (step.memory_id, *step.created):
            found.setdefault(memory_id, step)
    return found


def take_back(ctx: Context, memory_id: str | None) -> Step:
    """Undo the last step on a memory, or the last of all, and return it."""
    db = ctx.db
    with db.transaction():
        steps = last_steps(db)
        step = steps.get(memory_id) if memory_id else next(iter(steps.values()), None)
        if step is None:
            raise NotFound("There is nothing to undo. Forgetting cannot be undone.")
        if step.actor == "user":
            actors.require_user(ctx.actor, "undo a step of theirs")
        created = [memory_store.find(db, each) for each in step.created]
        if replaced := [each for each in created if not each.current]:
            raise InvalidInput(
                f"That step wrote {short_id(replaced[0].id)}, which has changed since. "
                "Undo that change first, or edit the memory."
            )
        for change in step.changes:
            _restore(db, change)
        if step.item_id:
            review.settle(db, step.item_id, None)
        for memory in created:
            if earlier := _replaced_by(db, step, memory):
                superseding.supersede(db, memory, earlier)
            else:
                superseding.retire(db, memory, None)
        subject = memory_store.find(db, step.memory_id)
        if step.action == "reverse" and (loser := _replaced_by(db, step, subject)):
            repeats.redirect(db, subject.id, loser.id)
        staleness.refresh(db, [subject.id, *(each.memory_id for each in step.changes)])
        undo.drop(db, step)
    return step


def _restore(db: Database, change: Change) -> None:
    """Put a memory's fields back, unless something has changed them again."""
    memory = memory_store.find(db, change.memory_id)
    if all(getattr(memory, name) == value for name, value in change.after.items()):
        writing.annotate(db, memory, **change.before)


def _replaced_by(db: Database, step: Step, successor: Memory) -> Memory | None:
    """Return the memory that the step replaced with this one, and not what fell along with it."""
    ids = [e.memory_id for e in step.changes if e.after.get("superseded_by") == successor.id]
    return max(
        (memory_store.find(db, each) for each in ids),
        key=lambda each: (-abs(each.layer - successor.layer), each.seq),
        default=None,
    )
