"""Carry out the user's answer to a review item."""

from dataclasses import replace
from pathlib import Path

from nested_memory.context import Context
from nested_memory.errors import InvalidInput
from nested_memory.memories import moving, staleness, superseding, writing
from nested_memory.model import GLOBAL, Memory
from nested_memory.sharing.team import changing, watching
from nested_memory.steering import recurring
from nested_memory.steering.queue import Item
from nested_memory.store import lineage, review, undo
from nested_memory.store import memories as memory_store
from nested_memory.store.connection import Database
from nested_memory.store.review import Kind, Verdict

_RULE_IMPORTANCE = 0.8

QUESTIONS: dict[Kind, str] = {
    "conflict": "These two disagree. Does the second replace the first?",
    "retired": "Distillation replaced a fact. Does the second replace the first?",
    "outdated": "The code that this names is gone. Retire it?",
    "shared": "A file that you shared with your team is out of date. Update it?",
    "pin": "An agent pinned this. Is it a standing instruction of yours?",
    "rule": "You said this once. Is it a standing rule?",
    "global": "Another project has this rule too. Does it hold everywhere?",
}
_OF_TWO: dict[Verdict, str] = {
    "accept": "Keep the second",
    "reject": "Keep both",
    "reverse": "Keep the first",
}
CHOICES: dict[Kind, dict[Verdict, str]] = {
    "conflict": _OF_TWO,
    "retired": _OF_TWO,
    "outdated": {"accept": "Retire it", "reject": "It still holds"},
    "shared": {"accept": "Update the file", "reject": "Leave it"},
    "pin": {"accept": "Make it my own pin", "reject": "Leave it as background"},
    "rule": {"accept": "Make it a rule", "reject": "Not a rule"},
    "global": {"accept": "Make it global", "reject": "Keep them apart"},
}


def decide(ctx: Context, item: Item, verdict: Verdict, content: str | None) -> Memory | None:
    """Settle an item, and return the memory that now holds. `content` is the user's own wording."""
    db, memory = ctx.db, item.memory
    if memory is None:
        with db.transaction():
            review.settle(db, item.id, verdict)
        return None
    held = None
    with undo.recording(db, ctx.actor, verdict, memory.id, item.id):
        review.settle(db, item.id, verdict)
        if item.other and item.kind != "global":
            held = _choose(ctx, memory, item.other, verdict, content)
        elif verdict == "accept":
            held = _accept(ctx, item, memory, content)
    return held and memory_store.find(db, held.id)


def update_shared(ctx: Context, item: Item) -> None:
    """Bring the item's file into line, which withdraws the item. Git is the way to undo this."""
    here = ctx.checkout
    assert here, "A shared file is listed only in its checkout."
    changes = changing.plan_update(ctx, here, within=Path(item.text))
    changing.apply(here.root, changes)
    watching.watch(ctx, here)
    if left := [each for each in changes if each.action == "skip"]:
        raise InvalidInput(f"{left[0].path} was left as it is: {left[0].reason}")


def _accept(ctx: Context, item: Item, memory: Memory, content: str | None) -> Memory | None:
    if item.kind == "rule":
        rule = Memory(
            content=content or item.text,
            created_at=ctx.now(),
            layer=2,
            project=memory.project,
            importance=_RULE_IMPORTANCE,
            origin="user",
            reconciled=False,
        )
        return writing.write(ctx.db, rule, sources=[memory.id]).memory
    if item.kind == "pin":
        return writing.update(ctx, memory.id, content, pinned=True).memory
    if item.other:
        return _make_global(ctx, memory, item.other, content)
    if content:
        return writing.update(ctx, memory.id, content).memory
    superseding.retire(ctx.db, memory, None)
    return None


def _make_global(ctx: Context, rule: Memory, other: Memory, content: str | None) -> Memory:
    copies = dict.fromkeys([other, *recurring.copies(ctx, rule)])
    pin = {"pinned": True} if any(each.pinned_by_user for each in copies) else {}
    worded = writing.update(ctx, rule.id, content, **pin, branch="").memory
    [moved] = moving.move(ctx, [worded], project=GLOBAL, layer=None)
    for each in copies:
        superseding.retire(ctx.db, each, moved)
    return moved


def _choose(
    ctx: Context, first: Memory, second: Memory, verdict: Verdict, content: str | None
) -> Memory:
    db = ctx.db
    if verdict != "accept":
        first = _revive(db, first)
        if verdict == "reverse":
            _replace(db, second, first)
        staleness.refresh(db, [first.id])
        return first
    if content and second.is_narrative:  # What was said is not rewritten.
        return writing.update(ctx, first.id, content).memory
    if content:
        second = writing.update(ctx, second.id, content).memory
    if first.current:
        _replace(db, first, second)
    return second


def _replace(db: Database, old: Memory, new: Memory) -> None:
    superseding.supersede(db, old, new)
    if old.pinned and not new.is_narrative:
        writing.annotate(db, memory_store.find(db, new.id), pinned=True, pinned_by=old.pinned_by)


def _revive(db: Database, memory: Memory) -> Memory:
    """Make a memory current again, with the notes and procedures that became history with it."""
    if memory.current:
        return memory
    linked = [*lineage.sources(db, memory.id), *lineage.descendants(db, [memory.id])]
    ids = [memory.id, *(each.id for each in linked if each.superseded_by == memory.superseded_by)]
    memory_store.update(db, ids, status="current", superseded_by=None)
    revived = replace(memory, status="current", superseded_by=None)
    if (why := staleness.cause(db, revived)) and why.rebuild:
        lineage.mark_firsthand(db, memory.id)  # The user vouches for it, as its sources do not.
    staleness.refresh(db, ids)
    return revived
